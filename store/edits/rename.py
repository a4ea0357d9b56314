"""Renames a camera. The wish is recorded first, so that the next start finishes what a crash interrupts."""

import logging
import sqlite3
from contextlib import suppress
from dataclasses import replace

import msgspec

from evreel.core.errors import EvreelError
from evreel.store.files import trash
from evreel.store.files.durable import sync, write_file, write_json
from evreel.store.files.erased import erasures
from evreel.store.files.folder import Folder
from evreel.store.files.protection import protections
from evreel.store.files.renamed import FormerName, former_names
from evreel.store.files.runs import RUN_FILE, read_run
from evreel.store.index.cameras import camera_id_of
from evreel.store.index.connection import transaction
from evreel.store.jobs import plan
from evreel.transport.envelope import check_camera_name

logger = logging.getLogger(__name__)


def rename(db: sqlite3.Connection, folder: Folder, old: str, new: str) -> None:
    """Rename a camera. Raises EvreelError unless `old` is a camera's name and `new` is free."""
    check_camera_name(new)
    finish(db, folder)
    enrolled = folder.enrolled().values()
    if old not in enrolled:
        camera_id_of(db, old)
    is_stored = db.execute("SELECT 1 FROM cameras WHERE name = ?", [new]).fetchone()
    if is_stored or new in enrolled or folder.camera(new).exists():
        raise EvreelError(f"There is a camera called {new!r} already. Choose another name.")
    protections(folder)  # Were it damaged, the rename could not be finished.
    # What was erased from an earlier bearer of the name is not to be erased from this camera.
    if (known := erasures(folder)) != (kept := [each for each in known if each.camera != new]):
        write_json(folder.erased, kept)
    folder.requests(new).unlink(missing_ok=True)
    earlier = [each for each in former_names(folder) if each.old not in (old, new)]
    earlier = [replace(each, new=new) if each.new == old else each for each in earlier]
    # The new name is also listed by itself, for `owner_of`, since another camera may take over the old.
    write_json(folder.renamed, [*earlier, FormerName(new, new), FormerName(old, new, is_done=False)])
    finish(db, folder)


def finish(db: sqlite3.Connection, folder: Folder) -> None:
    known = former_names(folder)
    for each in known:
        if not each.is_done:
            _rename_in_index(db, folder, each.old, each.new)
            _rename_files(folder, each.old, each.new)
            write_json(folder.renamed, [replace(name, is_done=True) for name in known])
            logger.info("Renamed %r to %r", each.old, each.new)


def _rename_in_index(db: sqlite3.Connection, folder: Folder, old: str, new: str) -> None:
    if not (row := db.execute("SELECT id FROM cameras WHERE name = ?", [old]).fetchone()):
        return
    trash.empty(db, folder)
    before, after = (f"{folder.relative(folder.camera(name))}/" for name in (old, new))
    with transaction(db):
        plan.withdraw(db, "camera_id = ? AND state = 'running'", [row["id"]])
        db.execute("UPDATE cameras SET name = ? WHERE id = ?", [new, row["id"]])
        for table in "logs", "clips":
            query = f"UPDATE {table} SET path = ?2 || substr(path, length(?1) + 1) WHERE instr(path, ?1) = 1"
            db.execute(query, [before, after])


def _rename_files(folder: Folder, old: str, new: str) -> None:
    damaged = (folder.damaged / folder.camera(name).name for name in (old, new))
    for before, after in map(folder.camera, (old, new)), map(folder.requests, (old, new)), damaged:
        if before.exists() and not after.exists():
            before.rename(after)
            sync(after.parent)
    for path in folder.camera(new).glob(f"originals/*/{RUN_FILE}"):
        with suppress(EvreelError):  # a repair writes it again
            facts = read_run(path)
            write_file(path, msgspec.json.encode(replace(facts, run=replace(facts.run, camera=new))))
    for path, records in (folder.protected, protections(folder)), (folder.erased, erasures(folder)):
        if any(each.camera == old for each in records):
            write_json(path, [replace(each, camera=new) if each.camera == old else each for each in records])
    for path, name in folder.enrolled().items():
        if name == old:
            write_file(path, new.encode())
            path.chmod(0o600)
