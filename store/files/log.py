"""The append-only, checksummed files that hold chunks exactly as they arrived."""

import mmap
import os
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from evreel.core.errors import EvreelError

_MAGIC = b"EVL1"
_HEAD = struct.Struct("<4sI")  # magic, CRC-32 of all that follows it in the record
_FIELDS = struct.Struct("<Iq")  # the message's length, its time of arrival
_OVERHEAD = _HEAD.size + _FIELDS.size


@dataclass(frozen=True, slots=True)
class Record:
    received_us: int
    message: bytes

    @property
    def size(self) -> int:
        return _OVERHEAD + len(self.message)

    def __bytes__(self) -> bytes:
        fields = _FIELDS.pack(len(self.message), self.received_us)
        return _HEAD.pack(_MAGIC, zlib.crc32(self.message, zlib.crc32(fields))) + fields + self.message


def append(path: Path, position: int, records: list[Record]) -> None:
    """Make `records` durable at `position`, in place of whatever a failed write may have left there."""
    with path.open("r+b" if position else "wb") as file:
        file.seek(position)
        file.writelines(map(bytes, records))
        file.truncate()
        os.fsync(file.fileno())


def read(path: Path, position: int) -> Record:
    """Read one record. Raises EvreelError, naming the file, if it is not there and whole."""
    try:
        with path.open("rb", buffering=0) as file:
            record = _record_at(file.fileno(), position)
    except OSError as error:
        raise EvreelError(f"Cannot read {path}: {error.strerror}.") from error
    if record is None:
        raise EvreelError(f"{path} is damaged at byte {position}. Restore it from a backup.")
    return record


def scan(path: Path, position: int) -> Iterator[tuple[int, Record]]:
    """Yield each whole record from `position` on, with its position. Damage hides only what it touches."""
    if path.stat().st_size <= position:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        while (position := data.find(_MAGIC, position)) >= 0:
            if record := _record_at(file.fileno(), position):
                yield position, record
            position += record.size if record else 1


def is_torn(path: Path, position: int) -> bool:
    """Whether all from `position` on is what a crash leaves: the beginning of one record, or zeros."""
    with path.open("rb") as file:
        file.seek(position)
        rest = file.read().rstrip(b"\0")
    if len(rest) < _OVERHEAD:
        return True
    length, _ = _FIELDS.unpack_from(rest, _HEAD.size)
    return rest.startswith(_MAGIC) and len(rest) < _OVERHEAD + length


def _record_at(file: int, position: int) -> Record | None:
    if len(head := os.pread(file, _OVERHEAD, position)) < _OVERHEAD:
        return None
    magic, checksum = _HEAD.unpack_from(head)
    length, received_us = _FIELDS.unpack_from(head, _HEAD.size)
    if magic != _MAGIC or position + _OVERHEAD + length > os.fstat(file).st_size:
        return None
    message = os.pread(file, length, position + _OVERHEAD)
    is_whole = zlib.crc32(message, zlib.crc32(head[_HEAD.size :])) == checksum
    return Record(received_us, message) if is_whole else None
