"""The constants and FlatBuffers tables of AEDAT4. Each enum gives a table's fields, by slot."""

import struct
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evreel.core.events import Events

MAGIC = b"#!AER-DAT4.0\r\n"
SIZE = struct.Struct("<I")
PACKET_HEAD = struct.Struct("<ii")
"""A packet's stream and its length in bytes."""

MAX_PACKET_BYTES = 2**28

EVENTS, FRAMES = "EVTS", "FRME"

EVENT = np.dtype(
    {
        "names": ["timestamp", "x", "y", "polarity"],
        "formats": ["<i8", "<u2", "<u2", "u1"],
        "offsets": [0, 8, 10, 12],
        "itemsize": 16,
    }
)
"""Coordinates are really signed. Read as unsigned, negative ones fail the same test as large ones."""

_USUAL_TABLE = struct.pack("<I4s2x3HiI", 16, EVENTS.encode(), 6, 8, 4, 6, 4)
"""Where the root is, the type, a vtable of one field, and the root, whose vector comes straight after it."""

_USUAL_HEAD = struct.Struct(f"<I{len(_USUAL_TABLE)}sI")
"""A packet's length, its table and its number of events."""

SAMPLE_TYPES = "u1", "i1", "<u2", "<i2", "<i4", "<f4", "<f8", "<f2"
"""A frame's format is OpenCV's: an index into these, plus 8 for each channel beyond the first."""

DRAWN_SOURCES = {2, 3, 5, 6}
"""The sources of frames that were made from events: accumulated, compensated, reconstructed or shown."""


class Compression(IntEnum):
    NONE = 0
    LZ4 = 1
    LZ4_HIGH = 2
    ZSTD = 3
    ZSTD_HIGH = 4


class Header(IntEnum):
    COMPRESSION = 0
    TABLE_POSITION = 1
    DESCRIPTION = 2


class FrameField(IntEnum):
    TIMESTAMP = 0
    EXPOSURE_START = 3
    EXPOSURE_END = 4
    FORMAT = 5
    WIDTH = 6
    HEIGHT = 7
    LEFT = 8
    TOP = 9
    PIXELS = 10
    EXPOSURE = 11
    SOURCE = 12


class TableEntry(IntEnum):
    POSITION = 0
    PACKET_HEAD = 1
    COUNT = 2
    FIRST_US = 3
    LAST_US = 4


class Fields:
    """The root table of a FlatBuffer. A damaged one raises ValueError, TypeError or struct.error."""

    def __init__(self, buffer: bytes | memoryview, identifier: str) -> None:
        if buffer[4:8] != identifier.encode():
            raise ValueError(f"not of type {identifier}")
        # The library's accessors take as long as decompressing a frame.
        self._buffer, (self._start,) = buffer, SIZE.unpack_from(buffer)
        if (vtable := self._start - struct.unpack_from("<i", buffer, self._start)[0]) < 0:
            raise ValueError("a table lies outside its buffer")
        (size,) = struct.unpack_from("<H", buffer, vtable)
        self._offsets = dict(enumerate(struct.unpack_from(f"<{size // 2}H", buffer, vtable), -2))

    def number(self, slot: int, code: str, default: int = 0) -> int:
        """A field whose type is the `struct` module's `code`."""
        offset = self._offsets.get(slot)
        return struct.unpack_from(f"<{code}", self._buffer, self._start + offset)[0] if offset else default

    def vector(self, slot: int, item_bytes: int = 1) -> memoryview:
        if not (offset := self._offsets.get(slot)):
            return memoryview(b"")
        start = self._start + offset + self.number(slot, "I") + SIZE.size
        length = SIZE.unpack_from(self._buffer, start - SIZE.size)[0] * item_bytes
        if start + length > len(self._buffer):
            raise ValueError("a vector overruns its buffer")
        return memoryview(self._buffer)[start : start + length]


def usual_event_records(contents: Iterable[memoryview], packet_count: int) -> bytes | memoryview | None:
    """Return the records in packets of events that lie end to end, each laid out as FlatBuffers builds it.

    Return None for any other contents.
    """
    unpack, parts = _USUAL_HEAD.unpack_from, []
    head_bytes, table_bytes, event_bytes = _USUAL_HEAD.size, _USUAL_HEAD.size - SIZE.size, EVENT.itemsize
    for piece in contents:
        end, last = 0, len(piece) - head_bytes
        while end <= last:
            length, table, count = unpack(piece, end)
            if table != _USUAL_TABLE or length != table_bytes + count * event_bytes:
                return None
            start = end + head_bytes
            end = start + count * event_bytes
            parts.append(piece[start:end])
        if end != len(piece):
            return None
    if len(parts) != packet_count:
        return None
    return parts[0] if packet_count == 1 else b"".join(parts)


def as_events(records: NDArray[Any]) -> Events:
    """Return the columns of records like `EVENT`, which cameras deliver too."""
    return Events(
        records["timestamp"].astype(np.int64),
        records["x"].astype(np.uint16),
        records["y"].astype(np.uint16),
        records["polarity"].astype(np.int8) > 0,
    )
