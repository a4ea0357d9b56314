"""Reads a data folder, whether or not a server is writing it, and without writing to it."""

import json
import sqlite3
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from evreel.core.ranges import ALL_TIME, any_within, intersection, union, without
from evreel.core.sensor import Sensor
from evreel.core.time import TimeRange
from evreel.store.files.erased import erased_time, erasures
from evreel.store.index import activity, thrift, unexamined
from evreel.store.index.cameras import camera_id_of, names_of_cameras, run_named, stored_name
from evreel.store.index.gaps import gaps_in, known_time
from evreel.store.index.overlaps import Stack, overlaps_in, shown_parts
from evreel.store.index.ranges import (
    clips_in,
    extent_of,
    newest_us,
    originals_in,
    ranges_in,
    runs_in,
    video_in,
)
from evreel.store.index.reading import IndexReader, counter, queue_of
from evreel.store.model import (
    Camera,
    Clip,
    Gap,
    QueueStatus,
    RunSummary,
    Span,
    StoredRun,
)

if TYPE_CHECKING:
    from evreel.store.originals import StoredRecording
    from evreel.store.status import Status

_rate = cache(Fraction)
"""An archive has few rates, and parsing one takes longer than reading its clip's row."""

_sensor = cache(Sensor)


class _Scope(NamedTuple):
    """A camera, and the one run of it that is being read, if it is only one."""

    camera: str
    camera_id: int
    run_id: int | None = None
    run: str | None = None


class Archive(IndexReader):
    """A data folder, for reading. It holds nothing open, so it can be kept, and shared between threads.

    Raises EvreelError if the folder cannot be read, or when asked about a camera that it does not hold.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.run: str | None = None
        self._is_format_2 = self.folder.check_format() > 1

    def of_run(self, run: str | None) -> Self:
        """Return the archive with only one run's footage, by its id or the start of that. None is for all."""
        (alone := copy(self)).run = run
        return alone

    def cameras(self) -> list[Camera]:
        with self.snapshot() as db:
            rows = [dict(row) for row in db.execute("SELECT * FROM cameras ORDER BY name")]
            return [Camera(period=extent_of(db, row.pop("id")), **row) for row in rows]

    def camera_names(self) -> list[str]:
        with self.snapshot() as db:
            return [scope.camera for scope in self._scopes(db, None)]

    def clips(self, camera: str, within: TimeRange = ALL_TIME) -> list[Clip]:
        """Return the clips that hold frames, in time order. One that another splits in two comes twice."""
        with self.snapshot() as db:
            (scope,) = self._scopes(db, camera)
            rows = clips_in(db, scope.camera_id, within, scope.run_id)
            parts = shown_parts(rows, self._overlaps(db, scope, within), within)
        root = self.folder.root
        return [_clip(camera, root, period, row) for period, row in parts if row["frames"]]

    def spans(self, camera: str | None = None, within: TimeRange = ALL_TIME, grain_us: int = 1) -> list[Span]:
        """Return the video of one camera or of all, cut to the range, by camera and then by time.

        Detail finer than `grain_us` may be merged away, which bounds the answer's size.
        """
        with self.snapshot() as db:
            return [
                it for scope in self._scopes(db, camera) for it in self._spans(db, scope, within, grain_us)
            ]

    def gaps(self, camera: str | None = None, within: TimeRange = ALL_TIME, grain_us: int = 1) -> list[Gap]:
        """Return the time without video, from a camera's first stored or deleted instant to its last."""
        with self.snapshot() as db:
            return [
                it for scope in self._scopes(db, camera) for it in self._gaps(db, scope, within, grain_us)
            ]

    def recordings(self, camera: str, within: TimeRange = ALL_TIME) -> "list[StoredRecording]":
        """Return the originals, cut to the range and in time order, an unbroken stretch at a time."""
        from evreel.store.originals import StoredRecording  # the codec is slow to import

        with self.snapshot() as db:
            (scope,) = self._scopes(db, camera)
            stretches = ranges_in(db, "stretches", scope.camera_id, within, run_id=scope.run_id)
            rows = [row for row in stretches if row["loss"] is None]
            return [
                StoredRecording(self, StoredRun.load(db, row["run_id"]), period)
                for period, row in shown_parts(rows, self._overlaps(db, scope, within), within)
            ]

    def runs(self, camera: str | None = None, within: TimeRange = ALL_TIME) -> list[RunSummary]:
        """Return every run that has originals or video in the range, shown or not, by camera and by time."""
        with self.snapshot() as db:
            return [run for scope in self._scopes(db, camera) for run in self._runs(db, scope, within)]

    def overlapping(self, camera: str, within: TimeRange) -> list[TimeRange]:
        """Return the parts of the range in which the run that is shown hides another."""
        with self.snapshot() as db:
            (scope,) = self._scopes(db, camera)
            return [stack.period for stack in self._overlaps(db, scope, within) if stack.hidden]

    @contextmanager
    def shown_activity(self, camera: str, within: TimeRange) -> Iterator[tuple[sqlite3.Connection, int]]:
        """Give a snapshot and the camera's id. In the range, its `activity` is only of what is shown."""
        with self.snapshot() as db:
            (scope,) = self._scopes(db, camera)
            hidden: dict[int, list[TimeRange]] = defaultdict(list)
            if scope.run_id:
                hidden = {
                    run: [within] for run in runs_in(db, scope.camera_id, within) if run != scope.run_id
                }
            for stack in self._overlaps(db, scope, within):
                for run in *stack.shown[1:], *stack.hidden:
                    hidden[run].append(stack.period)
            if hidden and self._is_format_2:
                shown: dict[int, list[TimeRange]] = {run: [] for run in hidden}
                for run, period in originals_in(db, scope.camera_id, within) + video_in(
                    db, scope.camera_id, within
                ):
                    if run in hidden:
                        shown[run].append(period)
                activity.confine(
                    db, {run: intersection(shown[run], without(within, hidden[run])) for run in shown}
                )
            yield db, scope.camera_id

    def unexamined_us(self, camera: str | None, within: TimeRange, *, for_episodes: bool) -> int:
        """Return how much of the range has yet to be examined for motion, or searched for episodes."""
        stages = ("new", "counted") if for_episodes else ("new",)
        with self.snapshot() as db:
            scopes = self._scopes(db, camera) if self._is_format_2 else []
            return sum(unexamined.waiting_us(db, it.camera_id, it.run_id, within, stages) for it in scopes)

    def newest_us(self, camera: str) -> int | None:
        """Return the end of the camera's newest footage, passing over any that claims to be in the future."""
        with self.snapshot() as db:
            return newest_us(db, camera_id_of(db, camera))

    def profile(self, camera: str, sensor: Sensor) -> dict[str, Any]:
        """What engines have learnt about the camera. They learn it again if its file is lost."""
        try:
            return dict(json.loads(self.folder.profile(camera, sensor).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return {}

    def status(self) -> "Status":
        """All that `evreel status`, HTTP and the metrics report, as it stood at one moment."""
        from evreel.store.status import read_status  # slow to import, and a query does not need it

        with self.snapshot() as db:
            scopes = (_Scope(name, camera_id_of(db, name)) for name in names_of_cameras(db))
            overlaps = {scope.camera: self._overlaps(db, scope, ALL_TIME) for scope in scopes}
            return read_status(db, self.folder, overlaps)

    def queue(self) -> QueueStatus:
        with self.snapshot() as db:
            return queue_of(db)

    def refused_messages(self) -> int:
        with self.snapshot() as db:
            return counter(db, "refused_messages")

    def _scopes(self, db: sqlite3.Connection, camera: str | None) -> list[_Scope]:
        names = names_of_cameras(db)
        camera = None if camera is None else stored_name(camera, names)
        if self.run is None:
            return [_Scope(name, camera_id_of(db, name)) for name in ([camera] if camera else names)]
        run = run_named(db, camera, self.run)
        return [_Scope(run.camera, run.camera_id, run.id, run.name)]

    def _overlaps(self, db: sqlite3.Connection, scope: _Scope, within: TimeRange) -> list[Stack]:
        """Return where one run must be chosen of several. Most cameras have none, and are not searched."""
        if scope.run_id or (self._is_format_2 and not self.folder.shown(scope.camera).exists()):
            return []
        return overlaps_in(db, self.folder, scope.camera, scope.camera_id, within)

    def _runs(self, db: sqlite3.Connection, scope: _Scope, within: TimeRange) -> Iterator[RunSummary]:
        hidden_us: Counter[int] = Counter()
        for stack in self._overlaps(db, scope._replace(run_id=None), within):
            hidden_us.update(dict.fromkeys(stack.hidden, stack.period.duration_us))
        query = "SELECT name, width, height, is_live FROM runs WHERE id = ?"
        for run_id, period in sorted(runs_in(db, scope.camera_id, within).items(), key=lambda pair: pair[1]):
            if scope.run_id in (None, run_id):
                name, width, height, is_live = db.execute(query, [run_id]).fetchone()
                ends = period.start_us, period.end_us
                yield RunSummary(scope.camera, name, *ends, width, height, bool(is_live), hidden_us[run_id])

    def _spans(
        self, db: sqlite3.Connection, scope: _Scope, within: TimeRange, grain_us: int
    ) -> Iterator[Span]:
        rows = ranges_in(db, "spans", scope.camera_id, within, grain_us, scope.run_id)
        overlaps = self._overlaps(db, scope, within)
        # A coarse answer's rows are of several runs, and its size must stay bounded.
        is_exact = grain_us == 1
        shown = shown_parts(rows, overlaps if is_exact else [], within)
        hiding = [stack.period for stack in overlaps if stack.hidden]
        doubts = [period for period, row in shown if row["doubtful"]]
        thrifty = [
            it for period, row in shown if is_exact for it in thrift.parts_of(db, row["run_id"], period)
        ]
        starts = [each.start_us for each in thrifty]
        for period in union(period for period, _ in shown):
            own = thrifty[bisect_left(starts, period.start_us) : bisect_left(starts, period.end_us)]
            yield Span(
                scope.camera, period, any_within(hiding, period), any_within(doubts, period), tuple(own)
            )

    def _gaps(self, db: sqlite3.Connection, scope: _Scope, within: TimeRange, grain_us: int) -> Iterator[Gap]:
        erased = erased_time(erasures(self.folder), scope.camera, scope.run)
        known = known_time(db, scope.camera_id, extent_of(db, scope.camera_id), erased)
        if known and (period := known.overlap(within)):
            video = [span.period for span in self._spans(db, scope, period, grain_us)]
            for part, reason in gaps_in(db, scope.camera_id, period, video, erased, grain_us, scope.run_id):
                yield Gap(scope.camera, part.start_us, part.end_us, reason)


def _clip(camera: str, root: Path, shown: TimeRange, row: sqlite3.Row) -> Clip:
    """An hour has 900, so the row is taken apart by position, and a clip that is all shown has one range."""
    start_us, end_us, _, path, width, height, fps, engine, weights, keyframes = row[:10]
    period = shown if (shown.start_us, shown.end_us) == (start_us, end_us) else TimeRange(start_us, end_us)
    keyframe_times = tuple(map(int, keyframes[1:-1].split(","))) if keyframes != "[]" else ()
    return Clip(
        camera, root, path, period, shown, _sensor(width, height), _rate(fps), engine, weights, keyframe_times
    )
