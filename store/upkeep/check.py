"""Verifies a data folder's files against its index. It only reads, and a server may be running meanwhile."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from evreel.core.errors import EvreelError
from evreel.core.ranges import ALL_TIME, intersection, without
from evreel.core.time import END_OF_TIME_US, TimeRange
from evreel.core.units import quantity
from evreel.store import catalog
from evreel.store.archive import Archive
from evreel.store.files import clips, log
from evreel.store.files.durable import read_list
from evreel.store.files.erased import erasures
from evreel.store.files.protection import protections
from evreel.store.files.renamed import former_names
from evreel.store.files.runs import RUN_FILE, read_run
from evreel.store.index.overlaps import Precedence
from evreel.store.index.ranges import parts_in
from evreel.store.jobs import plan, rerender
from evreel.store.model import StoredRun, period_of
from evreel.transport.chunk import parse_chunk
from evreel.transport.codec import decode_events
from evreel.transport.envelope import MalformedError

_PAGE = 256
_COMMIT_S = 2
_OURS_AT_THE_TOP = {
    "evreel.json",
    "lock",
    "control",
    "cameras",
    "requests",
    "keys",
    "damaged",
}
_OURS_OF_A_CAMERA = (
    "rerenders.json",
    "deleted.json",
    "name.json",
    "shown.json",
    "zones.json",
    "rigs.json",
    "episodes/*.json",
    "profile-*.json",
    f"originals/*/{RUN_FILE}",
)


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that a check found.

    `text` names its file. One that is no problem is a remark: nothing that the index lists is amiss.
    """

    path: Path
    text: str
    is_problem: bool = True


def _finding(path: Path, what: str, is_problem: bool = True) -> Finding:
    return Finding(path, f"{path} {what}.", is_problem)


def check(archive: Archive, on_file: Callable[[], None] = lambda: None) -> Iterator[Finding]:
    """Yield what is amiss. It reads every byte of the footage, and calls `on_file` after each file."""
    index = archive.folder.index
    try:
        yield from _check_index(archive)
        for table, check_row in ("runs", _check_run), ("logs", _check_log), ("clips", _check_clip):
            for row in _rows(archive, table):
                findings = list(check_row(archive, row))
                # The server may have deleted it since its row was read.
                if findings and _ask(archive, f"SELECT 1 FROM {table} WHERE id = ?", row["id"]):
                    yield from findings
                on_file()
        yield from _check_lists(archive)
        yield from _check_the_rest(archive)
    except EvreelError as error:
        yield Finding(index, str(error) if index.exists() else f"{index} is missing.")


def count_files(archive: Archive) -> int:
    """How often `check` will call `on_file`."""
    return sum(_ask(archive, f"SELECT count(*) FROM {table}")[0][0] for table in ("runs", "logs", "clips"))


def _ask(archive: Archive, query: str, *values: object) -> list[sqlite3.Row]:
    with archive.snapshot() as db:
        return db.execute(query, values).fetchall()


def _rows(archive: Archive, table: str) -> Iterator[sqlite3.Row]:
    """A page at a time, since a snapshot that is held keeps the server's journal growing."""
    after = 0
    while page := _ask(archive, f"SELECT * FROM {table} WHERE id > ? ORDER BY id LIMIT ?", after, _PAGE):
        yield from page
        after = page[-1]["id"]


def _check_index(archive: Archive) -> Iterator[Finding]:
    index = archive.folder.index
    with archive.snapshot() as db:
        if (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise EvreelError(f"{index} is damaged: {' '.join(verdict.split())}.")
        if broken := db.execute("PRAGMA foreign_key_check").fetchone():
            yield _finding(index, f"has a row of {broken[0]} whose row of {broken[2]} is missing")
        if db.execute(f"SELECT 1 FROM stretches WHERE end_us >= {END_OF_TIME_US} OR start_us < 0").fetchone():
            yield _finding(index, "lists a loss at an impossible time")
        for (camera_id,) in db.execute("SELECT id FROM cameras"):
            idle = [period for _, period in plan.idle_originals(db, camera_id, ALL_TIME)]
            for forgotten in intersection(
                idle, without(ALL_TIME, parts_in(db, "deleted", ALL_TIME, camera_id=camera_id))
            ):
                yield _finding(index, f"has forgotten to render the footage at {forgotten.start_us} µs")


def _check_run(archive: Archive, row: sqlite3.Row) -> Iterator[Finding]:
    (camera,) = _ask(archive, "SELECT name FROM cameras WHERE id = ?", row["camera_id"])[0]
    path = archive.folder.run(camera, row["name"]) / RUN_FILE
    try:
        facts = read_run(path)
    except EvreelError as error:
        yield Finding(path, str(error))
        return
    if (facts.run.camera, facts.run.id, facts.offset_us) != (camera, row["name"], row["offset_us"]):
        yield _finding(path, "disagrees with the index")


def _check_log(archive: Archive, row: sqlite3.Row) -> Iterator[Finding]:
    path = archive.folder.root / row["path"]
    query = "SELECT position FROM chunks WHERE run_id = ? AND start_us BETWEEN ? AND ? AND log_id = ?"
    indexed = {
        chunk[0] for chunk in _ask(archive, query, row["run_id"], row["start_us"], row["end_us"], row["id"])
    }
    end, holes, unknown = 0, [], 0
    try:
        for position, record in log.scan(path, 0):
            if position >= row["bytes"]:  # being written, or never acknowledged
                break
            holes += [end] * (position > end)
            end = position + record.size
            unknown += position not in indexed and _is_unknown(archive, row["run_id"], record)
            indexed.discard(position)
    except OSError as error:
        yield _finding(path, f"cannot be read: {error.strerror}")
        return
    holes += [end] * (end < row["bytes"])
    if indexed and holes:
        yield _finding(path, f"is damaged from byte {holes[0]}, and has lost {len(indexed)} of its chunks")
    elif unknown:
        yield _finding(path, f"holds {quantity(unknown, 'chunk')} that the index lacks")
    elif holes:
        yield _finding(path, f"is damaged from byte {holes[0]}, in a part that the index does not use", False)


def _is_unknown(archive: Archive, run_id: int, record: log.Record) -> bool:
    """Say whether the index ought to hold the record, as it does not one that was set aside."""
    try:
        chunk = parse_chunk(record.message)
        with archive.snapshot() as db:
            is_new = catalog.is_new(db, StoredRun.load(db, run_id), chunk)
        decode_events(chunk)
    except MalformedError:
        return False
    return is_new


def _check_clip(archive: Archive, row: sqlite3.Row) -> Iterator[Finding]:
    path = archive.folder.root / row["path"]
    if not path.exists():
        yield _finding(path, "is missing")
    elif not os.access(path, os.R_OK):
        yield _finding(path, "cannot be read")
    elif not (facts := clips.read_verified_facts(path)):
        yield _finding(path, "is damaged")
    elif (facts.period, facts.frames, facts.fps) != (period_of(row), row["frames"], row["fps"]):
        yield _finding(path, "disagrees with the index")


def _check_lists(archive: Archive) -> Iterator[Finding]:
    folder = archive.folder
    lists: dict[Path, Callable[[], object]] = {
        folder.protected: partial(protections, folder),
        folder.erased: partial(erasures, folder),
    }
    lists[folder.renamed] = partial(former_names, folder)
    for (camera,) in _ask(archive, "SELECT name FROM cameras"):
        lists[folder.rerenders(camera)] = partial(rerender.requests, folder, camera)
        lists[folder.deleted(camera)] = partial(read_list, folder.deleted(camera), TimeRange)
        lists[folder.shown(camera)] = partial(read_list, folder.shown(camera), Precedence)
    for path, read in lists.items():
        try:
            read()
        except EvreelError as error:
            yield Finding(path, str(error))


def _check_the_rest(archive: Archive) -> Iterator[Finding]:
    """The files that have no row."""
    folder = archive.folder
    for path in sorted(set(folder.root.iterdir()) - set(folder.index_files())):
        if path.name.removesuffix(".partial") not in _OURS_AT_THE_TOP | {it.name for it in folder.records}:
            yield _finding(path, "is not evreel's, and is left alone", False)
    for directory, _, names in os.walk(folder.cameras, followlinks=True):
        for path in sorted(Path(directory, name) for name in names):
            if not (path.suffix == ".partial" or any(map(path.match, _OURS_OF_A_CAMERA))):
                yield from _check_stranger(archive, path)


def _check_stranger(archive: Archive, path: Path) -> Iterator[Finding]:
    name, folder = archive.folder.relative(path), archive.folder
    is_log = path.match("originals/*/*.log") and path.stem.isdecimal()
    start_us, _, queued_us = path.stem.partition("-")
    with archive.snapshot() as db:
        listed = db.execute(
            "SELECT 1 FROM logs WHERE path = ?1 UNION ALL SELECT 1 FROM trash WHERE path = ?1 UNION ALL"
            " SELECT 1 FROM cameras CROSS JOIN clips ON camera_id = cameras.id"
            " WHERE start_us = ?2 AND path = ?1"
            " UNION ALL SELECT 1 FROM cameras CROSS JOIN jobs ON camera_id = cameras.id"
            " WHERE start_us = ?2 AND queued_us = ?3",
            [name, start_us, queued_us],
        ).fetchone()
    if listed or not path.exists():
        return
    if is_log:
        if not _is_being_begun(archive, path):
            yield _finding(path, "is not in the index")
    elif clips.read_own_facts(folder, path):
        yield _finding(path, "is not in the index")
    else:
        yield _finding(path, "is not a file that evreel recognises, and is left alone", False)


def _is_being_begun(archive: Archive, path: Path) -> bool:
    """A new log is written just before its row is committed."""
    deadline_s = path.stat().st_mtime + _COMMIT_S
    while time.time() < deadline_s < time.time() + _COMMIT_S + 1:
        time.sleep(0.1)
        if _ask(archive, "SELECT 1 FROM logs WHERE path = ?", archive.folder.relative(path)):
            return True
    return False
