"""Enters what decoding a stored chunk has shown: its motion, or that it is bad."""

import sqlite3

from evreel.core.motion import Motion
from evreel.store import catalog
from evreel.store.edits import deletion
from evreel.store.index import activity, unexamined
from evreel.store.index.connection import add_to_counter
from evreel.store.index.unexamined import Waiting
from evreel.store.model import StoredRun
from evreel.transport.chunk import Chunk
from evreel.transport.codec import decode_events, motion_in
from evreel.transport.envelope import MalformedError, as_text


def count(db: sqlite3.Connection, chunk: Waiting, motion: Motion) -> None:
    """Count a sound chunk, unless that has been done. Its footage can then be planned."""
    if not chunk.is_counted:
        activity.add(db, chunk.run, chunk.period, chunk.events, motion)
        unexamined.advance(db, chunk, "counted")


def set_aside(db: sqlite3.Connection, chunk: Waiting, flaw: str) -> None:
    """Turn a chunk's time into a gap that names its flaw. Its bytes stay in its log."""
    run = chunk.run
    db.execute("DELETE FROM chunks WHERE run_id = ? AND sequence = ?", [run.id, chunk.sequence])
    db.execute("UPDATE cameras SET events = events - ? WHERE id = ?", [chunk.events, run.camera_id])
    deletion.drop_originals(db, run, [chunk.period])
    catalog.add_stretch(db, run, chunk.period, as_text(f"set aside: {flaw}"))
    add_to_counter(db, "refused_messages", 1)
    unexamined.advance(db, chunk, "searched")


def decode_and_count(db: sqlite3.Connection, run: StoredRun, chunk: Chunk) -> None:
    """Count a chunk that was just indexed. Raises MalformedError once it has set a bad one aside."""
    key = run.camera_id, run.id, chunk.period.start_us + run.offset_us, chunk.sequence
    if stored := unexamined.find(db, key):
        try:
            count(db, stored, motion_in(chunk, decode_events(chunk)))
        except MalformedError as error:
            set_aside(db, stored, str(error))
            raise
