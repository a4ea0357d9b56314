"""Ranges that are to be rendered again, otherwise than the rest of their camera.

The camera's file of requests is the record, and `reconcile` makes the queue agree with it: after a request,
a cancellation, a crash or the loss of the index. A request outlives its jobs, so that a late chunk does
not bring the old engine back.
"""

import sqlite3
from dataclasses import asdict, dataclass, replace
from fractions import Fraction

from evreel.core.errors import EvreelError
from evreel.core.ranges import hull, union
from evreel.core.time import HOUR, TimeRange, now_us
from evreel.store.files.clock import lag_us
from evreel.store.files.durable import read_list, write_json
from evreel.store.files.folder import Folder
from evreel.store.index.cameras import camera_id_of
from evreel.store.index.connection import insert, next_stamp, transaction
from evreel.store.index.ranges import originals_in, video_in
from evreel.store.jobs import deleted, plan
from evreel.store.model import MAX_CLIP_US, Rendering, period_of

_MOST_RESTORED_US = HOUR

_OVERLAPPING = f"camera_id = ?1 AND start_us > ?2 - {MAX_CLIP_US} AND start_us < ?3 AND end_us > ?2"


@dataclass(frozen=True, slots=True)
class RerenderRequest:
    """A range to render again.

    `id` is when it was made. A clip that was queued before that has yet to be replaced.
    """

    id: int
    period: TimeRange
    engine: str
    options: str
    fps: str
    warm_up_us: int


def requests(folder: Folder, camera: str) -> list[RerenderRequest]:
    return read_list(folder.rerenders(camera), RerenderRequest)


def request(
    db: sqlite3.Connection, folder: Folder, camera: str, period: TimeRange, how: Rendering
) -> RerenderRequest:
    """Queue the whole clips that overlap the range. Raises EvreelError if it has no originals."""
    camera_id = camera_id_of(db, camera)
    if not (parts := [part for _, part in originals_in(db, camera_id, period)]):
        raise EvreelError(
            f"There are no originals of {camera!r} in that range. `evreel query` lists the footage."
        )
    period = hull(parts)
    for table in "clips", "jobs":
        query = f"SELECT min(start_us, ?2) AS start_us, end_us FROM {table} WHERE {_OVERLAPPING}"
        for t_us in period.start_us, period.end_us - 1:
            period = hull([period, *map(period_of, db.execute(query, [camera_id, t_us, t_us + 1]))])
    # Those that it covers wholly, or whose originals have gone, have nothing more to say.
    kept = [
        old
        for old in requests(folder, camera)
        if old.period.overlap(period) != old.period and originals_in(db, camera_id, old.period)
    ]
    with transaction(db):
        stamp = next_stamp(db, now_us() - lag_us(folder))
        new = RerenderRequest(stamp, period, *how.engine.stored, str(how.fps), how.warm_up_us)
        deleted.remove(db, folder, camera, [part for _, part in originals_in(db, camera_id, period)])
        write_json(folder.rerenders(camera), [*kept, new])
        reconcile(db, folder, camera)
    return new


def restore(
    db: sqlite3.Connection, folder: Folder, camera: str, within: TimeRange, how: Rendering
) -> list[TimeRange]:
    """Queue the first hour of the range's originals whose video was deleted, and return those parts."""
    parts, left_us = [], _MOST_RESTORED_US
    for period in union(period for _, period in plan.idle_originals(db, camera_id_of(db, camera), within)):
        if left_us > 0:
            parts.append(replace(period, end_us=min(period.end_us, period.start_us + left_us)))
            left_us -= period.duration_us
            request(db, folder, camera, parts[-1], how)
    return parts


def cancel(db: sqlite3.Connection, folder: Folder, camera: str, period: TimeRange) -> int:
    """Drop the requests that overlap the range, and say how many. Their finished clips stay."""
    known = requests(folder, camera)
    kept = [old for old in known if not old.period.overlap(period)]
    with transaction(db):
        if kept != known:
            write_json(folder.rerenders(camera), kept)
        reconcile(db, folder, camera)
    return len(known) - len(kept)


def reconcile(db: sqlite3.Connection, folder: Folder, camera: str) -> None:
    camera_id = camera_id_of(db, camera)
    wanted = {found.id: found for found in requests(folder, camera)}
    rows = {row["id"]: row for row in db.execute("SELECT * FROM rerenders WHERE camera_id = ?", [camera_id])}
    dropped = [period_of(row) for row in rows.values() if row["id"] not in wanted]
    for rerender_id in rows.keys() - wanted.keys():
        _drop(db, rows[rerender_id])
    for found in wanted.values():
        if found.id not in rows:
            columns = asdict(found)
            insert(db, "rerenders", camera_id=camera_id, **columns.pop("period"), **columns)
            next_stamp(db, found.id)
        if found.id not in rows or any(found.period.overlap(period) for period in dropped):
            _queue(db, camera_id, found)


def engines_and_rates(
    db: sqlite3.Connection, camera: str, period: TimeRange
) -> tuple[set[str], set[Fraction]]:
    """Return the engines and the frame rates of the clips in a range."""
    values = [camera_id_of(db, camera), period.start_us, period.end_us]
    rows = db.execute(f"SELECT DISTINCT engine, fps FROM clips WHERE {_OVERLAPPING}", values).fetchall()
    return {row["engine"] for row in rows}, {Fraction(row["fps"]) for row in rows}


def _queue(db: sqlite3.Connection, camera_id: int, found: RerenderRequest) -> None:
    values = [camera_id, found.period.start_us, found.period.end_us]
    plan.withdraw(db, _OVERLAPPING, values)
    for run_id, part in originals_in(db, camera_id, found.period):
        plan.mark_unplanned(db, run_id, part)
    for clip in db.execute(
        f"SELECT * FROM clips WHERE {_OVERLAPPING} AND queued_us > ?4", [*values, found.id]
    ):
        plan.mark_planned(db, clip["run_id"], period_of(clip))


def _drop(db: sqlite3.Connection, row: sqlite3.Row) -> None:
    """Withdraw a rerender's jobs, except for footage that has no video at all."""
    plan.withdraw(db, "rerender_id = ?", [row["id"]])
    db.execute("DELETE FROM rerenders WHERE id = ?", [row["id"]])
    for run_id, part in video_in(db, row["camera_id"], period_of(row)):
        plan.mark_planned(db, run_id, part)
