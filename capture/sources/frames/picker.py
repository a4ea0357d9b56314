"""Picks keyframes out of a camera's compressed stream, and decodes no more of it than they need."""

import contextlib
from collections import deque

import av
from av.video.reformatter import VideoReformatter

from evreel.core.events import Sensor
from evreel.core.recording import Codec, Image, Keyframe
from evreel.core.time import SECOND
from evreel.formats.video import rgb_of
from evreel.transport.envelope import MalformedError
from evreel.transport.keyframes import opened_picture
from evreel.transport.video import VideoDecoder

_KEPT_AS_THEY_ARE: dict[str, Codec] = {"h264": "h264", "hevc": "hevc", "mjpeg": "picture"}
_LEEWAY = 0.25
"""A keyframe may come this share of the spacing early or late, if it is then one that needs no decoding."""
_MOST_WAITING = 600
_CLOCK_MEMORY_US = 20 * SECOND
_LEAST_STEP_BACK_US = SECOND
"""Stamps that go back further are of a clock that was set, and not of frames that are sent out of order."""


class FrameClock:
    """Times frames by their own stamps, anchored to the quickest of the latest arrivals.

    So a frame that the network held up is timed like the rest, and the camera's clock may drift.
    """

    def __init__(self) -> None:
        self._lags: deque[tuple[int, int]] = deque()
        self._stamp_us = 0

    def note(self, stamp_us: int, arrived_us: int) -> None:
        if stamp_us < self._stamp_us - _LEAST_STEP_BACK_US:
            self._lags.clear()
        self._stamp_us, lag_us = stamp_us, arrived_us - stamp_us
        while self._lags and self._lags[-1][1] >= lag_us:
            self._lags.pop()
        self._lags.append((arrived_us, lag_us))
        while self._lags[0][0] < arrived_us - _CLOCK_MEMORY_US:
            self._lags.popleft()

    @property
    def lag_us(self) -> int:
        """What to add to a stamp."""
        return self._lags[0][1]


class Picker:
    """For one stream. Its keyframes are timed by their stamps."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._decoder, self._time_base = stream.codec_context, stream.time_base or 0
        self._decoder.thread_count = 1
        self._following = self._decoder
        """The decoder that has the frames on which the waiting ones depend."""
        self._reformatter = VideoReformatter()
        self._codec = _KEPT_AS_THEY_ARE.get(self._decoder.name)
        self._size = Sensor(self._decoder.width, self._decoder.height)
        self._waiting: list[av.Packet[av.VideoStream]] = []
        self._taken_us: int | None = None
        self._whole_us: int | None = None
        self._whole_every_us = 0

    def stamp_us(self, pts: int) -> int:
        return round(pts * self._time_base * SECOND)

    def offer(
        self, packet: "av.Packet[av.VideoStream]", t_us: int, spacing_us: int | None
    ) -> Keyframe | None:
        """Return a keyframe if one is due, which none is without a `spacing_us`."""
        if packet.is_keyframe:
            self._whole_every_us = t_us - (t_us if self._whole_us is None else self._whole_us)
            self._whole_us, self._waiting = t_us, []
        if self._whole_us is None:
            return None
        self._waiting.append(packet)
        if spacing_us is None or not self._is_due(t_us, spacing_us, packet.is_keyframe):
            if len(self._waiting) > _MOST_WAITING:
                self._decoded()
            return None
        keyframe = (self._as_it_is(packet, t_us) if packet.is_keyframe else None) or self._decoded()
        if keyframe is None or (self._taken_us is not None and 0 <= self._taken_us - keyframe.t_us < SECOND):
            return None
        self._taken_us = keyframe.t_us
        return keyframe

    def newest(self) -> Keyframe | None:
        """Return the last packet's picture, unless it has been given. This alters no keyframe."""
        return self._decoded() if self._waiting else None

    def _is_due(self, t_us: int, spacing_us: int, is_whole: bool) -> bool:
        if self._taken_us is None or self._whole_us is None or t_us < self._taken_us - SECOND:
            return True
        due_us, leeway_us = self._taken_us + spacing_us, _LEEWAY * spacing_us
        if is_whole:  # taking each of those that are rare keeps the keyframes in step with them
            is_rare = self._whole_every_us >= spacing_us - leeway_us
            return is_rare or t_us >= due_us - min(leeway_us, self._whole_every_us / 2)
        whole_comes_soon = t_us < self._whole_us + self._whole_every_us <= due_us + leeway_us
        return t_us >= due_us and not whole_comes_soon

    def _as_it_is(self, packet: "av.Packet[av.VideoStream]", t_us: int) -> Keyframe | None:
        """Return the keyframe with the camera's own bytes, if they make a picture by themselves."""
        if self._codec is None:
            return None
        headers = b"" if self._codec == "picture" else self._decoder.extradata or b""
        coded = self._codec, headers + bytes(packet)
        try:
            return Keyframe(t_us, 0, self._alone(*coded), coded)
        except MalformedError:
            return None

    def _alone(self, codec: Codec, whole: bytes) -> Image:
        """Decode as a server will, with a new decoder. That goes on with the frames after, if it can."""
        if codec == "picture":
            return opened_picture(whole, self._size)
        video = VideoDecoder(codec, self._size)
        frame = video.decode(whole)
        if not video.has_ended:
            self._following, self._waiting = video.context, []
        return rgb_of(frame, self._reformatter)

    def _decoded(self) -> Keyframe | None:
        """Decode what is waiting, and return the last picture. Damage heals at the next whole frame."""
        waiting, self._waiting, frame = self._waiting, [], None
        if waiting[0].is_keyframe:
            self._following = self._decoder
            self._decoder.flush_buffers()
        for packet in waiting:
            with contextlib.suppress(av.InvalidDataError):
                frame = [frame, *self._following.decode(packet)][-1]
        if frame is None or frame.pts is None or frame.is_corrupt:
            return None
        self._size = Sensor(frame.width, frame.height)
        return Keyframe(self.stamp_us(frame.pts), 0, rgb_of(frame, self._reformatter))
