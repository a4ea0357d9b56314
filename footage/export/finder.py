"""Finds the stored clips or originals that answer a request, and says what they leave out."""

from dataclasses import dataclass, replace
from fractions import Fraction
from math import ceil
from typing import TYPE_CHECKING, Generic, TypeVar

from evreel.core.errors import NoFootageError
from evreel.core.ranges import ALL_TIME, merged, topmost
from evreel.core.replace import NoFramesError
from evreel.core.time import (
    DEFAULT_FPS,
    MILLISECOND,
    SECOND,
    TimeRange,
    first_frame_us,
    frame_count,
    frame_times,
)
from evreel.core.units import format_duration
from evreel.footage.export.shots import Shot, stored_shots, usual_fps
from evreel.footage.listing import why_empty
from evreel.footage.options import RenderOptions
from evreel.store.archive import Archive
from evreel.store.control_socket import hurry
from evreel.store.model import DELETED, DELETED_FOR_ROOM, NOT_RECEIVED, QUEUED, Gap

if TYPE_CHECKING:
    from evreel.store.originals import StoredRecording

T = TypeVar("T")

_MOST_RUNS_NAMED = 3


@dataclass(frozen=True)
class Found(Generic[T]):
    """At least one part, in time order, and the rest of the range. `missing` says so in a sentence."""

    parts: list[T]
    gaps: list[Gap]
    missing: str


@dataclass(frozen=True)
class Finder:
    """Looks in one camera's footage. Where there is nothing, it raises NoFootageError and says why."""

    archive: Archive
    camera: str
    options: RenderOptions

    def originals(self, period: TimeRange) -> Found["StoredRecording"]:
        """Find one recording for each unbroken stretch."""
        spans = [span.period for span in self.archive.spans(self.camera, period)]
        if not (stored := self.archive.recordings(self.camera, period)):
            if spans:
                raise NoFootageError(
                    "The originals of this range are gone, and only its stored video is left."
                )
            raise NoFootageError(why_empty(self.archive, self.camera, period, self.options.zone))
        gaps = self._rest(period, [stretch.period for stretch in stored], spans)
        return Found(stored, gaps, self._missing(period, gaps))

    def shots(self, period: TimeRange) -> Found[Shot]:
        """Find the stored clips or, if the options ask for it, what to render in their place."""
        shots = stored_shots(self.archive, self.camera, period)
        if self.options.renders:
            found = self.originals(period)
            fps, _ = self.options.rates(self.options.fps or (usual_fps(shots) if shots else DEFAULT_FPS))
            if not (stored := [stretch for stretch in found.parts if frame_count(stretch.period, fps)]):
                return self._only_frame(period, fps)
            return Found(self._rendered(stored, fps), found.gaps, found.missing)
        spans = [span.period for span in self.archive.spans(self.camera, period)]
        gaps = self._rest(period, spans, spans)
        if any(gap.reason in (QUEUED, DELETED_FOR_ROOM) for gap in gaps):
            hurry(self.archive.folder, self.camera, period)  # so that it is there when the user asks again
        if deleted := [gap for gap in gaps if gap.reason == DELETED_FOR_ROOM]:
            own_fps = next(it.fps for it in self.archive.status().cameras if it.name == self.camera)
            fps = usual_fps(shots) if shots else Fraction(own_fps or DEFAULT_FPS)
            stored = [it for gap in deleted for it in self.archive.recordings(self.camera, gap.period)]
            again = self._rendered([it for it in stored if frame_count(it.period, fps)], fps)
            shots = sorted([*shots, *again], key=lambda shot: shot.period)
            gaps = self._rest(period, spans + [it.period for it in stored], spans)
        if shots:
            return Found(shots, gaps, self._missing(period, gaps))
        if spans:
            return self._only_frame(period, DEFAULT_FPS)
        can_render = bool(self.archive.recordings(self.camera, period))
        raise NoFootageError(
            why_empty(self.archive, self.camera, period, self.options.zone),
            f"To render it now from the originals, add {{fps:{DEFAULT_FPS}}}." * can_render,
        )

    def still(self, t_us: int) -> Found[Shot]:
        """Find one shot of one frame: made from the originals or, if those are gone, the nearest stored."""
        # A span's start is printed to the millisecond, and so a little early.
        soon = TimeRange(t_us, t_us + MILLISECOND)
        stored = self.archive.recordings(self.camera, soon)
        if not stored and not self.options.renders and (clips := self.archive.clips(self.camera, soon)):
            near = TimeRange.around(t_us, 2 * ceil(SECOND / clips[0].fps))
            shots = stored_shots(self.archive, self.camera, near)
            times = [frame_us for shot in shots for frame_us in frame_times(shot.period, shot.fps).tolist()]
            nearest_us = min(times, key=lambda frame_us: abs(frame_us - t_us))
            shots = stored_shots(self.archive, self.camera, TimeRange(nearest_us, nearest_us + 1))
            return Found(shots, [], "The originals are gone, so this is the stored video's nearest frame.")
        t_us = stored[0].period.start_us if stored else t_us
        found = self.originals(TimeRange(t_us, t_us + 1))
        return Found(self._rendered(found.parts, None), [], found.missing)

    def _only_frame(self, period: TimeRange, fps: Fraction) -> Found[Shot]:
        """Find one frame for footage that falls between two. A range that cuts it that short gets none."""
        stored = self.archive.recordings(self.camera, period)
        if not stored or stored[0].period == period:
            raise NoFramesError
        start_us = stored[0].period.start_us
        found = self.still(start_us)
        due_us = first_frame_us(stored[0].period, fps)
        return replace(
            found, parts=[replace(found.parts[0], period=TimeRange(start_us, due_us + 1), fps=fps)]
        )

    def _rendered(self, stored: list["StoredRecording"], fps: Fraction | None) -> list[Shot]:
        from evreel.footage.export.rendered import rendered_shots  # slow to import

        return rendered_shots(self.archive, self.camera, stored, fps, self.options)

    def _rest(self, period: TimeRange, covered: list[TimeRange], spans: list[TimeRange]) -> list[Gap]:
        """Return the parts of the range that are not covered, as far as the range or the footage reaches."""
        if covered == [period]:
            return []
        layers: list[tuple[TimeRange, str | None]] = [(period, NOT_RECEIVED)]
        layers += [(gap.period, gap.reason) for gap in self.archive.gaps(self.camera, period)]
        layers += [(span, DELETED) for span in spans]  # video can outlive its originals
        layers += [(part, None) for part in covered]
        return [
            Gap(self.camera, part.start_us, part.end_us, reason)
            for part, reason in merged((part.period, part.item) for part in topmost(layers, period))
            if reason and part.duration_us >= MILLISECOND
            if ALL_TIME.start_us < part.start_us and part.end_us < ALL_TIME.end_us
        ]

    def _missing(self, period: TimeRange, gaps: list[Gap]) -> str:
        """Say what the range lacks, and which other runs are stored in it."""
        length = format_duration(sum(gap.period.duration_us for gap in gaps))
        reasons = ", ".join(sorted({gap.reason for gap in gaps}))
        sentences = [f"{length} of this range is missing ({reasons})."] if gaps else []
        runs = [] if self.archive.run else self.archive.runs(self.camera, period)
        if hidden := [run.id for run in runs if run.hidden_us]:
            listed = ", ".join(hidden[:_MOST_RUNS_NAMED]) + " and more" * (len(hidden) > _MOST_RUNS_NAMED)
            sentences.append(
                f"More than one run overlaps here. To get what is left out, ask for the run {listed}."
            )
        return " ".join(sentences)
