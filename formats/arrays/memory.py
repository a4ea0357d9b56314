"""A recording made of arrays in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.formats.arrays.reader import ArraysReader
from evreel.formats.inference.units import Column, FileClock
from evreel.formats.options import AS_STATED, ReadOptions

_KINDS = "biufmMV"
"""numpy's kinds of numbers, times and records."""

_UNIX_NS = 10**18
_MOST_STEPS_BACK = 20
"""Time that goes back no more often than this has strays, or a clock that wraps or jumps."""


class ArrayRecording(ArraysReader):
    """Reads arrays without copying them. Integer times are microseconds, unless the options differ."""

    model = "Arrays"

    def __init__(self, arrays: Mapping[str, ArrayLike], options: ReadOptions) -> None:
        super().__init__(Path("evreel.recording(...)"), options)
        self._given = arrays
        columns = _columns_of(arrays.get("events"))
        others = {name: values for name, values in arrays.items() if not (columns and name == "events")}
        self._read_arrays(columns | {name: _as_array(name, values) for name, values in others.items()}, {})

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._given, self.options)

    def with_options(self, options: ReadOptions) -> "ArrayRecording":
        """Return the recording as it reads with these options on top of its own."""
        given = {name: value for name, value in vars(options).items() if value != getattr(AS_STATED, name)}
        return ArrayRecording(self._given, replace(self.options, **given)) if given else self

    def _stated_clock(self, facts: Mapping[str, Any]) -> FileClock | None:
        first = self._table.read(slice(0, 1))[self._order[0]]
        return FileClock("us") if first.dtype.kind in "iu" and first[0] < _UNIX_NS else None

    def _settle_columns(
        self, names: Sequence[str], sample: Sequence[Column | None], size: Sensor | None
    ) -> None:
        """All the events are at hand, so they can be sorted however far they are out of order."""
        super()._settle_columns(names, sample, size)
        table = self._table
        columns = table.read(slice(None))
        t = self._times(*(columns[index] for index in self._order))
        if np.count_nonzero(t[1:] < t[:-1]) > _MOST_STEPS_BACK:
            order = t.argsort(kind="stable")
            self._table = replace(table, read=lambda rows: [column[order[rows]] for column in columns])
            self._head = self._table.read(slice(0, len(self._head[0])))


def _columns_of(table: Any) -> dict[str, Column]:
    """Return the numbers in a dict or in a table of pandas or polars, by name. Anything else gives none."""
    names = table if isinstance(table, Mapping) else getattr(table, "columns", ())
    columns = {str(name): np.asarray(table[name]) for name in names}
    return {name: column for name, column in columns.items() if column.dtype.kind in _KINDS}


def _as_array(name: str, values: ArrayLike) -> Column:
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise EvreelError(f"`{name}` cannot be made an array: {error}") from error
    if array.dtype.kind not in _KINDS or not array.shape:
        raise EvreelError(f"`{name}` is not an array of numbers.")
    if name == "frames" and array.ndim not in (3, 4):
        raise EvreelError(f"`frames` has the shape {array.shape}.", "Give N × H × W, or N × H × W × 3.")
    return array
