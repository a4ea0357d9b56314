"""How a text file lays out its events: what comes before them, and how a line splits into numbers."""

import csv
import math
import re
import unicodedata
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

from evreel.core.events import Sensor
from evreel.formats.inference.columns import named_order
from evreel.formats.inference.size import size_in
from evreel.formats.inference.units import unit_called

_COMMENT = re.compile(r"(?!#(N/A|[A-Z/0]+[!?]))[#%/!]+")
"""How a comment starts, and a spreadsheet's error such as #VALUE! does not."""

_SEPARATORS = "\t", ";", "|", ",", " "
_WORDS = {"true": 1, "on": 1, "+": 1, "positive": 1, "false": 0, "off": 0, "-": 0, "negative": 0}
_LONGEST_PREAMBLE = 2000
_SAMPLE_LINES = 400
has_digits = re.compile(r"\d").search
_IN_THOUSANDS = re.compile(r"-?(0|[1-9]\d{0,2}([.,]\d{3})*)")


@dataclass(frozen=True)
class Layout:
    separator: str
    preamble: tuple[str, ...] = ()
    """The lines before the first event."""

    width: int = 0
    """The number of cells in a row."""

    point: str = "."
    has_words: bool = False
    has_thousands_marks: bool = False

    @classmethod
    def of(cls, lines: list[str]) -> Self | None:
        """Return the layout of the text that starts with `lines`, or None if it is no table of numbers."""
        for start, line in enumerate(islice(lines, _LONGEST_PREAMBLE)):
            counts = {separator: cls(separator)._count_numbers(line) for separator in _SEPARATORS}
            if max(counts.values()) < 3:
                continue
            layout = cls(max(counts, key=counts.__getitem__), tuple(lines[:start]))
            # Details of the export can hold numbers too, and pandas heads unnamed columns with 0, 1, 2, 3.
            following = max(map(layout._count_numbers, lines[start + 1 : start + 4]), default=0)
            is_heading = layout.numbers(line)[-4:] == [0, 1, 2, 3] or len(named_order(layout.cells(line))) > 2
            if not is_heading and len(layout.cells(line)) >= min(4, following):
                return layout._with_marks(spread(lines[start:]))
        return None

    def cells(self, line: str) -> list[str]:
        """Split a line. A comment has no cells."""
        line = line.strip(" []()")
        if not line or _COMMENT.match(line):
            return []
        if self.separator == " ":
            return [cell.strip('"') for cell in re.split(r"[ \t]+", line.partition("#")[0].strip())]
        if '"' in line:
            return next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        return line.split(self.separator)

    def number(self, cell: str) -> float | None:
        """Return a cell's value, which is an exact int where it can be, or None if it is no number."""
        if not cell.isascii():
            cell = unicodedata.normalize("NFKC", cell).replace(" ", "").replace("−", "-")
        cell = cell.strip()
        cell = cell.replace(",", "").replace(".", "") if self.has_thousands_marks else cell.replace(",", ".")
        try:
            value = float(cell)
        except ValueError:
            return _WORDS.get(cell.lower())
        return (int(cell) if cell.isdecimal() and value < 2**63 else value) if math.isfinite(value) else None

    def numbers(self, line: str) -> list[float | None]:
        return list(map(self.number, self.cells(line)))

    def names(self, count: int, is_numbered: bool) -> list[str]:
        """Return the heading of `count` columns, with any row of units joined to it, or nothing."""
        rows = [row for line in reversed(self.preamble) for row in self._headings(line, count, is_numbered)]
        names = max(rows, key=lambda row: len(named_order(row)), default=[])
        if len(named := named_order(names)) < 2:
            return []
        if "t" in named and rows[0] is not names and unit_called(rows[0][named["t"]]):
            names[named["t"]] += f" ({rows[0][named['t']].strip(' ()[]')})"
        return names

    def size(self) -> Sensor | None:
        """Return the size that the preamble states, in words or as E2VID's bare width and height."""
        pairs = (re.fullmatch(r"[#%\s]*(\d+)[\s,;x]+(\d+)[\s,;]*", line) for line in self.preamble)
        bare = next((Sensor(int(pair[1]), int(pair[2])) for pair in pairs if pair), None)
        return size_in("\n".join(self.preamble)) or bare

    def _count_numbers(self, line: str) -> int:
        cells = self.cells(line)
        digits = [cell.replace(",", "").replace(".", "") for cell in cells if has_digits(cell)]
        has_polarity_word = any(
            cell.isalpha() and cell in _WORDS for cell in map(str.lower, map(str.strip, cells))
        )
        return sum(self.number(cell) is not None for cell in digits) + has_polarity_word

    def _with_marks(self, lines: list[str]) -> Self:
        """Tell a decimal mark from one between thousands: there, 1.003 follows 999, or 1.000.003 occurs."""
        cells = [cell.strip() for line in lines for cell in self.cells(line) if has_digits(cell)]
        columns = zip(*(row for row in map(self.cells, lines) if len(row) >= 4), strict=False)
        in_thousands = all(map(_IN_THOUSANDS.fullmatch, cells)) and any(
            {0, 1} <= (marks := {len(re.findall("[.,]", cell)) for cell in column if cell.strip() != "0"})
            or max(marks, default=0) > 1
            for column in columns
        )
        return replace(
            self,
            width=len(self.cells(lines[0])),
            point="," if self.separator != "," and any("," in cell for cell in cells) else ".",
            has_words="True" in lines[0] or "False" in lines[0],
            has_thousands_marks=in_thousands,
        )

    def _headings(self, line: str, count: int, is_numbered: bool) -> list[list[str]]:
        """Return the ways in which a line splits into a name for each column, but for a first or last one."""
        line = _COMMENT.sub("", line, count=1) if _COMMENT.match(line) else line
        line = line.strip(" ").rpartition(":")[2]
        line = re.sub(r" *([(\[].*?[)\]])", lambda bracket: re.sub(r"[\s,;]", "_", bracket[1]), line)
        rows = ([name.strip(' "') for name in line.split(mark)] for mark in (self.separator, ",", None))
        return [
            row[:count] if len(row) >= count else ["", *row] if is_numbered else [*row, ""]
            for row in rows
            if len(row) >= count - (count > 4) and not any(row[count:])
        ]


def spread(lines: list[str]) -> list[str]:
    """Return a few hundred of the lines, from the first on."""
    return lines[:: max(len(lines) // _SAMPLE_LINES, 1)]
