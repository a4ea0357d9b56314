"""The size of a pixel array, and the grid by which places on it are noted."""

import re
from dataclasses import dataclass

from evreel.core.errors import EvreelError

MAX_SIDE = 4096

GRID = 8
"""Motion is placed on a grid of this many cells a side, one bit for each."""


@dataclass(frozen=True, slots=True)
class Sensor:
    """The size of a pixel array."""

    width: int
    height: int

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns, in numpy's order."""
        return self.height, self.width

    @property
    def pixels(self) -> int:
        return self.width * self.height

    def __str__(self) -> str:
        return f"{self.width} × {self.height}"


def parse_size(text: str, shortest: int = 1) -> Sensor:
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*[xX×*]\s*([0-9]{1,9})\s*", text)
    if not match or not all(shortest <= int(side) <= MAX_SIDE for side in match.groups()):
        raise EvreelError(f"{text!r} is not a size such as 346x260, with sides of {shortest} to {MAX_SIDE}.")
    return Sensor(int(match[1]), int(match[2]))
