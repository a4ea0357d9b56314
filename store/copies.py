"""Keeps stored footage shown when another run's chunk covers the same time, unless it is a fuller copy.

A copy is recognised by what it shows, since a device can claim anything.
"""

import sqlite3
from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from evreel.core.errors import EvreelError
from evreel.core.events import Events
from evreel.core.ranges import ALL_TIME, shifted
from evreel.core.recording import Keyframe
from evreel.core.sensor import MAX_SIDE
from evreel.core.time import SECOND, TimeRange, now_us
from evreel.store.archive import Archive
from evreel.store.device_requests import requests_of
from evreel.store.files.durable import write_json
from evreel.store.files.folder import Folder
from evreel.store.index.chunks import MAX_REACH_US, footage_in, headers
from evreel.store.index.overlaps import Precedence, add_precedence, overlaps_in, precedences, stacks_in
from evreel.store.index.ranges import runs_in
from evreel.store.model import StoredRun
from evreel.store.originals import StoredRecording
from evreel.transport.chunk import Chunk, parse_chunk
from evreel.transport.codec import decode_events
from evreel.transport.keyframes import KeyframeDecoder
from evreel.transport.requests import PULL

_UNSETTLED_US = 30 * SECOND
"""Two live devices race to deliver each second. The first run wins these, or the picture would alternate."""

_LEAST_SHARED = 0.9
"""The share of their events that two copies must have in the same pixels. Bins move a few between chunks."""

_CELL = 8
_LEAST_SHARED_COARSE = 0.4
"""The share in cells of `_CELL` pixels a side, for events made from coarse counts, which spill around."""

_MOST_DIFFERENCE = 8
"""The mean difference in grey levels between thumbnails of one keyframe."""

_MOST_CHANGE = 40
"""The mean difference between thumbnails of neighbouring keyframes."""


def settle(archive: Archive, db: sqlite3.Connection, run: StoredRun, chunk: Chunk) -> None:
    """Record what is to be shown in a new chunk's time. `archive` must read through `db`."""
    period, folder = shifted(chunk.period, run.offset_us), archive.folder
    if not period.duration_us or runs_in(db, run.camera_id, period).keys() <= {run.id}:
        return
    _mark(folder, run.camera)
    own = [each for each in precedences(folder, run.camera) if each.run == run.name]
    for stack in stacks_in(db, folder, run.camera, run.camera_id, [period]):
        if run.id in stack.shown:
            continue
        shown = [StoredRun.load(db, run_id) for run_id in stack.shown]
        names = tuple(each.name for each in shown)
        goes_on = any(each.period.end_us == stack.period.start_us and each.replaces for each in own)
        is_copy = False
        with suppress(EvreelError):  # what is damaged cannot be compared
            stored = StoredRecording(archive, shown[0], stack.period)
            is_copy = _replaces(db, run, chunk, stored, goes_on)
        if is_copy:
            own.append(Precedence(stack.period, run.name, names))
            add_precedence(folder, run.camera, own[-1])
        elif any(each.period.overlap(stack.period) for each in own) or (
            run.id < shown[0].id and abs(now_us() - period.end_us) > _UNSETTLED_US
        ):
            add_precedence(folder, run.camera, Precedence(stack.period, names[0], names[1:]))


def settle_stored(archive: Archive, db: sqlite3.Connection) -> None:
    """Find the fuller copies of each camera that has no record of them, as in a folder of format 1."""
    for camera_id, camera in db.execute("SELECT id, name FROM cameras").fetchall():
        if archive.folder.shown(camera).exists():
            continue
        if overlaps := overlaps_in(db, archive.folder, camera, camera_id, ALL_TIME):
            _mark(archive.folder, camera)
        for run_id, period in sorted((run_id, stack.period) for stack in overlaps for run_id in stack.hidden):
            for header in headers(db, run_id, period):
                with suppress(EvreelError):
                    settle(
                        archive, db, StoredRun.load(db, run_id), parse_chunk(header.message(archive.folder))
                    )


def _mark(folder: Folder, camera: str) -> None:
    if not folder.shown(camera).exists():
        write_json(folder.shown(camera), [])


def _was_pulled(chunk: Chunk, stored: StoredRecording) -> bool:
    """Say whether the chunk holds originals that the owner asked for, in place of a small version."""
    return chunk.run.original_of == stored.run.name and any(
        asked.request.kind == PULL and stored.period.overlap(asked.request.period or ALL_TIME)
        for asked in requests_of(stored.archive.folder, stored.run.camera)
    )


def _replaces(
    db: sqlite3.Connection, run: StoredRun, chunk: Chunk, stored: StoredRecording, goes_on: bool
) -> bool:
    """Say whether the chunk is a fuller copy of `stored`. A copy that `goes_on` need only be as full."""
    if run.sensor != stored.sensor or footage_in(db, stored.run.id, stored.period) != [stored.period]:
        return False
    old = [parse_chunk(message) for message in stored.messages()]
    batches, period = list(stored), shifted(stored.period, -run.offset_us)
    old_events, events = Events.join([batch.events for batch in batches]), decode_events(chunk).during(period)
    decoded = filter(None, map(KeyframeDecoder(chunk.run.keyframe_size).decode, chunk.keyframes))
    keyframes = [replace(each, t_us=each.t_us + run.offset_us) for each in decoded if each.t_us in period]
    known = {keyframe.t_us: keyframe for batch in batches for keyframe in batch.keyframes}
    is_thrifty = any(each.thrift for each in old)
    was_pulled = is_thrifty and _was_pulled(chunk, stored)
    # Thrift's video may have frames that the originals, with all their events, do without.
    lacks_keyframes = len(keyframes) < len(known) and not was_pulled
    if chunk.thrift or chunk.bin_us > min(each.bin_us for each in old) or lacks_keyframes:
        return False
    is_fuller = (
        is_thrifty
        or chunk.bin_us < max(each.bin_us for each in old)
        or len(keyframes) > len(known)
        or _keyframe_bytes([chunk]) > _keyframe_bytes(old)
    )
    if is_thrifty:
        has_events = was_pulled or _holds(events, old_events, _CELL, _LEAST_SHARED_COARSE)
    else:
        has_events = _holds(events, old_events) and _holds(old_events, events)
    resemblances = (_resembles(db, each, stored, known) for each in keyframes)
    return (is_fuller or goes_on) and has_events and all(resemblances)


def _keyframe_bytes(chunks: list[Chunk]) -> int:
    return sum(len(keyframe.image) for chunk in chunks for keyframe in chunk.keyframes)


def _holds(whole: Events, part: Events, cell: int = 1, share: float = _LEAST_SHARED) -> bool:
    """Say whether `whole` has an event in the same cell for this share of the events of `part`."""
    cells = [events.y.astype(np.intp) // cell * MAX_SIDE + events.x // cell for events in (whole, part)]
    (found, counts), (wanted, needed) = (np.unique(each, return_counts=True) for each in cells)
    _, here, there = np.intersect1d(found, wanted, assume_unique=True, return_indices=True)
    return bool(np.minimum(counts[here], needed[there]).sum() >= share * len(part))


def _resembles(
    db: sqlite3.Connection, keyframe: Keyframe, stored: StoredRecording, known: dict[int, Keyframe]
) -> bool:
    """Compare a keyframe with the stored run's of the same instant, or else with those on either side.

    `known` has the stored keyframes that have been decoded, by their times, and gains any more.
    """
    if same := known.get(keyframe.t_us):
        return bool(np.abs(_thumbnail(same) - _thumbnail(keyframe)).mean() <= _MOST_DIFFERENCE)
    near = headers(db, stored.run.id, TimeRange.around(keyframe.t_us, 2 * MAX_REACH_US))
    times = [t_us for header in near for t_us in header.keyframe_times]
    place = bisect_left(times, keyframe.t_us)
    neighbours = times[max(0, place - 1) : place + 1]
    for t_us in set(neighbours) - known.keys():
        for each in replace(stored, period=TimeRange(t_us, t_us + 1)).keyframes():
            known[t_us] = each
    found = (known[t_us] for t_us in neighbours if t_us in known)
    differences = (np.abs(_thumbnail(each) - _thumbnail(keyframe)).mean() for each in found)
    # Footage with no keyframe near has no picture to lose.
    return bool(min(differences, default=0) <= _MOST_CHANGE)


def _thumbnail(keyframe: Keyframe) -> NDArray[np.float64]:
    bands = np.array_split(keyframe.image, min(8, *keyframe.image.shape[:2]))
    return np.array([[cell.mean() for cell in np.array_split(band, len(bands), axis=1)] for band in bands])
