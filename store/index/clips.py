"""The rows of the clips."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from evreel.core.ranges import ALL_TIME, hull, topmost
from evreel.core.time import TimeRange
from evreel.store.files import trash
from evreel.store.files.clips import ClipFacts
from evreel.store.files.folder import Folder
from evreel.store.index.connection import add_to_rate, insert, insert_merged
from evreel.store.index.ranges import clips_in
from evreel.store.model import StoredRun, period_of


def add_clip(db: sqlite3.Connection, folder: Folder, run: StoredRun, facts: ClipFacts, path: Path) -> None:
    size = path.stat().st_size
    insert(
        db,
        "clips",
        run_id=run.id,
        camera_id=run.camera_id,
        context_start_us=facts.context.start_us,
        context_end_us=facts.context.end_us,
        path=folder.relative(path),
        bytes=size,
        frames=facts.frames,
        fps=facts.fps,
        engine=facts.engine,
        weights=facts.weights,
        keyframes=json.dumps(facts.keyframe_times),
        checks=json.dumps(facts.checks),
        worst_db=min((psnr_db for *_, psnr_db in facts.checks), default=None),
        queued_us=facts.queued_us,
        received_us=facts.received_us,
        **asdict(facts.period),
    )
    db.execute("UPDATE cameras SET video_bytes = video_bytes + ? WHERE id = ?", [size, run.camera_id])
    add_to_rate(db, run.camera_id, "video", size, facts.period)
    insert_merged(db, "spans", facts.period, {"run_id": run.id}, camera_id=run.camera_id)
    for part in facts.thrift:
        period = TimeRange(part.start_us, part.end_us)
        insert_merged(db, "thrift", period, {"run_id": run.id, "bin_us": part.bin_us})


def drop_replaced(db: sqlite3.Connection, run: StoredRun, period: TimeRange) -> None:
    """Drop the run's clips around `period` that newer ones hide wholly."""
    touched = clips_in(db, run.camera_id, period, run.id)
    around = clips_in(db, run.camera_id, hull([period_of(row) for row in touched]), run.id)
    shown = {part.item for part in topmost([(period_of(row), row["id"]) for row in around], ALL_TIME)}
    drop_clips(db, [row for row in touched if row["id"] not in shown])


def drop_clips(db: sqlite3.Connection, rows: Sequence[sqlite3.Row]) -> None:
    """Delete clips' rows, and put their files in the trash."""
    for row in rows:
        db.execute("DELETE FROM clips WHERE id = ?", [row["id"]])
        db.execute(
            "UPDATE cameras SET video_bytes = video_bytes - ? WHERE id = ?", [row["bytes"], row["camera_id"]]
        )
        trash.add(db, row["path"])
