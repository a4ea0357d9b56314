"""Reads events from text, and the frames that an `images.txt` beside it lists."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evreel.core.errors import EvreelError
from evreel.core.events import Events
from evreel.core.recording import size_of
from evreel.formats.ahead import mapped_ahead
from evreel.formats.inference.columns import ROLE_NAMES, ROLES, counts_rows
from evreel.formats.inference.units import Column
from evreel.formats.options import AS_STATED, ReadOptions
from evreel.formats.pictures import read_picture
from evreel.formats.tabular import TabularReader
from evreel.formats.text.layout import Layout, has_digits, spread
from evreel.formats.text.lines import TextFile, file_called

_SAMPLE_BYTES = 2**17
_LONG_BYTES = 2**19
_FRAME_LINE = re.compile(
    r"\"?(-?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)\"?[\s,;]+\"?(.+\.\w+)\"?[\s,;]*", re.IGNORECASE
)


class TextReader(TabularReader):
    """Blocks of plain rows are parsed in bulk. Any other is taken line by line, which can name a bad one."""

    model = "Text"

    def __init__(self, path: Path, options: ReadOptions = AS_STATED) -> None:
        super().__init__(path, options)
        self._file = file = TextFile((path.is_dir() and file_called(path, "events")) or path)
        head = next(file.blocks(), b"")
        raw = head[:_SAMPLE_BYTES].splitlines(True)
        lines = _decoded(raw[:-1] if len(head) > _SAMPLE_BYTES else raw)
        if not (layout := Layout.of(lines)):
            raise EvreelError(
                f"{path} is text with no rows of numbers that could be events.",
                "Each line needs a time, x, y and a polarity.",
            )
        self._layout = layout
        self._is_long = len(head) > _LONG_BYTES
        sample = self._sample(spread(lines[len(layout.preamble) :]))
        names = layout.names(len(sample), sample[0] is not None and counts_rows(sample[0]))
        self._settle_columns(names, sample, layout.size())
        stamps, self._pictures = _frame_list(file.path) if options.frames else (None, [])
        self._head = columns = self._parse(head[sum(map(len, raw[: len(layout.preamble)])) :])
        count = len(columns[0]) * max(file.size_bytes // len(head), 1)
        self._settle_clock(columns, count, names[self._order[0]] if names else "", None, stamps)
        self._settle_size(layout.size(), size_of(self._samples(0)) if self._pictures else None)
        if stamps is not None:
            self._settle_frames(stamps)

    def _event_places(self) -> int:
        return self._file.places

    def _events_from(self, place: int) -> Iterator[Events]:
        return (self._as_events(*columns) for columns in self._columns_from(place))

    def _samples(self, number: int) -> NDArray[Any]:
        return read_picture(self._pictures[number])

    def _sample(self, lines: list[str]) -> list[Column | None]:
        """Return the numbers in each column of the first lines, or None for a column of something else."""
        rows = [row for row in map(self._layout.numbers, lines) if len(row) <= self._layout.width]
        columns = (
            [row[i] for row in rows if i < len(row) and row[i] is not None] for i in range(len(rows[0]))
        )
        return [np.array(values) if values else None for values in columns]

    def _columns_from(self, place: int) -> Iterator[list[Column]]:
        blocks = self._file.blocks(place)
        if not place:
            next(blocks)
            yield self._head
        yield from mapped_ahead(self._parse, blocks)

    def _parse(self, block: bytes) -> list[Column]:
        layout = self._layout
        if self._is_long and not layout.has_thousands_marks:
            from evreel.formats.text.numbers import parse_rows  # a short file is read before it would load

            plain = block.replace(b"True", b"1").replace(b"False", b"0") if layout.has_words else block
            if columns := parse_rows(plain, layout.separator, layout.point, layout.width, self._order):
                return columns
        return self._parse_lines(block)

    def _parse_lines(self, block: bytes) -> list[Column]:
        layout, rows = self._layout, []
        for line in _decoded(block.splitlines()):
            cells = layout.cells(line)
            if not any(map(has_digits, cells)):
                continue  # empty, a comment, or a heading again
            row = [layout.number(cells[index]) if index < len(cells) else None for index in self._order]
            if any(map(has_digits, cells[layout.width :])):
                raise self._bad_line(line, "more columns than the lines before it")
            if None not in row:
                rows.append(row)
            elif len(list(filter(None, cells))) <= max(self._order) and block == line.encode():
                self.note("Its last line was cut short, and is left out.")
            else:
                role = ROLES[row.index(None) % len(ROLES)]
                raise self._bad_line(line, f"no number in the column of {ROLE_NAMES[role]}")
        return [np.array(values) for values in zip(*rows, strict=True)] or [np.zeros(0)] * len(self._order)

    def _bad_line(self, bad: str, fault: str) -> EvreelError:
        lines = (line for block in self._file.blocks() for line in _decoded(block.splitlines()))
        number = next(number for number, line in enumerate(lines, 1) if line == bad)
        return EvreelError(
            f"Line {number} of {self._file.path} has {fault}: {bad[:80]!r}.",
            "Mend or remove that line.",
        )


def _frame_list(events: Path) -> tuple[Column | None, list[Path]]:
    """Return the times and files in the `images.txt` beside a file named `events`, if there is one."""
    listing = file_called(events.parent, "images") if events.name.lower().startswith("events.") else None
    if not listing:
        return None, []
    stamps, paths = [], []
    lines = (line for block in TextFile(listing).blocks() for line in _decoded(block.splitlines()))
    for number, line in enumerate(lines, 1):
        if match := _FRAME_LINE.fullmatch(line.strip()):
            stamps.append(Layout(" ").number(match[1]))
            paths.append(listing.parent / match[2].replace("\\", "/"))
        elif line.strip()[:1].isdigit():
            raise EvreelError(
                f"Line {number} of {listing} is not a time and a picture's file: {line[:80]!r}.",
                "Mend it, or use the events alone with {frames-from:none}.",
            )
    return np.array(stamps) if stamps else None, paths


def _decoded(lines: list[bytes]) -> list[str]:
    return [line.decode(errors="replace").rstrip("\r\n") for line in lines]
