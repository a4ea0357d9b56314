"""Joins capture's second camera to reconstruct's calibration, since neither may import the other."""

from pathlib import Path

from evreel.capture.sources.source import Source


def with_second_camera(
    source: Source, frames_from: str | None, rig: str | Path | None, keyframe_every_us: int | None
) -> Source:
    """Return the source with the second camera's keyframes, if one is named."""
    if not (frames_from or rig):
        return source
    from evreel.capture.sources.frames.opening import aligned  # needs PyAV
    from evreel.reconstruct.rig.calibration import calibrate

    return aligned(source, frames_from, rig, keyframe_every_us, calibrate)
