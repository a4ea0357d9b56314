"""Reads .npy and .npz files, and folders of .npy files such as EVREAL's."""

import json
import math
import os
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from io import BufferedRandom
from pathlib import Path
from typing import IO, Any, Literal
from weakref import finalize

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from evreel.core.errors import EvreelError
from evreel.formats.arrays.reader import ArraysReader
from evreel.formats.inference.columns import role_of
from evreel.formats.inference.units import FileClock
from evreel.formats.options import AS_STATED, ReadOptions

_FIRST_TIMES = 100
_TILE_ROWS = 2**13
_ZIP_ENTRY = struct.Struct("<26xHH")
"""The lengths of the name and of the extras that come before a member's data."""


class NumpyReader(ArraysReader):
    def __init__(self, path: Path, options: ReadOptions = AS_STATED) -> None:
        super().__init__(path, options)
        facts = {}
        if path.is_dir():
            self.model = "EVREAL" if (path / "events_ts.npy").exists() else "numpy"
            arrays = {file.stem: StoredArray(file) for file in sorted(path.glob("[!.]*.npy"))}
            if (metadata := path / "metadata.json").exists():
                facts = json.loads(metadata.read_bytes())
        elif zipfile.is_zipfile(path):
            self.model = "numpy"
            with zipfile.ZipFile(path) as archive:
                members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            arrays = {member.filename.removesuffix(".npy"): StoredArray(path, member) for member in members}
            with ThreadPoolExecutor() as pool:
                list(pool.map(StoredArray.unpacked, (arrays[name] for name in arrays if role_of(name)[0])))
        else:
            self.model, arrays = "numpy", {"events": StoredArray(path)}
        if arrays and all(array.dtype.hasobject for array in arrays.values()):
            raise EvreelError(
                f"{path} holds pickled Python objects, which could run code if loaded.",
                "Save plain arrays instead, with numpy.savez(file, t=t, x=x, y=y, p=p).",
            )
        self._read_arrays(
            {name: array for name, array in arrays.items() if not array.dtype.hasobject},
            {key: value for key, value in facts.items() if not isinstance(value, dict)},
        )

    def _stated_clock(self, facts: Mapping[str, Any]) -> FileClock | None:
        """EVREAL's own times are fractions of a second. Other converters use other units."""
        t = self._table.read(slice(0, _FIRST_TIMES))[self._order[0]]
        is_seconds = self.model == "EVREAL" and t.dtype.kind == "f" and (t % 1).any() and t.max() < 2**32
        return FileClock("s") if is_seconds else super()._stated_clock(facts)


class StoredArray:
    """An .npy file, alone or as a `member` of an .npz, of which only what is indexed is read."""

    def __init__(self, path: Path, member: zipfile.ZipInfo | None = None) -> None:
        self._path, self._member = path, member
        self._data: tuple[Path | BufferedRandom, int] | None = None
        with self._open() as file:
            header = (
                npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            )
            self.shape, self._is_fortran, self.dtype = header(file)
            self._header_bytes = file.tell()

    def __getitem__(self, index: Any) -> Any:
        """Map the file anew each time, so that what has been read does not stay in this process's memory."""
        if not math.prod(self.shape):
            return np.zeros(self.shape, self.dtype)[index]
        file, start = self.unpacked()
        if isinstance(index, slice) and len(self.shape) == 2 and not self._is_fortran:
            return self._by_column(range(self.shape[0])[index])
        order: Literal["C", "F"] = "F" if self._is_fortran else "C"
        return np.asarray(np.memmap(file, self.dtype, "r", start, self.shape, order))[index]

    def head(self, count: int) -> Any:
        """Return the first values, without unpacking the rest."""
        with self._open() as file:
            file.read(self._header_bytes)
            return np.frombuffer(
                file.read(min(math.prod(self.shape), count) * self.dtype.itemsize), self.dtype
            )

    def unpacked(self) -> tuple[Path | BufferedRandom, int]:
        """Return the file that has the values as they are, and where. A member is unpacked only once."""
        self._data = self._data or self._unpack()
        return self._data

    def _by_column(self, rows: range) -> NDArray[Any]:
        """Return a matrix's rows with each column in one piece. A few at a time stay in the cache."""
        source, start = self.unpacked()
        columns = np.empty((self.shape[1], len(rows)), self.dtype)
        tile = np.empty((_TILE_ROWS, self.shape[1]), self.dtype)
        with source.open("rb") if isinstance(source, Path) else nullcontext(source) as file:
            if os.fstat(file.fileno()).st_size < start + self.shape[0] * tile.strides[0]:
                raise EOFError("it ends before its last row")
            for row in range(0, len(rows), _TILE_ROWS):
                part = tile[: len(rows) - row]
                os.preadv(file.fileno(), [part.data], start + rows[row] * tile.strides[0])
                columns[:, row : row + _TILE_ROWS] = part.T
        return columns.T

    def _open(self) -> IO[bytes]:
        if not self._member:
            return self._path.open("rb")
        with zipfile.ZipFile(self._path) as archive:
            return archive.open(self._member)

    def _unpack(self) -> tuple[Path | BufferedRandom, int]:
        if not self._member:
            return self._path, self._header_bytes
        if self._member.compress_type == zipfile.ZIP_STORED:
            with self._path.open("rb") as file:
                file.seek(self._member.header_offset)
                skipped = sum(_ZIP_ENTRY.unpack(file.read(_ZIP_ENTRY.size)))
                return self._path, file.tell() + skipped + self._header_bytes
        unpacked = tempfile.TemporaryFile()  # noqa: SIM115
        finalize(self, unpacked.close)
        with self._open() as packed:
            shutil.copyfileobj(packed, unpacked, 2**20)
        unpacked.flush()
        return unpacked, self._header_bytes
