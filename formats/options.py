"""What a user can say about a recording that its file does not."""

import re
from dataclasses import dataclass
from typing import Self

from evreel.core.errors import EvreelError
from evreel.core.sensor import Sensor, parse_size
from evreel.formats.inference.units import unit_called

NO_FRAMES = "none"
"""In place of a second camera, asks for the events alone."""


@dataclass(frozen=True)
class ReadOptions:
    camera: str | None = None
    """Chooses among a file's cameras, groups or topics, by any part of the name."""

    size: Sensor | None = None

    time_unit: str | None = None
    """One of s, ms, us and ns."""

    columns: tuple[str, ...] | None = None
    """What each column holds: t, x, y, p, or anything else for one to skip."""

    start_us: int | None = None
    """Moves the recording in time, so that it starts here."""

    frames: bool = True
    """False leaves out the file's frames."""

    @classmethod
    def parse(
        cls, size: str | None, time_unit: str | None, columns: str | None, start_us: int | None, frames: bool
    ) -> Self:
        """Read the options as they are typed. Raises EvreelError."""
        if time_unit and not unit_called(time_unit):
            raise EvreelError(f"{time_unit!r} is not a unit of time.", "Give {time-unit} as s, ms, us or ns.")
        names = re.split(r"\s*[,;\s]\s*", (columns or "").strip())
        return cls(
            size=parse_size(size) if size else None,
            time_unit=unit_called(time_unit or ""),
            columns=tuple(names if len(names) > 1 else names[0]) or None,
            start_us=start_us,
            frames=frames,
        )


AS_STATED = ReadOptions()
