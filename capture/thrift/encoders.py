"""The video encoders of thrift's two forms. PyAV is loaded only once it is needed."""

import os
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from typing import TYPE_CHECKING, Any, ClassVar, cast

from evreel.core.recording import Codec, Image, size_of
from evreel.transport.video import as_frame, as_yuv420

if TYPE_CHECKING:
    import av

SMALLEST_SIDE = 32
"""Of a picture that the encoders take."""

_X265 = (
    # Each picture comes out at once, is predicted only from those before it, and is the same on any machine.
    "bframes=0:rc-lookahead=0:keyint=-1:scenecut=0:frame-threads=1:pools=none"
    # The first is the background of all the rest, so it is made 9 steps finer.
    ":ipratio=3"
    # With a picture a second, a wider search is cheap, and it saves a sixth of the bytes.
    ":rd=5:rect=1:ref=4:ctu=32:info=0:log-level=error"
)
_SVT = "lp=1:keyint=-1:hierarchical-levels=4:use-fixed-qindex-offsets=2"
"""One thread, and groups of 16. A picture then comes out after 40 more have gone in."""
_SVT_CRFS = 63, 61, 58, 55, 51, 46, 40, 33, 26
_SVT_FINER = 60, 52, 42, 34, 26, 20, 14, 8, 0
"""For the first picture, at each quality. SVT-AV1 cannot see for how long that will be the background."""
_SVT_PRESETS = {2**17: 7, 2**19: 8}
"""For pictures of up to so many pixels. Larger ones get the quickest."""
_QUICKEST_PRESET = 10
_DELIMITER = b"\x12\x00"
"""The OBU that opens each of AV1's packets, and says nothing else."""


def hevc_qp(quality: int) -> int:
    return 44 - 3 * quality


class VideoEncoder(ABC):
    """Encodes pictures that are shaped like `example`. The methods return finished pictures, in order."""

    codec: ClassVar[Codec]

    @abstractmethod
    def __init__(self, example: Image, quality: int) -> None: ...

    @abstractmethod
    def encode(self, image: Image) -> list[bytes]: ...

    def flush(self) -> list[bytes]:
        """Finish every picture that has been given."""
        return []

    def close(self) -> list[bytes]:
        """Finish every picture, and end the stream."""
        return []


class HevcEncoder(VideoEncoder):
    """For rare keyframes: each is finished at once, with all of its colour."""

    codec = "hevc"

    def __init__(self, example: Image, quality: int) -> None:
        options = {"preset": "medium", "tune": "psnr", "x265-params": f"qp={hevc_qp(quality)}:{_X265}"}
        self._context = _context("libx265", example, "gray" if example.ndim == 2 else "yuv444p", options)

    def encode(self, image: Image) -> list[bytes]:
        return list(map(bytes, self._context.encode(as_frame(image))))


class Av1Encoder(VideoEncoder):
    """For all of a camera's frames. It looks ahead, which saves half of the bytes.

    It can be made to catch up only by repeats of the last picture. What they become goes in front of the
    next picture, which may be predicted from them.
    """

    codec = "av1"

    def __init__(self, example: Image, quality: int) -> None:
        os.environ.setdefault("SVT_LOG", "0")
        pixels = size_of(example).pixels
        preset = next((n for most, n in _SVT_PRESETS.items() if pixels <= most), _QUICKEST_PRESET)
        crf, finer = (each[max(quality - 1, 0)] for each in (_SVT_CRFS, _SVT_FINER))
        parameters = f"{_SVT}:key-frame-qindex-offset={-finer}"
        options = {"preset": str(preset), "crf": str(crf), "svtav1-params": parameters}
        self._context = _context("libsvtav1", example, "yuv420p", options)
        self._last = as_yuv420(example)
        self._context.color_range = self._last.color_range
        # Under root, the library gives the thread that opens it real-time priority, for good.
        with ThreadPoolExecutor(1) as opener:
            opener.submit(self._context.open).result()
        self._count = 0
        self._unfinished: set[int] = set()
        self._repeats = b""

    def encode(self, image: Image) -> list[bytes]:
        self._last = as_yuv420(image)
        self._unfinished.add(self._count)
        return self._repeat()

    def flush(self) -> list[bytes]:
        finished = []
        while self._unfinished:
            finished += self._repeat()
        return finished

    def close(self) -> list[bytes]:
        return self._finished(self._context.encode(None))

    def _repeat(self) -> list[bytes]:
        self._last.pts, self._count = self._count, self._count + 1
        return self._finished(self._context.encode(self._last))

    def _finished(self, packets: list["av.Packet[Any]"]) -> list[bytes]:
        finished = []
        for packet in packets:
            self._repeats += bytes(packet).removeprefix(_DELIMITER)
            if packet.pts in self._unfinished:
                self._unfinished.remove(packet.pts)
                finished.append(self._repeats)
                self._repeats = b""
        return finished


def _context(name: str, example: Image, pixel_format: str, options: dict[str, Any]) -> "av.VideoCodecContext":
    import av

    context = cast("av.VideoCodecContext", av.CodecContext.create(name, "w"))
    context.height, context.width = example.shape[:2]
    context.pix_fmt, context.options = pixel_format, options
    context.time_base, context.thread_count = Fraction(1), 1
    return context
