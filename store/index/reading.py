"""Opens the index for a reader, who may have no right to write beside it, and reads its totals."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from pathlib import Path
from typing import Any, Self
from weakref import WeakSet

from evreel.core.errors import EvreelError
from evreel.store.files.folder import Folder
from evreel.store.model import IS_FAILED, Failure, QueueStatus


class _Connection(sqlite3.Connection):
    """Knows its cursors, since one that is half read would show the next reader the index as it was."""

    def __init__(self, index: Path, is_idle: bool) -> None:
        super().__init__(f"{index.as_uri()}?mode=ro&immutable={is_idle:d}", uri=True, check_same_thread=False)
        self.row_factory = sqlite3.Row
        self._cursors: WeakSet[sqlite3.Cursor] = WeakSet()

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        self._cursors.add(cursor := super().execute(sql, parameters))
        return cursor

    def rollback(self) -> None:
        for cursor in self._cursors:
            cursor.close()
        self._cursors.clear()
        super().rollback()


_spare: dict[Path, list[_Connection]] = {}
"""The idle connections to each folder that is kept open."""


@contextmanager
def kept_open(folder: Folder) -> Iterator[None]:
    """Have readers reuse connections, since opening one outlasts most questions. For the lock's holder."""
    _spare[folder.root] = []
    try:
        yield
    finally:
        for db in _spare.pop(folder.root):
            db.close()


class IndexReader:
    def __init__(self, path: Path) -> None:
        self.folder = Folder(path)
        self._db: sqlite3.Connection | None = None

    @contextmanager
    def pinned(self) -> Iterator[Self]:
        """Give a reader for this thread whose answers all come from one snapshot, which is also quicker."""
        with self.snapshot() as db:
            (reader := copy(self))._db = db
            yield reader

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """Give the index as it stands at one moment. Keep it briefly: a server's journal grows meanwhile."""
        if self._db:
            yield self._db
            return
        index, spare = self.folder.index.resolve(), _spare.get(self.folder.root)
        version = _version(index)
        # Without a journal there is no writer, and SQLite must be told so or it would try to create one.
        is_idle = not Path(f"{index}-wal").exists()
        try:
            with ExitStack() as stack:
                try:
                    db = (spare or []).pop()
                except IndexError:
                    db = _Connection(index, is_idle)
                stack.callback(db.close)
                db.execute("BEGIN")
                yield db
                if spare is not None:
                    db.rollback()
                    spare.append(db)
                    stack.pop_all()
        except sqlite3.Error as error:
            if not is_idle or _version(index) == version:
                raise index_error(index, error) from error
        # A writer that starts meanwhile changes only its journal, until it copies that into the file.
        if is_idle and _version(index) != version:
            raise EvreelError(f"{index} was changed while it was being read.", "Try again.")


def _version(index: Path) -> tuple[int, int] | None:
    try:
        return (found := index.stat()).st_mtime_ns, found.st_size
    except OSError:
        return None


def index_error(index: Path, error: sqlite3.Error) -> EvreelError:
    cure = "If it is missing or damaged, `evreel check --repair` rebuilds it from the footage."
    return EvreelError(f"Cannot use {index}: {error}. {cure}")


def counter(db: sqlite3.Connection, name: str) -> int:
    row = db.execute("SELECT count FROM counters WHERE name = ?", [name]).fetchone()
    return int(row["count"]) if row else 0


def queue_of(db: sqlite3.Connection) -> QueueStatus:
    jobs = dict(db.execute(f"SELECT {IS_FAILED}, count(*) FROM jobs GROUP BY 1").fetchall())
    (unplanned,) = db.execute("SELECT count(*) FROM unplanned").fetchone()
    return QueueStatus(pending=jobs.get(False, 0) + unplanned, failed=jobs.get(True, 0))


def failures_of(db: sqlite3.Connection, limit: int) -> list[Failure]:
    rows = db.execute(
        "SELECT name, start_us, end_us, error FROM jobs JOIN cameras ON cameras.id = camera_id"
        f" WHERE {IS_FAILED} ORDER BY jobs.id DESC LIMIT ?",
        [limit],
    )
    return [Failure(*row) for row in rows]
