"""Events arranged by pixel, so that every pixel's state at any instant is a few look-ups away."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture
from evreel.core.events import Events, Sensor
from evreel.core.time import SECOND, TimeRange
from evreel.reconstruct.counting import add_events

_STAMP_BITS = 36
"""Of a sorting key, for the time and the polarity. They reach nine hours."""

_BLOCK = 2**16


@dataclass(frozen=True, eq=False)
class Instant:
    """Each pixel's last event and its next. A sign is +1 for ON, −1 for OFF, and 0 where there is none."""

    last_sign: Picture
    age_s: Picture
    """Where there is no last event, this is as if one had come a second before the sensor's first."""
    next_sign: Picture
    wait_s: Picture


class History:
    """Answers fastest for a time near the one asked for before.

    The `hot` pixels say nothing of the scene, so each answers as the pixel beside it does.
    """

    def __init__(self, events: Events, sensor: Sensor, hot: NDArray[np.bool_]) -> None:
        self._events = events
        self._origin_us = (int(events.t[0]) if len(events) else 0) - SECOND
        self._stamps = _stamps_by_pixel(events, sensor, self._origin_us)
        self._hot = np.flatnonzero(hot)
        self._beside = np.where(self._hot % sensor.width, self._hot - 1, self._hot + 1) % sensor.pixels
        first = np.flatnonzero(self._stamps[:-1] == 0).astype(np.int32)
        self._first = self._cooled(first.reshape(sensor.shape))
        self._passed, self._lock = 0, threading.Lock()
        self._so_far = np.zeros((2, *sensor.shape), np.float32)

    def at(self, t_us: int) -> tuple[Picture, Picture, Instant]:
        """Return the number of each pixel's events so far, the sum of their signs, and the nearest two."""
        with self._lock:
            before, self._passed = self._passed, int(self._events.t.searchsorted(t_us))
            low, high = sorted((before, self._passed))
            add_events(self._so_far, self._events[low:high], 1 if self._passed > before else -1)
            count, net = self._count_and_net(self._so_far)
        slots = count.astype(np.intp)
        slots += self._first
        now_s = (t_us - self._origin_us) / SECOND
        last, following = (
            _sign_and_distance(each.take(slots), now_s) for each in (self._stamps, self._stamps[1:])
        )
        return count, net, Instant(*last, *following)

    def between(self, start_us: int, end_us: int) -> tuple[Picture, Picture]:
        """Return the number of each pixel's events between two times, and the sum of their signs."""
        counts = np.zeros_like(self._so_far)
        add_events(counts, self._events.during(TimeRange(start_us, end_us)))
        return self._count_and_net(counts)

    def _count_and_net(self, counts: Picture) -> tuple[Picture, Picture]:
        off, on = counts
        return self._cooled(on + off), self._cooled(on - off)

    def _cooled(self, plane: NDArray[Any]) -> NDArray[Any]:
        if len(self._hot):
            plane.put(self._hot, plane.take(self._beside))
        return plane


def _stamps_by_pixel(events: Events, sensor: Sensor, origin_us: int) -> Picture:
    """Return each pixel's events in turn, as seconds since the origin, which are negative for OFF.

    A zero stands on both sides of each pixel's, for "none yet" and "no more".
    """
    keys = np.empty(len(events) + sensor.pixels + 1, np.int64)
    of_events, of_zeros = np.split(keys, [len(events)])
    np.left_shift(np.arange(len(of_zeros)), _STAMP_BITS, out=of_zeros)
    for block in events.blocks():
        part = events[block]
        of_events[block] = part.addresses(sensor) << _STAMP_BITS | (part.t - origin_us) << 1 | part.p
    keys.sort()
    stamps = np.empty(len(keys), np.float32)
    for start in range(0, len(keys), _BLOCK):
        stamp = keys[start : start + _BLOCK] & (2**_STAMP_BITS - 1)
        signs = (stamp.astype(np.int8) & 1) * 2 - 1
        stamps[start : start + _BLOCK] = (stamp >> 1).astype(np.float32) / SECOND * signs
    return stamps


def _sign_and_distance(stamps: Picture, now_s: float) -> tuple[Picture, Picture]:
    """Every event is a second or more from the origin, so its stamp clips to its sign."""
    signs = stamps.clip(-1, 1)
    np.abs(stamps, out=stamps)
    stamps -= now_s
    return signs, np.abs(stamps, out=stamps)
