"""Tells whether events, or the difference between two keyframes, are only noise.

Both tests lean towards motion: a false alarm costs some drawing, but a miss would hide something.
"""

from itertools import pairwise
from math import ceil
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture
from evreel.core.events import Events, Sensor
from evreel.core.motion import measure
from evreel.core.recording import Image
from evreel.core.time import SECOND, TimeRange

_CELL = 4
"""Events are counted in windows of 2 × 2 cells, which overlap, and the noise in blocks of 4 × 4."""
_SLICES = 8
_REPEATS = 1, 2, 4
"""Pixels that fired so many times are counted apart, since noise seldom repeats and an edge often does."""
_LOUDEST_SHARES = np.array([0.86, 0.59, 0.14, 0.22], np.float32)
"""The share of pixels that do so in a second, or fire in one slice, at 2 noise events a pixel a second."""
_MOST_EVENTS_A_PIXEL = 4
_CROWDED = 16
_AROUND = np.ones((3, 3), np.uint8)

_LIGHT_LEVELS = 2.5
"""A DAVIS's frames flutter by up to 2 levels as a whole."""
_SPECK_LEVELS, _SPECK_PIXELS = 16, 2
"""A DAVIS misreads a pixel or two now and then. So few that change by so much, alone, are no thing."""
_SCALES = (4.5, 14.0), (2.5, 7.0), (1.5, 3.5), (1.5, 2.5)
"""At each halving of the size: the change that is always passed over, and the most that may be noise."""
_SIGMAS = 7


def is_only_noise(events: Events, sensor: Sensor, period: TimeRange) -> bool:
    """Say whether the events in `period` are explained by background noise and hot pixels."""
    count = ceil(period.duration_us / SECOND - 0.1) or 1
    edges = (period.start_us + period.duration_us * n // count for n in range(count + 1))
    steps = (TimeRange(*ends) for ends in pairwise(edges))
    return not any(_moves(events.during(step), sensor, step) for step in steps)


def differ_by_noise(first: Image, last: Image) -> bool:
    """Say whether two keyframes show the same scene in the same light."""
    if first.shape != last.shape:
        return False
    change = cv2.subtract(last, first, dtype=cv2.CV_32F)
    far = cv2.absdiff(last, first) > _SPECK_LEVELS
    change[far & (cv2.boxFilter(far.view(np.uint8), -1, (3, 3), normalize=False) <= _SPECK_PIXELS)] = 0
    light = np.array(cv2.mean(change)[: first[0, 0].size], np.float32)
    if np.abs(light).max() > _LIGHT_LEVELS:
        return False
    for least, most in _SCALES:
        change = cv2.pyrDown(change)
        size = np.abs(change - light).ravel()
        if (largest := size.max()) > least:
            # Bright parts are the noisiest, so the deviation is taken from the loudest tenth.
            sample = np.sort(size[:: size.size // 1024 * 6 + 1])
            if largest > min(most, _SIGMAS * sample[len(sample) * 9 // 10] / 1.64):
                return False
    return True


def _moves(events: Events, sensor: Sensor, period: TimeRange) -> bool:
    """Look for a place, or a moment, in which more pixels fired than the noise around it explains."""
    if not len(events):
        return False
    if len(events) > _MOST_EVENTS_A_PIXEL * sensor.pixels:
        return True
    counts = _pixels_fired(events, sensor, period)
    windows = counts.copy()
    windows[:, :-1] += counts[:, 1:]
    windows[:, :, :-1] += windows[:, :, 1:]
    blocks = _pooled(np.add, windows[:, ::2, ::2].astype(np.float32))
    repeats = len(_REPEATS)
    usual = blocks[repeats:].mean(axis=0)
    if (blocks[repeats:] > _most_by_chance(usual)).any():
        return True
    # Dark parts are noisier. A median follows their borders, and passes over a thing's trail.
    steady = np.dstack([*blocks[:repeats], usual])
    noise = np.maximum(cv2.dilate(cv2.medianBlur(steady, 5), _AROUND), cv2.mean(steady), dtype=np.float32)
    limits = _most_by_chance(np.minimum(noise / 4, _LOUDEST_SHARES * (2 * _CELL) ** 2))
    fullest = np.stack([*windows[:repeats], windows[repeats:].max(axis=0)])
    if (_pooled(np.maximum, _pooled(np.maximum, fullest)) > limits.transpose(2, 0, 1)).any():
        return True
    # A wide, fine texture that drifts fills its windows as evenly as noise, but fires neighbours together.
    return bool(blocks[0].max() > _CROWDED and measure(events, sensor, period).cells)


def _pixels_fired(events: Events, sensor: Sensor, period: TimeRange) -> NDArray[np.uint8]:
    """Count each cell's pixels that fired each of `_REPEATS` times, and then those in each slice of time."""
    height, width = (4 * ceil(side / (4 * _CELL)) for side in sensor.shape)
    cells = (events.y // _CELL).astype(np.int64) * width + events.x // _CELL
    places = cells * _CELL**2 + events.y % _CELL * _CELL + events.x % _CELL
    keys = np.sort(places * _SLICES + (events.t - period.start_us) * _SLICES // period.duration_us)
    counts = np.zeros((len(_REPEATS) + _SLICES, height * width), np.uint8)
    pixels, repeats = _runs(keys // _SLICES)
    for each, least in zip(counts, _REPEATS, strict=False):
        np.add.at(each, pixels[repeats >= least] // _CELL**2, np.uint8(1))
    pixels, slices = np.divmod(_runs(keys)[0], _SLICES)
    np.add.at(counts.reshape(-1), (len(_REPEATS) + slices) * height * width + pixels // _CELL**2, np.uint8(1))
    return counts.reshape(-1, height, width)


def _pooled(join: np.ufunc, maps: NDArray[Any]) -> NDArray[Any]:
    """Join each 2 × 2 values of each map into one."""
    rows = join(maps[:, ::2], maps[:, 1::2])
    return np.asarray(join(rows[:, :, ::2], rows[:, :, 1::2]))


def _runs(ordered: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
    """Return the distinct values, and how often each occurs."""
    starts = np.flatnonzero(np.diff(ordered, prepend=-1))
    return ordered[starts], np.diff(starts, append=len(ordered))


def _most_by_chance(mean: Picture) -> Picture:
    """Return what a Poisson count exceeds less than once in ten million times."""
    return np.asarray(mean + 6 * np.sqrt(mean) + 3.3, np.float32)
