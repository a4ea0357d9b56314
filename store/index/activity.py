"""Counts the motion in chunks as they are examined, and finds it again from the index alone."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from evreel.core.ranges import any_within, bridged, union
from evreel.core.sensor import GRID
from evreel.core.time import SECOND, TimeRange
from evreel.store.model import MAX_CLIP_US, Second, StoredRun

if TYPE_CHECKING:
    from evreel.core.motion import Motion

ALL_CELLS = (1 << GRID * GRID) - 1

STEPS_S = (1, 16, 256, 4096, 65536)

DOUBTFUL_DB = 22
"""A clip is doubtful if a self-check scores less. The index `clips_doubtful` repeats this number."""


ANY_RUN = 0
"""Stands for the run in the rows that an index of format 1 had."""

KEYED_BY_RUN = f"""
ALTER TABLE activity RENAME TO unkeyed;
CREATE TABLE activity (
    camera_id   INTEGER NOT NULL REFERENCES cameras,
    step_s      INTEGER NOT NULL,
    start_s     INTEGER NOT NULL,
    run_id      INTEGER NOT NULL,
    covered_us  INTEGER NOT NULL,
    events      INTEGER NOT NULL,
    motion      INTEGER NOT NULL,
    cells       INTEGER NOT NULL,
    first_us    INTEGER,
    last_us     INTEGER,
    PRIMARY KEY (camera_id, step_s, start_s, run_id)
) WITHOUT ROWID;
INSERT INTO activity
    SELECT camera_id, step_s, start_s, {ANY_RUN}, covered_us, events, motion, cells, first_us, last_us
    FROM unkeyed;
DROP TABLE unkeyed;
"""
"""Gives each run its own rows of the table that schema.sql explains."""

_PAUSE_US = 2 * SECOND
"""Motion that resumes within this time is one episode."""


@dataclass(frozen=True, slots=True)
class Bin:
    """The means over the footage in a step of time. `motion` is the number of pixels that are moving."""

    start_us: int
    events_per_second: float
    motion: float


def add(db: sqlite3.Connection, run: StoredRun, period: TimeRange, events: int, motion: "Motion") -> None:
    """Count a chunk, whose period is on the archive's clock."""
    middle_s = (period.start_us + period.end_us) // 2 // SECOND
    first_us, last_us = (period.start_us, period.end_us) if motion.cells else (None, None)
    counts = period.duration_us, events, motion.amount, _signed(motion.cells)
    _count(db, run.camera_id, run.id, (middle_s, *counts, first_us, last_us))


def seconds(db: sqlite3.Connection, run: StoredRun, period: TimeRange) -> list[Second]:
    """The run's finest rows that overlap `period`, from which `restore` makes all the others."""
    rows = db.execute(
        "SELECT start_s, covered_us, events, motion, cells, first_us, last_us FROM activity WHERE"
        f" camera_id = ? AND step_s = 1 AND start_s >= ? AND start_s < ? AND +run_id IN (?, {ANY_RUN})",
        [run.camera_id, period.start_us // SECOND, -(-period.end_us // SECOND), run.id],
    )
    return [tuple(row) for row in rows]


def restore(db: sqlite3.Connection, run: StoredRun, rows: Iterable[Second]) -> None:
    """Count the rows from `seconds` whose second has not been counted already."""
    for row in rows:
        if not seconds(db, run, TimeRange(row[0] * SECOND, row[0] * SECOND + 1)):
            _count(db, run.camera_id, run.id, row)


def _count(
    db: sqlite3.Connection, camera_id: int, run_id: int, row: Second, steps_s: Iterable[int] = STEPS_S
) -> None:
    db.executemany(
        "INSERT INTO activity VALUES (?1, ?2, ?3 - ?3 % ?2, ?10, ?4, ?5, ?6, ?7, ?8, ?9)"
        " ON CONFLICT DO UPDATE SET"
        " covered_us = covered_us + ?4, events = events + ?5, motion = motion + ?6, cells = cells | ?7,"
        " first_us = coalesce(min(first_us, ?8), first_us, ?8),"
        " last_us = coalesce(max(last_us, ?9), last_us, ?9)",
        [(camera_id, step_s, *row, run_id) for step_s in steps_s],
    )


def forget(db: sqlite3.Connection, camera_id: int, run_id: int, empty: TimeRange, near: TimeRange) -> None:
    """Delete a run's steps that lie wholly in `empty`, and overlap `near`."""
    bounds_s = [t_us // SECOND for t_us in (empty.start_us + SECOND - 1, empty.end_us, *astuple(near))]
    db.executemany(
        "DELETE FROM activity WHERE camera_id = ?1 AND step_s = ?2 AND run_id = ?3"
        " AND start_s BETWEEN max(?4, ?6 - ?2) AND min(?5 - ?2, ?7)",
        [(camera_id, step_s, run_id, *bounds_s) for step_s in STEPS_S],
    )


def erase(db: sqlite3.Connection, camera_id: int, run_id: int | None, period: TimeRange) -> None:
    """Delete one run's seconds that overlap `period`, or all runs', and take them out of the longer steps."""
    first_s, last_s = period.start_us // SECOND, (period.end_us - 1) // SECOND
    where = (
        "camera_id = ?1 AND coalesce(run_id = ?2, true) AND step_s = ?3"
        " AND start_s BETWEEN ?4 - ?4 % ?5 AND ?6 - ?6 % ?5 + ?5 - 1"
    )
    for shorter_s, step_s in pairwise((0, *STEPS_S)):
        reach = first_s, step_s, last_s
        db.execute(f"DELETE FROM activity WHERE {where}", [camera_id, run_id, step_s, *reach])
        query = f"SELECT * FROM activity WHERE {where}"
        for row in db.execute(query, [camera_id, run_id, shorter_s, *reach]).fetchall():
            _count(db, camera_id, row["run_id"], (row["start_s"], *row[4:]), [step_s])


def confine(db: sqlite3.Connection, shown: Mapping[int, Sequence[TimeRange]]) -> None:
    """From now on, let a reader see these runs' steps only where they overlap the time given, in order."""

    def is_shown(run_id: int, start_s: int, step_s: int) -> bool:
        return run_id not in shown or any_within(
            shown[run_id], TimeRange(start_s * SECOND, (start_s + step_s) * SECOND)
        )

    db.create_function("is_shown", 3, is_shown)
    db.execute(
        "CREATE TEMP VIEW activity AS SELECT * FROM main.activity WHERE is_shown(run_id, start_s, step_s)"
    )


def bin_length_us(within: TimeRange, most: int) -> int:
    """The shortest bin that the stored steps can make, and of which `most` cover the range."""
    least_s = max(1, -(-within.duration_us // (most * SECOND)))
    step_s = max(step_s for step_s in STEPS_S if step_s <= least_s)
    return -(-least_s // step_s) * step_s * SECOND


def bins(
    db: sqlite3.Connection, camera_id: int, within: TimeRange, bin_us: int, cells: int = ALL_CELLS
) -> list[Bin]:
    """The bins that overlap the range and hold footage. Motion counts in steps that had some in `cells`."""
    bin_s = bin_us // SECOND
    step_s = max(step_s for step_s in STEPS_S if bin_s % step_s == 0)
    first_s, stop_s = within.start_us // bin_us * bin_s, -(-within.end_us // bin_us) * bin_s
    rows = db.execute(
        "SELECT start_s / ?3 * ?3 * 1000000, round(1e6 * sum(events) / sum(covered_us), 1),"
        " 1e3 * sum(iif(cells & ?6, motion, 0)) / sum(covered_us) FROM activity"
        " WHERE camera_id = ?1 AND step_s = ?2 AND start_s >= ?4 AND start_s < ?5 GROUP BY 1",
        [camera_id, step_s, bin_s, first_s, stop_s, _signed(cells)],
    )
    return [Bin(*row) for row in rows]


def latest_rate(db: sqlite3.Connection, camera_id: int, until_us: int) -> float:
    """Return the events a second over the camera's last two seconds of footage before an instant."""
    (rate,) = db.execute(
        "SELECT 1e6 * sum(events) / sum(covered_us) FROM ("
        " SELECT * FROM activity WHERE camera_id = ? AND step_s = 1 AND start_s <= ?"
        " ORDER BY start_s DESC LIMIT 2)",
        [camera_id, until_us // SECOND],
    ).fetchone()
    return float(rate or 0)


def moving_seconds(
    db: sqlite3.Connection, camera_id: int, within: TimeRange, cells: int, forwards: bool = True
) -> Iterator[TimeRange]:
    """The chunks with motion in any of `cells`, a second at a time. They are found as they are taken."""

    def search(level: int, start_s: int, stop_s: int) -> Iterator[TimeRange]:
        """Each step says whether to look inside it, so quiet time costs almost nothing."""
        step_s = STEPS_S[level]
        for found_s, first_us, last_us in db.execute(
            "SELECT start_s, min(first_us), max(last_us) FROM activity WHERE camera_id = ?1 AND step_s = ?2"
            " AND start_s > ?3 - ?2 AND start_s < ?4 AND cells & ?5 AND last_us > ?6 AND first_us < ?7"
            f" GROUP BY start_s ORDER BY start_s {'ASC' if forwards else 'DESC'}",
            [camera_id, step_s, start_s, stop_s, _signed(cells), within.start_us, within.end_us],
        ):
            yield from (
                search(level - 1, found_s, found_s + step_s) if level else [TimeRange(first_us, last_us)]
            )

    return search(len(STEPS_S) - 1, within.start_us // SECOND - 1, within.end_us // SECOND + 2)


def episodes(
    db: sqlite3.Connection, camera_id: int, within: TimeRange, cells: int = ALL_CELLS
) -> list[TimeRange]:
    """The times with motion in any of `cells`, in order and cut to the range."""
    found = bridged(moving_seconds(db, camera_id, within, cells), _PAUSE_US)
    return [part for period in found if (part := period.overlap(within))]


def moving_time_us(db: sqlite3.Connection, camera_id: int, within: TimeRange, cells: int) -> int:
    """The footage in the steps of 16 s that have motion: at least what `episodes` must read."""
    (total_us,) = db.execute(
        "SELECT total(covered_us) FROM activity WHERE camera_id = ? AND step_s = 16"
        " AND start_s BETWEEN ? AND ? AND cells & ?",
        [camera_id, within.start_us // SECOND - 16, within.end_us // SECOND, _signed(cells)],
    ).fetchone()
    return int(total_us)


def doubtful(db: sqlite3.Connection, camera_id: int, within: TimeRange, grain_us: int = 1) -> list[TimeRange]:
    """The clips that failed a self-check, merged. Each `grain_us` costs one look, however many it holds."""
    found: list[TimeRange] = []
    after_us = within.start_us - MAX_CLIP_US
    while row := db.execute(
        "SELECT start_us, end_us FROM clips INDEXED BY clips_doubtful WHERE camera_id = ? AND start_us >= ?"
        f" AND start_us < ? AND end_us > ? AND worst_db < {DOUBTFUL_DB} ORDER BY start_us LIMIT 1",
        [camera_id, after_us, within.end_us, within.start_us],
    ).fetchone():
        after_us = row["start_us"] + grain_us
        found.append(TimeRange(row["start_us"], max(row["end_us"], after_us + grain_us)))
    return [part for period in union(found) if (part := period.overlap(within))]


def _signed(cells: int) -> int:
    """SQLite's integers are signed."""
    return cells - 2**64 if cells >= 2**63 else cells
