"""Changes a camera's zones as a command words it."""

from collections.abc import Sequence
from pathlib import Path

from evreel.core.errors import EvreelError
from evreel.footage.listing import one_camera
from evreel.footage.motion import MotionRegion
from evreel.server.changes.control import change
from evreel.server.changes.kinds import SetWatch
from evreel.store.archive import Archive
from evreel.store.files.zones import Watch, WatchZone, watch_of
from evreel.store.index.cameras import camera_id_of
from evreel.store.model import StoredRun


def change_zones(
    data: Path,
    camera: str | None,
    add: Sequence[str],
    ignore: Sequence[str],
    remove: Sequence[str],
    sensitivity: int | None,
) -> Watch:
    """Add zones such as `path=0,50%,100%,50%`, remove some by name, and return all. Raises EvreelError."""
    archive = Archive(data)
    known = watch_of(archive.folder, camera := one_camera(archive, camera))
    zones = {zone.name: zone for zone in known.zones}
    for name in remove:
        if not zones.pop(name, None):
            raise EvreelError(f"{camera!r} has no zone called {name!r}.")
    for text in *add, *ignore:
        name, _, region = (part.strip() for part in text.rpartition("="))
        if not name:
            raise EvreelError(f"{text!r} names no zone. Write it as in path=0,50%,100%,50%.")
        with archive.snapshot() as db:
            if not (run := StoredRun.newest(db, camera_id_of(db, camera))):
                raise EvreelError(
                    f"{camera!r} has sent no footage yet, so the size of its picture is unknown."
                )
        zones[name] = WatchZone(name, MotionRegion.parse(region).box(run.sensor), ignore=text in ignore)
    watch = Watch(tuple(zones.values()), known.sensitivity if sensitivity is None else sensitivity)
    if watch != known:
        change(data, SetWatch(camera, watch))
    return watch
