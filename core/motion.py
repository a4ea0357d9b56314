"""Tells motion from noise, hot pixels and flicker, in the same way on a capture device and on the server."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from evreel.core.events import Events, Sensor
from evreel.core.sensor import GRID as GRID
from evreel.core.time import MILLISECOND, TimeRange

_SLICES = 16
_REACH = 6
"""Pixels this far apart share their noise and their lighting, but seldom an edge."""

_SIGMAS = 5
_SPARSE = 16
"""With fewer events than one in so many pixels, it is quicker to go by the events than by the picture."""


@dataclass(frozen=True, slots=True)
class Motion:
    """`amount` is moving pixels times milliseconds. `cells` has bit `GRID * row + column` where they were."""

    amount: int = 0
    cells: int = 0


def measure(events: Events, sensor: Sensor, period: TimeRange) -> Motion:
    """The motion in up to a second of events.

    A moving edge fires adjacent pixels at the same time. A cell has motion if such pairs outnumber, by more
    than chance allows, both pairs that are apart in place (which noise and flashes make just as often) and
    pairs that are apart in time (which hot pixels and flickering lamps do).
    """
    if len(events) < _SIGMAS**2 // 2 or min(sensor.shape) < GRID + _REACH:
        return Motion()
    if len(events) < sensor.pixels // _SPARSE and _most_pairs(events, sensor, period) <= _SIGMAS**2:
        return Motion()
    fired = _slices_fired(events, sensor, period)
    near = _pairs(fired, fired, 0, 1) + _pairs(fired, fired, 1, 0)
    if near.max() <= _SIGMAS**2:
        return Motion()
    # A long, straight edge joins distant pixels too, but cannot lie along both of these directions.
    apart_in_place = 2 * np.minimum(_pairs(fired, fired, 2, _REACH), _pairs(fired, fired, _REACH, 2))
    later = fired.byteswap()  # each slice trades places with the one half a chunk away
    chance = np.maximum(apart_in_place, _pairs(fired, later, 0, 1) + _pairs(fired, later, 1, 0))
    moving = np.flatnonzero(near - chance > _SIGMAS * np.sqrt(near + chance))
    pixel_slices = int((near - chance)[moving].sum()) // 2
    cells = sum(1 << cell for cell in moving.tolist())
    return Motion(pixel_slices * period.duration_us // _SLICES // MILLISECOND, cells)


def _most_pairs(events: Events, sensor: Sensor, period: TimeRange) -> int:
    """Return at least the number of adjacent pixels that fired together in any one cell."""
    edges = period.start_us + period.duration_us * np.arange(1, _SLICES) // _SLICES
    bits = (1 << edges.searchsorted(events.t, "right")).astype(np.uint16)
    fired, addresses = np.zeros(sensor.pixels + sensor.width, np.uint16), events.addresses(sensor)
    np.bitwise_or.at(fired, addresses, bits)
    paired = np.concatenate([addresses[fired[addresses + step] & bits != 0] for step in (1, sensor.width)])
    rows, columns = np.divmod(paired, sensor.width)
    # A cell's edges are rounded, so each is counted with its neighbours.
    counts = np.bincount(rows * GRID // sensor.height * GRID + columns * GRID // sensor.width, minlength=1)
    return int(np.sort(counts)[-4:].sum())


def _slices_fired(events: Events, sensor: Sensor, period: TimeRange) -> NDArray[np.uint16]:
    """An image in which each pixel has a bit for each slice of time in which it fired."""
    fired = np.zeros(sensor.pixels, np.uint16)
    edges = events.t.searchsorted(period.start_us + period.duration_us * np.arange(_SLICES + 1) // _SLICES)
    for bit, (start, stop) in enumerate(pairwise(edges.tolist())):
        if start < stop:
            fired[events[start:stop].addresses(sensor)] |= 1 << bit
    return fired.reshape(sensor.shape)


def _pairs(fired: NDArray[np.uint16], other: NDArray[np.uint16], down: int, across: int) -> NDArray[np.int64]:
    """For each cell, how often a pixel fired together with the one of `other` that is this far from it."""
    height, width = (side - _REACH for side in fired.shape)
    together = fired[:height, :width] & other[down : height + down, across : width + across]
    # Counted by the byte, which numpy does several times faster than by the pair of bytes.
    counts = np.bitwise_count(together.view(np.uint8))
    rows, columns = (np.minimum(np.arange(GRID) * side // GRID, side - _REACH - 1) for side in fired.shape)
    bands = np.stack([band.sum(axis=0, dtype=np.uint16) for band in np.split(counts, rows[1:])])
    return np.add.reduceat(bands, 2 * columns, axis=1, dtype=np.int64).ravel()
