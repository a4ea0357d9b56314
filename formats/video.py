"""Writes H.264 in MP4 that any browser plays in the right colours, and reads video of any kind."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.video.reformatter import Interpolation, VideoReformatter

from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.core.recording import Image
from evreel.core.replace import NoFramesError, replacing, scratch_in
from evreel.core.time import DEFAULT_FPS, SECOND
from evreel.formats.h264 import Effort, H264Encoder, Pictures, even_size

Tags = Mapping[str, str]

# Without these, the scaler's quick paths make every picture a level or two darker.
_EXACT = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT

UNPROBED = {"skip_frame": "all", "probesize": "32"}
"""Options for opening our own video. FFmpeg would decode frames to learn about it, which takes long."""


@dataclass(frozen=True)
class VideoInfo:
    """A video's description. `frames` is 0 if the container does not say."""

    size: Sensor
    fps: Fraction
    frames: int
    tags: Tags


def write_video(
    path: Path, images: Pictures, fps: Fraction | int, tags: Tags | None = None, *, effort: Effort = "usual"
) -> int:
    """Stream RGB or grey images of one size to an MP4, and return their number.

    The file appears only when it is whole. An odd width or height grows by one repeated pixel, because
    browsers play even sizes only. Raises EvreelError if there are no images.
    """
    with replacing(path) as partial:
        return _encode(partial, images, Fraction(fps), tags or {}, effort)


def encode_video(
    images: Pictures, fps: Fraction | int, tags: Tags | None = None, *, effort: Effort = "usual"
) -> bytes:
    """The bytes of the MP4 that `write_video` would write."""
    # Moving the index to the front, so that playback can start at once, needs a real file.
    with scratch_in() as scratch:
        _encode(path := scratch / "video.mp4", images, Fraction(fps), tags or {}, effort)
        return path.read_bytes()


def read_video(source: Path | bytes) -> Iterator[tuple[int, Image]]:
    """Yield each frame's time from the start in microseconds, and its RGB image, the right way up."""
    reformatter = VideoReformatter()
    with open_video(source) as container:
        stream = container.streams.video[0]
        start_s = (stream.start_time or 0) * (stream.time_base or 0)
        for index, frame in enumerate(container.decode(stream)):
            if frame.pts is None or frame.time_base is None:
                t_s = index / _rate(stream)
            else:
                t_s = frame.pts * frame.time_base - start_s
            turns = round(frame.rotation / 90)  # phones only note how they were held
            yield round(t_s * SECOND), np.ascontiguousarray(np.rot90(rgb_of(frame, reformatter), turns))


def rgb_of(frame: av.VideoFrame, reformatter: VideoReformatter) -> Image:
    rgb = reformatter.reformat(frame, format="rgb24", interpolation=_EXACT, threads=1)
    return np.ascontiguousarray(rgb.to_ndarray(), np.uint8)


def video_info(source: Path | bytes) -> VideoInfo:
    with open_video(source) as container:
        stream = container.streams.video[0]
        size = Sensor(stream.codec_context.width, stream.codec_context.height)
        return VideoInfo(size, _rate(stream), stream.frames, container.metadata)


def frame_extent(source: Path | bytes) -> tuple[int, int]:
    """The number of frames, and the microseconds from the first to the last, found without decoding."""
    with open_video(source) as container:
        stream = container.streams.video[0]
        stamps = [packet.pts for packet in container.demux(stream) if packet.size and not packet.is_discard]
        if not stamps or None in stamps or not stream.time_base:
            return len(stamps), round(max(len(stamps) - 1, 0) / _rate(stream) * SECOND)
        known = [stamp or 0 for stamp in stamps]
        return len(known), round((max(known) - min(known)) * stream.time_base * SECOND)


@contextmanager
def open_video(source: Path | bytes, options: Tags | None = None) -> Iterator[InputContainer]:
    """A container with a video stream. Damage found while it is open raises EvreelError."""
    name = source if isinstance(source, Path) else "The clip"
    # Given a name, FFmpeg would take anything before a colon in it for a protocol.
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        try:
            with av.open(file, "r", options=dict(options or {})) as container:
                if not container.streams.video:
                    raise EvreelError(f"{name} holds no video.")
                yield container
        except (av.FFmpegError, OSError) as error:
            raise EvreelError(f"{name} is damaged, or is not a video: {error.strerror}.") from error


def create_mp4(path: Path, tags: Tags) -> OutputContainer:
    container = av.open(
        str(path.absolute()), "w", "mp4", options={"movflags": "+faststart+use_metadata_tags"}
    )
    container.metadata.update(tags)
    return container


def _rate(stream: av.VideoStream) -> Fraction:
    rate = stream.guessed_rate or stream.average_rate or DEFAULT_FPS
    return Fraction(rate.numerator, rate.denominator)


def _encode(path: Path, images: Pictures, fps: Fraction, tags: Tags, effort: Effort) -> int:
    images = iter(images)
    if (first := next(images, None)) is None:
        raise NoFramesError
    with create_mp4(path, tags) as container:
        stream = container.add_stream("libx264", fps)
        encoder = H264Encoder(stream.codec_context, even_size(first), fps, effort)
        for packet in encoder.packets(chain([first], images)):
            packet.stream = stream
            container.mux_one(packet)
    return encoder.count


def cut_video(path: Path, frames: slice, fps: Fraction) -> bytes:
    """Return an MP4 of some of a clip's frames."""
    images = (image for _, image in islice(read_video(path), frames.start, frames.stop))
    return encode_video(images, fps, {"comment": video_info(path).tags.get("comment", "")})
