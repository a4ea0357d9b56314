"""The questions that users ask about footage. The command line, HTTP and Python all ask them here."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from evreel.core.errors import EvreelError
from evreel.core.progress import Progress, no_progress
from evreel.core.ranges import ALL_TIME, hull
from evreel.core.time import TimeRange
from evreel.footage.episodes import ListedEpisode
from evreel.footage.listing import Listing, the_only
from evreel.footage.motion import MotionRegion
from evreel.footage.options import RenderOptions
from evreel.footage.output import STILLS, Output
from evreel.footage.time_parsing import on_own_clock, parse_range, parse_time
from evreel.footage.times import BEFORE_1973, Time, Zone
from evreel.store.model import Gap, RunSummary, Span

if TYPE_CHECKING:  # a listing loads no numpy
    from evreel.core.events import Events
    from evreel.core.recording import Keyframe
    from evreel.reconstruct.engine import Frame
    from evreel.store.status import Status

logger = logging.getLogger(__name__)

When = TimeRange | int
"""A range, or the instant of a still."""


@dataclass(frozen=True)
class Exported:
    """What an export holds: `period` runs from its first footage to its last.

    For the originals, `frames` counts keyframes. `missing` is a sentence on what was asked for and is
    not there, or empty if all is.
    """

    period: TimeRange
    frames: int
    events: int | None = None
    missing: str = ""


def warn(missing: str) -> None:
    if missing:
        logger.warning("%s", missing)


class FootageService(ABC):
    """Answers from a data folder or from a server. It holds nothing open, and threads may share it.

    A `camera` of None means all in a listing, and elsewhere the only one. Every method raises EvreelError
    when it is called, even if its answer is read lazily. If an answer is less than was asked for, it logs a
    warning, but for `query`, whose answer says so itself.
    """

    def period(
        self, camera: str | None, start: Time | None, end: Time | None, last: str | None, zone: Zone
    ) -> TimeRange:
        """Read a range, as `parse_range` does, on the camera's clock."""
        own_clock = cache(lambda: self._own_clock(camera))
        first, final = (None if time is None else on_own_clock(time, own_clock) for time in (start, end))
        return parse_range(first, final, last, zone)

    def instant(self, camera: str | None, at: Time, zone: Zone) -> int:
        """Read a time, as `parse_time` does, on the camera's clock."""
        return parse_time(on_own_clock(at, lambda: self._own_clock(camera)), zone)

    def when(self, camera: str | None, period: TimeRange, at: Time | None, zone: Zone) -> When:
        """Return the instant `at` if it is given, and otherwise the range."""
        if at is not None and period != ALL_TIME:
            raise EvreelError("A still is of one instant.", "Give either {at} or a range, not both.")
        return period if at is None else self.instant(camera, at, zone)

    def export(
        self,
        camera: str | None,
        when: When,
        out: str | Path,
        options: RenderOptions,
        progress: Progress = no_progress,
    ) -> Exported:
        """Write an .mp4, a folder of PNGs, an .aedat4 or a still. What `out` held stays until it is whole."""
        output = Output.named(out)
        if output.kind not in STILLS:
            if isinstance(when, int):
                raise EvreelError("One instant makes a still.", "Leave out {at}, or ask for a .png or .jpg.")
        elif isinstance(when, TimeRange):
            if when.duration_us != 1:
                raise EvreelError("A .png or .jpg holds one picture.", "Give its instant with {at}.")
            when = when.start_us
        options.check(output.kind)
        output.spare_others()
        exported = self._export(camera, when, output, options, progress)
        warn(exported.missing)
        return exported

    @abstractmethod
    def unit_of_progress(self, out: str | Path) -> str:
        """Name what `export` counts while it writes `out`."""

    @abstractmethod
    def cameras(self) -> list[str]: ...

    @abstractmethod
    def status(self) -> "Status": ...

    @abstractmethod
    def spans(self, camera: str | None, period: TimeRange) -> list[Span]: ...

    @abstractmethod
    def gaps(self, camera: str | None, period: TimeRange) -> list[Gap]: ...

    @abstractmethod
    def runs(self, camera: str | None, period: TimeRange) -> list[RunSummary]:
        """List every run that is stored in the range, shown or not."""

    @abstractmethod
    def of_run(self, run: str | None) -> "FootageService":
        """Return the same service for one run alone, by its id or the start of that. None is for all."""

    @abstractmethod
    def query(
        self, camera: str | None, period: TimeRange, zone: Zone, motion_in: MotionRegion | None
    ) -> Listing:
        """List the spans and gaps or, given a region, the motion in it."""

    @abstractmethod
    def frames(self, camera: str | None, period: TimeRange, options: RenderOptions) -> Iterator["Frame"]: ...

    @abstractmethod
    def still(self, camera: str | None, t_us: int, options: RenderOptions) -> "Frame": ...

    @abstractmethod
    def events(self, camera: str | None, period: TimeRange, zone: Zone) -> Iterator["Events"]: ...

    @abstractmethod
    def keyframes(self, camera: str | None, period: TimeRange, zone: Zone) -> Iterator["Keyframe"]: ...

    @abstractmethod
    def episodes(
        self, camera: str | None, period: TimeRange, zone: Zone, in_zone: str | None
    ) -> list[ListedEpisode]:
        """List the episodes that overlap the range, whole and by their start."""

    def motion(self, camera: str | None, period: TimeRange, region: MotionRegion) -> list[TimeRange]:
        """List the times at which something moved before one camera."""
        found = self.query(the_only(self.cameras()) if camera is None else camera, period, None, region)
        warn(found.missing)
        return [TimeRange(episode.start_us, episode.end_us) for episode in found.episodes]

    @abstractmethod
    def _export(
        self, camera: str | None, when: When, output: Output, options: RenderOptions, progress: Progress
    ) -> Exported:
        """Write the output. `when` is an instant if, and only if, it is a still."""

    def _own_clock(self, camera: str | None) -> TimeRange | None:
        """Return the extent of any footage that is timed from its camera's start, and not from 1970."""
        found: list[Span | Gap] = [*self.spans(camera, BEFORE_1973), *self.gaps(camera, BEFORE_1973)]
        periods = [item.period for item in found if item.period.end_us < BEFORE_1973.end_us]
        return hull(periods) if periods else None
