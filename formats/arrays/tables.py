"""Finds the events among named arrays, whichever way they are split into them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from evreel.core.errors import EvreelError
from evreel.formats.inference.columns import named_order, role_of
from evreel.formats.inference.units import Column

_MOST_COLUMNS = 8


class Array(Protocol):
    """A numpy array, or one on disk that is read by indexing it."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, index: Any, /) -> Any: ...


@dataclass(frozen=True)
class Table:
    """Columns of one length. `names` is empty if they have none."""

    names: Sequence[str]
    length: int
    read: Callable[[slice], Sequence[Column]]


def find_tables(arrays: Mapping[str, Array]) -> dict[str, Table]:
    """Return the tables that may be of events, by the path of their array or of their group.

    Those with named columns count first, then matrices called events, then any other that has the shape.
    """
    groups: defaultdict[str, dict[str, Array]] = defaultdict(dict)
    for path, array in arrays.items():
        group, _, name = path.rpartition("/")
        if array.dtype.kind in "biufmM" and array.shape:
            groups[group][name] = array
    records = {path: table for path, array in arrays.items() if (table := _of_records(array))}
    # An accelerometer has t, x and y too.
    with_polarity = {g: members for g, members in groups.items() if "p" in named_order(list(members))}
    of_events = with_polarity or ({} if records else groups)
    named = {group: table for group, members in of_events.items() if (table := _of_named(members))}
    unnamed = {group: table for group, members in groups.items() if (table := _of_unnamed(members))}
    called_events = {
        path: table
        for path, array in arrays.items()
        if "event" in path.rpartition("/")[2].lower() and (table := _of_matrix(array, _MOST_COLUMNS))
    }
    matrices = {
        path: table
        for path, array in arrays.items()
        if (table := _of_matrix(array, 5)) and table.length > 4  # a camera's pose has four columns too
    }
    return records | named or called_events or matrices or unnamed


def _of_records(array: Array) -> Table | None:
    names = array.dtype.names or ()
    if len(names) < 4 or not (named_order(names).keys() >= {"x", "y"} or names[0] == "f0"):
        return None

    def read(rows: slice) -> list[Column]:
        records = array[rows].ravel()
        return [records[name] for name in names]

    return Table(names, array.shape[0], read)


def _of_named(members: Mapping[str, Array]) -> Table | None:
    """Times of another length than x are the frames'. If there are no others, the lengths are at fault."""
    roles = {name: role for name in members if (role := role_of(name)[0])}
    places = [name for name, role in roles.items() if role in ("x", "xy")]
    if not (places and "t" in roles.values()):
        return None
    length = members[places[0]].shape[0]
    fitting = {role for name, role in roles.items() if members[name].shape[0] == length}
    chosen = [name for name, role in roles.items() if members[name].shape[0] == length or role not in fitting]
    if any(members[name].shape[0] != length for name in chosen):
        lengths = ", ".join(f"{name} has {members[name].shape[0]:,}" for name in chosen)
        raise EvreelError(
            f"The columns of events differ in length: {lengths}.", "Give one value for each event."
        )

    def read(rows: slice) -> list[Column]:
        parts = ((members[name][rows], roles[name] == "xy") for name in chosen)
        return [column for part, is_pair in parts for column in (part.T if is_pair else [part.ravel()])]

    return Table(
        [each for name in chosen for each in ("xy" if roles[name] == "xy" else [name])], length, read
    )


def _of_matrix(array: Array, most_columns: int) -> Table | None:
    if len(array.shape) != 2 or array.dtype.kind not in "iuf":
        return None
    if 4 <= array.shape[1] <= most_columns:
        return Table((), array.shape[0], lambda rows: list(array[rows].T))
    if array.shape[0] == 4:
        return Table((), array.shape[1], lambda rows: list(array[:, rows]))
    return None


def _of_unnamed(members: Mapping[str, Array]) -> Table | None:
    columns = {name: array for name, array in members.items() if len(array.shape) == 1}
    if len(columns) != 4 or len(shapes := {array.shape for array in columns.values()}) != 1:
        return None
    return Table(list(columns), shapes.pop()[0], lambda rows: [array[rows] for array in columns.values()])
