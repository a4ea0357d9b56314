"""The edge's queue on disk: a file for each chunk, named by a number that only grows."""

import fcntl
import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import msgspec

from evreel.core import replace
from evreel.core.errors import EvreelError

log = logging.getLogger(__name__)

T = TypeVar("T")

QUOTA_SHARE = 0.5
"""The default quota, as a share of the disk space that is free or already the spool's."""
RESERVE_BYTES = 2**20
"""Disk space that is left free whatever the quota."""

_RING_RESERVE_BYTES = 16 * RESERVE_BYTES
"""More, so that the ring is the first to give way on a full disk."""
_PARTIAL = "chunk.partial"


class Spool:
    """Holds its folder's lock until closed. Its memory does not grow with the backlog."""

    def __init__(self, folder: Path, quota_bytes: int | None = None) -> None:
        self.folder, self.refused_folder = folder, folder / "refused"
        self._lock = _lock(folder)
        self._quota_bytes = quota_bytes
        self.count = self.size_bytes = self.refused_count = self._refused_bytes = self._next = 0
        self.unkept_count = 0
        """How many refused chunks were deleted for want of room."""
        oldest = None
        for number, size in _scan(folder):
            self.count, self.size_bytes = self.count + 1, self.size_bytes + size
            self._next, oldest = (
                max(self._next, number + 1),
                number if oldest is None else min(oldest, number),
            )
        for number, size in _scan(self.refused_folder) if self.refused_folder.is_dir() else ():
            self.refused_count, self._refused_bytes = self.refused_count + 1, self._refused_bytes + size
            self._next = max(self._next, number + 1)
        self._oldest = self._next if oldest is None else oldest

    def close(self) -> None:
        os.close(self._lock)

    def add(self, message: bytes) -> None:
        """Store a message, and return once it would survive a power cut. Raises OSError."""
        write_whole(self._path(self._next), message)
        self._count_in(len(message))

    def adopt(self, path: Path) -> None:
        """Move a message's file in from elsewhere on the same disk. Raises OSError."""
        self._count_in(path.replace(self._path(self._next)).stat().st_size)

    def _count_in(self, size_bytes: int) -> None:
        self._next, self.count, self.size_bytes = self._next + 1, self.count + 1, self.size_bytes + size_bytes
        os.fsync(self._lock)

    @property
    def next_number(self) -> int:
        return self._next

    def room_beside(self, held_bytes: int) -> int:
        """Return how much of the quota the spool leaves to the ring, which holds so much now."""
        free_bytes = shutil.disk_usage(self.folder).free + held_bytes
        return min(self._quota(free_bytes) - self.size_bytes, free_bytes - _RING_RESERVE_BYTES)

    def shortfall(self, size_bytes: int) -> int:
        """How many bytes must go before a chunk of this size may come. An empty spool has room for any.

        A disk that others fill stops the spool from growing, but never makes it shrink. Refused chunks
        beyond a quarter of the quota count towards it.
        """
        free_bytes = shutil.disk_usage(self.folder).free
        quota_bytes = self._quota(free_bytes)
        quota_bytes -= min(max(0, self._refused_bytes - quota_bytes // 4), 3 * quota_bytes // 4)
        room_bytes = min(quota_bytes - self.size_bytes, max(0, free_bytes - RESERVE_BYTES))
        return max(0, size_bytes - room_bytes) if self.count else 0

    def _quota(self, free_bytes: int) -> int:
        return self._quota_bytes or max(self.size_bytes, int(QUOTA_SHARE * (free_bytes + self.size_bytes)))

    def first(self, start: int = 0) -> tuple[int, bytes] | None:
        """The number and message of the oldest chunk that is numbered `start` or higher."""
        for number in range(max(start, self._oldest), self._next):
            try:
                return number, self._path(number).read_bytes()
            except FileNotFoundError:
                self._oldest += number == self._oldest
            except OSError as error:
                log.error("Cannot read %s: %s", self._path(number), error.strerror)
                return number, b""  # The server refuses this, which sets the file aside.
        if self._oldest == self._next:  # Files that someone else removed must not be waited for.
            self.count = self.size_bytes = 0
        return None

    def remove(self, number: int) -> None:
        if self._forget(number) is not None:
            self._path(number).unlink()

    def set_aside(self, number: int) -> Path | None:
        """Keep a refused chunk where it is not sent again. A whole backlog of these is kept.

        Returns the path to name it by, or None if it has gone already.
        """
        if (size := self._forget(number)) is None:
            return None
        path = self._path(number)
        with suppress(OSError):
            if self._refused_bytes <= self._quota(shutil.disk_usage(self.folder).free):
                self.refused_folder.mkdir(exist_ok=True)
                path = path.replace(self.refused_folder / path.name)
                self.refused_count, self._refused_bytes = self.refused_count + 1, self._refused_bytes + size
                return path
        log.error("Deleted the refused chunk %s, for want of room in %s", path.name, self.refused_folder)
        path.unlink()
        self.unkept_count += 1
        return path

    def _forget(self, number: int) -> int | None:
        """Stop counting a chunk. Returns its size, or None if it has gone already."""
        try:
            size = self._path(number).stat().st_size
        except FileNotFoundError:
            return None
        self.count, self.size_bytes = self.count - 1, self.size_bytes - size
        self._oldest += number == self._oldest
        return size

    def _path(self, number: int) -> Path:
        return self.folder / f"{number:012}.chunk"


def write_whole(path: Path, content: bytes) -> None:
    """Create or replace a file in a spool's folder in one step. The next chunk's sync makes it durable."""
    replace.write_whole(path, [content], _PARTIAL, mode=0o600)


def read_saved(path: Path, kind: type[T], if_lost: str) -> T | None:
    """Read a JSON file in a spool's folder. If it is damaged, warn of what follows `if_lost`."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, EvreelError, KeyError, OSError) as error:
        log.warning("Cannot read %s, so %s: %s", path, if_lost, error)
        return None


def default_folder(camera: str) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return state / "evreel/spool" / quote(camera, safe="").replace(".", "%2E")


def _lock(folder: Path) -> int:
    """The folder's descriptor, locked."""
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        (probe := folder / _PARTIAL).touch()
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise EvreelError(f"Cannot write in {folder}: {error.strerror}. Choose another --spool.") from error
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        os.close(descriptor)
        raise EvreelError(f"Another capture is using {folder}. Give each its own --spool.") from error
    probe.unlink()
    return descriptor


def _scan(folder: Path) -> Iterator[tuple[int, int]]:
    """Each chunk's number and size, in no order."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if re.fullmatch(r"[0-9]{12}\.chunk", entry.name):
                yield int(entry.name[:12]), entry.stat().st_size
