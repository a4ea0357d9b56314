"""Brings the index up to date with the files: after a crash by a little, and after its loss from nothing."""

import logging
import os
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from evreel.core.errors import EvreelError
from evreel.core.units import quantity
from evreel.store import catalog, examination
from evreel.store.catalog import Arrival
from evreel.store.edits import erase, rename
from evreel.store.files import clips, log, trash
from evreel.store.files.durable import sync
from evreel.store.files.erased import erased_time, erasures
from evreel.store.files.folder import Folder
from evreel.store.files.runs import RUN_FILE, RunFacts, read_run
from evreel.store.index import activity, unexamined
from evreel.store.index.clips import add_clip, drop_replaced
from evreel.store.index.connection import add_to_counter, next_stamp, transaction
from evreel.store.jobs import deleted, plan, rerender
from evreel.store.model import StoredRun
from evreel.transport.chunk import parse_chunk
from evreel.transport.envelope import MalformedError

logger = logging.getLogger(__name__)


def recover(db: sqlite3.Connection, folder: Folder, on_progress: Callable[[], None]) -> None:
    """Index what the index lacks. Only a log's torn end, or a crashed job's clip, is removed."""
    # Until this is recorded the index is new, even if an earlier attempt to fill it was interrupted.
    is_new = not db.execute("SELECT 1 FROM counters WHERE name = 'restored_clips'").fetchone()
    if is_new:
        erase.repeat_all(folder)
    _resume_jobs(db, folder)
    rename.finish(db, folder)
    runs = sorted(_runs(folder), key=lambda pair: pair[0].order or pair[0].received_us)
    for facts, directory in runs:
        with transaction(db):
            run = catalog.find_run(db, facts.run.camera, facts.run.id) or catalog.add_run(db, facts)
        (growing,) = db.execute("SELECT max(number) FROM logs WHERE run_id = ?", [run.id]).fetchone()
        for number, path in catalog.logs_in(directory):
            if number >= (growing or 0):
                with transaction(db):
                    _recover_log(db, folder, run, path, is_new=is_new)
                on_progress()
    with transaction(db):
        for newest, _ in runs[-1:]:
            next_stamp(db, newest.order or newest.received_us)
        if is_new:
            for camera in deleted.cameras(folder):
                catalog.add_camera(db, camera)
            add_to_counter(db, "restored_clips", _restore_clips(db, folder, on_progress))
        for (camera,) in db.execute("SELECT name FROM cameras").fetchall():
            for restore in [rerender.reconcile, *[deleted.restore] * is_new]:
                try:
                    restore(db, folder, camera)
                except EvreelError as error:
                    logger.error("%s", error)
        if is_new:
            unexamined.forget_planned(db)
    trash.empty(db, folder)


def _resume_jobs(db: sqlite3.Connection, folder: Folder) -> None:
    """Queue the jobs that were running or resting, and count no failure against them."""
    with transaction(db):
        for job in db.execute(
            "SELECT * FROM jobs JOIN cameras ON cameras.id = camera_id WHERE state = 'running'"
        ):
            clip = folder.relative(
                folder.clip(job["name"], job["start_us"], job["queued_us"]).with_suffix("")
            )
            for suffix in ".mp4", ".mp4.partial", ".empty", ".empty.partial":
                trash.add(db, clip + suffix)
        db.execute("UPDATE jobs SET state = 'waiting' WHERE state != 'waiting'")
    trash.empty(db, folder)


def _runs(folder: Folder) -> Iterator[tuple[RunFacts, Path]]:
    for directory in folder.cameras.glob("*/originals/*/"):
        try:
            yield read_run(directory / RUN_FILE), directory
        except EvreelError as error:
            if catalog.logs_in(directory):
                logger.error("%s", error)


def _recover_log(db: sqlite3.Connection, folder: Folder, run: StoredRun, path: Path, *, is_new: bool) -> None:
    """Enter a log's records in the index.

    Only an index that knows what was acknowledged can tell a torn end from damage, and cut it.
    One that `is_new` measures motion at once, since a repair has no server to do so afterwards.
    """
    row = db.execute("SELECT * FROM logs WHERE path = ?", [name := folder.relative(path)]).fetchone()
    end = row["bytes"] if row else 0
    size = path.stat().st_size
    if size < end:
        logger.error("%s has lost its last %s. Restore it from a backup.", path, quantity(end - size, "byte"))
    if size <= end:
        return
    # These records may only have reached the page cache, and repeats of them will now be acknowledged.
    sync(path)
    sync(path.parent)
    log_id, erased = row["id"] if row else None, erased_time(erasures(folder), run.camera, run.name)
    for position, record in log.scan(path, end):
        if position > end:
            logger.error("%s is damaged from byte %d to byte %d. The rest is intact.", path, end, position)
        end = position + record.size
        log_id = log_id or catalog.add_log(db, run, int(path.stem), name, record.received_us)
        try:
            chunk = parse_chunk(record.message)
            catalog.require_possible_times(replace(chunk, losses=()), run.offset_us)
            if catalog.is_new(db, run, chunk):
                catalog.add_chunk(db, run, Arrival(chunk, record), log_id, position, erased)
                if is_new:
                    examination.decode_and_count(db, run, chunk)
        except MalformedError as error:
            logger.error("Skipped the chunk at byte %d of %s: %s.", position, path, error)
    if end < size and not is_new and log.is_torn(path, end):
        logger.warning(
            "Cut an unfinished write of %s from the end of %s.", quantity(size - end, "byte"), path
        )
        os.truncate(path, size := end)
    elif end < size:
        logger.error("%s is damaged from byte %d to its end. It was left as it is.", path, end)
    log_id = log_id or catalog.add_log(db, run, int(path.stem), name, path.stat().st_mtime_ns // 1000)
    db.execute("UPDATE logs SET bytes = ? WHERE id = ?", [size, log_id])


def _restore_clips(db: sqlite3.Connection, folder: Folder, on_progress: Callable[[], None]) -> int:
    restored = 0
    for hour in sorted(folder.cameras.glob("*/clips/*/*/")):
        for path in sorted(path for path in hour.iterdir() if path.suffix != ".partial"):
            facts = clips.read_own_facts(folder, path)
            if facts and (run := catalog.find_run(db, facts.camera, facts.run)):
                add_clip(db, folder, run, facts, path)
                drop_replaced(db, run, facts.period)
                plan.mark_planned(db, run.id, facts.period)
                next_stamp(db, facts.queued_us)
                activity.restore(db, run, facts.activity)  # for the seconds whose originals have gone
                restored += 1
            else:
                logger.warning("%s is not a whole clip of a known run. It was left where it is.", path)
            on_progress()
    if restored:
        logger.info("Rebuilt the index, with %s.", quantity(restored, "clip"))
    return restored
