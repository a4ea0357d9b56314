"""Integrates events with a memory that fades, which is all there is to go on without a keyframe."""

from collections.abc import Iterable, Sequence

import numpy as np

from evreel.core.colour import Picture
from evreel.core.events import Events, Sensor
from evreel.core.time import SECOND, TimeRange


class LeakyCounts:
    """Counts of OFF and ON events at each pixel, fading at each of several time constants.

    To start with a picture, give it the events that are `coming`. It takes the past to have been those,
    played backwards.
    """

    def __init__(
        self, sensor: Sensor, start_us: int, memories_s: Sequence[float], coming: Iterable[Events] = ()
    ) -> None:
        self._sensor, self._t_us = sensor, start_us
        self._memories_us = np.array(memories_s, np.float32) * SECOND
        self._counts = np.zeros((len(memories_s), 2 * sensor.pixels), np.float32)
        for events in coming:
            self._add(Events(events.t, events.x, events.y, ~events.p))

    def advance(self, events: Events, t_us: int) -> Picture:
        """Take in those of `events` that lie before `t_us` and are new. Gives memories × 2 × H × W."""
        period = TimeRange(self._t_us, max(t_us, self._t_us))
        self._t_us = period.end_us
        self._counts = self._counts * np.exp(-period.duration_us / self._memories_us)[:, None]
        self._add(events.during(period))
        return self._counts.reshape(-1, 2, *self._sensor.shape)

    def _add(self, events: Events) -> None:
        for block in map(events.__getitem__, events.blocks()):
            cells = block.addresses(self._sensor) + block.p * self._sensor.pixels
            age_us = np.abs(self._t_us - block.t).astype(np.float32)
            for counts, memory_us in zip(self._counts, self._memories_us, strict=True):
                np.add.at(counts, cells, np.exp(-age_us / memory_us))
