"""Finds cameras and runs in the index by their names."""

import sqlite3
from unicodedata import normalize

from evreel.core.errors import EvreelError, NoFootageError
from evreel.store.model import StoredRun


def names_of_cameras(db: sqlite3.Connection) -> list[str]:
    return [row["name"] for row in db.execute("SELECT name FROM cameras ORDER BY name")]


def camera_id_of(db: sqlite3.Connection, camera: str) -> int:
    if row := db.execute("SELECT id FROM cameras WHERE name = ?", [camera]).fetchone():
        return int(row["id"])
    raise EvreelError(no_such_camera(camera, names_of_cameras(db)))


def stored_name(camera: str, names: list[str]) -> str:
    """Return the one of `names` that looks like `camera`. Raises NoFootageError."""
    # An accent may come as part of its letter or after it, and the two look the same.
    alike = [name for name in names if normalize("NFC", name) == normalize("NFC", camera)]
    if len(alike) != 1 and camera not in names:
        raise NoFootageError(no_such_camera(camera, names))
    return alike[0] if len(alike) == 1 else camera


def no_such_camera(camera: str, names: list[str]) -> str:
    cure = f"Choose from {', '.join(map(repr, names))}." if names else "No camera has sent anything yet."
    return f"There is no camera called {camera!r}. {cure}"


def run_named(db: sqlite3.Connection, camera: str | None, name: str) -> StoredRun:
    """Return the one run whose id starts with `name`. Raises EvreelError."""
    found = db.execute(
        "SELECT id FROM runs WHERE coalesce(camera_id = ?, true) AND instr(name, ?) = 1 LIMIT 2",
        [None if camera is None else camera_id_of(db, camera), name.strip().lower()],
    ).fetchall()
    if len(found) != 1:
        cause = "More than one run's id starts" if found else "No run's id starts"
        raise EvreelError(f"{cause} with {name!r}. `evreel query --runs` lists them.")
    return StoredRun.load(db, found[0]["id"])


def runs_since(db: sqlite3.Connection, last_id: int, *, newest_only: bool) -> tuple[list[int], int]:
    """Return the ids above `last_id`, of all runs or of each camera's newest, and the highest in use."""
    query = (
        f"SELECT max(id) FROM runs WHERE id > ? GROUP BY {'camera_id' if newest_only else 'id'} ORDER BY 1"
    )
    (highest,) = db.execute("SELECT coalesce(max(id), 0) FROM runs").fetchone()
    return [run_id for (run_id,) in db.execute(query, [last_id])], highest


def run_again(db: sqlite3.Connection, run: StoredRun) -> StoredRun | None:
    """Return the run as it now is, or None if it has been deleted."""
    is_there = db.execute("SELECT 1 FROM runs WHERE id = ? AND name = ?", [run.id, run.name]).fetchone()
    return StoredRun.load(db, run.id) if is_there else None
