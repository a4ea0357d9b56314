"""Opens the FRAMES that `--frames-from` names."""

import logging
from collections.abc import Callable
from pathlib import Path

from evreel.capture.sources.frames.address import is_live, shown
from evreel.capture.sources.frames.live import BURST_SPACING_US
from evreel.capture.sources.frames.paired import PairedSource, WithBackdrop, WithLiveFrames, WithVideo
from evreel.capture.sources.keyframes import Spacing
from evreel.capture.sources.replay import Replay
from evreel.capture.sources.source import Source
from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.core.recording import Keyframe
from evreel.core.rig import Rig
from evreel.core.sensor import parse_size
from evreel.core.time import SECOND
from evreel.formats.backdrop import read_backdrop
from evreel.formats.rig import read_rig
from evreel.transport.keyframes import as_jpeg

log = logging.getLogger(__name__)


def with_frames(
    events: Source,
    frames: str,
    rig: Rig | None,
    spacing: Spacing | None,
    *,
    device_size: Sensor | None = None,
    insist: bool = True,
) -> PairedSource:
    """Give `events` the keyframes of a V4L2 device, an RTSP address, a video or a picture.

    Without `spacing`, a video gives every frame and a live camera one a second. Unless `insist`, a live
    camera that does not work is waited for. Raises EvreelError.
    """
    if is_live(frames):
        if not events.live:
            raise EvreelError(
                f"{shown(frames)} is live and the events are recorded. Give a video or a picture."
            )
        return WithLiveFrames(events, frames, device_size, rig, spacing or SECOND, insist=insist)
    if not (path := Path(frames).expanduser()).is_file():
        raise EvreelError(
            f"{shown(frames)} is not a file. Give a video, a picture, an rtsp:// address, "
            "a device such as /dev/video0, or none."
        )
    if (picture := read_backdrop(path)) is not None:
        return WithBackdrop(events, path, as_jpeg(Keyframe(0, 0, picture), 92), rig)
    if events.live:
        raise EvreelError(
            f"The events are live and {path} is recorded. Give a device, an address or a picture."
        )
    return WithVideo(events, path, rig, spacing)


def for_capture(
    events: Source,
    frames: str | None,
    rig_file: Path | None,
    spacing: Spacing | None,
    device_size: str | None,
    *,
    realtime: bool,
) -> PairedSource:
    """Open what `capture`'s options name. With `realtime`, a recording stands in for a live event camera."""
    frames, rig = _required(frames), read_rig(rig_file) if rig_file else None
    if realtime and is_live(frames) and not events.live:
        events = Replay(events)
    size = parse_size(device_size) if device_size else None
    return with_frames(events, frames, rig, spacing, device_size=size, insist=False)


def for_calibration(events: Source, frames: str) -> PairedSource:
    """Open the two cameras so that their rig can be found. Raises EvreelError."""
    paired = with_frames(events, frames, None, BURST_SPACING_US)
    if paired.frame_camera and paired.frame_camera.is_backdrop:
        raise EvreelError(
            "One picture shows no motion. Calibrate with a video from the place where it was taken."
        )
    return paired


def aligned(
    events: Source,
    frames: str | Path | None,
    rig: str | Path | None,
    spacing_us: int | None,
    calibrate: Callable[[Source], tuple[Rig, object]],
) -> Source:
    """Return the source with a second camera's keyframes. For a video with no rig, `calibrate` finds one."""
    frames = _required(str(frames or ""))
    paired = with_frames(events, frames, read_rig(Path(rig)) if rig else None, spacing_us)
    if rig or (paired.frame_camera and paired.frame_camera.is_backdrop):
        return paired
    if events.live:
        raise EvreelError(
            "Live cameras need a rig.", "Make one with `evreel calibrate`, and give it as {rig}."
        )
    found, _ = calibrate(for_calibration(events, frames))
    log.info(
        "Calibrated to about %s event pixels. `evreel calibrate` saves the rig for next time.", found.error_px
    )
    return with_frames(events, frames, found, spacing_us)


def _required(frames: str | None) -> str:
    """Return the second camera that a rig was given for. Raises EvreelError if there is none."""
    if not frames:
        raise EvreelError("A rig does nothing alone.", "Give the second camera too, with {frames-from}.")
    return frames
