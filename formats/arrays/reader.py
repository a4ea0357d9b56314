"""Reads events, frames and the sensor's size from named arrays, wherever those are kept."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.core.recording import size_of
from evreel.core.units import quantity
from evreel.formats.arrays.tables import Array, Table, find_tables
from evreel.formats.indexed import aligned
from evreel.formats.inference.size import size_in
from evreel.formats.inference.units import Column, FileClock, unit_called
from evreel.formats.tabular import TabularReader

_FRAMES = re.compile(r"(image|frame|img)s?(_raw)?")
_FRAME_TIMES = re.compile(r"(image|frame|img)s?(_raw)?_(ts?|times?|timestamps?)")
_TIME_UNIT = re.compile(r"(events?.?)?((ts?|times?|timestamps?).?)?units?")
_BLOCK_ROWS = 2**17
_SAMPLE = 4000
_SMALL = 4
"""An array of no more values than this is a fact about the recording, as an attribute is."""


class ArraysReader(TabularReader):
    """A subclass finds the arrays, and calls `_read_arrays`. Each block of rows is a place."""

    _images: Any

    def _read_arrays(self, arrays: Mapping[str, Array], facts: Mapping[str, Any]) -> None:
        """`arrays` and `facts` go by paths such as `davis/left/events`."""
        if not (tables := find_tables(arrays)):
            found = (
                ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:12]) or "nothing"
            )
            raise EvreelError(
                f"{self.path} holds no events that evreel can find, only {found}.",
                "Save them as arrays called t, x, y and p, or as one of N × 4.",
            )
        path = self._choose_camera(tables)
        self._table = table = self._opened(path, tables[path])
        if not table.length:
            raise self._empty()
        small = {name: array[...] for name, array in arrays.items() if np.prod(array.shape) <= _SMALL}
        facts = {**small, **facts}
        size = _stated_size(_beside(path, facts))
        self._head = table.read(slice(0, _BLOCK_ROWS))
        sample = [column[: _BLOCK_ROWS // 4] for column in self._head]
        spread = [c[:: len(c) // _SAMPLE + 1] if c.dtype.kind in "biuf" else None for c in sample]
        self._settle_columns(table.names, spread, size)
        near = _beside(path, arrays)
        frames = (
            a for name, a in near.items() if _FRAMES.fullmatch(name) and len(a.shape) in (3, 4) and a.shape[0]
        )
        self._images = next(frames, None)
        stamps = self._frame_stamps(near) if self.options.frames and self._images is not None else None
        name = table.names[self._order[0]] if table.names else ""
        clock = self._stated_clock(_beside(f"{path}/{name}".strip("/"), facts))
        self._settle_clock([sample[i] for i in self._order], table.length, name, clock, stamps)
        self._settle_size(size, None if self._images is None else size_of(self._levels(self._samples(0))))
        if stamps is not None:
            self._settle_frames(self._paired(stamps, near.get("image_event_indices")))

    def _event_places(self) -> int:
        return -(-self._table.length // _BLOCK_ROWS)

    def _events_from(self, place: int) -> Iterator[Events]:
        return map(self._block_at, range(place * _BLOCK_ROWS, self._table.length, _BLOCK_ROWS))

    def _block_at(self, row: int) -> Events:
        columns = self._table.read(slice(row, row + _BLOCK_ROWS)) if row else self._head
        return self._as_events(*(columns[index] for index in self._order))

    def _samples(self, number: int) -> NDArray[Any]:
        return np.asarray(self._images[number])

    def _opened(self, path: str, table: Table) -> Table:
        """Return the table at `path` in a form that can be read."""
        return table

    def _stated_clock(self, facts: Mapping[str, Any]) -> FileClock | None:
        """DSEC counts microseconds from `t_offset`."""
        if "t_offset" in facts:
            return FileClock("us", int(np.ravel(facts["t_offset"])[0]))
        units = (unit_called(_as_text(value)) for key, value in facts.items() if _TIME_UNIT.fullmatch(key))
        return next((FileClock(unit) for unit in units if unit), None)

    def _frame_stamps(self, arrays: Mapping[str, Array]) -> Column:
        if (stamps := next((a for name, a in arrays.items() if _FRAME_TIMES.fullmatch(name)), None)) is None:
            raise EvreelError(
                f"The frames in {self.path} have no times.",
                "Add an array called frame_times, or use the events alone with {frames-from:none}.",
            )
        return np.ravel(stamps[...])

    def _paired(self, stamps: Column, event_indices: Array | None) -> Column:
        """A conversion can keep its original's extra times. A frame's place among events tells which."""
        count = self._images.shape[0]
        if len(stamps) == count:
            return stamps
        if len(stamps) < count or event_indices is None or event_indices.shape[0] != count:
            raise EvreelError(
                f"{self.path} has {quantity(len(stamps), 'time')} for {quantity(count, 'frame')}.",
                "Give one for each.",
            )
        rows = np.ravel(event_indices[...]).clip(0, self._table.length - 1).tolist()
        estimates = np.concatenate([self._table.read(slice(row, row + 1))[self._order[0]] for row in rows])
        return aligned(stamps, np.arange(count), estimates)


def _beside(path: str, items: Mapping[str, Any]) -> dict[str, Any]:
    """Return by name the items in the group `path` and in those above it, the nearest counting."""
    found = {}
    for place in sorted(items, key=len):
        group, _, name = place.rpartition("/")
        if not group or f"{path}/".startswith(f"{group}/"):
            found[name.lower()] = items[place]
    return found


def _stated_size(facts: Mapping[str, Any]) -> Sensor | None:
    """event_utils and EVREAL give `sensor_resolution` as height and width."""
    if np.size(resolution := facts.get("sensor_resolution", ())) >= 2:
        height, width = np.ravel(resolution)[:2]
        return Sensor(int(width), int(height))
    return size_in(
        "\n".join(f"{key}={' '.join(map(_as_text, np.ravel(value)))}" for key, value in facts.items())
    )


def _as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value).removesuffix(".0")
