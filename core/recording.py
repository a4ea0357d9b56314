"""What a camera produces, as it flows from a source through the wire and the archive to an engine."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from evreel.core.events import Events, Sensor
from evreel.core.time import TimeRange

Image = NDArray[np.uint8]
"""Height × width × 3 in RGB order, or height × width for grey."""


Codec = Literal["picture", "h264", "hevc", "av1"]
"""A picture is a JPEG or PNG file. The others are one frame of video, in Annex B or as OBUs."""


@dataclass(frozen=True, eq=False, slots=True)
class Keyframe:
    """A real frame, timed at the middle of its exposure. Only a second camera's has a size of its own."""

    t_us: int
    exposure_us: int
    image: Image
    coded: tuple[Codec, bytes] | None = None
    """The image as its camera compressed it, which is then what is stored."""
    is_extra: bool = False
    """Taken between a camera's keyframes, only for thrift's video. It is not among the originals."""

    @property
    def exposure(self) -> TimeRange:
        return TimeRange.around(self.t_us, self.exposure_us)


@dataclass(frozen=True, eq=False, slots=True)
class Batch:
    """Every event and keyframe timed in `period`. With neither, it says that the scene was still."""

    period: TimeRange
    events: Events
    keyframes: tuple[Keyframe, ...] = ()

    @property
    def size_bytes(self) -> int:
        """About how much memory it takes."""
        return 2**12 + 13 * len(self.events) + sum(keyframe.image.nbytes for keyframe in self.keyframes)

    def without_extras(self) -> "Batch":
        return replace(self, keyframes=tuple(each for each in self.keyframes if not each.is_extra))


class Recording(Protocol):
    """Anything that can be played: a camera, a file, a simulation, or a stretch of the archive."""

    @property
    def sensor(self) -> Sensor: ...

    @property
    def has_frames(self) -> bool:
        """Whether keyframes are to be expected at all."""

    def __iter__(self) -> Iterator[Batch]:
        """Batches of bounded size, each starting where the one before it ends."""


@dataclass(frozen=True, eq=False)
class BatchRecording:
    """A `Recording` whose batches a function gives, each time that it is played."""

    sensor: Sensor
    batches: Callable[[], Iterable[Batch]]
    has_frames: bool = True

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.batches())


def size_of(image: NDArray[Any]) -> Sensor:
    return Sensor(image.shape[1], image.shape[0])
