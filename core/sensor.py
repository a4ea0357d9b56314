"""The size of a pixel array, and the grid by which places on it are noted."""

from dataclasses import dataclass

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
