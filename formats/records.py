"""Reads files that are lines of text and then binary records, as Prophesee's and the older AEDAT are."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evreel.formats.reader import BLOCK_EVENTS

_LONGEST_LINE = 2**16
_TEXT = re.compile(rb"[^\x00-\x08\x0b\x0c\x0e-\x1f]*\n")
_LAST_LINE = re.compile(rb"(% end|#!end-header|# ?end of ascii header)\s*", re.IGNORECASE)


def read_header(path: Path, mark: bytes) -> tuple[str, int]:
    """Return the leading lines that start with `mark`, and the position after them.

    The first record may start with the same byte, and is told by the control characters in it. A header
    that marks its end may hold any other text too.
    """
    lines: list[bytes] = []
    with path.open("rb") as file:
        while _TEXT.fullmatch(line := file.readline(_LONGEST_LINE)):
            lines.append(line)
            if _LAST_LINE.fullmatch(line):
                break
        else:
            lines = list(takewhile(lambda line: line.startswith(mark), lines))
    header = b"".join(lines)
    return header.decode(errors="replace"), len(header)


@dataclass(frozen=True)
class Records:
    """Records of one size, from `start` to the end of the file. Each block of them is a place."""

    path: Path
    start: int
    dtype: np.dtype[Any]

    @property
    def places(self) -> int:
        count = (self.path.stat().st_size - self.start) // self.dtype.itemsize
        return max(-(-count // BLOCK_EVENTS), 1)

    def blocks(self, place: int = 0) -> Iterator[NDArray[Any]]:
        """Yield the blocks from `place` on. Part of a record at the end, as after a power cut, is dropped."""
        size = BLOCK_EVENTS * self.dtype.itemsize
        with self.path.open("rb") as file:
            file.seek(self.start + place * size)
            while len(data := file.read(size)) >= self.dtype.itemsize:
                yield np.frombuffer(data, self.dtype, len(data) // self.dtype.itemsize)
