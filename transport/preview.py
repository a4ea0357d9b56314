"""The live view's messages, which are never spooled, repeated or stored."""

from dataclasses import dataclass

import numpy as np
import zstandard
from numpy.typing import NDArray

from evreel.core.events import Sensor
from evreel.core.sensor import MAX_SIDE
from evreel.core.time import END_OF_TIME_US
from evreel.transport.chunk import MAX_PIXELS, PackedKeyframe
from evreel.transport.envelope import MalformedError, require

WATCH_S = 3.0
"""How long an edge goes on sending previews after a `Watched`."""

Counts = NDArray[np.int8]
"""For each pixel, its ON events less its OFF events."""


@dataclass(frozen=True, slots=True)
class Watched:
    """Someone is watching. `keyframe_us` is the time of the keyframe that the server has for the previews."""

    keyframe_us: int | None = None


@dataclass(frozen=True, slots=True)
class Preview:
    """All that has changed since a keyframe, so none depends on the last. `t_us` is by the server's clock.

    With no `keyframe_us`, the counts are of the last moments. `keyframe` comes only if the server lacks it.
    With `frame_size` it is a second camera's newest frame, and the counts are of the last moments too.
    """

    t_us: int
    sensor: Sensor
    counts: bytes
    keyframe_us: int | None = None
    keyframe: PackedKeyframe | None = None
    frame_size: Sensor | None = None

    def __post_init__(self) -> None:
        require(0 <= self.t_us < END_OF_TIME_US, "a time is out of range")
        for size in self.sensor, self.frame_size or self.sensor:
            is_possible = all(0 < side <= MAX_SIDE for side in size.shape)
            require(is_possible and size.pixels <= MAX_PIXELS, "the sensor's size is impossible")
        keyframe = self.keyframe
        is_whole = not keyframe or (keyframe.codec, keyframe.base_us) == ("picture", None)
        require(is_whole, "a preview's keyframe must be a whole picture")

    def unpack_counts(self) -> Counts:
        """Decompress the counts. Raises MalformedError."""
        try:
            counts = zstandard.ZstdDecompressor().stream_reader(self.counts).read(self.sensor.pixels + 1)
        except zstandard.ZstdError as error:
            raise MalformedError("a preview's counts are damaged") from error
        require(len(counts) == self.sensor.pixels, "a preview's counts are not of its sensor's size")
        return np.frombuffer(counts, np.int8).reshape(self.sensor.shape)


def pack_counts(counts: Counts) -> bytes:
    return zstandard.compress(counts.tobytes(), 1)
