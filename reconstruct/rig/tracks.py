"""Follows what moves from any time in a segment to its two ends, by the events alone."""

from functools import cached_property
from itertools import pairwise
from typing import cast

import cv2
import numpy as np

from evreel.core.colour import Picture
from evreel.core.events import Sensor
from evreel.core.recording import Image
from evreel.core.segment import Segment
from evreel.core.time import MILLISECOND, TimeRange
from evreel.reconstruct.filters import blur, optical_flow, saturate
from evreel.reconstruct.rig.changes import Cells, fetch

_RADIUS = 100
_STEP_US = 40 * MILLISECOND
_MOST_STEPS = 50
_LEVELS_PER_EVENT = 60
_BUSY_EVENTS = 0.15
"""A cell with this many events a pixel, in one step, counts as half in motion."""


class Tracks:
    """Works on `cells`, in even steps of time. Nothing is worked out until it is asked for."""

    def __init__(self, segment: Segment, sensor: Sensor) -> None:
        self._segment, self.cells = segment, Cells.at_radius(sensor, _RADIUS)
        self._steps = min(max(segment.period.duration_us // _STEP_US, 1), _MOST_STEPS)
        still = np.zeros((*self.cells.shape, 2), np.float32)
        self._chains = [still], [still]

    def to_end(self, end: int, progress: float) -> Picture:
        """Return the way, in cells, from each cell to where its thing is at the first (0) or last (1) end."""
        distance, chain = abs(progress - end) * self._steps, self._chains[end]
        nearer = min(int(distance), self._steps - 1)
        pictures = self._pictures[:: 1 - 2 * end]
        for then, now in pairwise(pictures[len(chain) - 1 : nearer + 2]):
            step = optical_flow(now, then)
            chain.append(step + fetch(chain[-1], step))
        share = distance - nearer
        return cast(Picture, cv2.addWeighted(chain[nearer], 1 - share, chain[nearer + 1], share, 0))

    def moves(self, end: int, progress: float) -> Picture:
        """Return `to_end` in event pixels."""
        return self.to_end(end, progress) * np.float32(self.cells.step)

    def busy(self, progress: float) -> Picture:
        """Return how surely each cell is in motion, from 0 to 1."""
        energy = np.square(blur(np.abs(self._nets[round(progress * self._steps)]), 1.0))
        return np.asarray(energy / (energy + _BUSY_EVENTS**2), np.float32)

    @cached_property
    def _nets(self) -> list[Picture]:
        """The net events a pixel, around each step's time."""
        period, context = self._segment.period, self._segment.context
        times = np.linspace(period.start_us, period.end_us, self._steps + 1, dtype=np.int64).tolist()
        windows = (TimeRange.around(t_us, period.duration_us // self._steps) for t_us in times)
        return [self.cells.net(context.during(window)) / np.float32(self.cells.step**2) for window in windows]

    @cached_property
    def _pictures(self) -> list[Image]:
        return [saturate(blur(net, 0.7), _LEVELS_PER_EVENT, 128) for net in self._nets]
