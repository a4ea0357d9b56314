"""Opens the SQLite index for its one writer."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

from sqlite_utils import Database, Migrations

from evreel.core.ranges import hull
from evreel.core.time import DAY, END_OF_TIME_US, TimeRange
from evreel.store.index import activity, thrift, unexamined
from evreel.store.index.ranges import touching
from evreel.store.index.reading import index_error
from evreel.store.model import period_of

_JOURNAL_BYTES = 8 * 2**20
"""What the journal shrinks back to after a long reader has made it grow."""

# Each migration is recorded under its function's name, which must therefore never change.
migrations = Migrations("evreel")


@migrations()
def create_tables(db: Database) -> None:
    db.executescript(files("evreel.store.index").joinpath("schema.sql").read_text("utf-8"))


@migrations()
def add_thrift(db: Database) -> None:
    db.executescript(thrift.SCHEMA)


@migrations()
def keep_hellos(db: Database) -> None:
    db.execute("ALTER TABLE contacts ADD COLUMN hello TEXT /* the whole greeting, as JSON */")


@migrations()
def drop_impossible_losses(db: Database) -> None:
    db.execute(f"DELETE FROM stretches WHERE end_us >= {END_OF_TIME_US} OR end_us <= 0")
    db.execute("UPDATE stretches SET start_us = 0 WHERE start_us < 0")


@migrations()
def order_each_cameras_clips_by_age(db: Database) -> None:
    db.execute("DROP INDEX clips_by_age")
    db.execute("CREATE INDEX clips_of_camera_by_age ON clips (camera_id, received_us, start_us)")


@migrations()
def add_unexamined(db: Database) -> None:
    db.executescript(unexamined.SCHEMA)


@migrations()
def key_activity_by_run(db: Database) -> None:
    db.executescript(activity.KEYED_BY_RUN)


def open_index(path: Path) -> sqlite3.Connection:
    """Open the index for writing. Raises EvreelError if the file is not a sound database."""
    try:
        database = Database(path, execute_plugins=False)
        database.enable_wal()
        migrations.apply(database)
    except sqlite3.Error as error:
        raise index_error(path, error) from error
    db: sqlite3.Connection = database.conn
    db.isolation_level = None
    db.row_factory = sqlite3.Row
    # Foreign keys stay unenforced, since deleting a log would then scan every chunk. `check` verifies them.
    db.execute(f"PRAGMA journal_size_limit = {_JOURNAL_BYTES}")
    return db


@contextmanager
def transaction(db: sqlite3.Connection, *, durable: bool = True) -> Iterator[None]:
    """Make the block's changes all or none. Unless `durable`, they cost no sync, and may be lost."""
    if not durable:
        db.execute("PRAGMA synchronous = NORMAL")
    try:
        db.execute("BEGIN IMMEDIATE")
        yield
        db.commit()
    finally:
        db.rollback()
        if not durable:
            db.execute("PRAGMA synchronous = FULL")


def insert(db: sqlite3.Connection, table: str, **columns: object) -> int:
    """Add a row, and return its id. Only the values may come from outside."""
    marks = ", ".join("?" * len(columns))
    cursor = db.execute(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", [*columns.values()])
    return cursor.lastrowid or 0


def take_touching(
    db: sqlite3.Connection, table: str, period: TimeRange, **alike: object
) -> list[sqlite3.Row]:
    """Delete and return the rows that touch or overlap `period` and have these values."""
    condition, values = touching(table, period, **alike)
    return db.execute(f"DELETE FROM {table} WHERE {condition} RETURNING *", values).fetchall()


def insert_merged(
    db: sqlite3.Connection, table: str, period: TimeRange, alike: dict[str, object], **others: object
) -> None:
    """Insert a range, which absorbs those that it touches among the rows with the values of `alike`."""
    whole = hull([period, *map(period_of, take_touching(db, table, period, **alike))])
    insert(db, table, **asdict(whole), **alike, **others)


def cut_out(db: sqlite3.Connection, table: str, period: TimeRange, **alike: object) -> None:
    """Remove `period` from the ranges that have these values, splitting one if need be."""
    for row in take_touching(db, table, period, **alike):
        rest = {column: row[column] for column in set(row.keys()) - {"id"}}
        for start_us, end_us in (row["start_us"], period.start_us), (period.end_us, row["end_us"]):
            if start_us < end_us:
                insert(db, table, **rest | {"start_us": start_us, "end_us": end_us})


def next_stamp(db: sqlite3.Connection, now_us: int) -> int:
    """The time, made later than every stamp before it, so that no clock can upset their order."""
    ((stamp_us,),) = db.execute(
        "INSERT INTO counters VALUES ('stamp_us', ?1) ON CONFLICT DO UPDATE SET count = max(count + 1, ?1)"
        " RETURNING count",
        [now_us],
    ).fetchall()
    return int(stamp_us)


def add_to_rate(db: sqlite3.Connection, camera_id: int, kind: str, size: int, period: TimeRange) -> None:
    db.execute(
        "INSERT INTO rates VALUES (?1, ?2, ?3, ?4)"
        " ON CONFLICT DO UPDATE SET bytes = bytes * (1 - ?4) + ?3, days = days * (1 - ?4) + ?4",
        [camera_id, kind, size, period.duration_us / DAY],
    )


def set_counter(db: sqlite3.Connection, name: str, count: int) -> None:
    db.execute("REPLACE INTO counters VALUES (?, ?)", [name, count])


def add_to_counter(db: sqlite3.Connection, name: str, count: int) -> None:
    db.execute(
        "INSERT INTO counters VALUES (?1, ?2) ON CONFLICT DO UPDATE SET count = count + ?2", [name, count]
    )
