"""Enters runs and chunks in the index, alike when they arrive and when the index is rebuilt."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from evreel.core.ranges import shifted, without
from evreel.core.time import END_OF_TIME_US, TimeRange
from evreel.store.files.folder import Folder
from evreel.store.files.log import Record
from evreel.store.files.runs import RunFacts
from evreel.store.index import unexamined
from evreel.store.index.cameras import camera_id_of
from evreel.store.index.chunks import headers
from evreel.store.index.connection import add_to_rate, insert, insert_merged
from evreel.store.jobs import plan
from evreel.store.model import StoredRun, period_of
from evreel.transport import chunk as wire
from evreel.transport.envelope import require
from evreel.transport.greeting import Hello

_MOST = 2**62
"""Where a count stops, since SQLite turns one that overflows into a float."""


@dataclass(frozen=True, slots=True)
class Arrival:
    """A chunk and the record that holds it. `offset_us` and `doubtful` count only for a run's first."""

    chunk: wire.Chunk
    record: Record
    offset_us: int = 0
    doubtful: bool = False


def find_run(db: sqlite3.Connection, camera: str, name: str) -> StoredRun | None:
    row = db.execute(
        "SELECT runs.id FROM runs JOIN cameras ON cameras.id = camera_id"
        " WHERE cameras.name = ? AND runs.name = ?",
        [camera, name],
    ).fetchone()
    return StoredRun.load(db, row["id"]) if row else None


def logs_in(directory: Path) -> list[tuple[int, Path]]:
    """A run's log files and their numbers, in order."""
    return sorted((int(path.stem), path) for path in directory.glob("*.log") if path.stem.isdecimal())


def add_camera(db: sqlite3.Connection, name: str) -> int:
    """Enter a camera unless it is known, and return its id."""
    db.execute("INSERT OR IGNORE INTO cameras (name) VALUES (?)", [name])
    return camera_id_of(db, name)


def add_contact(db: sqlite3.Connection, hello: Hello, contact_us: int) -> None:
    camera_id = add_camera(db, hello.camera)
    db.execute("DELETE FROM contacts WHERE camera_id = ?", [camera_id])
    insert(
        db,
        "contacts",
        camera_id=camera_id,
        contact_us=contact_us,
        is_recording=hello.run_id is not None,
        problem=hello.problem,
        warnings=json.dumps(hello.warnings),
        events_per_second=hello.events_per_second,
        backlog_chunks=hello.backlog_chunks,
        backlog_bytes=hello.backlog_bytes,
        refused_chunks=hello.refused_chunks,
        offset_us=hello.offset_us,
        hello=msgspec.json.encode(hello).decode(),
    )


def add_log(db: sqlite3.Connection, run: StoredRun, number: int, path: str, opened_us: int) -> int:
    return insert(
        db, "logs", run_id=run.id, number=number, path=path, opened_us=opened_us, received_us=opened_us
    )


def next_log(db: sqlite3.Connection, folder: Folder, run: StoredRun) -> tuple[int, Path]:
    """Return the number and the path of the run's next log."""
    (number,) = db.execute(
        "SELECT coalesce(max(number), 0) + 1 FROM logs WHERE run_id = ?", [run.id]
    ).fetchone()
    return number, folder.run(run.camera, run.name) / f"{number:06}.log"


def add_run(db: sqlite3.Connection, facts: RunFacts) -> StoredRun:
    run = facts.run
    run_id = insert(
        db,
        "runs",
        camera_id=add_camera(db, run.camera),
        name=run.id,
        width=run.sensor.width,
        height=run.sensor.height,
        has_frames=run.has_frames,
        offset_us=facts.offset_us,
        is_live=run.clock == "live",
        doubtful=facts.doubtful,
    )
    return StoredRun.load(db, run_id)


def require_possible_times(chunk: wire.Chunk, offset_us: int) -> None:
    """Raise MalformedError if the offset moves any of the chunk's times off the calendar."""
    last_us = max(period.end_us for period in [chunk.period, *(loss.period for loss in chunk.losses)])
    require(
        chunk.period.start_us + offset_us >= 0 and last_us + offset_us < END_OF_TIME_US,
        "the clock's offset is impossible",
    )


def is_new(db: sqlite3.Connection, run: StoredRun, chunk: wire.Chunk) -> bool:
    """Say whether it is no repeat. Raises MalformedError if the chunk contradicts what its run has stored."""
    require(
        (chunk.run.sensor, chunk.run.has_frames) == (run.sensor, run.has_frames),
        "the chunk describes its run differently from the chunks before it",
    )
    period = shifted(chunk.period, run.offset_us)
    query = "SELECT * FROM chunks WHERE run_id = ? AND sequence = ?"
    if stored := db.execute(query, [run.id, chunk.sequence]).fetchone():
        require(
            (period_of(stored), stored["events"]) == (period, chunk.event_count),
            "a different chunk is already stored under this sequence number",
        )
        return False
    require(
        not (period.duration_us and any(headers(db, run.id, period))),
        "the chunk covers time that another chunk of its run covers",
    )
    return True


def add_chunk(
    db: sqlite3.Connection,
    run: StoredRun,
    arrival: Arrival,
    log_id: int,
    position: int,
    erased: Sequence[TimeRange],
) -> None:
    """Index a new chunk at `position`. Queue it to be examined and, but for what is `erased`, rendered."""
    chunk, record = arrival.chunk, arrival.record
    period = shifted(chunk.period, run.offset_us)
    parts = without(period, erased)
    to_count = bool(period.duration_us) and parts == [period]
    unexamined.add(db, run, chunk.sequence, period.start_us, to_count=to_count)
    add_record(db, run, chunk, record, log_id, position)
    add_to_rate(db, run.camera_id, "originals", record.size, period)
    db.execute(
        f"UPDATE cameras SET invalid_events = min(invalid_events + ?, {_MOST}),"
        f" dropped_events = min(dropped_events + ?, {_MOST}), received_us = max(received_us, ?) WHERE id = ?",
        [chunk.invalid_count, chunk.dropped_count, record.received_us, run.camera_id],
    )
    if chunk.end is not None:
        db.execute(
            "UPDATE runs SET end_us = ?, end_reason = ? WHERE id = ?", [period.end_us, chunk.end, run.id]
        )
    for loss in chunk.losses:
        lost = shifted(loss.period, run.offset_us)
        if lost.end_us < END_OF_TIME_US and (part := lost.overlap(TimeRange(0, END_OF_TIME_US))):
            add_stretch(db, run, part, loss.reason or "lost on the edge")
    for part in parts:
        add_stretch(db, run, part, None)
        plan.take_footage(db, run, part, record.received_us)


def add_record(
    db: sqlite3.Connection, run: StoredRun, chunk: wire.Chunk, record: Record, log_id: int, position: int
) -> None:
    """Enter where a chunk lies, and count it towards its log and its camera."""
    period, size = shifted(chunk.period, run.offset_us), len(record.message)
    insert(
        db,
        "chunks",
        run_id=run.id,
        sequence=chunk.sequence,
        start_us=period.start_us,
        end_us=period.end_us,
        events=chunk.event_count,
        keyframes=json.dumps([keyframe.t_us + run.offset_us for keyframe in chunk.keyframes]),
        log_id=log_id,
        position=position,
    )
    db.execute(
        "UPDATE logs SET bytes = ?1, original_bytes = original_bytes + ?2,"
        " received_us = max(received_us, ?3), start_us = coalesce(min(start_us, ?4), ?4),"
        " end_us = coalesce(max(end_us, ?5), ?5) WHERE id = ?6",
        [position + record.size, size, record.received_us, period.start_us, period.end_us, log_id],
    )
    db.execute(
        "UPDATE cameras SET events = events + ?, original_bytes = original_bytes + ? WHERE id = ?",
        [chunk.event_count, size, run.camera_id],
    )


def has_chunk(db: sqlite3.Connection, run: StoredRun, sequence: int) -> bool:
    return bool(
        db.execute("SELECT 1 FROM chunks WHERE run_id = ? AND sequence = ?", [run.id, sequence]).fetchone()
    )


def add_stretch(db: sqlite3.Connection, run: StoredRun, period: TimeRange, loss: str | None) -> None:
    if period.duration_us:
        insert_merged(db, "stretches", period, {"run_id": run.id, "loss": loss}, camera_id=run.camera_id)
