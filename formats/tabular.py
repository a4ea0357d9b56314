"""Readers of events kept as plain columns of numbers, whose order and units a file seldom states."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.core.sensor import MAX_SIDE
from evreel.core.time import SECOND
from evreel.core.units import quantity
from evreel.formats.indexed import IndexedReader
from evreel.formats.inference.columns import (
    ROLES,
    infer_order,
    named_order,
    role_of,
    signed,
    split_time,
)
from evreel.formats.inference.units import PER_SECOND, UNIT_NAMES, Column, FileClock, infer_unit
from evreel.formats.reader import HEAD_EVENTS

_OUTSIDE = 2**16 - 1
_SAMPLE = 100


class TabularReader(IndexedReader):
    """A subclass calls `_settle_columns`, `_settle_clock` and `_settle_size`, then any `_settle_frames`."""

    is_tabular = True

    _order: list[int]
    """The columns of t, x, y and p, and then that of any nanoseconds beyond whole seconds in t."""

    _clock = FileClock()

    def _settle_columns(
        self, names: Sequence[str], sample: Sequence[Column | None], size: Sensor | None
    ) -> None:
        split = None if self.options.columns else split_time(names, sample)
        if given := self.options.columns:
            order = named_order(given)
            if len(order) < len(ROLES) or len(given) > len(sample):
                raise EvreelError(
                    f"{','.join(given)} does not name t, x, y and p among the "
                    f"{quantity(len(sample), 'column')} of {self.path}.",
                    "Give them in order, with _ for one to skip, as in {columns:_,t,x,y,p}.",
                )
        elif len(order := named_order(names) | ({"t": split[0]} if split else {})) < len(ROLES):
            order = infer_order(self.path, sample, order, self.options.size or size)
            roles = {index: role for role, index in order.items()}
            listed = ", ".join(roles.get(index, "_") for index in range(max(roles) + 1))
            self.note(f"Its columns are not named. Taking them as {listed}.")
        self._order = [order[role] for role in ROLES] + list(split[1:] if split else ())
        if all(_is_scaled(sample[index]) for index in self._order[1:3]):
            raise EvreelError(
                f"The x and y in {self.path} are fractions of at most 1, and not pixels.",
                "Scale them to the sensor's width and height.",
            )

    def _settle_clock(
        self, sample: Sequence[Column], count: int, name: str, clock: FileClock | None, stamps: Column | None
    ) -> None:
        """Set the clock from the options, the format's `clock`, the time's `name`, or else the `sample`."""
        t, (x, y) = self._times(*sample), sample[1:3]
        own = "us" if len(sample) > len(ROLES) or sample[0].dtype.kind in "mM" else None
        unit = own or self.options.time_unit or (clock and clock.unit) or role_of(name)[1]
        if not unit:
            width, height = (float(np.nanmax(values, initial=0)) + 1 for values in (x, y))
            unit = infer_unit(self.path, t, count, int(min(width, MAX_SIDE) * min(height, MAX_SIDE)))
            self.note(f"Its unit of time is not stated. Taking {UNIT_NAMES[unit]}.")
        self._clock = clock = FileClock(unit, clock.offset_us if clock else 0)
        times = clock.microseconds(t)
        if len(times) >= _SAMPLE and len(np.unique(times[:: len(times) // _SAMPLE])) == 1:
            raise EvreelError(
                f"The times in {self.path} do not differ: they have lost digits, as they do in a "
                "spreadsheet or in float32, or are in another unit.",
                "Save them again in full, or give {time-unit}.",
            )
        # A recording that is timed from its first frame, or from a trigger, starts before zero.
        firsts = [int(times[:HEAD_EVENTS].clip(np.median(times[:HEAD_EVENTS]) - SECOND).min())]
        firsts += clock.microseconds(stamps[:1]).tolist() if stamps is not None else []
        self._clock = replace(
            clock, offset_us=clock.offset_us + math.ceil(max(-min(firsts), 0) / SECOND) * SECOND
        )

    def _settle_frames(self, stamps: Column) -> None:
        """Time the frames in the events' unit or, if they then miss the events, in one that does not."""
        units = self._clock.unit, *PER_SECOND
        self._time_frames(*(replace(self._clock, unit=unit).microseconds(stamps) for unit in units))

    def _as_events(self, *columns: Column) -> Events:
        """Return events from the columns that `_order` lists."""
        return checked_events(self.path, self._clock.microseconds(self._times(*columns)), *columns[1:4])

    @staticmethod
    def _times(t: Column, *others: Column) -> Column:
        """Return the column of times, in microseconds if it is split into two."""
        if nanoseconds := others[3:]:
            return FileClock("s").microseconds(t) + FileClock("ns").microseconds(nanoseconds[0])
        return t


def checked_events(path: Path, t: NDArray[np.int64], x: Column, y: Column, p: Column) -> Events:
    """Return columns of any numeric type as events. Raises EvreelError for a polarity that is none."""
    if not (t.shape == x.shape == y.shape == p.shape):
        raise EvreelError(f"The columns of events in {path} differ in length.", "Copy them again.")
    return Events(t, _pixels(x), _pixels(y), _is_on(path, p))


def _is_scaled(values: Column | None) -> bool:
    """Whether coordinates run from 0 or −1 to 1, as a network takes them."""
    return values is not None and bool(np.all(abs(values) <= 1) and np.any(values % 1))


def _is_on(path: Path, p: Column) -> NDArray[np.bool_]:
    cure = "Convert them to 0 and 1, or to −1 and +1."
    signs = p.view(np.int8) if p.itemsize == 1 else _narrowed(p, np.int8)
    if signs is None or signs.min(initial=0) < -1 or signs.max(initial=0) > 1:
        signs = signed(p)
        if len(wrong := p[~np.isin(signs, (-1, 0, 1))]):
            raise EvreelError(f"{path} has events of polarity {wrong[0]}.", cure)
    if signs.max(initial=-1) == 0 and signs.min() < 0:
        raise EvreelError(
            f"{path} has polarities of 0 and {p[signs.argmin()]}, and either could be ON.", cure
        )
    return signs > 0


def _pixels(values: Column) -> NDArray[np.uint16]:
    """Round coordinates to pixels. One that is negative, huge or no number lands outside any sensor."""
    if (pixels := _narrowed(values, np.uint16)) is not None:
        return pixels
    values = np.rint(values, dtype=np.float64)
    return np.where((values >= 0) & (values < _OUTSIDE), values, _OUTSIDE).astype(np.uint16)


def _narrowed(values: Column, kind: type[np.integer[Any]]) -> Column | None:
    """Return the values as this type, if they all fit it."""
    values = np.ascontiguousarray(values)  # numpy is several times quicker on it than on a matrix's column
    if values.dtype == kind:
        return values
    if values.dtype.kind in "iu":
        fits = np.iinfo(kind).min <= values.min(initial=0) and values.max(initial=0) <= np.iinfo(kind).max
        return values.astype(kind) if fits else None
    with np.errstate(invalid="ignore"):
        narrow = values.astype(kind)
    return narrow if (narrow == values).all() else None
