"""Keeps which footage the edge sent under the thrift profile."""

import sqlite3
from collections.abc import Iterable

from evreel.core.ranges import merged
from evreel.core.time import TimeRange
from evreel.store.model import Thrifty, period_of

SCHEMA = """
-- The parts of the spans that were sent under thrift. A row merges those of one run and bin that touch.
CREATE TABLE thrift (
    id          INTEGER PRIMARY KEY,
    run_id      INTEGER NOT NULL REFERENCES runs,
    start_us    INTEGER NOT NULL,
    end_us      INTEGER NOT NULL CHECK (end_us > start_us),
    bin_us      INTEGER NOT NULL
);
CREATE INDEX thrift_by_run ON thrift (run_id, end_us);
"""


def parts_of(db: sqlite3.Connection, run_id: int, within: TimeRange) -> tuple[Thrifty, ...]:
    rows = db.execute(
        "SELECT * FROM thrift WHERE run_id = ? AND end_us > ? AND start_us < ? ORDER BY end_us",
        [run_id, within.start_us, within.end_us],
    )
    return joined(((period_of(row), row["bin_us"]) for row in rows), within)


def joined(bins_us: Iterable[tuple[TimeRange, int]], within: TimeRange) -> tuple[Thrifty, ...]:
    """Periods in time order, each with its bin: cut to the range, and merged where they touch."""
    parts = ((part, bin_us) for period, bin_us in bins_us if (part := period.overlap(within)))
    return tuple(Thrifty(part.start_us, part.end_us, bin_us) for part, bin_us in merged(parts))


def has_any(db: sqlite3.Connection, camera_id: int, within: TimeRange) -> bool:
    query = (
        "SELECT 1 FROM runs CROSS JOIN thrift ON run_id = runs.id"
        " WHERE camera_id = ? AND thrift.end_us > ? AND start_us < ?"
    )
    return bool(db.execute(query, [camera_id, within.start_us, within.end_us]).fetchone())


def originals_unrendered(db: sqlite3.Connection, camera_id: int, within: TimeRange) -> list[TimeRange]:
    """Return the footage that waits to be rendered, of the runs that have had no thrifty video."""
    rows = db.execute(
        "SELECT start_us, end_us FROM ("
        "  SELECT run_id, start_us, end_us FROM jobs WHERE camera_id = ?1 AND state != 'failed' UNION ALL"
        "  SELECT run_id, u.start_us, u.end_us FROM unplanned u CROSS JOIN runs ON runs.id = run_id"
        "  WHERE camera_id = ?1) AS waiting"
        " WHERE end_us > ?2 AND start_us < ?3"
        " AND NOT EXISTS (SELECT 1 FROM thrift WHERE run_id = waiting.run_id)",
        [camera_id, within.start_us, within.end_us],
    )
    return list(map(period_of, rows))
