"""Takes logs and clips out of the index, and puts their files in the trash.

All but `delete_files` work in the caller's transaction.
"""

import sqlite3
from collections.abc import Sequence

from evreel.core.ranges import ALL_TIME, hull, union, without
from evreel.core.time import SECOND, TimeRange
from evreel.store import episodes
from evreel.store.files import trash
from evreel.store.files.folder import Folder
from evreel.store.files.runs import RUN_FILE
from evreel.store.index import activity
from evreel.store.index.clips import drop_clips
from evreel.store.index.connection import cut_out, transaction
from evreel.store.index.ranges import clips_in, originals_in, video_in
from evreel.store.jobs import deleted, plan
from evreel.store.model import StoredRun, period_of


def delete_files(db: sqlite3.Connection, folder: Folder, rows: Sequence[sqlite3.Row]) -> dict[int, StoredRun]:
    """Delete logs and clips for retention, with all that is known of their time. Returns their runs by id."""
    runs = {row["run_id"]: StoredRun.load(db, row["run_id"]) for row in rows}
    gone: dict[int, list[TimeRange]] = {run_id: [] for run_id in runs}
    with transaction(db):
        for row in rows:
            drop = drop_clip if row["kind"] == "video" else drop_log
            gone[row["run_id"]] += drop(db, runs[row["run_id"]], row)
        for run in runs.values():
            drop_run_if_empty(db, folder, run)
            forget_activity(db, run, gone[run.id])
            forget_old_losses(db, run.camera_id)
            deleted.add(db, folder, run.camera, union(gone[run.id]))
    trash.empty(db, folder)
    for run in runs.values():
        episodes.prune(db, folder, run.camera, union(gone[run.id]))
    return runs


def drop_log(db: sqlite3.Connection, run: StoredRun, log: sqlite3.Row) -> list[TimeRange]:
    """Delete a log, and return the footage that it held."""
    drop_originals(db, run, periods := drop_chunks(db, run, log))
    return periods


def drop_chunks(db: sqlite3.Connection, run: StoredRun, log: sqlite3.Row) -> list[TimeRange]:
    """Delete a log and return its footage, which stays on offer for a log that is to take its place."""
    chunks = db.execute(
        "DELETE FROM chunks INDEXED BY chunks_by_time"
        " WHERE run_id = ? AND start_us BETWEEN ? AND ? AND log_id = ? RETURNING start_us, end_us, events",
        [run.id, log["start_us"], log["end_us"], log["id"]],
    ).fetchall()
    periods = union(period for row in chunks if (period := period_of(row)).duration_us)
    db.execute("DELETE FROM logs WHERE id = ?", [log["id"]])
    db.execute(
        "UPDATE cameras SET events = events - ?, original_bytes = original_bytes - ? WHERE id = ?",
        [sum(row["events"] for row in chunks), log["original_bytes"], run.camera_id],
    )
    trash.add(db, log["path"])
    return periods


def drop_originals(db: sqlite3.Connection, run: StoredRun, periods: Sequence[TimeRange]) -> None:
    """Stop offering these originals, and plan afresh the jobs that would have read them."""
    for period in periods:
        cut_out(db, "stretches", period, run_id=run.id, loss=None)
        plan.mark_planned(db, run.id, period)
    for period in periods:
        plan.withdraw(db, plan.SEEING, [run.camera_id, run.id, period.start_us, period.end_us])


def drop_clip(db: sqlite3.Connection, run: StoredRun, clip: sqlite3.Row) -> list[TimeRange]:
    """Delete a clip, and return the time that is left without video."""
    drop_clips(db, [clip])
    periods = without(period_of(clip), map(period_of, clips_in(db, run.camera_id, period_of(clip), run.id)))
    for period in periods:
        for table in "spans", "thrift":
            cut_out(db, table, period, run_id=run.id)
    return periods


def drop_run_if_empty(db: sqlite3.Connection, folder: Folder, run: StoredRun) -> None:
    held = "SELECT 1 FROM logs WHERE run_id = ?1 UNION ALL SELECT 1 FROM spans WHERE run_id = ?1"
    if not db.execute(held, [run.id]).fetchone():
        db.execute("DELETE FROM stretches WHERE run_id = ?", [run.id])
        db.execute("DELETE FROM runs WHERE id = ?", [run.id])
        trash.add(db, folder.relative(folder.run(run.camera, run.name) / RUN_FILE))


def forget_old_losses(db: sqlite3.Connection, camera_id: int) -> None:
    """Delete the losses before all of the camera's footage, which would otherwise seem to start with them."""
    db.execute(
        "DELETE FROM stretches WHERE camera_id = ?1 AND loss IS NOT NULL AND end_us <= min("
        "  coalesce((SELECT min(start_us) FROM stretches WHERE camera_id = ?1 AND loss IS NULL), ?2),"
        "  coalesce((SELECT min(start_us) FROM spans WHERE camera_id = ?1), ?2))",
        [camera_id, ALL_TIME.end_us],
    )


def forget_activity(db: sqlite3.Connection, run: StoredRun, periods: Sequence[TimeRange]) -> None:
    """Delete the run's counts around the periods, wherever neither originals nor video are left."""
    if not periods:
        return
    reach_us, touched = activity.STEPS_S[-1] * SECOND, hull(periods)
    around = TimeRange(touched.start_us - reach_us, touched.end_us + reach_us)
    left = originals_in(db, run.camera_id, around) + video_in(db, run.camera_id, around)
    for run_id in run.id, activity.ANY_RUN:
        for empty in without(around, (period for each, period in left if run_id in (each, activity.ANY_RUN))):
            if empty.overlap(touched):
                activity.forget(db, run.camera_id, run_id, empty, touched)
