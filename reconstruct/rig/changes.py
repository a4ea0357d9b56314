"""Measures one thing with both cameras: the change of log brightness from each frame to the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any, Self, TypeVar, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture
from evreel.core.events import Area, Events, Sensor
from evreel.core.recording import Image, Keyframe
from evreel.core.rig import Rig, half_diagonal, pixel_grid
from evreel.core.time import TimeRange, Times
from evreel.reconstruct.filters import blur

_Array = TypeVar("_Array", bound=NDArray[Any])

WHOLE: Area = (slice(0, None), slice(0, None))

_LOG_OF_LEVEL = np.log(np.arange(256, dtype=np.float32) + 20)
_WIDEST = 800
_UNSEEN_LEVELS = 3
_EARLIER_STEPS = 0.6
_SLOWEST_STEP_US = 100_000


@dataclass(frozen=True, eq=False)
class Sample:
    """A stretch of both cameras' footage. The frames are grey, and may be smaller than `frame_size`."""

    sensor: Sensor
    period: TimeRange
    events: Events
    steps: Picture
    """The change that each event stands for, in thresholds."""
    frame_size: Sensor
    times: Times
    frames: Sequence[Image]

    @classmethod
    def of(
        cls, sensor: Sensor, period: TimeRange, events: Events, size: Sensor, frames: Sequence[Keyframe]
    ) -> Self:
        """Leave out the events of hot pixels, which no frame shows."""
        addresses = events.addresses(sensor)
        counts = np.bincount(addresses, minlength=sensor.pixels).reshape(sensor.shape).astype(np.float32)
        around = (cv2.boxFilter(counts, -1, (3, 3), normalize=False) - counts) / 8
        events = events[(counts <= 6 * around + 8).ravel()[addresses]]
        times = np.array([frame.t_us for frame in frames], np.int64)
        return cls(
            sensor, period, *_without_lag(events), size, times, [small_grey(frame.image) for frame in frames]
        )

    def pairs(self, delay_us: int) -> list[int]:
        """Return the frames that, with the one after, fall within the events at this delay."""
        inside = (self.times + delay_us >= self.period.start_us) & (
            self.times + delay_us < self.period.end_us
        )
        return np.flatnonzero(inside[:-1] & inside[1:]).tolist()


def _without_lag(events: Events) -> tuple[Events, Picture]:
    """Return the events as a pixel without hysteresis would fire them, and the thresholds that each is worth.

    A pixel that turns about must first undo what it had not yet reported. So that event is worth two, and
    they belong earlier. Otherwise events would seem to trail the frames, by more the slower things move.
    """
    by_pixel = events[np.lexsort((events.x, events.y))]
    t, x, y, p = by_pixel.t, by_pixel.x, by_pixel.y, by_pixel.p
    goes_on = (p == np.roll(p, -1)) & (x == np.roll(x, -1)) & (y == np.roll(y, -1))
    turns, gaps_us = ~np.roll(goes_on, 1), np.roll(t, -1) - t
    is_timed = goes_on & (gaps_us > 0) & (gaps_us < _SLOWEST_STEP_US)
    usual_us = np.median(gaps_us[is_timed & turns]) if (is_timed & turns).any() else 0
    t = t - (turns * np.where(is_timed, gaps_us, usual_us) * _EARLIER_STEPS).astype(np.int64)
    order = t.argsort()
    return Events(t, x, y, p)[order], ((p * np.float32(2) - 1) * (1 + turns))[order].astype(np.float32)


def grey(image: Image) -> Image:
    return cast(Image, cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)) if image.ndim == 3 else image


def small_grey(image: Image) -> Image:
    return shrink(grey(image), max(image.shape) / _WIDEST)


def shrink(picture: _Array, factor: float) -> _Array:
    """Average a picture down by `factor`, if that is above 1."""
    size = [max(round(side / max(factor, 1)), 1) for side in picture.shape[1::-1]]
    return cast(_Array, cv2.resize(picture, size, interpolation=cv2.INTER_AREA))


def log_change(before: Image, after: Image) -> Picture:
    """Return the change between two grey frames, less that of the camera's exposure."""
    change = _LOG_OF_LEVEL[after] - _LOG_OF_LEVEL[before]
    return np.asarray(change - np.median(change[::5, ::5]), np.float32)


def band(picture: Picture) -> Picture:
    """Keep a picture's edges, without its noise and its broad light."""
    fine = blur(picture, 0.9)
    return fine - cast(Picture, cv2.blur(fine, (9, 9)))


def remap(picture: _Array, points: Picture, how: int = cv2.INTER_LINEAR) -> _Array:
    """Interpolate a picture at `points`."""
    return cast(_Array, cv2.remap(picture, points, None, how, borderMode=cv2.BORDER_REPLICATE))


def fetch(picture: _Array, ways: Picture, area: Area = WHOLE, how: int = cv2.INTER_LINEAR) -> _Array:
    """Interpolate a picture at each pixel of `area` plus its way."""
    height, width = picture.shape[:2]
    return remap(picture, ways + _places(height | 127, width | 127)[:height, :width][area], how)


@lru_cache(16)
def _places(height: int, width: int) -> Picture:
    """Pictures of nearly one size share these."""
    return pixel_grid(Sensor(width, height)).astype(np.float32)


def fade(images: Sequence[Image], progress: float) -> Image:
    """Return a new image, that far from the first to the last."""
    return cast(Image, cv2.addWeighted(images[0], 1 - progress, images[-1], progress, 0))


def sample_at(picture: _Array, points: Picture, size: Sensor, how: int = cv2.INTER_LINEAR) -> _Array:
    """Interpolate a picture of any resolution at `points`, which are in the pixels of `size`."""
    across, down = picture.shape[1] / size.width, picture.shape[0] / size.height
    matrix = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2]])
    return remap(picture, cast(Picture, cv2.transform(points, matrix)), how)


def magnification(rig: Rig) -> float:
    """Return how many of a frame's pixels one event pixel spans, at the sensor's centre."""
    centre = np.array([rig.sensor.width, rig.sensor.height]) / 2
    corners = rig.to_frame(centre + np.array([[0.0, 0], [1, 0], [0, 1]]))
    return float(np.sqrt(abs(np.linalg.det(corners[1:] - corners[0]))))


class Cells:
    """Sums events over square cells of `step` pixels."""

    def __init__(self, sensor: Sensor, step: int) -> None:
        self.step, self.shape = step, (-(-sensor.height // step), -(-sensor.width // step))
        self.count = self.shape[0] * self.shape[1]
        self.centres = (np.indices(self.shape)[::-1].transpose(1, 2, 0) + 0.5) * step - 0.5

    @classmethod
    def at_radius(cls, sensor: Sensor, radius: float) -> Self:
        """Return cells of which about so many reach from the sensor's centre to its corner."""
        return cls(sensor, max(round(half_diagonal(sensor) / radius), 1))

    def index(self, events: Events) -> NDArray[np.intp]:
        return (events.y // self.step).astype(np.intp) * self.shape[1] + events.x // self.step

    def net(self, events: Events) -> Picture:
        """Return each cell's ON events less its OFF events."""
        sums = np.bincount(self.index(events), events.p * 2.0 - 1, self.count)
        return sums.reshape(self.shape).astype(np.float32)


def differing(a: Image, b: Image) -> Image:
    """Return a plane that is not zero where two pictures differ enough to be seen."""
    return grey(cast(Image, cv2.threshold(cv2.absdiff(a, b), _UNSEEN_LEVELS, 255, cv2.THRESH_BINARY)[1]))


def unlikeness(a: Image, b: Image) -> Image:
    """Return how much two pictures differ around each pixel, in levels of the channel that differs most."""
    return cast(Image, cv2.blur(reduce(cv2.max, cv2.split(cv2.absdiff(a, b))), (3, 3)))
