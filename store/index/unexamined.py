"""Keeps the stored chunks that have yet to be decoded, so that a stop or a kill loses none of that work."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evreel.core.time import TimeRange
from evreel.store.model import StoredRun, period_of

SCHEMA = """
-- Chunks that are stored and acknowledged, and whose examination is not complete.
CREATE TABLE unexamined (
    camera_id   INTEGER NOT NULL,  -- no references, since a row may outlast its chunk until its turn comes
    run_id      INTEGER NOT NULL,
    start_us    INTEGER NOT NULL,
    sequence    INTEGER NOT NULL,
    -- 'new' until its motion is counted in activity, 'counted' until it is searched for episodes,
    -- and 'searched' until what was found is in the episodes' file.
    stage       TEXT NOT NULL CHECK (stage IN ('new', 'counted', 'searched')),
    PRIMARY KEY (camera_id, run_id, start_us, sequence)
) WITHOUT ROWID;
CREATE INDEX unexamined_by_stage ON unexamined (stage, camera_id, run_id, start_us);
"""

_KEY = "camera_id = ?1 AND run_id = ?2 AND start_us = ?3 AND sequence = ?4"
_BY_STAGE = "unexamined INDEXED BY unexamined_by_stage"


@dataclass(frozen=True, slots=True)
class Waiting:
    """A chunk that waits to be examined, and where it lies."""

    run: StoredRun
    sequence: int
    period: TimeRange
    events: int
    log_path: str
    position: int
    is_counted: bool

    @property
    def key(self) -> tuple[int, int, int, int]:
        return self.run.camera_id, self.run.id, self.period.start_us, self.sequence


def add(db: sqlite3.Connection, run: StoredRun, sequence: int, start_us: int, *, to_count: bool) -> None:
    values = [run.camera_id, run.id, start_us, sequence, "new" if to_count else "counted"]
    db.execute("REPLACE INTO unexamined VALUES (?, ?, ?, ?, ?)", values)


def backlogs(db: sqlite3.Connection, most: int) -> dict[int, int]:
    """Return, by camera id, how many chunks wait, counting no further than `most`."""
    rows = db.execute(
        "SELECT id, (SELECT count(*) FROM (SELECT 1 FROM unexamined"
        " WHERE camera_id = cameras.id AND stage != 'searched' LIMIT ?)) FROM cameras",
        [most],
    )
    return {camera_id: count for camera_id, count in rows if count}


def has_backlog(db: sqlite3.Connection, camera: str) -> bool:
    row = db.execute("SELECT id FROM cameras WHERE name = ?", [camera]).fetchone()
    return bool(row and row["id"] in backlogs(db, 1))


def waiting(db: sqlite3.Connection, camera_id: int, most: int) -> Iterator[Waiting]:
    """Yield the camera's next chunks, by run and then by time. Those that have been deleted are forgotten."""
    query = (
        "SELECT camera_id, run_id, start_us, sequence FROM unexamined"
        " WHERE camera_id = ? AND stage != 'searched' ORDER BY 2, 3, 4 LIMIT ?"
    )
    for key in map(tuple, db.execute(query, [camera_id, most]).fetchall()):
        if chunk := find(db, key):
            yield chunk
        else:
            _forget_deleted(db, camera_id)
            return


def find(db: sqlite3.Connection, key: tuple[int, ...]) -> Waiting | None:
    """Return a waiting chunk as the index has it now, unless it has been deleted."""
    row = db.execute(
        f"SELECT c.*, path, stage FROM (SELECT * FROM unexamined WHERE {_KEY})"
        " JOIN chunks c USING (run_id, start_us, sequence) JOIN logs ON logs.id = log_id",
        key,
    ).fetchone()
    if not row or (run := StoredRun.load(db, row["run_id"])).camera_id != key[0]:
        return None
    is_counted = row["stage"] != "new"
    return Waiting(run, key[3], period_of(row), row["events"], row["path"], row["position"], is_counted)


def advance(db: sqlite3.Connection, chunk: Waiting, stage: str) -> None:
    db.execute(f"UPDATE unexamined SET stage = ?5 WHERE {_KEY}", [*chunk.key, stage])


def forget_searched(db: sqlite3.Connection, camera_id: int) -> None:
    db.execute(f"DELETE FROM {_BY_STAGE} WHERE stage = 'searched' AND camera_id = ?", [camera_id])


def search_again(db: sqlite3.Connection) -> None:
    """Queue the chunks whose episodes the last server may not have saved."""
    db.execute("UPDATE unexamined SET stage = 'counted' WHERE stage = 'searched'")


def forget_planned(db: sqlite3.Connection) -> None:
    """In a rebuilt index, forget the chunks that have had video, since they were searched before it."""
    db.execute(
        "DELETE FROM unexamined AS it WHERE coalesce(it.start_us < ("
        " SELECT start_us FROM unplanned WHERE run_id = it.run_id AND end_us >= it.start_us"
        " ORDER BY end_us LIMIT 1), true)"
    )


def first_new_us(db: sqlite3.Connection, run: StoredRun, within: TimeRange) -> int | None:
    """Return the start of the run's first chunk in the range that nobody has yet decoded."""
    row = db.execute(
        f"SELECT start_us FROM {_BY_STAGE} WHERE stage = 'new' AND camera_id = ? AND run_id = ?"
        " AND start_us >= ? AND start_us < ? ORDER BY start_us LIMIT 1",
        [run.camera_id, run.id, within.start_us, within.end_us],
    ).fetchone()
    return row and int(row[0])


def waiting_us(
    db: sqlite3.Connection, camera_id: int, run_id: int | None, within: TimeRange, stages: Sequence[str]
) -> int:
    """Return how much of the range lies in chunks that are at one of these stages."""
    (total_us,) = db.execute(
        f"SELECT total(min(end_us, ?4) - max(start_us, ?3)) FROM {_BY_STAGE}"
        " JOIN chunks USING (run_id, sequence, start_us) WHERE stage IN (SELECT value FROM json_each(?5))"
        " AND camera_id = ?1 AND coalesce(run_id = ?2, true) AND start_us < ?4 AND end_us > ?3",
        [camera_id, run_id, within.start_us, within.end_us, json.dumps(stages)],
    ).fetchone()
    return int(total_us)


def _forget_deleted(db: sqlite3.Connection, camera_id: int) -> None:
    db.execute(
        "DELETE FROM unexamined AS it WHERE camera_id = ?1 AND NOT EXISTS ("
        " SELECT 1 FROM chunks JOIN runs ON runs.id = run_id"
        " WHERE (camera_id, run_id, start_us, sequence) = (?1, it.run_id, it.start_us, it.sequence))",
        [camera_id],
    )
