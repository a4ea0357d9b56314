"""Keeps each camera's rigs beside its originals, as facts that a better calibration can correct."""

from dataclasses import dataclass, replace

from evreel.core.rig import FrameCamera, Rig
from evreel.core.time import TimeRange, now_us
from evreel.store.files.durable import read_list, write_json
from evreel.store.files.folder import Folder
from evreel.store.files.runs import run_facts
from evreel.store.model import StoredRun


@dataclass(frozen=True, slots=True)
class StoredRig:
    """The rig of the footage in `period`, as it was said to be at `set_us`. A later one overrules it."""

    period: TimeRange
    rig: Rig
    set_us: int
    run: str | None = None
    """If it holds for one run alone."""


def stored_rigs(folder: Folder, camera: str) -> list[StoredRig]:
    """Return the camera's rigs, oldest first. Raises EvreelError."""
    return read_list(folder.rigs(camera), StoredRig)


def set_rig(folder: Folder, camera: str, period: TimeRange, rig: Rig, run: str | None = None) -> None:
    """Record a rig, and forget those that it leaves nothing to. The caller holds the folder's lock."""
    kept = [
        old
        for old in stored_rigs(folder, camera)
        if old.period.overlap(period) != old.period
        or old.run != run
        or not rig.fits(old.rig.sensor, old.rig.frame_size)
    ]
    write_json(folder.rigs(camera), [*kept, StoredRig(period, rig, now_us(), run)])


def note_second_camera(folder: Folder, camera: str) -> None:
    """Make the file of rigs, even empty, since it tells readers that clips have sizes of their own."""
    if not folder.rigs(camera).exists():
        write_json(folder.rigs(camera), [])


def frame_camera_at(folder: Folder, run: StoredRun, t_us: int) -> FrameCamera | None:
    """Return the run's second camera, if it has one, with the newest word on its rig at that time.

    A rig that came with the run is as new as the run.
    """
    facts = run_facts(folder, run)
    if facts is None or (camera := facts.run.frame_camera) is None:
        return None
    for stored in reversed(stored_rigs(folder, run.camera)):
        is_newer = camera.rig is None or stored.set_us > facts.received_us
        is_about = t_us in stored.period and stored.run in (None, facts.run.original_of or run.name)
        if is_newer and is_about and stored.rig.fits(run.sensor, camera.size):
            return replace(camera, rig=stored.rig)
    return camera
