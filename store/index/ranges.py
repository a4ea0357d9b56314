"""Finds a camera's stored time in the index."""

import sqlite3

from evreel.core.time import END_OF_TIME_US, SECOND, TimeRange, now_us
from evreel.store.model import MAX_CLIP_US, period_of

_MOST_AHEAD_US = 60 * SECOND


def extent_of(db: sqlite3.Connection, camera_id: int) -> TimeRange | None:
    """Return the time from a camera's first stored instant to its last, whether of originals or of video."""
    ends = (
        f"SELECT (SELECT min(start_us) FROM {table} WHERE camera_id = ?1 AND start_us >= 0) AS first_us,"
        f" (SELECT max(end_us) FROM {table} WHERE camera_id = ?1 AND end_us < {END_OF_TIME_US}) AS last_us"
        for table in ("stretches", "spans")
    )
    query = f"SELECT min(first_us), max(last_us) FROM ({' UNION ALL '.join(ends)})"
    start_us, end_us = db.execute(query, [camera_id]).fetchone()
    return None if None in (start_us, end_us) else TimeRange(start_us, end_us)


def has_footage_before(db: sqlite3.Connection, t_us: int) -> bool:
    """Say whether any camera has originals or video that start before an instant."""
    starts = (
        f"EXISTS (SELECT 1 FROM {it} WHERE camera_id = cameras.id AND start_us < ?1)"
        for it in ("stretches", "spans")
    )
    return bool(db.execute(f"SELECT 1 FROM cameras WHERE {' OR '.join(starts)}", [t_us]).fetchone())


def newest_us(db: sqlite3.Connection, camera_id: int) -> int | None:
    """Return the end of the newest footage that has begun by now, or failing that of the last."""
    ends = (
        f"SELECT * FROM (SELECT end_us FROM {table} INDEXED BY {table}_by_end"
        f" WHERE camera_id = ?1 AND start_us < ?2{more} ORDER BY end_us DESC LIMIT 1)"
        for table, more in (("stretches", " AND loss IS NULL"), ("spans", ""))
    )
    query = f"SELECT max(end_us) FROM ({' UNION ALL '.join(ends)})"
    for before_us in now_us() + _MOST_AHEAD_US, END_OF_TIME_US:
        if end_us := db.execute(query, [camera_id, before_us]).fetchone()[0]:
            return int(end_us)
    return None


def ranges_in(
    db: sqlite3.Connection,
    table: str,
    camera_id: int,
    within: TimeRange,
    grain_us: int = 1,
    run_id: int | None = None,
) -> list[sqlite3.Row]:
    """Return the camera's `spans` or `stretches` that overlap the range, by run and then by time."""
    loss = ", loss" if table == "stretches" else ""
    more = loss or ", max((SELECT doubtful FROM runs WHERE runs.id = run_id)) AS doubtful"
    return db.execute(
        f"SELECT min(start_us) AS start_us, max(end_us) AS end_us, max(run_id) AS run_id{more}"
        f" {_overlapping(table)} AND coalesce(run_id = ?5, true)"
        f" GROUP BY iif(?4 > 1, end_us / ?4, id){loss} ORDER BY 3, 1",
        [camera_id, within.start_us, within.end_us, grain_us, run_id],
    ).fetchall()


def originals_in(db: sqlite3.Connection, camera_id: int, within: TimeRange) -> list[tuple[int, TimeRange]]:
    """Return each stretch of originals, cut to the range, with its run's id."""
    return _parts(db, f"{_overlapping('stretches')} AND loss IS NULL", camera_id, within)


def video_in(db: sqlite3.Connection, camera_id: int, within: TimeRange) -> list[tuple[int, TimeRange]]:
    """Return each stretch of video, cut to the range, with its run's id."""
    return _parts(db, _overlapping("spans"), camera_id, within)


def runs_in(db: sqlite3.Connection, camera_id: int, within: TimeRange) -> dict[int, TimeRange]:
    """Return, by run id, the time from each run's first stored instant in the range to its last."""
    rows = db.execute(
        "SELECT run_id, max(?2, min(start_us)) AS start_us, min(?3, max(end_us)) AS end_us FROM ("
        f" SELECT run_id, start_us, end_us {_overlapping('stretches')} AND loss IS NULL UNION ALL"
        f" SELECT run_id, start_us, end_us {_overlapping('spans')}) GROUP BY 1",
        [camera_id, within.start_us, within.end_us],
    )
    return {row["run_id"]: period_of(row) for row in rows}


def touching(table: str, period: TimeRange, **alike: object) -> tuple[str, list[object]]:
    """Return an SQL condition, and its values, for the rows that touch `period` and have these values.

    Such rows must not overlap one another. The search can then stop at the first that ends after `period`.
    """
    same = "".join(f" AND {column} IS ?{place}" for place, column in enumerate(alike, 3))
    first_after = f"SELECT end_us FROM {table} WHERE end_us > ?2{same} ORDER BY end_us LIMIT 1"
    condition = f"end_us BETWEEN ?1 AND coalesce(({first_after}), ?2) AND start_us <= ?2{same}"
    return condition, [period.start_us, period.end_us, *alike.values()]


def parts_in(db: sqlite3.Connection, table: str, within: TimeRange, **alike: object) -> list[TimeRange]:
    """Return the ranges that have these values, and that do not overlap one another, cut to `within`."""
    condition, values = touching(table, within, **alike)
    rows = db.execute(f"SELECT start_us, end_us FROM {table} WHERE {condition} ORDER BY end_us", values)
    return [part for row in rows if (part := period_of(row).overlap(within))]


def _parts(
    db: sqlite3.Connection, source: str, camera_id: int, within: TimeRange
) -> list[tuple[int, TimeRange]]:
    rows = db.execute(f"SELECT * {source}", [camera_id, within.start_us, within.end_us])
    return [(row["run_id"], part) for row in rows if (part := period_of(row).overlap(within))]


def _overlapping(table: str) -> str:
    """No row that overlaps can end later than the longest one would, so the search stops there."""
    longest = f"SELECT end_us - start_us FROM {table} WHERE camera_id = ?1 ORDER BY end_us - start_us DESC"
    return (
        f"FROM {table} INDEXED BY {table}_by_end"
        f" WHERE camera_id = ?1 AND end_us > ?2 AND end_us <= ?3 + ({longest}) AND start_us < ?3"
    )


def clips_in(
    db: sqlite3.Connection, camera_id: int, within: TimeRange, run_id: int | None = None
) -> list[sqlite3.Row]:
    """Return a camera's clips that overlap the range, each after those of its run that it would hide."""
    return db.execute(
        "SELECT start_us, clips.end_us, frames, path, width, height, fps, engine, weights, keyframes,"
        " clips.id, run_id, clips.camera_id, bytes FROM clips JOIN runs ON runs.id = run_id"
        " WHERE clips.camera_id = ?1 AND coalesce(run_id = ?5, true)"
        " AND start_us > ?2 - ?4 AND start_us < ?3 AND clips.end_us > ?2 ORDER BY +run_id, queued_us",
        [camera_id, within.start_us, within.end_us, MAX_CLIP_US, run_id],
    ).fetchall()
