"""Brightness changes, as columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evreel.core.sensor import Sensor as Sensor
from evreel.core.time import TimeRange, Times

Area = tuple[slice, slice]
"""A rectangle of pixels, as the rows and the columns that index an image."""

_BLOCK = 2**16


@dataclass(frozen=True, eq=False, slots=True)
class Events:
    """Events in time order, all inside their sensor. `p` is true where the pixel got brighter."""

    t: Times
    x: NDArray[np.uint16]
    y: NDArray[np.uint16]
    p: NDArray[np.bool_]

    @classmethod
    def of(cls, t: ArrayLike, x: ArrayLike, y: ArrayLike, p: ArrayLike) -> Self:
        """Cast columns of any numeric type. Polarity may be 0/1 or −1/+1."""
        return cls(
            np.asarray(t, np.int64), np.asarray(x, np.uint16), np.asarray(y, np.uint16), np.asarray(p) > 0
        )

    @classmethod
    def empty(cls) -> Self:
        return cls.of([], [], [], [])

    @classmethod
    def join(cls, parts: Sequence["Events"]) -> "Events":
        """Concatenate parts that follow one another in time."""
        parts = [part for part in parts if len(part)] or [cls.empty()]
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate([getattr(part, column) for part in parts]) for column in "txyp"))

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, index: slice | NDArray[np.bool_] | NDArray[np.intp]) -> "Events":
        return Events(self.t[index], self.x[index], self.y[index], self.p[index])

    def is_in_time_order(self) -> bool:
        """Say whether they are sorted, which events that come from outside need not be."""
        return not (self.t[1:] < self.t[:-1]).any()

    def in_time_order(self) -> "Events":
        """Return the events sorted, with those of one instant in the order that they have."""
        return self if self.is_in_time_order() else self[self.t.argsort(kind="stable")]

    def within(self, sensor: Sensor) -> "Events":
        """Return the events less any that lie outside the sensor."""
        if self.x.max(initial=0) < sensor.width and self.y.max(initial=0) < sensor.height:
            return self
        return self[(self.x < sensor.width) & (self.y < sensor.height)]

    def during(self, period: TimeRange) -> "Events":
        """A view of the events in `period`."""
        start, stop = np.searchsorted(self.t, (period.start_us, period.end_us))
        return self[start:stop]

    def blocks(self) -> Iterator[slice]:
        """Parts that are small enough for the arithmetic on them to stay in the processor's cache."""
        return (slice(start, start + _BLOCK) for start in range(0, len(self), _BLOCK))

    def inside(self, area: Area) -> "Events":
        """The events in `area`, with its corner as their origin."""
        rows, columns = area
        # Coordinates are unsigned, so those before the corner wrap around to beyond the area.
        x, y = self.x - np.uint16(columns.start), self.y - np.uint16(rows.start)
        kept = (x < columns.stop - columns.start) & (y < rows.stop - rows.start)
        return Events(self.t, x, y, self.p)[np.flatnonzero(kept)]

    def addresses(self, sensor: Sensor) -> NDArray[np.intp]:
        """Each event's pixel, as an index into the flattened image."""
        addresses = np.multiply(self.y, sensor.width, dtype=np.intp)
        addresses += self.x
        return addresses
