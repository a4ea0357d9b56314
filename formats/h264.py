"""Encodes pictures as H.264, in which a picture that is shown again costs a few bytes and no encoding."""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from typing import Any, Literal, TypeAlias

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from evreel.core.colour import as_rgb
from evreel.core.events import Sensor
from evreel.core.recording import Image, size_of

Picture = Image | av.VideoFrame
"""A frame that was decoded from our own video is encoded as it is, with no trip through RGB."""
Pictures = Iterable[Picture]
"""To show a picture again, give the same frame or the same read-only array."""
Packet: TypeAlias = "av.Packet[Any]"
Effort = Literal["usual", "hasty", "quickest"]
"""`hasty` takes half the time and more bytes, and joins with `usual`. `quickest` joins only with its like."""

# Without B-frames a video can end at any frame, and `stitchable` keeps the headers independent of the
# picture. Together they let videos of one size and rate be joined without re-encoding.
# Without `cpu-independent`, a processor with AVX-512 now and then gives other bytes for the same pictures.
_X264 = {"preset": "veryfast", "crf": "17", "bf": "0", "x264-params": "stitchable=1:cpu-independent=1"}
_SHORT_SEARCH = "subme=1:me=dia:partitions=none:scenecut=0"
# A fixed quantiser spares x264 a look at each picture beforehand, which is a quarter of this preset's work.
_SETTINGS = {
    "usual": _X264,
    "hasty": _X264 | {"crf": "-1", "qp": "18", "x264-params": f"{_X264['x264-params']}:{_SHORT_SEARCH}"},
    "quickest": _X264 | {"preset": "ultrafast", "crf": "-1", "qp": "22"},
}
_BT709 = 1
_LUMA = np.array([0.2126, 0.7152, 0.0722])
_TO_YUV = np.c_[
    np.array([219 * _LUMA, 224 * ((0, 0, 1) - _LUMA) / 1.8556, 224 * ((1, 0, 0) - _LUMA) / 1.5748]) / 255,
    (16, 128, 128),
]
"""BT.709, in video's range."""
_SEEK_STEP_S = 2
_STILL_SEEK_STEPS = 8
"""Repeats are quick to decode, so a key frame is due only after this many seek steps of them."""
_REFINING = 7
"""x264 is given the first repeats, since it spends more on a picture that it sees will stay."""
_CYCLE = 16
"""With one reference frame, as each effort has, x264 numbers its frames modulo this."""
_REPEAT_BYTES, _PIXELS_A_REPEAT_BYTE = 32, 4096
"""A repeat is no larger than these allow."""


class H264Encoder:
    """Sets up a libx264 context for pictures of one size, and encodes them. `count` is how many so far.

    A repeat is a frame in which every block is skipped. x264 never sees those, so they are slipped into its
    stream in whole cycles of frame numbers, or where a key frame or the end comes next.
    """

    def __init__(
        self, codec: VideoCodecContext, size: Sensor, fps: Fraction, effort: Effort = "usual"
    ) -> None:
        codec.options = dict(_SETTINGS[effort])
        codec.width, codec.height, codec.pix_fmt = size.width, size.height, "yuv420p"
        codec.framerate, codec.time_base = fps, 1 / fps
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = ColorRange.MPEG
        codec.gop_size = min(max(round(fps * _SEEK_STEP_S), 30), 250)
        # One thread gives the same bytes on every machine, and the other cores stay with the engine.
        codec.thread_count = 1
        self._codec, self._kind, self._tick = codec, (size, fps, effort), 1 / fps
        self._places: deque[int] = deque()
        """Where each frame that x264 has yet to give back belongs in the video."""
        self._given = self._key_at = self.count = 0

    def packets(self, pictures: Pictures) -> Iterator[Packet]:
        """Yield one packet for each picture, timed in frames."""
        most_repeats = _STILL_SEEK_STEPS * self._codec.gop_size
        shown: Picture | None = None
        frame, place = None, -1
        in_a_row = skipped = since_key = 0
        for place, picture in enumerate(pictures):
            is_key = since_key >= most_repeats
            in_a_row = in_a_row + 1 if picture is shown and not is_key else 0
            if in_a_row > _REFINING:
                skipped, since_key = skipped + 1, since_key + 1
                continue
            if is_key:
                skipped = since_key = 0
            for spare in range(place - skipped % _CYCLE, place):
                yield from self._encode(frame, spare)
            frame, skipped = frame if picture is shown else _as_yuv(picture), 0
            shown = None if isinstance(picture, np.ndarray) and picture.flags.writeable else picture
            yield from self._encode(frame, place, is_key)
        yield from self._encode(None, place + 1)
        yield from self._repeats(place + 1)

    def _encode(self, frame: av.VideoFrame | None, place: int, is_key: bool = False) -> Iterator[Packet]:
        if frame:
            frame.pts, frame.time_base = self._given, self._tick
            frame.pict_type = PictureType.I if is_key else PictureType.NONE
            self._given += 1
            self._places.append(place)
        for packet in self._codec.encode(frame):
            yield from self._repeats(self._places.popleft())
            if packet.is_keyframe:
                self._key_at = self.count
            yield self._timed(packet)

    def _repeats(self, until: int) -> Iterator[Packet]:
        if self.count < until:
            cycle = _repeats_of(*self._kind)
            while self.count < until:
                yield self._timed(av.Packet(cycle[(self.count - self._key_at - 1) % _CYCLE]))

    def _timed(self, packet: Packet) -> Packet:
        packet.pts = packet.dts = self.count
        packet.duration, packet.time_base = 1, self._tick
        self.count += 1
        return packet


@lru_cache(16)
def _repeats_of(size: Sensor, fps: Fraction, effort: Effort) -> tuple[bytes, ...]:
    """Return a cycle of frames that repeat whatever is before them, in the order that follows a key frame.

    They are what x264 makes of plain grey, which it predicts without error.
    """
    frames = (grey_frame(size) for _ in range(1 + _CYCLE))
    encoder = H264Encoder(av.CodecContext.create("libx264", "w"), size, fps, effort)
    return tuple(map(bytes, encoder.packets(frames)))[1:]


def is_repeat(packet: Packet, size: Sensor, fps: Fraction) -> bool:
    """Say whether a packet of a stored MP4 only shows the picture before it again."""
    if packet.size > _REPEAT_BYTES + size.pixels // _PIXELS_A_REPEAT_BYTE:
        return False
    # Each begins with four bytes that the muxer changes.
    return any(bytes(packet)[4:] == each[4:] for each in _repeats_of(size, fps, "usual"))


def grey_frame(size: Sensor) -> av.VideoFrame:
    return av.VideoFrame.from_ndarray(np.full((size.height * 3 // 2, size.width), 128, np.uint8), "yuv420p")


def even_size(picture: Picture) -> Sensor:
    """Return the size of a picture's video. Browsers play even sizes only."""
    size = picture if isinstance(picture, av.VideoFrame) else size_of(picture)
    return Sensor(size.width + size.width % 2, size.height + size.height % 2)


def _as_yuv(picture: Picture) -> av.VideoFrame:
    """OpenCV converts in less than half the time of FFmpeg's scaler."""
    if isinstance(picture, av.VideoFrame):
        return picture
    import cv2  # a capture device only reads video, and may lack it

    image, (height, width) = as_rgb(picture), picture.shape[:2]
    if height % 2 or width % 2:
        image = np.pad(image, [(0, height % 2), (0, width % 2), (0, 0)], mode="edge")
    halved = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    y = cv2.extractChannel(cv2.transform(image, _TO_YUV), 0)
    _, u, v = cv2.split(cv2.transform(halved, _TO_YUV))
    planes = np.concatenate([y, u, v], None, dtype=np.uint8)
    return av.VideoFrame.from_numpy_buffer(planes.reshape(-1, y.shape[1]), "yuv420p")
