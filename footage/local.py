"""Answers questions about footage from a data folder."""

from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Self

from evreel.core.progress import Progress
from evreel.core.time import TimeRange
from evreel.footage.episodes import ListedEpisode, list_episodes
from evreel.footage.listing import Listing, answer, one_camera, unexamined
from evreel.footage.motion import MotionRegion
from evreel.footage.options import RenderOptions
from evreel.footage.output import Kind, Output
from evreel.footage.service import Exported, FootageService, When, warn
from evreel.footage.times import BEFORE_1973, Zone
from evreel.store.archive import Archive
from evreel.store.index.ranges import has_footage_before
from evreel.store.model import Gap, RunSummary, Span

if TYPE_CHECKING:  # a listing loads no numpy
    from evreel.core.events import Events
    from evreel.core.recording import Keyframe
    from evreel.footage.export.finder import Finder
    from evreel.reconstruct.engine import Frame
    from evreel.store.status import Status


class LocalFootage(FootageService):
    """A data folder, whether or not a server is writing it. Codecs load only when a question needs them."""

    def __init__(self, path: Path) -> None:
        self.archive = Archive(path)

    def cameras(self) -> list[str]:
        return self.archive.camera_names()

    def status(self) -> "Status":
        return self.archive.status()

    def spans(self, camera: str | None, period: TimeRange) -> list[Span]:
        return self.archive.spans(camera, period)

    def gaps(self, camera: str | None, period: TimeRange) -> list[Gap]:
        return self.archive.gaps(camera, period)

    def runs(self, camera: str | None, period: TimeRange) -> list[RunSummary]:
        return self.archive.runs(camera, period)

    def of_run(self, run: str | None) -> Self:
        if run == self.archive.run:
            return self
        (alone := copy(self)).archive = self.archive.of_run(run)
        return alone

    def query(
        self, camera: str | None, period: TimeRange, zone: Zone, motion_in: MotionRegion | None
    ) -> Listing:
        return answer(self.archive, camera, period, zone, motion_in)

    def episodes(
        self, camera: str | None, period: TimeRange, zone: Zone, in_zone: str | None
    ) -> list[ListedEpisode]:
        warn(unexamined(self.archive, camera, period, for_episodes=True))
        return list_episodes(self.archive, camera, period, zone, in_zone)

    def frames(self, camera: str | None, period: TimeRange, options: RenderOptions) -> Iterator["Frame"]:
        found = self._finder(camera, options).shots(period)
        warn(found.missing)
        return (frame for shot in found.parts for frame in shot.frames())

    def still(self, camera: str | None, t_us: int, options: RenderOptions) -> "Frame":
        found = self._finder(camera, options).still(t_us)
        warn(found.missing)
        return next(found.parts[0].frames())

    def events(self, camera: str | None, period: TimeRange, zone: Zone) -> Iterator["Events"]:
        found = self._finder(camera, RenderOptions(zone=zone)).originals(period)
        warn(found.missing)
        return (batch.events for stored in found.parts for batch in stored if len(batch.events))

    def keyframes(self, camera: str | None, period: TimeRange, zone: Zone) -> Iterator["Keyframe"]:
        found = self._finder(camera, RenderOptions(zone=zone)).originals(period)
        warn(found.missing)
        return (keyframe for stored in found.parts for keyframe in stored.keyframes())

    def unit_of_progress(self, out: str | Path) -> str:
        return "s" if Output.named(out).kind is Kind.AEDAT4 else "frames"

    def _export(
        self, camera: str | None, when: When, output: Output, options: RenderOptions, progress: Progress
    ) -> Exported:
        from evreel.footage.export.exporter import export

        return export(self._finder(camera, options), when, output, progress)

    def _own_clock(self, camera: str | None) -> TimeRange | None:
        with self.archive.snapshot() as db:  # most folders have no such footage, and this tells sooner
            has_any = has_footage_before(db, BEFORE_1973.end_us)
        return super()._own_clock(camera) if has_any else None

    def _finder(self, camera: str | None, options: RenderOptions) -> "Finder":
        from evreel.footage.export.finder import Finder

        return Finder(self.archive, one_camera(self.archive, camera), options)
