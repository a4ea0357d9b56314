"""Keeps the originals of thrifty footage on the device, until they are pulled, erased or crowded out."""

import logging
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from evreel.core.ranges import hull, shifted
from evreel.core.time import SECOND, TimeRange
from evreel.transport.chunk import MAX_PERIOD_US, Chunk, parse_chunk
from evreel.transport.envelope import MalformedError, seal
from evreel.transport.redaction import Redactor
from evreel.transport.spool import write_whole

log = logging.getLogger(__name__)

_SHELF_US = 256 * SECOND


@dataclass(frozen=True, slots=True)
class _Shelf:
    """A folder for those of one run's chunks that start in the same few minutes, so that none is large."""

    start_us: int
    run_id: str
    clock_id: str

    @property
    def name(self) -> str:
        return f"{self.start_us}-{self.run_id}-{self.clock_id}"


class Ring:
    """A file for each chunk. Ranges are on the server's clock, which `offset_of` a clock's id leads to."""

    def __init__(self, folder: Path, offset_of: Callable[[str], int]) -> None:
        self._folder, self._offset_of = folder, offset_of
        self._shelves: set[_Shelf] = set()
        self.size_bytes = 0
        for path in folder.glob("*/"):
            if match := re.fullmatch(r"(\d+)-([0-9a-f]{32})-(\w*)", path.name):
                self._shelves.add(shelf := _Shelf(int(match[1]), match[2], match[3]))
                self.size_bytes += sum(_size(file) for _, file in self._files(shelf))

    @property
    def clock_ids(self) -> set[str]:
        return {shelf.clock_id for shelf in self._shelves}

    @property
    def period(self) -> TimeRange | None:
        """From the oldest original to the newest."""
        shelves = sorted(self._shelves, key=self._reach)
        periods = [period for shelf in shelves[:1] + shelves[-1:] for period, _ in self._files(shelf)]
        return hull(periods) if periods else None

    def add(self, chunk: Chunk) -> None:
        """Keep a chunk's originals. Raises OSError."""
        period, message = chunk.period, seal(chunk)
        shelf = _Shelf(period.start_us // _SHELF_US * _SHELF_US, chunk.run.id, chunk.run.clock_id)
        path = self._folder / shelf.name / f"{period.start_us}-{period.end_us}.chunk"
        path.parent.mkdir(parents=True, exist_ok=True)
        self._shelves.add(shelf)
        replaced_bytes = _size(path)
        write_whole(path, message)
        self.size_bytes += len(message) - replaced_bytes

    def read(self, run_id: str, within: TimeRange) -> Iterator[bytes]:
        """Yield the readable messages of a run's chunks in a range, which is on the run's own clock."""
        for shelf in sorted(self._shelves, key=self._reach):
            wanted = shifted(within, self._offset_of(shelf.clock_id))
            if shelf.run_id == run_id and self._reach(shelf).overlap(wanted):
                for period, path in self._files(shelf):
                    with suppress(OSError):
                        if period.overlap(wanted):
                            yield path.read_bytes()

    def take(self, within: TimeRange, dispose: Callable[[Path], None] = Path.unlink) -> Iterator[None]:
        """Hand the chunks that overlap the range to `dispose`, which moves or deletes their files.

        It takes one for each step of the iterator, oldest first. Raises OSError.
        """
        return self._visit(within, None, lambda _, path: dispose(path))

    def erase(self, within: TimeRange, run_id: str | None) -> Iterator[None]:
        """Erase exactly the range, of one run or of all, a step at a time. Raises OSError."""

        def cut(period: TimeRange, path: Path) -> None:
            rest = None
            with suppress(MalformedError):  # What cannot be read cannot be cut, so it goes.
                if period.overlap(within) != period:
                    rest = self.without(parse_chunk(path.read_bytes()), [within])
            if rest:
                write_whole(path, seal(rest))
            else:
                path.unlink()

        return self._visit(within, run_id, cut)

    def without(self, chunk: Chunk, erased: Sequence[TimeRange]) -> Chunk | None:
        """Return what is left of a chunk, if anything, when this time is cut out of it."""
        return Redactor(erased, self._offset_of(chunk.run.clock_id)).cut(chunk)

    def _visit(
        self, within: TimeRange, run_id: str | None, change: Callable[[TimeRange, Path], None]
    ) -> Iterator[None]:
        for shelf in sorted(self._shelves, key=self._reach):
            if self._reach(shelf).overlap(within) and run_id in (None, shelf.run_id):
                files = self._files(shelf)
                if not (left := len(files)):
                    self._remove(shelf)
                for period, path in files:
                    if period.overlap(within):
                        before_bytes = _size(path)
                        change(period, path)
                        self.size_bytes += (after_bytes := _size(path)) - before_bytes
                        if not (left := left - (not after_bytes)):
                            self._remove(shelf)
                        yield

    def _remove(self, shelf: _Shelf) -> None:
        shutil.rmtree(self._folder / shelf.name, ignore_errors=True)
        self._shelves.remove(shelf)

    def _reach(self, shelf: _Shelf) -> TimeRange:
        period = TimeRange(shelf.start_us, shelf.start_us + _SHELF_US + MAX_PERIOD_US)
        return shifted(period, self._offset_of(shelf.clock_id))

    def _files(self, shelf: _Shelf) -> list[tuple[TimeRange, Path]]:
        offset_us, paths = self._offset_of(shelf.clock_id), (self._folder / shelf.name).glob("*.chunk")
        named = ((re.fullmatch(r"(\d+)-(\d+)", path.stem), path) for path in paths)
        return sorted(
            (TimeRange(int(m[1]) + offset_us, int(m[2]) + offset_us), path) for m, path in named if m
        )


def _size(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0
