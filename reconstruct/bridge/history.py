"""Events arranged by pixel, so that every pixel's state at any instant is a few look-ups away."""

import threading
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture
from evreel.core.events import Events, Sensor
from evreel.core.time import SECOND, TimeRange


@dataclass(frozen=True, eq=False)
class Instant:
    """Every pixel at one time. A sign is +1 for ON, −1 for OFF, and 0 where there is no such event."""

    on: Picture
    off: Picture
    """Counts of the events so far."""
    last_sign: Picture
    age_s: Picture
    next_sign: Picture
    wait_s: Picture


class History:
    """Answers fastest for a time near the one asked for before.

    The `hot` pixels say nothing of the scene, so each answers as the pixel beside it does.
    """

    def __init__(self, events: Events, sensor: Sensor, hot: NDArray[np.bool_]) -> None:
        self._events, self._sensor, self._shape = events, sensor, sensor.shape
        self._origin_us = int(events.t[0]) if len(events) else 0
        keys, sizes = np.arange(len(events)), np.ones(sensor.pixels, np.intp)
        for block in events.blocks():
            addresses = events[block].addresses(sensor)
            keys[block] |= addresses << 32
            np.add.at(sizes, addresses, 1)
        keys.sort()
        self._first = sizes.cumsum() - sizes
        self._sign = np.zeros(sizes.sum() + 1, np.int8)
        self._seconds = np.zeros(len(self._sign), np.float32)
        for block in events.blocks():
            order, pixel = keys[block] & 0xFFFF_FFFF, keys[block] >> 32
            # A blank slot stands on both sides of each pixel's events, for "none yet" and "no more".
            slots = block.start + np.arange(1, len(order) + 1) + pixel
            self._sign[slots] = events.p[order].view(np.int8) * 2 - 1
            self._seconds[slots] = (events.t[order] - self._origin_us) / SECOND
        del keys
        # This wraps around, but only differences within one pixel are taken.
        self._on_total = (self._sign > 0).cumsum(dtype=np.uint16)
        self._hot = np.flatnonzero(hot)
        self._beside = np.where(self._hot % sensor.width, self._hot - 1, self._hot + 1) % sensor.pixels
        self._passed, self._slot, self._lock = 0, self._first.copy(), threading.Lock()
        self._first[self._hot] = self._first[self._beside]
        self._on_before = self._on_total[self._first]

    def at(self, t_us: int) -> Instant:
        slot = self._seek(t_us)
        now = np.float32((t_us - self._origin_us) / SECOND)
        on = self._on_total.take(slot) - self._on_before
        columns = (
            on,
            (slot - self._first).astype(np.int32) - on,
            self._sign.take(slot),
            np.abs(now - self._seconds.take(slot)),
            self._sign[1:].take(slot),
            np.abs(self._seconds[1:].take(slot) - now),
        )
        return Instant(*(column.astype(np.float32, copy=False).reshape(self._shape) for column in columns))

    def counts(self, start_us: int, end_us: int) -> tuple[Picture, Picture]:
        """Return each pixel's OFF events between two times, and its ON events."""
        events = self._events.during(TimeRange(start_us, end_us))
        counts = np.zeros((2, len(self._first)), np.float32)
        cells = events.addresses(self._sensor) + events.p * len(self._first)
        np.add.at(counts.ravel(), cells, np.float32(1))
        counts[:, self._hot] = counts[:, self._beside]
        return counts[0].reshape(self._shape), counts[1].reshape(self._shape)

    def _seek(self, t_us: int) -> NDArray[np.intp]:
        """The slot of each pixel's last event before `t_us`."""
        with self._lock:
            before, self._passed = self._passed, int(self._events.t.searchsorted(t_us))
            low, high = sorted((before, self._passed))
            passing = self._events[low:high]
            for block in passing.blocks():
                np.add.at(
                    self._slot, passing[block].addresses(self._sensor), 1 if self._passed > before else -1
                )
            slot: NDArray[np.intp] = self._slot.copy()
        slot[self._hot] = slot[self._beside]
        return slot
