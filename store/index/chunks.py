"""Finds a run's chunks by time, from the index alone."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass

from evreel.core.errors import EvreelError
from evreel.core.segment import KEYFRAME_PATIENCE_US, MARGIN_US, MAX_SEGMENT_EVENTS
from evreel.core.time import HOUR, SECOND, TimeRange
from evreel.store.files import log
from evreel.store.files.folder import Folder
from evreel.store.index.ranges import parts_in
from evreel.store.model import StoredRun, period_of
from evreel.transport.chunk import MAX_PERIOD_US

MAX_REACH_US = 60 * SECOND
"""How far back an engine is given originals, for the sake of the keyframe before its first frame."""

OLDEST_KEYFRAME_US = HOUR
"""An overdue keyframe is followed for this long. An older one says too little of the scene."""

JUST_DELETED = "Retention deleted these originals while they were being read. `evreel protect` keeps a range."


@dataclass(frozen=True, slots=True)
class ChunkHeader:
    """What the index knows of a chunk."""

    period: TimeRange
    events: int
    keyframe_times: list[int]
    log_path: str
    position: int

    def message(self, folder: Folder) -> bytes:
        return log.read(folder.root / self.log_path, self.position).message


def headers(
    db: sqlite3.Connection, run_id: int, within: TimeRange, *, backwards: bool = False
) -> Iterator[ChunkHeader]:
    """The run's chunks that overlap the range, in time order."""
    rows = db.execute(
        "SELECT *, (SELECT path FROM logs WHERE id = log_id) AS path FROM chunks INDEXED BY chunks_by_time"
        " WHERE run_id = ?1 AND start_us > ?2 - ?4 AND start_us < ?3 AND end_us > max(start_us, ?2)"
        f" ORDER BY start_us {'DESC' if backwards else 'ASC'}",
        [run_id, within.start_us, within.end_us, MAX_PERIOD_US],
    )
    for row in rows:
        yield ChunkHeader(
            period_of(row), row["events"], json.loads(row["keyframes"]), row["path"], row["position"]
        )


def stretch_at(db: sqlite3.Connection, run_id: int, t_us: int) -> TimeRange:
    """The run's unbroken footage around an instant. Raises EvreelError if it has been deleted."""
    row = db.execute(
        "SELECT * FROM stretches WHERE run_id = ? AND end_us > ? AND loss IS NULL ORDER BY end_us LIMIT 1",
        [run_id, t_us],
    ).fetchone()
    if not row or row["start_us"] > t_us:
        raise EvreelError(JUST_DELETED)
    return period_of(row)


def footage_in(db: sqlite3.Connection, run_id: int, within: TimeRange) -> list[TimeRange]:
    """The parts of the range for which the run has originals."""
    return parts_in(db, "stretches", within, run_id=run_id, loss=None)


def context_of(db: sqlite3.Connection, run: StoredRun, period: TimeRange, warm_up_us: int) -> TimeRange:
    """The originals that it takes to render `period`: its warm-up, and whole segments with their margins."""
    stretch = stretch_at(db, run.id, period.start_us)
    start_us = max(stretch.start_us, period.start_us - warm_up_us)
    if run.has_frames:
        behind = TimeRange(max(stretch.start_us, start_us - MAX_REACH_US), start_us + 1)
        ahead = TimeRange(period.end_us, min(stretch.end_us, period.end_us + KEYFRAME_PATIENCE_US + SECOND))
        start_us = _nearest_keyframe(db, run, behind, backwards=True)
        end_us = _nearest_keyframe(db, run, ahead, backwards=False)
    else:
        start_us, end_us = start_us // SECOND * SECOND, -(-period.end_us // SECOND) * SECOND
    return TimeRange(max(stretch.start_us, start_us - MARGIN_US), min(stretch.end_us, end_us + MARGIN_US))


def keyframe_before(db: sqlite3.Connection, run: StoredRun, t_us: int) -> tuple[int, int] | None:
    """Return the time of the stretch's last keyframe up to an instant, and about how many events follow."""
    within = TimeRange(max(stretch_at(db, run.id, t_us).start_us, t_us - OLDEST_KEYFRAME_US), t_us + 1)
    events = 0
    for header in headers(db, run.id, within, backwards=True):
        events += header.events
        if found := [keyframe_us for keyframe_us in header.keyframe_times if keyframe_us in within]:
            return found[-1], events
    return None


def _nearest_keyframe(db: sqlite3.Connection, run: StoredRun, within: TimeRange, *, backwards: bool) -> int:
    """Return the time of the range's first keyframe or, `backwards`, of its last.

    Failing one, a search backwards ends as far back as the range and the bound on events allow. One forwards
    ends at the range's start, since no engine is then helped by what follows.
    """
    events = 0
    for header in headers(db, run.id, within, backwards=backwards):
        if found := [t_us for t_us in header.keyframe_times if t_us in within]:
            return found[-1 if backwards else 0]
        if (events := events + header.events) > MAX_SEGMENT_EVENTS:
            return header.period.start_us if backwards else within.start_us
    return within.start_us
