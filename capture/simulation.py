"""Films footage with a simulated camera, and writes what that records."""

from collections.abc import Iterator
from dataclasses import fields
from fractions import Fraction
from pathlib import Path
from typing import Any

from evreel.capture.simulator.camera import Flicker, FrameModel
from evreel.capture.simulator.pair import Mount
from evreel.capture.simulator.pixels import PixelModel
from evreel.capture.sources.video import Filmed, Simulation
from evreel.core.errors import EvreelError
from evreel.core.progress import Progress, counted
from evreel.core.recording import Batch, BatchRecording
from evreel.core.sensor import Sensor
from evreel.formats.aedat4 import write_aedat4
from evreel.formats.rig import write_rig
from evreel.formats.video import write_video

_MAX_FPS = 10_000


def simulation_of(
    given: dict[str, float], fps: Fraction | None, frames_to: Path | None, frames_size: Sensor | None
) -> Simulation:
    """Return the camera with these faults, each by its option's name. Raises EvreelError."""

    def of(model: Any) -> dict[str, Any]:
        return {field.name: given[field.name] for field in fields(model) if field.name in given}

    if fps and fps > _MAX_FPS:
        raise EvreelError(f"The simulator makes {_MAX_FPS:,} frames a second at most. Lower --fps.")
    if "flicker_hz" in given and "flicker" not in given:
        raise EvreelError("--flicker-hz does nothing alone. Give the swing too, such as --flicker 0.2.")
    flicker = Flicker(given["flicker"], given.get("flicker_hz", Flicker.hz)) if given.get("flicker") else None
    times = (name for name in ("delay", "readout") if f"{name}_ms" in given)
    webcam: dict[str, Any] = of(Mount) | {f"{name}_us": round(1000 * given[f"{name}_ms"]) for name in times}
    if (webcam or frames_size) and not frames_to:
        raise EvreelError("The webcam's options do nothing alone. Give --frames-to too.")
    if frames_to and frames_to.suffix.lower() != ".mp4":
        raise EvreelError(f"Cannot write the webcam's frames to {frames_to}. Name an .mp4.")
    if frames_size and (frames_size.width % 2 or frames_size.height % 2):
        raise EvreelError("The sides of --frames-size must be even.")
    pixels, frames = PixelModel(**of(PixelModel)), FrameModel(**of(FrameModel))
    mount = Mount(**webcam) if frames_to else None
    return Simulation(None, fps, pixels, frames, flicker, mount=mount, frame_size=frames_size)


def write_events(out: Path, source: Filmed, progress: Progress) -> tuple[int, int]:
    """Write an AEDAT4 file, and return its numbers of events and frames. `progress` counts milliseconds."""
    events = frames = 0

    def batches() -> Iterator[Batch]:
        nonlocal events, frames
        for batch in source:
            events, frames = events + len(batch.events), frames + len(batch.keyframes)
            progress(
                (batch.period.end_us - source.period.start_us) // 1000, source.period.duration_us // 1000
            )
            yield batch

    write_aedat4(out, BatchRecording(source.sensor, batches, source.has_frames), source.model)
    return events, frames


def write_webcam(out: Path, rig: Path, source: Filmed, progress: Progress) -> int:
    """Write the second camera's video and its true rig, and return the number of frames."""
    assert source.pair
    count = write_video(out, counted(source.webcam_frames(), None, progress), source.fps)
    write_rig(rig, source.pair.rig)
    return count
