"""Deletes old footage, so that each camera keeps a fair share. Originals go only under a limit."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from heapq import merge
from itertools import accumulate
from typing import Literal

from evreel.core.ranges import union
from evreel.core.segment import KEYFRAME_PATIENCE_US
from evreel.core.time import TimeRange
from evreel.core.units import format_bytes, format_duration
from evreel.store import episodes
from evreel.store.edits import deletion
from evreel.store.files import trash
from evreel.store.files.protection import Protection, protections
from evreel.store.index.chunks import footage_in
from evreel.store.index.connection import transaction
from evreel.store.jobs import deleted, plan
from evreel.store.model import IS_FAILED, MAX_CLIP_US, StoredRun, period_of
from evreel.store.status import KINDS, Kind, Limit, Limits
from evreel.store.upkeep.deletion_log import DeletionLog
from evreel.store.upkeep.room import Room
from evreel.store.writer import MAX_LOG_BYTES, Store

_FILES_AT_ONCE = 64
"""Ingest waits for a pass."""

_LOGS_IN_A_SHARE = 16
_RESCAN_S = 600

_CHEAP_BYTES = 10**9
"""Protected footage is summed whenever a camera grows, until there is this much. Then only at a rescan."""

_OLDEST_FIRST = {
    "originals": "SELECT 'originals' AS kind, logs.*, logs.original_bytes AS size, camera_id, is_live"
    " FROM logs INDEXED BY logs_by_age CROSS JOIN runs ON runs.id = run_id"
    " WHERE camera_id = ? AND received_us >= ? AND received_us < ? AND start_us IS NOT NULL"
    " ORDER BY received_us, logs.id",
    "video": "SELECT 'video' AS kind, *, bytes AS size FROM clips INDEXED BY clips_of_camera_by_age"
    " WHERE camera_id = ? AND received_us >= ? AND received_us < ? ORDER BY received_us, start_us",
}

_PROTECTED_SIZES = {
    "originals": "SELECT logs.id, logs.original_bytes FROM logs JOIN runs ON runs.id = run_id"
    " WHERE camera_id = ? AND logs.end_us > ? AND start_us < ?",
    "video": f"SELECT id, bytes FROM clips WHERE camera_id = ?1 AND start_us > ?2 - {MAX_CLIP_US}"
    " AND end_us > ?2 AND start_us < ?3",
}


_Only = Literal["spare", "quiet"] | None
"""Which clips may go: those that can be rendered again, or those that hold no episode."""


class _Unrendered(Enum):
    """Which of the originals that wait to be rendered may go."""

    NONE = auto()
    LIVE = auto()
    ALL = auto()


@dataclass(slots=True)
class _Camera:
    """A camera's sizes and protected ranges. Files that arrived before `skip_us` are known to be spared."""

    id: int
    name: str
    protected: list[TimeRange]
    protected_bytes: dict[Kind, int] = field(default_factory=dict)
    skip_us: dict[tuple[Kind, _Only], int] = field(default_factory=dict)
    sizes: dict[Kind, int] = field(default_factory=dict)

    def unprotected_bytes(self, kinds: Iterable[Kind]) -> int:
        return sum(max(0, self.sizes[kind] - self.protected_bytes[kind]) for kind in kinds)


_Doomed = list[tuple[sqlite3.Row, str]]
"""Logs and clips, each with the reason for which it goes."""


class Retention:
    """Age counts from arrival at the server, because an edge's clock, or a recording's, may say anything.

    Protected ranges are spared. If the server `renders`, so are originals that wait for it, within bounds.
    """

    def __init__(self, store: Store, limits: Limits, *, renders: bool) -> None:
        self.limits = limits
        self._store, self._db, self._renders = store, store.db, renders
        self._room = Room(store, limits.keep_free_bytes)
        self._log = DeletionLog()
        self._alarms: list[str] = []
        self._cameras: dict[tuple[int, str], _Camera] = {}
        self._protected: list[Protection] = []
        self._rescan_s = 0.0
        self._asked_for: list[tuple[str, TimeRange, float]] = []

    @property
    def alarms(self) -> list[str]:
        """Why limits are not being kept."""
        return [*filter(None, [self._room.alarm]), *self._alarms]

    @property
    def is_short_of_room(self) -> bool:
        return self._room.free_bytes() < max(self._room.wanted_bytes, self._store.refused_bytes)

    def spare_video(self, camera: str, period: TimeRange) -> None:
        """Keep for a while the video that someone has had rendered again."""
        self._asked_for.append((camera, period, time.monotonic() + _RESCAN_S))

    def step(self, now_us: int) -> bool:
        """Delete a little, and say whether it did. Raises EvreelError if it cannot tell what is protected."""
        cameras, self._alarms = self._survey(), []
        doomed = [each for kind in KINDS for each in self._beyond_limits(cameras, kind, now_us)]
        room = self._room.free_bytes()
        if doomed := doomed or self._in_the_way(cameras, room, now_us):
            self._delete(doomed)
            self._room.note_deleted(room, sum(row["size"] for row, _ in doomed))
        self._hold_back(now_us)
        self._log.flush()
        return bool(doomed)

    def close(self) -> None:
        self._log.flush(everything=True)

    def _hold_back(self, now_us: int) -> None:
        """Where no limit deletes originals, keep the last of the disk for the cameras that have the least."""
        limits = [self.limits, *self.limits.by_camera.values()]
        is_limited = self.limits.keep_free_bytes or any(each.originals != Limit() for each in limits)
        self._store.held_back = set() if is_limited else self._room.crowding_cameras(now_us)
        self._alarms += [
            f"The disk is nearly full, and {name!r} has more than its share. Its chunks wait on its device."
            for name in sorted(self._store.held_back)
        ]

    def _survey(self) -> list[_Camera]:
        protected, now_s = protections(self._store.folder), time.monotonic()
        if protected != self._protected or now_s > self._rescan_s:
            self._protected, self._cameras, self._rescan_s = protected, {}, now_s + _RESCAN_S
        self._asked_for = [each for each in self._asked_for if now_s < each[2]]
        cameras = []
        for row in self._db.execute("SELECT * FROM cameras").fetchall():
            periods = union(kept.period for kept in protected if kept.camera == row["name"])
            key = row["id"], row["name"]
            cameras.append(camera := self._cameras.setdefault(key, _Camera(*key, periods)))
            sizes: dict[Kind, int] = {"originals": row["original_bytes"], "video": row["video_bytes"]}
            for kind in KINDS:
                known = camera.protected_bytes.get(kind)
                if known is None or (sizes != camera.sizes and known < _CHEAP_BYTES):
                    camera.protected_bytes[kind] = self._protected_bytes(camera, kind)
            camera.sizes = sizes
        self._store.max_log_bytes = self._log_bytes(cameras)
        return cameras

    def _protected_bytes(self, camera: _Camera, kind: Kind) -> int:
        sizes: dict[int, int] = {}
        for period in camera.protected:
            sizes.update(
                self._db.execute(_PROTECTED_SIZES[kind], [camera.id, period.start_us, period.end_us])
            )
        return sum(sizes.values())

    def _log_bytes(self, cameras: list[_Camera]) -> int:
        """Return a size for logs that is a small part of any camera's share, since a log goes whole."""
        shared = [self.limits.originals.max_bytes]
        if self.limits.keep_free_bytes:
            held = sum(camera.unprotected_bytes(KINDS) for camera in cameras) + self._room.free_bytes()
            shared += [held - self._room.wanted_bytes]
        shares = [size // max(1, len(cameras)) for size in shared if size and size > 0]
        shares += filter(None, (own.originals.max_bytes for own in self.limits.by_camera.values()))
        return min([MAX_LOG_BYTES, *(share // _LOGS_IN_A_SHARE for share in shares)])

    def _beyond_limits(
        self, cameras: list[_Camera], kind: Kind, now_us: int, unrendered: _Unrendered = _Unrendered.NONE
    ) -> _Doomed:
        doomed: _Doomed = []
        for camera in cameras:
            if age_us := self.limits.max_age_us(camera.name, kind):
                doomed += self._expired(camera, kind, age_us, now_us, unrendered)
        for camera in cameras:
            own = self.limits.of_camera(camera.name).of(kind).max_bytes
            doomed = doomed or self._beyond_size(
                [camera], kind, own, f"{kind} of {camera.name!r}", unrendered
            )
        return doomed or self._beyond_size(cameras, kind, self.limits.of(kind).max_bytes, kind, unrendered)

    def _expired(
        self, camera: _Camera, kind: Kind, age_us: int, now_us: int, unrendered: _Unrendered
    ) -> _Doomed:
        def older_than(limit_us: int, only: _Only = None) -> _Doomed:
            rows = self._take(
                self._oldest(camera, [kind], now_us - limit_us, only=only), float("inf"), unrendered
            )
            return [(row, f"older than {format_duration(limit_us)}") for row in rows]

        if kind == "video" and (episodes_us := self.limits.episodes_max_age_us or 0) > age_us:
            return older_than(episodes_us) or older_than(age_us, "quiet")
        return older_than(age_us)

    def _beyond_size(
        self, cameras: list[_Camera], kind: Kind, most: int | None, what: str, unrendered: _Unrendered
    ) -> _Doomed:
        if not most:
            return []
        limit = f"the limit of {format_bytes(most)} on {what}"
        if (protected := sum(camera.protected_bytes[kind] for camera in cameras)) >= most:
            self._alarms.append(f"Protected footage alone exceeds {limit}, so it is not counted.")
            protected = 0
        excess = sum(camera.unprotected_bytes([kind]) for camera in cameras) + protected - most
        for camera, over, share in _over_their_share(cameras, [kind], excess):
            if rows := self._take(self._oldest(camera, [kind]), over, unrendered):
                return [(row, f"beyond {limit}") for row in rows]
            # A live camera whose rendering is behind may have twice its share.
            if rows := self._take(self._oldest(camera, [kind]), over - share, _Unrendered.LIVE):
                return [(row, f"far beyond {limit}, though not yet rendered") for row in rows]
        return []

    def _in_the_way(self, cameras: list[_Camera], room: int, now_us: int) -> _Doomed:
        """Choose what goes for free space: either kind under `keep_free_bytes`, else video that is spare."""
        size = sum(sum(camera.sizes.values()) for camera in cameras)
        protected = size - sum(camera.unprotected_bytes(KINDS) for camera in cameras)
        if (excess := self._room.excess(room, size, protected)) <= 0:
            return []
        # A file that is being sent can wait for the engine, unless other cameras would wait with it.
        unrendered = _Unrendered.ALL if len(cameras) > 1 else _Unrendered.LIVE
        if not self.limits.keep_free_bytes:
            for camera in sorted(cameras, key=lambda camera: -camera.sizes["video"]):
                if rows := self._take(self._oldest(camera, ["video"], only="spare"), excess):
                    return [(row, "the disk is full, and it can be rendered again") for row in rows]
            overdue = self._beyond_limits(cameras, "originals", now_us, unrendered)
            return [(row, f"{reason}, and the disk is full") for row, reason in overdue]
        is_pressing = room < max(self._room.wanted_bytes / 2, self._store.refused_bytes)
        for camera, over, _ in _over_their_share(cameras, KINDS, excess):
            if rows := self._take(self._oldest(camera, KINDS), over):
                return [(row, "to keep the disk free") for row in rows]
            if is_pressing and (rows := self._take(self._oldest(camera, KINDS), over, unrendered)):
                return [(row, "to keep the disk free, though not yet rendered") for row in rows]
        return []

    def _take(
        self, rows: Iterable[sqlite3.Row], excess: float, unrendered: _Unrendered = _Unrendered.NONE
    ) -> list[sqlite3.Row]:
        taken: list[sqlite3.Row] = []
        for row in rows:
            if len(taken) == _FILES_AT_ONCE or excess <= 0:
                break
            if row["kind"] == "video" or not self._is_needed(row, unrendered):
                taken.append(row)
                excess -= row["size"]
        return taken

    def _oldest(
        self, camera: _Camera, kinds: Sequence[Kind], before_us: int = 2**62, *, only: _Only = None
    ) -> Iterator[sqlite3.Row]:
        """Yield the camera's unprotected files, oldest first."""
        is_eventful = episodes.overlap_test(self._store.folder, camera.name)

        def may_go(row: sqlite3.Row) -> bool:
            if any(map(period_of(row).overlap, camera.protected)):
                return False
            return (
                self._is_spare(camera, row) if only == "spare" else not (only and is_eventful(period_of(row)))
            )

        def of_kind(kind: Kind) -> Iterator[sqlite3.Row]:
            is_leading, key = True, (kind, only)
            for row in self._db.execute(
                _OLDEST_FIRST[kind], [camera.id, camera.skip_us.get(key, 0), before_us]
            ):
                if may_go(row):
                    is_leading = False
                    yield row
                elif is_leading:
                    camera.skip_us[key] = row["received_us"]

        return merge(*map(of_kind, kinds), key=lambda row: row["received_us"])

    def _is_spare(self, camera: _Camera, clip: sqlite3.Row) -> bool:
        period = period_of(clip)
        is_asked_for = any(
            name == camera.name and asked.overlap(period) for name, asked, _ in self._asked_for
        )
        return not is_asked_for and footage_in(self._db, clip["run_id"], period) == [period]

    def _is_needed(self, log: sqlite3.Row, unrendered: _Unrendered) -> bool:
        may_go = unrendered is _Unrendered.ALL or (unrendered is _Unrendered.LIVE and log["is_live"])
        if may_go or not self._renders:
            return False
        waiting = self._db.execute(
            f"SELECT 1 FROM jobs WHERE {plan.SEEING} AND NOT ({IS_FAILED} AND rerender_id IS NOT NULL)"
            " UNION ALL SELECT 1 FROM unplanned WHERE run_id = ?2 AND end_us > ?3 AND start_us < ?4 + ?5",
            [log["camera_id"], log["run_id"], log["start_us"], log["end_us"], KEYFRAME_PATIENCE_US],
        )
        return waiting.fetchone() is not None

    def _delete(self, doomed: _Doomed) -> None:
        db, folder = self._db, self._store.folder
        runs = {row["run_id"]: StoredRun.load(db, row["run_id"]) for row, _ in doomed}
        gone: dict[tuple[int, str], list[TimeRange]] = defaultdict(list)
        of_run: dict[int, list[TimeRange]] = defaultdict(list)
        with transaction(db):
            for row, _ in doomed:
                run = runs[row["run_id"]]
                drop = deletion.drop_clip if row["kind"] == "video" else deletion.drop_log
                gone[run.camera_id, run.camera] += (periods := drop(db, run, row))
                of_run[run.id] += periods
            for run in runs.values():
                deletion.drop_run_if_empty(db, folder, run)
                deletion.forget_activity(db, run, of_run[run.id])
            for (camera_id, camera), periods in gone.items():
                deletion.forget_old_losses(db, camera_id)
                deleted.add(db, folder, camera, union(periods))
        trash.empty(db, folder)
        for (_, camera), periods in gone.items():
            episodes.prune(db, folder, camera, union(periods))
        for row, reason in doomed:
            self._log.note(runs[row["run_id"]].camera, row["kind"], reason, period_of(row), row["size"])


def _over_their_share(
    cameras: list[_Camera], kinds: Sequence[Kind], excess: float
) -> Iterator[tuple[_Camera, float, float]]:
    """Yield the cameras that are to give up `excess` bytes, largest first, each with how many and its share.

    The share is the one size to which the largest must be cut, so a small camera keeps all that it has.
    """
    by_size = sorted(cameras, key=lambda camera: -camera.unprotected_bytes(kinds))
    sizes = [camera.unprotected_bytes(kinds) for camera in by_size]
    share = max([0, *((total - excess) / count for count, total in enumerate(accumulate(sizes), 1))])
    for camera, size in zip(by_size, sizes, strict=True):
        if size > share:
            yield camera, size - share, share
