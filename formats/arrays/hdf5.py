"""Reads HDF5 files, as DSEC, MVSEC, v2e, event_utils, Prophesee and others lay them out."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  (registers Blosc, which DSEC needs, and other filters)
import numpy as np
from numpy.typing import NDArray

from evreel.core.events import Events
from evreel.formats.arrays.reader import ArraysReader
from evreel.formats.arrays.tables import Array, Table
from evreel.formats.inference.units import Column, FileClock
from evreel.formats.options import AS_STATED, ReadOptions
from evreel.formats.pictures import swap_red_and_blue

_ECF_FILTER = 36559
_MAX_MEMBERS = 200
"""A group with more holds a picture in each, not columns."""

_MAX_DEPTH = 6
_CHUNK_CACHE_BYTES = 2**21


class Hdf5Reader(ArraysReader):
    model = "HDF5"

    def __init__(self, path: Path, options: ReadOptions = AS_STATED) -> None:
        super().__init__(path, options)
        self._file = h5py.File(path, "r", locking=False, rdcc_nbytes=_CHUNK_CACHE_BYTES)
        arrays: dict[str, Array] = {}
        facts: dict[str, Any] = {}
        self._gather(self._file, "", arrays, facts)
        self._read_arrays(arrays, facts)

    def _gather(
        self, group: h5py.Group, prefix: str, arrays: dict[str, Array], facts: dict[str, Any]
    ) -> None:
        facts |= _attributes(group, prefix)
        for name, member in group.items():
            path = f"{prefix}{name}"
            if isinstance(member, h5py.Dataset) and member.shape is not None:
                arrays[path] = member
                facts |= _attributes(member, f"{path}/")
            elif isinstance(member, h5py.Group) and name == "images":
                if self.options.frames and (pictures := _Pictures(member)).times:
                    arrays |= {path: pictures, f"{path}_ts": np.array(pictures.times)}
            elif (
                isinstance(member, h5py.Group)
                and len(member) <= _MAX_MEMBERS
                and path.count("/") < _MAX_DEPTH
            ):
                self._gather(member, f"{path}/", arrays, facts)

    def _stated_clock(self, facts: Mapping[str, Any]) -> FileClock | None:
        return FileClock("us") if "CD/events" in self._file else super()._stated_clock(facts)

    def _opened(self, path: str, table: Table) -> Table:
        dataset = self._file.get(path or "/")
        if isinstance(dataset, h5py.Dataset) and _ECF_FILTER in _filters(dataset):
            return Table("txyp", table.length, lambda rows: _ecf_columns(dataset, rows))
        return table


class _Pictures:
    """event_utils' frames as one array: a dataset for each, in BGR, with its time as an attribute."""

    def __init__(self, group: h5py.Group) -> None:
        timed = sorted(
            (each.attrs["timestamp"], name) for name, each in group.items() if "timestamp" in each.attrs
        )
        self.times, self._names = [time for time, _ in timed], [name for _, name in timed]
        self._group = group
        self.shape = (len(timed), *(group[self._names[0]].shape if timed else ()))
        self.dtype = np.dtype(np.uint8)

    def __getitem__(self, number: int) -> NDArray[Any]:
        samples: NDArray[Any] = self._group[self._names[number]][...]
        return swap_red_and_blue(samples) if samples.shape[2:] == (3,) else samples


def _attributes(member: h5py.HLObject, prefix: str) -> dict[str, Any]:
    """Return those that h5py can read, unlike PyTables' booleans and times."""
    found = {}
    for key in member.attrs:
        with suppress(OSError, TypeError):
            found[f"{prefix}{key}"] = member.attrs[key]
    return found


def _filters(dataset: h5py.Dataset) -> list[int]:
    settings = dataset.id.get_create_plist()
    return [settings.get_filter(index)[0] for index in range(settings.get_nfilters())]


def _ecf_columns(dataset: h5py.Dataset, rows: slice) -> list[Column]:
    """Read Prophesee's compressed events chunk by chunk, since HDF5 lacks their filter."""
    from evreel.formats.prophesee.ecf import decode_ecf  # other files need no compiler

    (size,), stop = dataset.chunks, min(rows.stop, len(dataset))
    parts = []
    for start in range(rows.start // size * size, stop, size):
        is_unfiltered, chunk = dataset.id.read_direct_chunk((start,))
        if is_unfiltered:
            events = Events.of(*(np.frombuffer(chunk, dataset.dtype)[name] for name in "txyp"))
        else:
            events = decode_ecf(chunk)
        parts.append(events[max(rows.start - start, 0) : stop - start])
    events = Events.join(parts)
    return [events.t, events.x, events.y, events.p]
