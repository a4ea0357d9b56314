"""The interface that all engines share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from evreel.core.engine_options import EngineOptions as EngineOptions
from evreel.core.events import Sensor
from evreel.core.recording import Image
from evreel.core.segment import Segment
from evreel.core.time import SECOND, TimeRange, Times


@dataclass(frozen=True, eq=False)
class Request:
    """A segment and the ascending times at which frames are wanted, none if it is only warm-up.

    The times lie in the segment's period, except at either end of a recording, where an engine holds
    the nearest picture that it can make. `fps` is the steady rate that they follow, if they do.
    """

    segment: Segment
    times: Times
    fps: Fraction | int | None = None


@dataclass(frozen=True, eq=False)
class Frame:
    """One reconstructed picture: RGB, of the sensor's size."""

    t_us: int
    image: Image
    doubt: Image | None = None
    """The error that the engine expects at each pixel, in levels, if it can tell."""

    def writable(self) -> "Frame":
        """Return the frame with pictures of its own, if it shares read-only ones with other frames."""
        if self.image.flags.writeable:
            return self
        return Frame(self.t_us, self.image.copy(), None if self.doubt is None else self.doubt.copy())


@dataclass(frozen=True)
class SelfCheck:
    """How far the frames in `period` can be trusted, as by how well a keyframe was predicted."""

    period: TimeRange
    psnr_db: float


@dataclass
class Stream:
    """One camera's unbroken footage, as an engine sees it, and what the engine learns from it.

    `profile` is the small per-camera record (calibration, hot pixels), in types that JSON can hold. The
    engine starts from it and updates it, and the caller keeps it for that camera's next stream.
    `exposure_us` shortens the frames' exposure, which is otherwise the keyframes', or at most 1 / fps.
    `keeps_clipping` asks for no detail where the camera's own frames would be plain white or black.
    """

    sensor: Sensor
    has_frames: bool
    exposure_us: int | None = None
    seed: int = 0
    profile: dict[str, Any] = field(default_factory=dict)
    checks: list[SelfCheck] = field(default_factory=list)
    is_hurried: bool = False
    """Whether the server is behind, so that quicker frames are worth more than the best."""
    keeps_clipping: bool = False


class Engine(ABC):
    """A loaded model. It keeps nothing from one stream to the next, so any worker gives the same result."""

    weights: str = ""
    """Names the weights, for the record that each clip keeps. Empty if there are none."""

    device: str = "cpu"
    """Where the engine really runs."""

    warm_up_us = 2 * SECOND
    """How much of the recording it is shown before the first frame that is wanted."""

    draws_still_scenes = False
    """Whether it is asked for every frame. Otherwise one picture stands for as long as nothing moves."""

    needs_gpu = False
    """Whether it is too slow for a CPU. The registry has this and `warm_up_us` for evreel's own engines."""

    def __init__(self, options: EngineOptions | None = None) -> None:
        """Load the model. Raises EvreelError if its weights or device are missing, or an option is wrong."""
        if options:
            options.refuse("weights", "base", "settings")

    @abstractmethod
    def render(self, stream: Stream, requests: Iterable[Request]) -> Iterator[Frame]:
        """Yield exactly one frame for each time of each request, in order.

        The requests' segments touch. An engine may read ahead to batch them.
        """
