"""Tells things that move from noise, hot pixels, flicker and changes of light.

A thing that moves makes one place brighter and, close by, another darker, and keeps doing so. Light changes a
whole area the same way, flicker undoes itself within a tenth of a second, and noise has no shape.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch
from evreel.core.time import SECOND, TimeRange
from evreel.store.files.zones import Box, Watch

Cells = NDArray[np.bool_]
Counts = NDArray[np.uint8]
"""A picture of each pixel's OFF events, above one of its ON events. A count stops at 255."""

_QUICK_US, _SLOW_US = SECOND // 10, SECOND // 2
"""The steps for quick things and for slow ones. Each holds whole cycles of 50 Hz and of 60 Hz mains."""
_CELLS_ACROSS = 80
_REACH = 25
"""How many cells may lie between a thing's brighter and darker sides, or between its places in two steps."""
_WITHIN_REACH = np.ones((2 * _REACH + 1,) * 2, np.uint8)
_SIGMAS = 3.5


@dataclass(frozen=True, slots=True)
class Movement:
    """What moved in one step. `strength` is the share of the picture that it changed."""

    period: TimeRange
    box: Box
    strength: float
    zones: tuple[str, ...]


class Detector:
    """Follows one run. Give it the batches that may hold motion, in order.

    Each event is only counted. All else is done to whole pictures of bytes, however many there are.
    """

    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        side = max(4, max(sensor.shape) // _CELLS_ACROSS)
        self._shape = -(-sensor.height // side), -(-sensor.width // side)
        self._edges = [np.arange(0, length + 2 * side, side).clip(0, length) for length in sensor.shape]
        self._unfinished: dict[int, tuple[int, Counts]] = {}
        self._last: dict[int, tuple[TimeRange, Cells]] = {}
        self._counted: dict[int, tuple[int, Counts]] = {}

    def add(self, batch: Batch, watch: Watch) -> list[Movement]:
        """Return the movements in the steps that the batch completes, by their start."""
        found: list[Movement] = []
        start_us = batch.period.start_us
        while start_us < batch.period.end_us:
            end_us = min(start_us - start_us % _QUICK_US + _QUICK_US, batch.period.end_us)
            new = self._count(batch.events.during(TimeRange(start_us, end_us)))
            for step_us in _QUICK_US, _SLOW_US:
                until_us, held = self._unfinished.pop(step_us, (None, new))
                counts = np.asarray(cv2.add(held, new), np.uint8) if until_us == start_us else new
                if end_us % step_us:
                    self._unfinished[step_us] = end_us, counts
                else:
                    found += self._step(counts, TimeRange(end_us - step_us, end_us), watch)
            start_us = end_us
        return sorted(found, key=lambda movement: movement.period)

    def _count(self, events: Events) -> Counts:
        height, width = self._sensor.shape
        counts = np.zeros(2 * height * width, np.uint16)
        for block in events.blocks():
            rows = events.p[block] * np.uint16(height) + events.y[block]
            slots = np.multiply(rows, width, dtype=np.intp)
            slots += events.x[block]
            np.add.at(counts, slots, np.uint16(1))
        return np.asarray(cv2.convertScaleAbs(counts.reshape(2 * height, width)), np.uint8)

    def _step(self, counts: Counts, period: TimeRange, watch: Watch) -> Iterator[Movement]:
        if np.count_nonzero(votes := self._votes(counts, period)) < 2 * _SIGMAS**2:
            return
        brighter, darker = self._changed(votes)
        if watch.zones:
            heeded = self._heeded(watch)
            brighter, darker = brighter & heeded, darker & heeded
        if min(np.count_nonzero(brighter), np.count_nonzero(darker)) < watch.least_cells:
            return
        moving = (brighter & _near(darker)) | (darker & _near(brighter))
        earlier, before = self._last.get(period.duration_us, (period, moving))
        self._last[period.duration_us] = period, moving
        if earlier.end_us != period.start_us or not (moving := moving & _near(before)).any():
            return
        (left, top, across, down), (height, width) = cv2.boundingRect(moving.view(np.uint8)), self._shape
        yield Movement(
            TimeRange(earlier.start_us, period.end_us),
            Box(left / width, top / height, (left + across) / width, (top + down) / height),
            int(np.count_nonzero(moving)) / moving.size * (_QUICK_US / period.duration_us),
            tuple(
                zone.name for zone in watch.zones if not zone.ignore and moving[self._area(zone.box)].any()
            ),
        )

    def _votes(self, counts: Counts, period: TimeRange) -> NDArray[np.bool_]:
        """Return the pixels that got darker, above those that got brighter."""
        opposite = np.vstack([counts[self._sensor.height :], counts[: self._sensor.height]])
        # A pixel has one vote, however hot it is, and none if it only swung to and fro.
        surplus = cv2.subtract(counts, opposite)
        voted = (cv2.multiply(surplus, surplus) > opposite).ravel()
        # A camera that trembles draws its edges one pixel thick, and a thing that moves sweeps an area.
        votes = voted.copy()
        for stride in 1, self._sensor.width:
            votes[stride:-stride] &= voted[: -2 * stride] | voted[2 * stride :]
        until_us, earlier = self._counted.get(period.duration_us, (None, counts))
        if until_us == period.start_us:
            votes &= earlier.ravel() <= 1  # A lamp can seem to brighten for ever, but an edge moves on.
        self._counted[period.duration_us] = period.end_us, counts
        return votes.reshape(counts.shape)

    def _changed(self, votes: NDArray[np.bool_]) -> tuple[Cells, Cells]:
        """Return where more pixels got brighter than chance allows, and where more got darker."""
        rows, columns = self._edges
        sums = cv2.integral(votes.view(np.uint8)).take([rows, rows + self._sensor.height], 0).take(columns, 2)
        # Windows of two by two cells overlap, so that no edge falls between them.
        bands = sums[:, 2:] - sums[:, :-2]
        down, up = np.subtract(bands[..., 2:], bands[..., :-2], dtype=np.float32)
        chance = _SIGMAS * np.sqrt(up + down)
        return up - down > chance, down - up > chance

    def _heeded(self, watch: Watch) -> Cells:
        heeded = np.full(self._shape, all(zone.ignore for zone in watch.zones))
        for zone in sorted(watch.zones, key=lambda zone: zone.ignore):
            heeded[self._area(zone.box)] = not zone.ignore
        return heeded

    def _area(self, box: Box) -> tuple[slice, slice]:
        height, width = self._shape
        return (
            slice(int(box.top * height), int(np.ceil(box.bottom * height))),
            slice(int(box.left * width), int(np.ceil(box.right * width))),
        )


def _near(cells: Cells) -> Cells:
    return cv2.dilate(cells.view(np.uint8), _WITHIN_REACH) > 0
