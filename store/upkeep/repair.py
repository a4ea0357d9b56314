"""Mends what `check` finds by building the index afresh. It deletes nothing but the old index."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import msgspec

from evreel.core.errors import EvreelError
from evreel.core.progress import Progress
from evreel.core.time import MILLISECOND
from evreel.store import catalog
from evreel.store.archive import Archive
from evreel.store.files import clips, log
from evreel.store.files.durable import make_folder, sync, write_file
from evreel.store.files.folder import Folder
from evreel.store.files.lock import locked, require_owner
from evreel.store.files.renamed import owner_of
from evreel.store.files.runs import RUN_FILE, RunFacts, read_run
from evreel.store.upkeep.check import Finding, check, count_files
from evreel.store.writer import open_locked
from evreel.transport.chunk import Run, parse_chunk

logger = logging.getLogger(__name__)


def findings_of(archive: Archive, progress: Progress) -> list[Finding]:
    """Check the folder, and count its files as `progress`."""
    total, done = None, count(1)
    with suppress(EvreelError):  # which the check will report
        total = count_files(archive)
    return list(check(archive, lambda: progress(next(done), total)))


def check_and_repair(archive: Archive, progress: Progress) -> tuple[list[Finding], list[Finding]]:
    """Take the lock and mend what a check finds. Return what is left, and what was mended."""
    require_owner(archive.folder)
    with locked(archive.folder):
        findings, repaired, done = findings_of(archive, progress), [], count(1)
        for _ in range(2):  # only a sound index shows which clips are damaged
            if problems := [finding for finding in findings if finding.is_problem]:
                repair(archive, problems, lambda: progress(next(done), None))
                findings = findings_of(archive, progress)
                repaired += [problem for problem in problems if problem not in findings]
    return findings, repaired


def repair(archive: Archive, findings: Iterable[Finding], on_file: Callable[[], None]) -> None:
    """Rebuild the index, under the caller's lock. A damaged clip goes to `damaged/`, to be rendered again."""
    folder = archive.folder
    for directory in folder.cameras.glob("*/originals/*/"):
        _mend_run(archive, directory)
    for path in {finding.path for finding in findings if finding.is_problem}:
        if path.match("clips/*/*/*") and path.exists() and not clips.read_verified_facts(path):
            _set_aside(folder, path)
    for path in folder.cameras.glob("*/clips/*/*/*"):
        _adopt(folder, path)
    # The journal goes first: left behind alone, it could be played into the new index.
    for path in reversed(folder.index_files()):
        path.unlink(missing_ok=True)
    sync(folder.root)
    with open_locked(folder, on_file):
        pass


def _mend_run(archive: Archive, directory: Path) -> None:
    """Every chunk describes its run, so only the clock's offset has to come from the old index."""
    with suppress(EvreelError):
        read_run(directory / RUN_FILE)
        return
    records = (record for _, file in catalog.logs_in(directory) for _, record in log.scan(file, 0))
    if not (first := next(records, None)):
        return
    run, row = parse_chunk(first.message).run, None
    run = replace(run, camera=owner_of(archive.folder, directory, run.camera))
    with suppress(EvreelError), archive.snapshot() as db:
        if known := catalog.find_run(db, run.camera, run.id):
            row = db.execute("SELECT * FROM runs WHERE id = ?", [known.id]).fetchone()
    offset_us, doubtful = (row["offset_us"], bool(row["doubtful"])) if row else (0, run.clock == "live")
    _rewrite(archive.folder, RunFacts(run, offset_us, first.received_us, doubtful), "its run's first chunk")


def _adopt(folder: Folder, clip: Path) -> None:
    """Describe the run of a clip whose originals were removed, run file and all."""
    facts = clips.read_own_facts(folder, clip)
    if not (facts and (origin := facts.origin)):
        return
    with suppress(EvreelError):
        read_run(folder.run(facts.camera, facts.run) / RUN_FILE)
        return
    run = Run(facts.camera, facts.run, "unknown", origin.sensor, origin.has_frames, "recorded", MILLISECOND)
    _rewrite(folder, RunFacts(run, origin.offset_us, facts.received_us), "one of its run's clips")


def _rewrite(folder: Folder, facts: RunFacts, source: str) -> None:
    if (path := folder.run(facts.run.camera, facts.run.id) / RUN_FILE).exists():
        _set_aside(folder, path)
    write_file(path, msgspec.json.encode(facts))
    logger.info("Wrote %s again, from %s.", path, source)


def _set_aside(folder: Folder, path: Path) -> None:
    target = folder.damaged / path.relative_to(folder.cameras)
    make_folder(target.parent)
    path.replace(target)
    logger.info("Moved %s to %s.", path, target)
