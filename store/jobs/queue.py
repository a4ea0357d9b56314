"""Hands out jobs, and takes their results."""

import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from heapq import heappop, heappush

from evreel.core.engine_options import EngineOptions
from evreel.core.time import SECOND, TimeRange
from evreel.store.files import clips, trash
from evreel.store.files.clips import ClipFacts
from evreel.store.files.folder import Folder
from evreel.store.files.space import require_room
from evreel.store.index import activity
from evreel.store.index.clips import add_clip, drop_replaced
from evreel.store.index.connection import transaction
from evreel.store.jobs import plan
from evreel.store.jobs.fair_queue import FairQueue
from evreel.store.model import IS_FAILED, MAX_FAILURES, Rendering, StoredRun, period_of
from evreel.transport.chunk import MAX_PERIOD_US

_RESTS_S = (1, 4, 10, 20, 40, 80, 300, 900, 3600)
"""How long a job waits after each failure. The last is repeated for as long as it fails."""


@dataclass(frozen=True, slots=True)
class Job:
    """A clip to be made: the frames of `period`, from the originals of `context`."""

    id: int
    run: StoredRun
    period: TimeRange
    context: TimeRange
    engine: str
    fps: Fraction
    queued_us: int
    is_rerender: bool


class Queue:
    """A late chunk may withdraw a job while it runs. Its result, or its failure, then changes nothing.

    A job that has failed rests in the state `failed`, until its time is up or the folder is opened again.
    """

    def __init__(self, db: sqlite3.Connection, folder: Folder) -> None:
        self._db = db
        self._folder = folder
        self.fair_queue = FairQueue(db)
        self._resting: list[tuple[float, int]] = []

    def adopt(self, rendering_of: Callable[[str], Rendering]) -> None:
        """Have the jobs that were made under other settings planned again, even those that failed."""
        outdated = "camera_id = ? AND rerender_id IS NULL AND (engine, options, fps) != (?, ?, ?)"
        with transaction(self._db):
            for camera_id, name in self._db.execute("SELECT id, name FROM cameras").fetchall():
                how = rendering_of(name)
                plan.withdraw(self._db, outdated, [camera_id, *how.engine.stored, str(how.fps)])

    def rerender_models(self) -> list[EngineOptions]:
        """The models for which a rerender has jobs waiting, the oldest request's first."""
        self._wake()
        rows = self._db.execute(
            "SELECT engine, options FROM rerenders r GROUP BY 1, 2 HAVING EXISTS ("
            "  SELECT 1 FROM jobs WHERE state = 'waiting' AND engine = r.engine AND options = r.options"
            ") ORDER BY min(id)"
        )
        return [EngineOptions.from_stored(*row) for row in rows]

    def claim(self, model: EngineOptions) -> Job | None:
        self._wake()
        if (job_id := self.fair_queue.next_job(model)) is None:
            return None
        (row,) = self._db.execute(
            "UPDATE jobs SET state = 'running' WHERE id = ? RETURNING *", [job_id]
        ).fetchall()
        return Job(
            id=row["id"],
            run=StoredRun.load(self._db, row["run_id"]),
            period=period_of(row),
            context=TimeRange(row["context_start_us"], row["context_end_us"]),
            engine=row["engine"],
            fps=Fraction(row["fps"]),
            queued_us=row["queued_us"],
            is_rerender=row["rerender_id"] is not None,
        )

    def finish(self, job: Job, facts: ClipFacts, video: bytes) -> bool:
        """Put the clip in place of those that it hides, in one step. False if the job was withdrawn."""
        # Clips may use half of the reserve, since originals cannot be deleted until they are rendered.
        require_room(self._folder, len(video), reserve_share=0.5)
        path = None
        try:
            with transaction(self._db):
                if not self._db.execute("DELETE FROM jobs WHERE id = ?", [job.id]).rowcount:
                    return False
                seconds = tuple(activity.seconds(self._db, job.run, _whole_seconds(job.period)))
                origin = clips.Origin(job.run.sensor, job.run.has_frames, job.run.offset_us)
                facts = replace(facts, received_us=self._received_us(job), activity=seconds, origin=origin)
                path = clips.write_clip(self._folder, facts, video)
                add_clip(self._db, self._folder, job.run, facts, path)
                drop_replaced(self._db, job.run, job.period)
        except sqlite3.Error:
            if path:
                path.unlink()
            raise
        trash.empty(self._db, self._folder)
        return True

    def release(self, job: Job) -> None:
        """Take back a job that was never begun."""
        self._db.execute("UPDATE jobs SET state = 'waiting' WHERE id = ?", [job.id])

    def fail(self, job: Job, error: str) -> int:
        """Count a failure, and return how many the job has had, or 0 if it was withdrawn."""
        return max(self._rest(error, 1, "id = ?", job.id), default=0)

    def fail_all(self, model: EngineOptions, error: str) -> None:
        """Mark as failed the waiting jobs of a model that cannot be loaded."""
        self._rest(error, MAX_FAILURES, "state = 'waiting' AND engine = ? AND options = ?", *model.stored)

    def has_failed_footage(self) -> bool:
        """Say whether any footage lacks its video for a failure. A failed rerender leaves the old."""
        query = f"SELECT 1 FROM jobs WHERE {IS_FAILED} AND rerender_id IS NULL"
        return self._db.execute(query).fetchone() is not None

    def _rest(self, error: str, least_failures: int, condition: str, *values: object) -> list[int]:
        rows = self._db.execute(
            "UPDATE jobs SET state = 'failed', error = ?, failures = max(failures + 1, ?)"
            f" WHERE {condition} RETURNING id, failures",
            [error, least_failures, *values],
        ).fetchall()
        for job_id, failures in rows:
            heappush(self._resting, (time.monotonic() + _RESTS_S[:failures][-1], job_id))
        return [failures for _, failures in rows]

    def _wake(self) -> None:
        while self._resting and self._resting[0][0] <= time.monotonic():
            query = "UPDATE jobs SET state = 'waiting' WHERE id = ? AND state = 'failed'"
            self._db.execute(query, [self._resting[0][1]])
            heappop(self._resting)

    def _received_us(self, job: Job) -> int:
        """Return the time from which the clip ages: its originals' arrival, or the rerender's queuing."""
        (received_us,) = self._db.execute(
            "SELECT max(received_us) FROM chunks INDEXED BY chunks_by_time JOIN logs ON logs.id = log_id"
            " WHERE chunks.run_id = ?1 AND chunks.start_us > ?2 - ?4 AND chunks.start_us < ?3",
            [job.run.id, job.period.start_us, job.period.end_us, MAX_PERIOD_US],
        ).fetchone()
        return max(int(received_us), job.queued_us if job.is_rerender else 0)


def _whole_seconds(period: TimeRange) -> TimeRange:
    return TimeRange(period.start_us // SECOND * SECOND, period.end_us)


def retry(db: sqlite3.Connection, camera_id: int | None, within: TimeRange) -> int:
    """Queue the failed jobs at once, as if they were new, and return how many there were."""
    return db.execute(
        "UPDATE jobs SET state = iif(state = 'running', state, 'waiting'), failures = 0, error = NULL"
        f" WHERE {IS_FAILED} AND coalesce(camera_id = ?, true) AND end_us > ? AND start_us < ?",
        [camera_id, within.start_us, within.end_us],
    ).rowcount
