"""Reduces events to a few coarse counts, and makes events of those again. This is what thrift keeps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch
from evreel.core.time import MILLISECOND, SECOND, TimeRange, Times

Levels = NDArray[np.int8]
"""Steps × rows × columns: each cell's ON less OFF events in each step of time, in units of the quantum."""

MAX_LEVEL = 127
STEP_US = 100 * MILLISECOND
"""Of counts, unless things move fast."""
TRACE_STEP_US = 250 * MILLISECOND

_CELLS = {
    1: (4, 3.0),
    2: (3, 2.7),
    3: (2, 3.5),
    4: (2, 2.7),
    5: (2, 2),
    6: (2, 1.5),
    7: (2, 1),
    8: (1, 2),
    9: (1, 1),
}
"""For each quality: a cell's side, and the events for each of its pixels that make a level."""
_FAST = 0.7
"""Things move fast if the halves of a long step differ by this share of its energy. Unrelated ones give 1."""
_FAINT_HZ = 3_000
_CROWDED_HZ = 1, 3
"""For each pixel. Beyond each, cells grow by a pixel. What moves slowly keeps its detail twice as long."""

_TRACES_ACROSS, _TRACE_POOLS = 40, (8, 16)
_MANY_TRACES, _TRACE_REACH = 100, 5
"""In cells."""
_TRACE_SHARES = 0.125, 0.25
"""The share of a cell's pixels that leaves a trace, where little moves and elsewhere."""

_THRESHOLD = 0.6
"""The share of a quantum that makes a level. Above a half, it saves more bytes than it costs picture."""
_SLICE_US = 2**15
"""A second is at most 31 of these, so each has a bit of a 32-bit word."""
_SHARPNESS = 1.0
"""Of the cubic kernel. The usual 0.5 would add to the blur that pooling has left."""


@dataclass(frozen=True, slots=True)
class Grid:
    """Cells of `pool` × `pool` pixels, steps of `bin_us`, and `quantum` events of a cell to one level."""

    bin_us: int
    pool: int
    quantum: int

    def edges(self, period: TimeRange) -> Times:
        """Return the times that bound the period's steps, which lie on one grid for all time."""
        first, stop = period.start_us // self.bin_us, -(-period.end_us // self.bin_us)
        return (np.arange(first, stop + 1) * self.bin_us).clip(period.start_us, period.end_us)

    def shape(self, sensor: Sensor, period: TimeRange) -> tuple[int, int, int]:
        steps = -(-period.end_us // self.bin_us) - period.start_us // self.bin_us
        return steps, -(-sensor.height // self.pool), -(-sensor.width // self.pool)

    def counts(self, events: Events, sensor: Sensor, period: TimeRange) -> Iterator[NDArray[np.int32]]:
        """Yield each step's ON less OFF events, cell by cell."""
        _, rows, columns = self.shape(sensor, period)
        cells = (events.y // self.pool).astype(np.intp) * columns + events.x // self.pool
        signs = events.p.astype(np.int32) * 2 - 1
        for start, stop in pairwise(events.t.searchsorted(self.edges(period)).tolist()):
            counts = np.zeros(rows * columns, np.int32)
            np.add.at(counts, cells[start:stop], signs[start:stop])
            yield counts


def choose_grid(events: Events, sensor: Sensor, period: TimeRange, quality: int) -> Grid:
    """Return the grid that serves these denoised events best, at a quality from 1 to 9.

    What moves fast needs short steps, and what fills the picture can do with large cells. What is faint
    costs little at any quantum, and would vanish under the usual one.
    """
    (pool, per_pixel), bin_us = _CELLS[quality], STEP_US
    rate_hz = len(events) * SECOND / max(period.duration_us, 1)
    if is_fast := _is_fast(events, sensor):
        bin_us //= 4 if quality > 6 else 2
    if larger := sum(rate_hz > hz * sensor.pixels * (1 if is_fast else 2) for hz in _CROWDED_HZ):
        pool, per_pixel = pool + larger, per_pixel * 0.6
    if rate_hz < _FAINT_HZ:
        per_pixel = min(per_pixel, 1)
    return Grid(bin_us, pool, max(round(per_pixel * pool**2), 1))


def _is_fast(events: Events, sensor: Sensor) -> bool:
    whole = difference = 0.0
    if len(events):
        halves = Grid(STEP_US // 2, 2, 1)
        counts = halves.counts(events, sensor, TimeRange(int(events.t[0]), int(events.t[-1]) + 1))
        before = next(counts)
        for after in counts:
            whole, difference = (
                whole + np.square(after + before).sum(),
                difference + np.square(after - before).sum(),
            )
            before = after
    return bool(difference > _FAST * whole)


class Coarsener:
    """Counts one run's batches, of up to a second each, in order.

    What rounding leaves of a count is carried to the next step, so that errors do not add up. It is
    dropped at a keyframe, which shows the truth, and after a batch with none, or noise would add up.
    """

    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        self._left: dict[tuple[int, int], NDArray[np.int32]] = {}
        """Under the time at which it was left, and the side of its cells."""

    def coarsen(self, batch: Batch, quality: int) -> tuple[Levels, Grid]:
        sensor, period, events = self._sensor, batch.period, denoise(batch, self._sensor)
        grid = choose_grid(events, sensor, period, quality)
        levels = np.zeros(grid.shape(sensor, period), np.int8)
        restarts = {int(np.abs(grid.edges(period) - keyframe.t_us).argmin()) for keyframe in batch.keyframes}
        left = self._left.get((period.start_us, grid.pool), np.zeros(levels[0].size, np.int32))
        for step, counts in enumerate(grid.counts(events, sensor, period)):
            left = counts if step in restarts else left + counts
            due = np.flatnonzero(np.abs(left) >= _THRESHOLD * grid.quantum)
            size = np.minimum(np.abs(left[due]) / grid.quantum + (1 - _THRESHOLD), MAX_LEVEL).astype(np.int32)
            levels[step].ravel()[due] = level = size * np.sign(left[due])
            left[due] -= level * grid.quantum
        self._left = {(period.end_us, grid.pool): left} if restarts and len(levels) not in restarts else {}
        return levels, grid


def traces_of(batch: Batch, sensor: Sensor) -> tuple[Levels, Grid]:
    """Return only which large cells got lighter and which darker. That is enough to find episodes in."""
    events, pool = denoise(batch, sensor), int(np.clip(max(sensor.shape) // _TRACES_ACROSS, *_TRACE_POOLS))
    # A level comes back as two events a pixel, which look like motion that goes on.
    grid, pixels = Grid(TRACE_STEP_US, pool, 2 * pool**2), Grid(TRACE_STEP_US, 1, 1)
    levels = np.zeros(grid.shape(sensor, batch.period), np.int8)
    is_faint = len(events) * SECOND < _FAINT_HZ * batch.period.duration_us
    least = _TRACE_SHARES[not is_faint] * pool**2
    nets = pixels.counts(events, sensor, batch.period)
    totals = pixels.counts(replace(events, p=np.ones_like(events.p)), sensor, batch.period)
    for plane, net, total in zip(levels, nets, totals, strict=True):
        # A pixel has one vote, however hot it is, and none if it only swung to and fro.
        y, x = np.divmod(voters := np.flatnonzero(net * net > total // 2), sensor.width)
        votes = np.bincount(y // pool * plane.shape[1] + x // pool, np.sign(net[voters]), plane.size)
        plane[:] = (np.sign(votes) * (np.abs(votes) >= least)).reshape(plane.shape)
    for before, plane in zip(levels[::2], levels[1::2], strict=False):
        # Where much goes on, it need not be told at every step.
        if np.count_nonzero(near := before != 0) > _MANY_TRACES:
            for _ in range(_TRACE_REACH):
                near = reduce(np.bitwise_or, _neighbours(near), near)
            plane[near] = 0
    return levels, grid


def spread(levels: Levels, grid: Grid, sensor: Sensor, period: TimeRange, most: int = 2**31) -> Events:
    """Return events that add up to the levels, smoothly in place and evenly in time.

    Raises EvreelError, before it makes them, if they would be more than `most`.
    """
    total, shown = np.zeros(levels.shape[1:], np.float32), np.zeros(sensor.pixels, np.float32)
    parts = []
    for plane, (start_us, end_us) in zip(levels, pairwise(grid.edges(period).tolist()), strict=True):
        if not plane.any():
            continue
        total += plane * np.float32(grid.quantum / grid.pool**2)
        wide = _stretched(total.T, grid.pool, sensor.width).T
        counts = np.rint(_stretched(np.ascontiguousarray(wide), grid.pool, sensor.height)).ravel()
        pixels = np.flatnonzero(counts != shown)
        change, shown = (counts[pixels] - shown[pixels]).astype(np.intp), counts
        sizes = np.abs(change)
        if (most := most - int(sizes.sum())) < 0:
            raise EvreelError("the counts stand for too many events")
        source = np.repeat(np.arange(len(pixels)), sizes)
        rank = np.arange(len(source)) - (sizes.cumsum() - sizes)[source]
        t = start_us + (2 * rank + 1) * (end_us - start_us) // (2 * sizes[source])
        source = source[order := t.argsort(kind="stable")]
        y, x = np.divmod(pixels[source], sensor.width)
        parts.append(Events.of(t[order], x, y, change[source]))
    return Events.join(parts)


def _stretched(rows: NDArray[np.float32], factor: int, length: int) -> NDArray[np.float32]:
    """Return `length` rows, `factor` for each of `rows`, by cubic interpolation."""
    padded = np.pad(rows, ((2, 2), (0, 0)), "edge")
    made = np.zeros((len(rows) * factor, rows.shape[1]), np.float32)
    for phase, tap in np.ndindex(factor, 5):
        if (d := abs((phase + 0.5) / factor + 1.5 - tap)) < 2:
            a = _SHARPNESS
            weight = (d - 1) * ((2 - a) * d * d - d - 1) if d < 1 else -a * (d - 1) * (d - 2) ** 2
            made[phase::factor] += np.float32(weight) * padded[tap : tap + len(rows)]
    return made[:length]


def denoise(batch: Batch, sensor: Sensor) -> Events:
    """Return the events that have a neighbour in place and time, but for hot pixels', of up to 1 s."""
    events = batch.events
    addresses = events.addresses(sensor)
    edges = events.t.searchsorted(range(batch.period.start_us, batch.period.end_us + _SLICE_US, _SLICE_US))
    fired = np.zeros(sensor.pixels, np.uint32)
    for bit, (start, stop) in enumerate(pairwise(edges.tolist())):
        fired[addresses[start:stop]] |= 1 << bit
    counts = np.bincount(addresses, minlength=sensor.pixels).reshape(sensor.shape).astype(np.int32)
    is_hot = counts > 8 + 6 * sum(_neighbours(counts)) // 8
    fired = fired.reshape(sensor.shape) * ~is_hot
    supported = fired & reduce(np.bitwise_or, _neighbours(fired | fired << 1 | fired >> 1))
    bits = np.repeat(np.uint32(1) << np.arange(len(edges) - 1, dtype=np.uint32), np.diff(edges))
    return events[np.flatnonzero(supported.ravel()[addresses] & bits)]


def _neighbours(image: NDArray[Any]) -> list[NDArray[Any]]:
    """Return eight views, each of which has one of a pixel's neighbours in its place."""
    padded, (height, width) = np.pad(image, 1), image.shape
    return [padded[y : y + height, x : x + width] for y, x in np.ndindex(3, 3) if (y, x) != (1, 1)]
