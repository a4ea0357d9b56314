"""Finds the video around a range that engines may have drawn from the originals in it."""

import json
import sqlite3

from evreel.core.segment import KEYFRAME_PATIENCE_US, MARGIN_US
from evreel.core.time import SECOND, TimeRange
from evreel.store.files.folder import Folder
from evreel.store.files.rigs import frame_camera_at
from evreel.store.index.chunks import OLDEST_KEYFRAME_US, headers
from evreel.store.index.ranges import clips_in
from evreel.store.model import MAX_CLIP_US, StoredRun

_MEMORY_US = 2 * SECOND
"""A segment is drawn with the help of the keyframes and events of so long before it."""


def drawn_from(db: sqlite3.Connection, folder: Folder, run: StoredRun, period: TimeRange) -> TimeRange:
    """Widen a range to the keyframe before it, and to the first that is drawn with no memory of it."""
    camera = frame_camera_at(folder, run, period.start_us)
    margin_us = MARGIN_US + abs(camera.shift_us if camera else 0)
    start_us, end_us = period.start_us - margin_us, period.end_us + margin_us + _MEMORY_US
    before = _keyframe_times(db, run, TimeRange(start_us - KEYFRAME_PATIENCE_US - SECOND, start_us + 1))
    start_us = max(before, default=start_us // SECOND * SECOND)
    # A keyframe makes the picture until the next, even one that is long overdue.
    if last := _keyframe_times(db, run, TimeRange(end_us - OLDEST_KEYFRAME_US, end_us)):
        followed = TimeRange(end_us, max(last) + OLDEST_KEYFRAME_US + MAX_CLIP_US)
        return TimeRange(start_us, min(_keyframe_times(db, run, followed), default=followed.end_us))
    return TimeRange(start_us, -(-end_us // SECOND) * SECOND)


def _keyframe_times(db: sqlite3.Connection, run: StoredRun, within: TimeRange) -> list[int]:
    """Ask the clips too, since they may have outlived their originals."""
    lists = [header.keyframe_times for header in headers(db, run.id, within)]
    lists += [json.loads(clip["keyframes"]) for clip in clips_in(db, run.camera_id, within, run.id)]
    return [t_us for times in lists for t_us in times if t_us in within]
