"""Reads Prophesee's RAW and DAT files."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.formats.inference.size import size_in
from evreel.formats.options import AS_STATED, ReadOptions
from evreel.formats.prophesee.evt2 import Evt2Decoder
from evreel.formats.reader import Reader
from evreel.formats.records import Records, read_header

_WORDS = {"2": np.dtype("<u4"), "21": np.dtype([("low", "<u4"), ("high", "<u4")]), "3": np.dtype("<u2")}
_KINDS = {"2": (0, 1, 8, 10, 14, 15), "3": (0, 2, 3, 4, 5, 6, 7, 8, 10, 14, 15)}
"""What the top four bits of a word can be. Before headers stated the encoding, there were only these two."""

_CAMERAS = {
    "gen3": Sensor(640, 480),
    "gen4": Sensor(1280, 720),
    "imx636": Sensor(1280, 720),
    "genx320": Sensor(320, 320),
}
"""Older headers name only the camera's plugin, which tells the size."""

_DAT_RECORD = np.dtype([("t", "<u4"), ("address", "<u4")])
_DAT_EVENT_TYPES = 0, 12


class RawReader(Reader):
    """EVT 3.0 has only the low 24 bits of the time, and so must be read from the start."""

    def __init__(self, path: Path, options: ReadOptions = AS_STATED) -> None:
        super().__init__(path, options)
        header, start = read_header(path, b"% ")
        header = header.lower()
        plugin = re.search(rf"^% plugin_name .*?({'|'.join(_CAMERAS)})", header, re.MULTILINE)
        size = _CAMERAS[plugin[1]] if plugin else None
        stated = re.search(r"^% (?:format evt|evt )(\d)\.?([1-9]?)", header, re.MULTILINE)
        self._encoding = encoding = stated[1] + stated[2] if stated else _encoding_of(path, start)
        if encoding not in _WORDS:
            named = f"EVT {encoding}" if stated else "an unknown encoding"
            raise EvreelError(
                f"{path} is a Prophesee RAW file in {named}, and evreel reads EVT 2.0, 2.1 and 3.0.",
                "Convert it with Prophesee's metavision_file_to_hdf5.",
            )
        self.model = f"Prophesee EVT {'.'.join(encoding.ljust(2, '0'))}"
        self._records = Records(path, start, _WORDS[encoding])
        self._origin_us = _origin_in(header)
        self._is_legacy = "endianness legacy" in header or "endianness=legacy" in header
        if size and not (size_in(header) or options.size):
            self.note(f"Its size is not stated. Taking {size}, that of the camera which it names.")
        self._settle_size(size_in(header) or size)

    def _event_places(self) -> int:
        return 1 if self._encoding == "3" else self._records.places

    def _events_from(self, place: int) -> Iterator[Events]:
        for events in self._decoded(self._records.blocks(place)):
            yield replace(events, t=events.t + self._origin_us) if self._origin_us else events

    def _decoded(self, blocks: Iterator[NDArray[Any]]) -> Iterator[Events]:
        if self._encoding == "3":
            from evreel.formats.prophesee.evt3 import Evt3Decoder  # the others need no compiler

            return map(Evt3Decoder().decode, blocks)
        decoder = Evt2Decoder()
        if self._encoding == "2":
            return map(decoder.decode, blocks)
        words, masks = ("low", "high") if self._is_legacy else ("high", "low")
        return (decoder.decode_vectors(block[words], block[masks]) for block in blocks)


class DatReader(Reader):
    model = "Prophesee DAT"

    def __init__(self, path: Path, options: ReadOptions = AS_STATED) -> None:
        super().__init__(path, options)
        header, start = read_header(path, b"% ")
        with path.open("rb") as file:
            file.seek(start)
            kind, size = file.read(2)
        if kind not in _DAT_EVENT_TYPES or size != _DAT_RECORD.itemsize:
            raise EvreelError(
                f"{path} is a Prophesee DAT file of triggers or other records (type {kind}), not of events.",
                "Give the file whose name ends in _cd.dat or _td.dat.",
            )
        self._records = Records(path, start + 2, _DAT_RECORD)
        self._origin_us = _origin_in(header)
        if version := re.search(r"% Version (\d)", header):
            is_old = int(version[1]) < 2
        else:
            is_old = all(block["address"].max() < 2**18 for block in islice(self._records.blocks(), 1))
        self._bits = (9, 8) if is_old else (14, 14)
        self._settle_size(size_in(header))

    def _event_places(self) -> int:
        return self._records.places

    def _events_from(self, place: int) -> Iterator[Events]:
        x_bits, y_bits = self._bits
        for block in self._records.blocks(place):
            address = np.ascontiguousarray(block["address"])
            x = address.astype(np.uint16) & (2**x_bits - 1)
            y = (address >> x_bits).astype(np.uint16) & (2**y_bits - 1)
            yield Events(
                np.add(block["t"], self._origin_us, dtype=np.int64), x, y, address & 1 << x_bits + y_bits != 0
            )


def _encoding_of(path: Path, start: int) -> str | None:
    """Return the first encoding in which all but a stray few of the first words have a meaning."""
    for encoding, kinds in _KINDS.items():
        for words in islice(Records(path, start, _WORDS[encoding]).blocks(), 1):
            if np.isin(words >> 8 * words.itemsize - 4, kinds).mean() > 0.999:
                return encoding
    return None


def _origin_in(header: str) -> int:
    """Return the time from which the file counts. faery notes it when it starts a file's clock at zero."""
    stated = re.search(r"^% t0 (\d{1,18})\s", header, re.MULTILINE | re.IGNORECASE)
    return int(stated[1]) if stated else 0
