"""Reads a V4L2 device or an RTSP stream on a thread of its own, and opens it again whenever it fails."""

import logging
import threading
from collections import deque
from dataclasses import replace

import av
from av.container import InputContainer

from evreel.capture.previewer import FRAME_EVERY_S
from evreel.capture.sources.frames.address import is_device, shown
from evreel.capture.sources.frames.picker import FrameClock, Picker
from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.core.recording import Keyframe, size_of
from evreel.core.rig import BURST_US
from evreel.core.sensor import MAX_SIDE
from evreel.core.time import SECOND
from evreel.transport.chunk import MAX_PIXELS
from evreel.transport.keyframes import as_jpeg
from evreel.transport.steady import steady_us

log = logging.getLogger(__name__)

BURST_SPACING_US = SECOND // 11
"""A little under a tenth, so that every third frame of 30 a second is due."""

_TIMEOUT_S = 5.0
_LONGEST_WAIT_S = 10.0
_SETTLING_US = SECOND // 2
"""Frames that were read while the stream was being opened come late, and would be timed wrongly."""
_BURST_QUALITY = 85
_MOST_HELD = 16
_DEVICE_SIZE = Sensor(1280, 720)


class LiveFrames:
    """Takes keyframes, timed by `steady_us`. `problem` says why there are none just now.

    `read_us` is the time of the last frame that has been dealt with, while the stream is open.
    """

    def __init__(self, address: str, size: Sensor | None = None) -> None:
        self.name, self.spacing_us = shown(address), SECOND
        self.problem: str | None = None
        self.read_us: int | None = None
        self._address, self._size = address, size or _DEVICE_SIZE
        self._keyframes: deque[Keyframe] = deque(maxlen=_MOST_HELD)
        self._burst_until_us = 0
        self._is_asked = False
        self._newest: Keyframe | None = None
        self._watched_until_us = 0

    def watch(self) -> Keyframe | None:
        """Return the newest frame, and for a moment have those between the keyframes decoded too."""
        self._watched_until_us = steady_us() + SECOND
        return None if self.problem else self._newest

    def take(self) -> list[Keyframe]:
        return [self._keyframes.popleft() for _ in range(len(self._keyframes))]

    def ask_for_keyframe(self) -> None:
        self._is_asked = True

    def ask_for_burst(self) -> None:
        self._burst_until_us = steady_us() + BURST_US

    def read_until(self, stop: threading.Event) -> None:
        wait_s = 0.0
        while not stop.wait(wait_s):
            try:
                self._read(stop)
                if stop.is_set():
                    return
                cause = "its stream ended"
            except av.ExitError:
                cause = "it stalled"
            except (av.FFmpegError, OSError) as error:
                cause = error.strerror or "it failed"  # the rest of the message holds the address
            except EvreelError as error:
                cause = str(error)
            wait_s = min(2 * wait_s, _LONGEST_WAIT_S) if self.problem and wait_s else 0.5
            self.problem, self.read_us = f"No frames come from {self.name}: {cause}.", None

    def _read(self, stop: threading.Event) -> None:
        with self._open() as container:
            if not container.streams.video:
                raise EvreelError("it gives no video")
            stream = container.streams.video[0]
            picker, clock, settled_us = Picker(stream), FrameClock(), steady_us() + _SETTLING_US
            for packet in container.demux(stream):
                if stop.is_set():
                    return
                if packet.pts is None:
                    continue
                stamp_us, arrived_us = picker.stamp_us(packet.pts), steady_us()
                clock.note(stamp_us, arrived_us)
                spacing_us = self._spacing_now_us() if arrived_us > settled_us else None
                if keyframe := picker.offer(packet, stamp_us, spacing_us):
                    self._keep(replace(keyframe, t_us=keyframe.t_us + clock.lag_us))
                self.read_us = stamp_us + clock.lag_us
                if frame := keyframe or (picker.newest() if self._is_due_to_show(arrived_us) else None):
                    self._newest = replace(frame, t_us=arrived_us)

    def _is_due_to_show(self, now_us: int) -> bool:
        shown_us = self._newest.t_us if self._newest else 0
        return shown_us + FRAME_EVERY_S * SECOND <= now_us < self._watched_until_us

    def _keep(self, keyframe: Keyframe) -> None:
        size = size_of(keyframe.image)
        if max(size.shape) > MAX_SIDE or size.pixels > MAX_PIXELS:
            raise EvreelError(f"its frames are {size}, and at most 3840 × 2160 can be recorded")
        if self.problem:
            log.info("Frames come from %s again", self.name)
        self._keyframes.append(
            as_jpeg(keyframe, _BURST_QUALITY) if steady_us() < self._burst_until_us else keyframe
        )
        self._is_asked, self.problem = False, None

    def _spacing_now_us(self) -> int:
        if self._is_asked or steady_us() < self._burst_until_us:
            return min(self.spacing_us, BURST_SPACING_US)
        return self.spacing_us

    def _open(self) -> InputContainer:
        if not is_device(self._address):
            options = {"rtsp_transport": "tcp", "allowed_media_types": "video", "fpsprobesize": "0"}
            return av.open(self._address, "r", "rtsp", options, timeout=_TIMEOUT_S)
        # The driver gives the nearest that it has. Ten frames a second are enough to calibrate from.
        options = {"video_size": f"{self._size.width}x{self._size.height}", "framerate": "10"}
        try:
            return av.open(
                self._address, "r", "v4l2", options | {"input_format": "mjpeg"}, timeout=_TIMEOUT_S
            )
        except av.ArgumentError:
            return av.open(self._address, "r", "v4l2", options, timeout=_TIMEOUT_S)
