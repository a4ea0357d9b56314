"""Remembers where retention has been, so that gaps can say so and a rebuild does not render them again."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace

from evreel.core.errors import EvreelError
from evreel.core.ranges import ALL_TIME, hull, without
from evreel.core.time import TimeRange
from evreel.store.files.durable import read_list, write_json
from evreel.store.files.folder import Folder
from evreel.store.files.renamed import owner_of
from evreel.store.index.cameras import camera_id_of
from evreel.store.index.connection import cut_out, insert, insert_merged
from evreel.store.index.ranges import extent_of, originals_in, parts_in
from evreel.store.jobs import plan
from evreel.store.model import StoredRun, period_of

NAME_FILE = "name.json"

_MOST_OLD_RANGES = 1000
"""Of those before all of a camera's footage. The oldest are then merged, so that the file stays small."""


def add(db: sqlite3.Connection, folder: Folder, camera: str, periods: Sequence[TimeRange]) -> None:
    camera_id = camera_id_of(db, camera)
    for period in periods:
        insert_merged(db, "deleted", period, {"camera_id": camera_id})
        # Time is not deleted where another run's originals still have their video, or wait for it.
        idle = [part for _, part in plan.idle_originals(db, camera_id, period)]
        for _, stored in originals_in(db, camera_id, period):
            for part in without(stored, idle):
                cut_out(db, "deleted", part, camera_id=camera_id)
    extent = extent_of(db, camera_id)
    before = replace(ALL_TIME, end_us=extent.start_us) if extent else ALL_TIME
    if oldest := parts_in(db, "deleted", before, camera_id=camera_id)[:-_MOST_OLD_RANGES]:
        insert_merged(db, "deleted", hull(oldest), {"camera_id": camera_id})
    _save(db, folder, camera)


def fill(db: sqlite3.Connection, folder: Folder, run: StoredRun, period: TimeRange) -> None:
    """Stop calling time deleted, now that a chunk has come for it. Other runs' originals there are queued."""
    if parts := parts_in(db, "deleted", period, camera_id=run.camera_id):
        remove(db, folder, run.camera, parts)
        for run_id, part in plan.idle_originals(db, run.camera_id, period):
            plan.mark_unplanned(db, run_id, part)


def remove(db: sqlite3.Connection, folder: Folder, camera: str, periods: Sequence[TimeRange]) -> None:
    if folder.deleted(camera).exists():
        for period in periods:
            cut_out(db, "deleted", period, camera_id=camera_id_of(db, camera))
        _save(db, folder, camera)


def cameras(folder: Folder) -> Iterator[str]:
    """Yield the cameras that have had footage deleted, since no run may be left to name them."""
    for directory in (path.parent for path in folder.cameras.glob(f"*/{folder.deleted('any').name}")):
        with suppress(EvreelError):
            for name in read_list(directory / NAME_FILE, str) or [directory.name]:
                if folder.camera(camera := owner_of(folder, directory, name)) == directory:
                    yield camera


def restore(db: sqlite3.Connection, folder: Folder, camera: str) -> None:
    """Enter the camera's file in a new index."""
    camera_id = camera_id_of(db, camera)
    for period in read_list(folder.deleted(camera), TimeRange):
        insert(db, "deleted", camera_id=camera_id, **asdict(period))
        stored = originals_in(db, camera_id, period)
        for run_id in {run_id for run_id, _ in stored}:
            # The file does not say which of several runs lost its video, so all of those are rendered.
            for part in without(period, (part for other_id, part in stored if other_id != run_id)):
                plan.mark_planned(db, run_id, part)


def _save(db: sqlite3.Connection, folder: Folder, camera: str) -> None:
    rows = db.execute("SELECT * FROM deleted WHERE camera_id = ? ORDER BY end_us", [camera_id_of(db, camera)])
    write_json(folder.deleted(camera), [period_of(row) for row in rows])
    directory = folder.camera(camera)
    if directory.name != camera and not (directory / NAME_FILE).exists():
        write_json(directory / NAME_FILE, [camera])
