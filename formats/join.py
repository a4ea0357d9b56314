"""Joins pieces of video into one MP4, exact to the frame, and encodes as little of it as possible."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from pathlib import Path

import av
import numpy as np

from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.core.recording import Image
from evreel.core.replace import replacing
from evreel.formats.h264 import Effort, Packet, Pictures, even_size, grey_frame, is_repeat
from evreel.formats.video import UNPROBED, Tags, create_mp4, encode_video, open_video, read_video, write_video


@dataclass(frozen=True)
class Excerpt:
    """The frames of an MP4 from `write_video`, from number `start` up to, but not including, `stop`."""

    path: Path
    start: int
    stop: int

    def images(self) -> Iterator[Image]:
        count = 0
        for _, image in islice(read_video(self.path), self.start, self.stop):
            count += 1
            yield image
        if self.start + count < self.stop:
            raise _cut_short(self.path)


Part = Excerpt | Iterable[Image]


def join_videos(
    path: Path, parts: Iterable[Part], size: Sensor, fps: Fraction, tags: Tags, *, effort: Effort = "usual"
) -> int:
    """Write `parts`, all of one size and none empty, one after another. Returns the number of frames."""
    sample = _sample(size, fps, effort)
    count = 0
    with replacing(path) as partial, create_mp4(partial, tags) as output:
        with open_video(sample, UNPROBED) as container:
            stream = output.add_stream_from_template(container.streams.video[0])
            headers = container.streams.video[0].codec_context.extradata
        stream.time_base = tick = 1 / fps
        coder = _Coder(fps, headers, partial.with_name("part.mp4"), effort)
        for part in parts:
            for packet in coder.copy(part) if isinstance(part, Excerpt) else coder.encode(part):
                packet.stream = stream
                packet.pts = packet.dts = count
                packet.duration, packet.time_base = 1, tick
                output.mux(packet)
                count += 1
    return count


@lru_cache(16)
def _sample(size: Sensor, fps: Fraction, effort: Effort) -> bytes:
    """Return an MP4 with the headers that all the parts must have."""
    return encode_video([grey_frame(even_size(np.empty(size.shape, np.uint8)))], fps, effort=effort)


@dataclass(frozen=True)
class _Coder:
    """Makes packets that decode under `headers`."""

    fps: Fraction
    headers: bytes | None
    scratch: Path
    effort: Effort

    def copy(self, excerpt: Excerpt) -> Iterator[Packet]:
        """Copy an excerpt's packets.

        A frame needs those before it, back to a key frame, so any ahead of the first are encoded anew.
        """
        with open_video(excerpt.path, UNPROBED) as container:
            packets = list(islice(_packets(container), excerpt.stop))
            # Packets made under other headers would join without complaint, and decode to wrong pixels.
            can_copy = container.streams.video[0].codec_context.extradata == self.headers
        if len(packets) < excerpt.stop or any(packet.is_corrupt for packet in packets):
            raise _cut_short(excerpt.path)
        keys = (n for n in range(excerpt.start, excerpt.stop) if can_copy and packets[n].is_keyframe)
        first_key = next(keys, excerpt.stop)
        if excerpt.start < first_key:
            # The frames up to a key frame are too few for their size to matter.
            key = max((n for n in range(excerpt.start + 1) if packets[n].is_keyframe), default=0)
            coder = replace(self, effort="hasty") if can_copy and self.effort == "usual" else self
            with open_video(excerpt.path, UNPROBED) as container:
                yield from coder.encode(
                    islice(_decoded(container, self.fps, key), excerpt.start - key, first_key - key)
                )
        yield from packets[first_key:]

    def encode(self, images: Pictures) -> Iterator[Packet]:
        write_video(self.scratch, images, self.fps, effort=self.effort)
        with open_video(self.scratch, UNPROBED) as container:
            yield from _packets(container)


def _packets(container: av.container.InputContainer) -> Iterator[Packet]:
    return (packet for packet in container.demux(video=0) if packet.dts is not None)


def _decoded(container: av.container.InputContainer, fps: Fraction, key: int) -> Iterator[av.VideoFrame]:
    """Yield the frames from a key frame on, and for a repeat the frame before it, which needs no encoding."""
    codec = container.streams.video[0].codec_context
    codec.thread_count, size = 1, Sensor(codec.width, codec.height)
    for packet in islice(container.demux(video=0), key, None):
        for frame in packet.decode():
            if not is_repeat(packet, size, fps):
                shown = frame
            yield shown


def _cut_short(path: Path) -> EvreelError:
    return EvreelError(
        f"{path} is damaged: some of its frames are missing. "
        "Run `evreel check --repair`, and the server renders it again."
    )
