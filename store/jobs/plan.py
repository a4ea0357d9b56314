"""Cuts arriving footage into jobs, from chunk headers alone, and cuts it again when late chunks change it."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from fractions import Fraction
from functools import partial
from itertools import islice

from evreel.core.engine_options import EngineOptions
from evreel.core.errors import EvreelError
from evreel.core.ranges import intersection, without
from evreel.core.segment import KEYFRAME_PATIENCE_US, MARGIN_US, MAX_SEGMENT_EVENTS, latest_cut
from evreel.core.time import SECOND, TimeRange
from evreel.core.units import parse_duration
from evreel.store.index import activity, unexamined
from evreel.store.index.chunks import MAX_REACH_US, ChunkHeader, context_of, footage_in, headers, stretch_at
from evreel.store.index.connection import cut_out, insert, insert_merged, next_stamp, transaction
from evreel.store.index.ranges import originals_in, parts_in, video_in
from evreel.store.model import MAX_CLIP_US, UNPLANNED_OF_RERENDER, Rendering, StoredRun, period_of

CLIP_US = 4 * SECOND
"""A clip ends with the first segment that makes it this long."""

STILL_CLIP_US = 10 * SECOND
"""The same, for as long as nothing moves. A still clip costs about the same whatever its length."""

QUIET_US = 5 * SECOND
"""How long footage waits for its next chunk before it is rendered as it stands."""

INFLUENCE_US = 2 * MAX_REACH_US + MAX_CLIP_US
"""No clip's context ends further than this from the clip's start."""

SEEING = (
    f"camera_id = ?1 AND start_us BETWEEN ?3 - {INFLUENCE_US} AND ?4 + {INFLUENCE_US}"
    " AND run_id = ?2 AND context_end_us > ?3 AND context_start_us < ?4"
)
"""The SQL condition on the jobs or clips of a camera and a run whose context overlaps a range."""

# Ingest waits for a pass, so it stays short even when a whole archive is waiting, and serves several runs.
_JOBS_AT_ONCE = 200
_JOBS_OF_A_RUN_AT_ONCE = 50


def parse_still_clip(text: str) -> int:
    """Read a still clip's length, which with its last segment must fit the longest clip."""
    longest_us = MAX_CLIP_US - KEYFRAME_PATIENCE_US - SECOND
    if not CLIP_US <= (length_us := parse_duration(text)) <= longest_us:
        raise EvreelError(f"A still clip lasts from {CLIP_US // SECOND}s to {longest_us // SECOND}s.")
    return length_us


def take_footage(db: sqlite3.Connection, run: StoredRun, period: TimeRange, received_us: int) -> None:
    """Queue new footage, and with it every clip that was planned or made for want of it."""
    cut_short = (
        "WHERE camera_id = :camera AND start_us BETWEEN :start - :reach AND :end + :reach"
        " AND run_id = :run AND (context_end_us = :start OR context_start_us = :end)"
    )
    values = {
        "camera": run.camera_id,
        "run": run.id,
        "start": period.start_us,
        "end": period.end_us,
        "reach": INFLUENCE_US,
    }
    stale = db.execute(f"DELETE FROM jobs {cut_short} RETURNING start_us, end_us", values).fetchall()
    stale += db.execute(f"SELECT start_us, end_us FROM clips {cut_short}", values).fetchall()
    insert_merged(db, "unplanned", period, {"run_id": run.id}, grown_us=received_us)
    for row in stale:
        mark_unplanned(db, run.id, period_of(row), received_us)


def mark_unplanned(db: sqlite3.Connection, run_id: int, period: TimeRange, grown_us: int = 0) -> None:
    """Queue as much of `period` as the run has originals for."""
    for part in footage_in(db, run_id, period):
        insert_merged(db, "unplanned", part, {"run_id": run_id}, grown_us=grown_us)


def mark_planned(db: sqlite3.Connection, run_id: int, period: TimeRange) -> None:
    cut_out(db, "unplanned", period, run_id=run_id)


def idle_originals(db: sqlite3.Connection, camera_id: int, within: TimeRange) -> list[tuple[int, TimeRange]]:
    """Return the originals that have no video and are not queued, each stretch with its run's id."""
    stored: dict[int, list[TimeRange]] = defaultdict(list)
    busy: dict[int, list[TimeRange]] = defaultdict(list)
    for run_id, period in originals_in(db, camera_id, within):
        stored[run_id].append(period)
    for run_id, period in video_in(db, camera_id, within):
        busy[run_id].append(period)
    query = "SELECT * FROM jobs WHERE camera_id = ? AND start_us BETWEEN ? AND ?"
    for job in db.execute(query, [camera_id, within.start_us - MAX_CLIP_US, within.end_us]):
        busy[job["run_id"]].append(period_of(job))
    idle = []
    for run_id, periods in stored.items():
        free = without(within, busy[run_id] + parts_in(db, "unplanned", within, run_id=run_id))
        idle += [(run_id, period) for period in intersection(periods, free)]
    return idle


def withdraw(db: sqlite3.Connection, condition: str, values: Sequence[object]) -> None:
    """Have the jobs that meet an SQL condition planned afresh."""
    for row in db.execute(f"SELECT run_id, start_us, end_us FROM jobs WHERE {condition}", values):
        mark_unplanned(db, row["run_id"], period_of(row))
    db.execute(f"DELETE FROM jobs WHERE {condition}", values)


class Planner:
    """Makes a job of every clip whose originals are all here and examined, or are not about to come.

    Without the server's settings, in `rendering_of`, it can plan only rerenders.
    """

    def __init__(
        self,
        db: sqlite3.Connection,
        rendering_of: Callable[[str], Rendering] | None = None,
        still_clip_us: int = STILL_CLIP_US,
    ) -> None:
        self._db, self._rendering_of, self._still_clip_us = db, rendering_of, still_clip_us
        self._too_short: set[tuple[object, ...]] = set()
        """The rows that held no clip. They need no other look until they grow, end or fall quiet."""

    def step(self, now_us: int) -> None:
        query = "SELECT *, (SELECT end_us FROM runs WHERE id = run_id) FROM unplanned ORDER BY grown_us"
        rows = self._db.execute(query).fetchall()
        self._too_short &= set(map(tuple, rows))
        self._plan(rows, now_us)

    def plan_rerender(self, rerender_id: int, now_us: int) -> None:
        """Plan one rerender and nothing else."""
        query = f"SELECT *, 0 AS grown_us FROM ({UNPLANNED_OF_RERENDER})"
        self._plan(self._db.execute(query, [rerender_id]), now_us)

    def _plan(self, unplanned: Iterable[sqlite3.Row], now_us: int) -> None:
        db, clips = self._db, (clip for row in unplanned for clip in self._ready(row, now_us))
        if not (ready := list(islice(clips, _JOBS_AT_ONCE))):
            return
        with transaction(db, durable=False):  # What a power cut undoes is planned again.
            for run, period in ready:
                if row := _rerender_of(db, run, period):
                    engine = EngineOptions.from_stored(row["engine"], row["options"])
                    rendering = Rendering(engine, Fraction(row["fps"]), row["warm_up_us"])
                    _add_job(db, run, period, rendering, row["id"], now_us)
                elif self._rendering_of:
                    _add_job(db, run, period, self._rendering_of(run.camera), None, now_us)

    def _ready(self, row: sqlite3.Row, now_us: int) -> list[tuple[StoredRun, TimeRange]]:
        is_quiet = abs(now_us - row["grown_us"]) >= QUIET_US  # the server's clock may have been set back
        if not is_quiet and tuple(row) in self._too_short:
            return []
        db, run, period = self._db, StoredRun.load(self._db, row["run_id"]), period_of(row)
        closed = (
            run.end_us == period.end_us
            or is_quiet
            or stretch_at(db, run.id, period.start_us).end_us > period.end_us
        )
        if not closed and period.end_us < self._due_us(run, period.start_us):
            return []
        if (new_us := unexamined.first_new_us(db, run, period)) is not None:
            period, closed = TimeRange(period.start_us, new_us), False
        clips = cut_clips(
            headers(db, run.id, period), period, run.has_frames, partial(self._due_us, run), closed=closed
        )
        ready = [(run, clip) for clip in islice(clips, _JOBS_OF_A_RUN_AT_ONCE)]
        if not ready and new_us is None:
            self._too_short.add(tuple(row))
        return ready

    def _due_us(self, run: StoredRun, start_us: int) -> int:
        """Return the time from which a clip may end."""
        longest = TimeRange(start_us, start_us + self._still_clip_us)
        motion = next(activity.moving_seconds(self._db, run.camera_id, longest, activity.ALL_CELLS), None)
        return max(start_us + CLIP_US, motion.start_us if motion else longest.end_us)


def _rerender_of(db: sqlite3.Connection, run: StoredRun, period: TimeRange) -> sqlite3.Row | None:
    row: sqlite3.Row | None = db.execute(
        "SELECT * FROM rerenders WHERE camera_id = ? AND end_us > ? AND start_us < ? ORDER BY id DESC",
        [run.camera_id, period.start_us, period.end_us],
    ).fetchone()
    return row


def _add_job(
    db: sqlite3.Connection,
    run: StoredRun,
    period: TimeRange,
    rendering: Rendering,
    rerender_id: int | None,
    now_us: int,
) -> None:
    context = context_of(db, run, period, rendering.warm_up_us)
    engine, options = rendering.engine.stored
    insert(
        db,
        "jobs",
        run_id=run.id,
        camera_id=run.camera_id,
        context_start_us=context.start_us,
        context_end_us=context.end_us,
        engine=engine,
        options=options,
        fps=str(rendering.fps),
        rerender_id=rerender_id,
        queued_us=next_stamp(db, now_us),
        **asdict(period),
    )
    mark_planned(db, run.id, period)


def cut_clips(
    chunks: Iterable[ChunkHeader],
    period: TimeRange,
    has_frames: bool,
    due_us: Callable[[int], int],
    *,
    closed: bool,
) -> Iterator[TimeRange]:
    """The clips in unbroken footage. Unless it is `closed`, what is left after the last waits for more.

    `due_us` gives, for a clip's start, the time from which it may end.
    """
    start_us, events_before, end_us = period.start_us, 0, due_us(period.start_us)
    for cut_us, events in _segment_ends(chunks, period.start_us, has_frames):
        if cut_us + MARGIN_US >= period.end_us:
            break
        if cut_us >= end_us or events - events_before > MAX_SEGMENT_EVENTS:
            yield TimeRange(start_us, cut_us)
            start_us, events_before, end_us = cut_us, events, due_us(cut_us)
    if closed:
        yield TimeRange(start_us, period.end_us)


def _segment_ends(
    chunks: Iterable[ChunkHeader], start_us: int, has_frames: bool
) -> Iterator[tuple[int, int]]:
    """Where `segments` will cut, and about how many events precede each cut.

    Headers do not say when a segment reaches its bound on events, so that cut falls at a chunk's end.
    """
    events = events_at_start = 0
    for chunk in chunks:
        events += chunk.events
        while True:
            cuts = [latest_cut(start_us, has_frames), *(t for t in chunk.keyframe_times if t > start_us)]
            if (cut_us := min(cuts)) >= chunk.period.end_us:
                break
            start_us, events_at_start = cut_us, events
            yield start_us, events
        if events - events_at_start > MAX_SEGMENT_EVENTS:
            start_us, events_at_start = chunk.period.end_us, events
            yield start_us, events
