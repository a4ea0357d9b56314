"""Erases footage. The wish is recorded first, and the work is done in small steps that can be repeated."""

import logging
import shutil
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from fractions import Fraction
from pathlib import Path

from evreel.core.errors import EvreelError
from evreel.core.ranges import ALL_TIME, hull, intersection, shifted, without
from evreel.core.time import SECOND, TimeRange, frame_count, now_us
from evreel.store import catalog, device_requests, episodes
from evreel.store.edits import deletion
from evreel.store.edits.traces import drawn_from
from evreel.store.files import clips, log, trash
from evreel.store.files.durable import write_file, write_json
from evreel.store.files.erased import Erasure, Traces, erasures
from evreel.store.files.folder import Folder
from evreel.store.files.protection import protections
from evreel.store.index import activity, thrift
from evreel.store.index.cameras import camera_id_of, run_named
from evreel.store.index.chunks import footage_in
from evreel.store.index.clips import add_clip
from evreel.store.index.connection import next_stamp, transaction
from evreel.store.index.ranges import clips_in, parts_in, runs_in
from evreel.store.jobs import plan
from evreel.store.model import StoredRun, period_of
from evreel.transport.chunk import Chunk, originals_id, parse_chunk
from evreel.transport.envelope import seal
from evreel.transport.redaction import Redactor
from evreel.transport.requests import ERASE

logger = logging.getLogger(__name__)

CutVideo = Callable[[Path, slice, Fraction], bytes]
"""Makes an MP4 of some of a clip's frames. Without one, a clip that is partly erased goes whole."""

_CLIPS_AT_ONCE = 64
_SHOWING = f"{plan.SEEING} AND end_us > ?3 AND start_us < ?4 AND queued_us < ?5"
"""The SQL condition on a camera's and a run's jobs or clips in a range, that were queued before a time."""
_TABLES_WITH = (
    "SELECT t.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.name = ?"
)


def request(db: sqlite3.Connection, folder: Folder, camera: str, period: TimeRange, run: str | None) -> None:
    """Record the wish, for `carry_out`. All time removes the camera. Raises EvreelError if protected."""
    camera_id, one = camera_id_of(db, camera), None if run is None else run_named(db, camera, run)
    stored = runs_in(db, camera_id, ALL_TIME)
    # Time to come is erased only where footage claims it already, or the camera would record nothing then.
    first_us = period.start_us
    if first_us == ALL_TIME.start_us:
        live = db.execute("SELECT id FROM runs WHERE camera_id = ? AND is_live", [camera_id])
        first_us = min((stored[key].start_us for (key,) in live if key in stored), default=ALL_TIME.end_us)
    on_its_way = intersection([TimeRange(0, now_us())], [TimeRange(first_us, ALL_TIME.end_us)])
    if one:
        stored, on_its_way = {one.id: stored.get(one.id, TimeRange(0, 0))}, []
    periods = tuple(intersection([period], [*stored.values(), *on_its_way]))
    removes_camera = period == ALL_TIME and not one
    around = [
        (run, drawn_from(db, folder, run, part))
        for run in (StoredRun.load(db, run_id) for run_id in stored)
        for part in intersection(periods, [stored[run.id]])
        if footage_in(db, run.id, part) or clips_in(db, camera_id, part, run.id)
    ]
    # Video beside the range is lost only where it has no originals to be made from again.
    lost = [
        part
        for run, each in around
        for video in parts_in(db, "spans", each, run_id=run.id)
        for part in without(video, footage_in(db, run.id, video))
    ]
    kept = [each.period for each in protections(folder) if each.camera == camera]
    if intersection(kept, [ALL_TIME] if removes_camera else [*periods, *lost]):
        raise EvreelError(
            f"Some of this footage of {camera!r} is protected, so nothing was erased."
            " Lift the protection first, with `evreel protect --remove`."
        )
    if not (periods or removes_camera):
        raise EvreelError(f"{camera!r} has no footage in that range. `evreel query` lists what it has.")
    until_us = next_stamp(db, 0)
    traces = tuple(Traces(run.name, each, until_us) for run, each in around)
    erasure = Erasure(camera, periods, one.name if one else None, removes_camera, traces=traces)
    if periods:
        tell_device(folder, erasure)
    write_json(folder.erased, [*erasures(folder), erasure])
    _stop_rendering(db, camera_id, erasure)  # now, so that no later clip is made from it


def tell_device(folder: Folder, erasure: Erasure) -> None:
    """Have the camera's device erase its originals too, unless it is about to."""
    wish = ERASE, hull(erasure.periods), {"run": originals_id(erasure.run)} if erasure.run else {}
    waiting = (each.request for each in device_requests.requests_of(folder, erasure.camera) if each.is_open)
    if not any((each.kind, each.period, each.values) == wish for each in waiting):
        device_requests.ask(folder, erasure.camera, *wish)


def repeat_all(folder: Folder) -> None:
    """Have every erasure carried out again, since files may have come back from a backup."""
    if known := erasures(folder):
        write_json(folder.erased, [replace(each, is_done=False) for each in known])


def carry_out(db: sqlite3.Connection, folder: Folder, cut_video: CutVideo | None) -> Iterator[None]:
    """Do the erasures that are not done, pausing after each step. The store may be used in a pause."""
    for place, erasure in enumerate(erasures(folder)):
        if erasure.is_done:
            continue
        if row := db.execute("SELECT id FROM cameras WHERE name = ?", [erasure.camera]).fetchone():
            yield from _erase(db, folder, row["id"], erasure, cut_video)
        shutil.rmtree(folder.damaged / folder.camera(erasure.camera).name, ignore_errors=True)
        known = erasures(folder)
        known[place] = replace(erasure, is_done=True, removes_camera=False)
        write_json(folder.erased, known)


def _erase(
    db: sqlite3.Connection, folder: Folder, camera_id: int, erasure: Erasure, cut_video: CutVideo | None
) -> Iterator[None]:
    runs = _stop_rendering(db, camera_id, erasure)
    for run in runs:
        yield from _erase_originals(db, folder, run, erasure.periods)
        for traces in erasure.traces_in(run.name):
            yield from _erase_video(db, folder, run, traces.period, cut_video, traces.until_us)
        for period in erasure.periods:
            yield from _erase_video(db, folder, run, period, cut_video)
    with transaction(db):
        for run in runs:
            deletion.drop_run_if_empty(db, folder, run)
        deletion.forget_old_losses(db, camera_id)
        for run_id in [None] if erasure.run is None else [run.id for run in runs]:
            for period in erasure.periods:
                activity.erase(db, camera_id, run_id, period)
        for run in runs:
            around = [traces.period for traces in erasure.traces_in(run.name)]
            deletion.forget_activity(db, run, [*around, *(erasure.periods if erasure.run else ())])
    episodes.prune(db, folder, erasure.camera, [*erasure.periods, *(it.period for it in erasure.traces)])
    trash.empty(db, folder)
    if erasure.removes_camera and not runs_in(db, camera_id, ALL_TIME):
        _remove_camera(db, folder, camera_id, erasure.camera)


def _stop_rendering(db: sqlite3.Connection, camera_id: int, erasure: Erasure) -> list[StoredRun]:
    """Withdraw the erased originals and the jobs that may have read them. Returns the runs concerned."""
    query = "SELECT id FROM runs WHERE camera_id = ? AND coalesce(name = ?, true)"
    runs = [StoredRun.load(db, key) for (key,) in db.execute(query, [camera_id, erasure.run]).fetchall()]
    with transaction(db):
        for run in runs:
            deletion.drop_originals(db, run, erasure.periods)
            for period in erasure.periods:  # An engine with a longer memory may have been swayed further.
                query = f"SELECT * FROM clips WHERE {plan.SEEING}"
                for clip in db.execute(query, [camera_id, run.id, *astuple(period)]).fetchall():
                    plan.mark_unplanned(db, run.id, period_of(clip))
            for traces in erasure.traces_in(run.name):
                plan.withdraw(db, _SHOWING, [camera_id, run.id, *astuple(traces.period), traces.until_us])
                next_stamp(db, traces.until_us)  # which a rebuilt index may not have reached
    return runs


def _erase_originals(
    db: sqlite3.Connection, folder: Folder, run: StoredRun, periods: Sequence[TimeRange]
) -> Iterator[None]:
    for (log_id,) in db.execute("SELECT id FROM logs WHERE run_id = ?", [run.id]).fetchall():
        row = db.execute("SELECT * FROM logs WHERE id = ? AND run_id = ?", [log_id, run.id]).fetchone()
        if not row:
            continue
        # A log that damage has left without a chunk may hold any time.
        held = None if row["start_us"] is None else TimeRange(row["start_us"] - 1, row["end_us"])
        if held and not intersection([held], periods):
            continue
        is_all = not held or not without(period_of(row) if period_of(row).duration_us else held, periods)
        if is_all or not _rewrite_log(db, folder, run, row, periods):
            with transaction(db):
                deletion.drop_log(db, run, row)
        trash.empty(db, folder)
        yield


def _rewrite_log(
    db: sqlite3.Connection, folder: Folder, run: StoredRun, row: sqlite3.Row, periods: Sequence[TimeRange]
) -> bool:
    """Put a log without the periods in the place of this one. Returns False if nothing would be left."""
    old_path, redactor = folder.root / row["path"], Redactor(periods, run.offset_us)
    query = (
        "SELECT * FROM chunks WHERE run_id = ? AND start_us BETWEEN ? AND ? AND log_id = ? ORDER BY start_us"
    )
    indexed = db.execute(query, [run.id, row["start_us"], row["end_us"], row["id"]]).fetchall()
    kept: list[tuple[Chunk, log.Record]] = []
    is_changed = False
    for entry in indexed:
        with suppress(EvreelError):  # What cannot be read cannot be cut, so it goes.
            record = log.read(old_path, entry["position"])
            if cut := redactor.cut(chunk := parse_chunk(record.message)):
                kept.append((cut, record if cut == chunk else replace(record, message=seal(cut))))
                is_changed |= cut != chunk
    if not kept or (not is_changed and sum(record.size for _, record in kept) == row["bytes"]):
        return bool(kept)
    number, path = catalog.next_log(db, folder, run)
    trash.add(db, name := folder.relative(path))  # in case of a crash before it has its row
    write_file(path, *(bytes(record) for _, record in kept))
    with transaction(db):
        trash.forget(db)
        held = deletion.drop_chunks(db, run, row)
        log_id, position = catalog.add_log(db, run, number, name, row["opened_us"]), 0
        for chunk, record in kept:
            catalog.add_record(db, run, chunk, record, log_id, position)
            position += record.size
        absent = without(ALL_TIME, (shifted(chunk.period, run.offset_us) for chunk, _ in kept))
        deletion.drop_originals(db, run, intersection(held, absent))
    return True


def _erase_video(
    db: sqlite3.Connection,
    folder: Folder,
    run: StoredRun,
    period: TimeRange,
    cut_video: CutVideo | None,
    until_us: int = ALL_TIME.end_us,
) -> Iterator[None]:
    """Cut a range out of the clips that were queued before `until_us`, and queue those again."""
    query = f"SELECT * FROM clips WHERE {_SHOWING} LIMIT {_CLIPS_AT_ONCE}"
    while rows := db.execute(query, [run.camera_id, run.id, *astuple(period), until_us]).fetchall():
        remains = [
            remainder
            for clip in rows
            for part in without(period_of(clip), [period])
            if cut_video and (remainder := _write_part(db, folder, run, clip, part, cut_video))
        ]
        with transaction(db):
            trash.forget(db)
            for facts, path in remains:
                add_clip(db, folder, run, facts, path)
            for clip in rows:
                deletion.drop_clip(db, run, clip)
                plan.mark_unplanned(db, run.id, period_of(clip))
        trash.empty(db, folder)
        yield


def _write_part(
    db: sqlite3.Connection,
    folder: Folder,
    run: StoredRun,
    clip: sqlite3.Row,
    part: TimeRange,
    cut_video: CutVideo,
) -> tuple[clips.ClipFacts, Path] | None:
    """Write part of a clip as a clip of its own, unless it is damaged."""
    if not (whole := clips.read_verified_facts(source := folder.root / clip["path"])):
        return None
    fps = Fraction(whole.fps)
    first, count = frame_count(replace(whole.period, end_us=part.start_us), fps), frame_count(part, fps)
    facts = replace(
        whole,
        camera=run.camera,
        period=part,
        frames=count,
        keyframe_times=tuple(t_us for t_us in whole.keyframe_times if t_us in part),
        checks=tuple(check for check in whole.checks if check[0] in part),
        activity=tuple(second for second in whole.activity if second[0] * SECOND in part),
        thrift=thrift.joined(((TimeRange(it.start_us, it.end_us), it.bin_us) for it in whole.thrift), part),
    )
    while clips.path_of(folder, facts).exists():
        facts = replace(facts, queued_us=facts.queued_us - 1)
    with suppress(EvreelError):
        video = cut_video(source, slice(first, first + count), fps) if count else b""
        trash.add(db, folder.relative(clips.path_of(folder, facts)))  # in case of a crash before its row
        return facts, clips.write_clip(folder, facts, video)
    return None


def _remove_camera(db: sqlite3.Connection, folder: Folder, camera_id: int, camera: str) -> None:
    with transaction(db):
        for column, ids in ("run_id", "SELECT id FROM runs WHERE camera_id = ?"), ("camera_id", "?"):
            for (table,) in db.execute(_TABLES_WITH, [column]).fetchall():
                db.execute(f"DELETE FROM {table} WHERE {column} IN ({ids})", [camera_id])
        shutil.rmtree(folder.camera(camera), ignore_errors=True)
        db.execute("DELETE FROM cameras WHERE id = ?", [camera_id])
    logger.info("Removed the camera %r", camera)
