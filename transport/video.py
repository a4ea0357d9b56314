"""Decodes frames of video, and converts their colours. PyAV is loaded only once it is needed."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from evreel.core.events import Sensor
from evreel.core.recording import Codec, Image
from evreel.transport.envelope import MalformedError, require

if TYPE_CHECKING:
    import av

MAX_OBUS = 256
"""In one keyframe of AV1. Each is at most one frame to decode."""

AV1_GROUP = 16
"""AV1's frames are coded in groups of this many, the last first. So a keyframe may hold that many ahead."""

_LIMITED, _FULL = 1, 2
"""Ranges of levels. SVT-AV1 cannot say that a stream is grey, so the full range stands for that."""

_PADDING = 64
"""A codec rounds each side of a picture up to its blocks, which are at most this large."""


class VideoDecoder:
    """Follows a stream, a keyframe at a time. It allocates no picture larger than `size`."""

    def __init__(self, codec: Codec, size: Sensor) -> None:
        import av

        self._codec, self._size = codec, size
        name = "libdav1d" if codec == "av1" else codec
        self.context = cast(av.VideoCodecContext, av.CodecContext.create(name, "r"))
        self.context.thread_count = 1
        self.has_ended = False
        """Whether the `context` can take no more, since the stream was ended to get a picture."""
        most_pixels = (size.width + _PADDING) * (size.height + _PADDING)
        self.context.options = {"max_pixels": str(most_pixels), "err_detect": "explode"}

    def decode(self, image: bytes) -> "av.VideoFrame":
        """Return the keyframe's picture. Raises MalformedError."""
        import av

        try:
            if self._codec == "av1":
                frames: Sequence[object] = ()
                for obu in list(_obus(image)):
                    frames = self.context.decode(av.Packet(obu))
            else:
                frames = self.context.decode(av.Packet(image))
                if not frames:  # A camera's own stream may hold its picture back to reorder it.
                    frames, self.has_ended = self.context.decode(None), True
        except av.FFmpegError as error:
            raise MalformedError(f"a keyframe cannot be decoded: {error.strerror}") from error
        frame = frames[0] if len(frames) == 1 else None
        if not isinstance(frame, av.VideoFrame):
            raise MalformedError("a keyframe must hold one picture")
        require(Sensor(frame.width, frame.height) == self._size, "a keyframe is not of its run's size")
        return frame

    def image_of(self, frame: "av.VideoFrame") -> Image:
        """Convert a picture that `decode` gave, which is the slower part. Raises MalformedError."""
        import av

        is_grey = frame.format.name.startswith("gray") or (
            self._codec == "av1" and frame.color_range == _FULL
        )
        try:
            return as_image(frame, is_grey)
        except av.FFmpegError as error:
            raise MalformedError(f"a keyframe's colours cannot be read: {error.strerror}") from error


def as_yuv420(image: Image) -> "av.VideoFrame":
    return as_frame(image).reformat(
        format="yuv420p", dst_color_range=_FULL if image.ndim == 2 else _LIMITED, interpolation=_fine()
    )


def as_image(frame: "av.VideoFrame", is_grey: bool) -> Image:
    pixels = frame.to_ndarray(format="gray" if is_grey else "rgb24", interpolation=_fine(), threads=1)
    return np.array(pixels, np.uint8)


def _fine() -> int:
    """Return how to resample colour. The usual way alone holds a sharp picture below 40 dB."""
    from av.video.reformatter import Interpolation as Flag

    return Flag.LANCZOS | Flag.ACCURATE_RND | Flag.FULL_CHR_H_INT | Flag.FULL_CHR_H_INP


def as_frame(image: Image) -> "av.VideoFrame":
    import av

    return av.VideoFrame.from_ndarray(image, "gray" if image.ndim == 2 else "rgb24")


def _obus(stream: bytes) -> Iterator[bytes]:
    """Cut AV1 into its units, each of which has a header and then its size, seven bits to the byte."""
    start = 0
    for _ in range(MAX_OBUS):
        end, size = start + (2 if stream[start : start + 1] and stream[start] & 4 else 1), 0
        for shift, byte in enumerate(stream[end : end + 8]):
            end, size = end + 1, size | (byte & 127) << 7 * shift
            if byte < 128:
                break
        require(end + size <= len(stream) and stream[start] & 2, "a keyframe's AV1 is cut short")
        yield stream[start : (start := end + size)]
        if start == len(stream):
            return
    raise MalformedError(f"a keyframe may hold at most {MAX_OBUS} OBUs")
