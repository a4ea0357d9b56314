"""Deletes files after their rows, in such a way that a crash in between leaves no stray file."""

import logging
import sqlite3
from contextlib import suppress

from evreel.store.files.folder import Folder

logger = logging.getLogger(__name__)


def add(db: sqlite3.Connection, path: str) -> None:
    """Mark a file for deletion, in the transaction that deletes its row. Call `empty` after that."""
    db.execute("INSERT OR IGNORE INTO trash VALUES (?)", [path])


def empty(db: sqlite3.Connection, folder: Folder) -> None:
    for (name,) in db.execute("SELECT path FROM trash").fetchall():
        path = folder.root / name
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            logger.error("Cannot delete %s: %s.", path, error.strerror)
        with suppress(OSError):  # unless they are empty
            path.parent.rmdir()
            path.parent.parent.rmdir()
    forget(db)


def forget(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM trash WHERE true")  # with a condition, an empty table is not written to
