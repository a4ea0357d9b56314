"""The one set of options by which users say how frames are made and shown."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from evreel.core.engine_options import EngineOptions
from evreel.core.errors import EvreelError
from evreel.core.time import DEFAULT_FPS
from evreel.core.units import parse_duration, parse_factor, parse_fps
from evreel.footage.output import STILLS, Kind
from evreel.footage.times import Zone

SCREEN_FPS = Fraction(60)

UNNAMED = EngineOptions("")
"""Stands for the camera's own engine or, where there is no camera, the default one."""


@dataclass(frozen=True)
class RenderOptions:
    """How frames are made, and how they are shown.

    `exposure_us` shortens the frames' exposure, which is otherwise as `Stream` says. `slow` is how
    many times slower than life an MP4 plays. `clock` draws each frame's time on it, in `zone`. `doubt` tints
    the pixels that the engine expects to be wrong. `active` keeps the episodes, and hurries through the rest.
    """

    fps: Fraction | None = None
    engine: EngineOptions = UNNAMED
    exposure_us: int | None = None
    slow: Fraction = Fraction(1)
    clock: bool = False
    zone: Zone = None
    doubt: bool = False
    active: bool = False

    @classmethod
    def parse(
        cls,
        fps: str | None,
        engine: EngineOptions,
        exposure: str | None,
        slow: str,
        clock: bool,
        zone: Zone,
        doubt: bool,
    ) -> Self:
        """Read the options as they are typed. Raises EvreelError."""
        rate = None if fps is None else parse_fps(fps)
        exposure_us = None if exposure is None else parse_duration(exposure)
        return cls(rate, engine, exposure_us, parse_factor(slow), clock, zone, doubt)

    @property
    def renders(self) -> bool:
        """Whether frames must be made from the originals, and cannot be taken from the stored clips."""
        return bool(self._given() - {"slow", "clock", "active"})

    def check(self, kind: Kind) -> None:
        """Raise EvreelError for an option that would make no difference to this kind of output."""
        given = self._given()
        if kind is Kind.AEDAT4 and given:
            raise EvreelError("The originals come as they were stored.", f"Leave out {{{min(given)}}}.")
        if self.active and kind is not Kind.MP4:
            raise EvreelError("Episodes are joined only into an .mp4.", "Leave out {active}.")
        if self.active and (others := given - {"active", "clock"}):
            raise EvreelError("Episodes are joined from the stored video.", f"Leave out {{{min(others)}}}.")
        if kind is not Kind.MP4 and "slow" in given:
            raise EvreelError("Only an .mp4 has a speed.", "Leave out {slow}; for more frames, give {fps}.")
        if kind in STILLS and "fps" in given:
            raise EvreelError("A still has no frame rate.", "Leave out {fps}.")

    def rates(self, fps: Fraction) -> tuple[Fraction, Fraction]:
        """Return the rates at which frames are taken and played. A time-lapse takes fewer than `fps`."""
        if self.slow < 1 and fps / self.slow > SCREEN_FPS:
            played = min(max(fps, DEFAULT_FPS), SCREEN_FPS)
            return played * self.slow, played
        return fps, (fps / self.slow).limit_denominator(1001) or Fraction(1, 1001)

    def _given(self) -> set[str]:
        """Name the options that were given. A device is left out, since it only says where to render."""
        engine = self.engine
        given = {"fps": self.fps, "exposure": self.exposure_us is not None, "engine": engine.name}
        given |= {"weights": engine.weights, "base": engine.base, "set": bool(engine.settings)}
        given |= {"slow": self.slow != 1, "clock": self.clock, "doubt": self.doubt, "active": self.active}
        return {name for name, value in given.items() if value}
