"""Deletes old footage, so that each camera keeps a fair share. Originals go only under a limit."""

import sqlite3
from collections.abc import Iterator, Sequence
from itertools import accumulate

from evreel.core.time import TimeRange
from evreel.core.units import format_bytes, format_duration
from evreel.store.edits import deletion
from evreel.store.limits import KINDS, FootageKind, Limit, Limits
from evreel.store.model import period_of
from evreel.store.upkeep.candidates import Candidates, Holdings, Only, Unrendered
from evreel.store.upkeep.deletion_log import DeletionLog
from evreel.store.upkeep.room import Room
from evreel.store.writer import MAX_LOG_BYTES, Store

_LOGS_IN_A_SHARE = 16
_Doomed = list[tuple[sqlite3.Row, str]]
"""Logs and clips, each with the reason for which it goes."""


class Retention:
    """Age counts from arrival at the server, because an edge's clock, or a recording's, may say anything.

    Protected ranges are spared. If the server `renders`, so are originals that wait for it, within bounds.
    """

    def __init__(self, store: Store, limits: Limits, *, renders: bool) -> None:
        self.limits = limits
        self._store, self._candidates = store, Candidates(store, renders=renders)
        self._room = Room(store, limits.keep_free_bytes)
        self._log = DeletionLog()
        self._alarms: list[str] = []
        self._last_room = 0

    @property
    def alarms(self) -> list[str]:
        """Why limits are not being kept."""
        return [*filter(None, [self._room.alarm]), *self._alarms]

    def rest_s(self) -> float:
        """Return how long after one step the next is due."""
        if (room := self._room.free_bytes()) < max(self._room.wanted_bytes, self._store.refused_bytes):
            return 0.2
        return 20 if self.limits == Limits() and room > 0.99 * self._last_room else 2

    def spare_video(self, camera: str, period: TimeRange) -> None:
        self._candidates.spare_video(camera, period)

    def step(self, now_us: int) -> bool:
        """Delete a little, and say whether it did. Raises EvreelError if it cannot tell what is protected."""
        cameras, self._alarms = self._candidates.survey(), []
        self._store.max_log_bytes = self._log_bytes(cameras)
        doomed = [each for kind in KINDS for each in self._beyond_limits(cameras, kind, now_us)]
        room = self._last_room = self._room.free_bytes()
        if doomed := doomed or self._in_the_way(cameras, room, now_us):
            runs = deletion.delete_files(self._store.db, self._store.folder, [row for row, _ in doomed])
            for row, reason in doomed:
                self._log.note(runs[row["run_id"]].camera, row["kind"], reason, period_of(row), row["size"])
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

    def _log_bytes(self, cameras: list[Holdings]) -> int:
        """Return a size for logs that is a small part of any camera's share, since a log goes whole."""
        shared = [self.limits.originals.max_bytes]
        if self.limits.keep_free_bytes:
            held = sum(camera.unprotected_bytes(KINDS) for camera in cameras) + self._room.free_bytes()
            shared += [held - self._room.wanted_bytes]
        shares = [size // max(1, len(cameras)) for size in shared if size and size > 0]
        shares += filter(None, (own.originals.max_bytes for own in self.limits.by_camera.values()))
        return min([MAX_LOG_BYTES, *(share // _LOGS_IN_A_SHARE for share in shares)])

    def _beyond_limits(
        self,
        cameras: list[Holdings],
        kind: FootageKind,
        now_us: int,
        unrendered: Unrendered = Unrendered.NONE,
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
        self, camera: Holdings, kind: FootageKind, age_us: int, now_us: int, unrendered: Unrendered
    ) -> _Doomed:
        def older_than(limit_us: int, only: Only = None) -> _Doomed:
            oldest = self._candidates.oldest(camera, [kind], now_us - limit_us, only=only)
            rows = self._candidates.take(oldest, float("inf"), unrendered)
            return [(row, f"older than {format_duration(limit_us)}") for row in rows]

        if kind == "video" and (episodes_us := self.limits.episodes_max_age_us or 0) > age_us:
            return older_than(episodes_us) or older_than(age_us, "quiet")
        return older_than(age_us)

    def _beyond_size(
        self, cameras: list[Holdings], kind: FootageKind, most: int | None, what: str, unrendered: Unrendered
    ) -> _Doomed:
        if not most:
            return []
        take, oldest = self._candidates.take, self._candidates.oldest
        limit = f"the limit of {format_bytes(most)} on {what}"
        if (protected := sum(camera.protected_bytes[kind] for camera in cameras)) >= most:
            self._alarms.append(f"Protected footage alone exceeds {limit}, so it is not counted.")
            protected = 0
        excess = sum(camera.unprotected_bytes([kind]) for camera in cameras) + protected - most
        for camera, over, share in _over_their_share(cameras, [kind], excess):
            if rows := take(oldest(camera, [kind]), over, unrendered):
                return [(row, f"beyond {limit}") for row in rows]
            # A live camera whose rendering is behind may have twice its share.
            if rows := take(oldest(camera, [kind]), over - share, Unrendered.LIVE):
                return [(row, f"far beyond {limit}, though not yet rendered") for row in rows]
        return []

    def _in_the_way(self, cameras: list[Holdings], room: int, now_us: int) -> _Doomed:
        """Choose what goes for free space: either kind under `keep_free_bytes`, else video that is spare."""
        size = sum(sum(camera.sizes.values()) for camera in cameras)
        protected = size - sum(camera.unprotected_bytes(KINDS) for camera in cameras)
        if (excess := self._room.excess(room, size, protected)) <= 0:
            return []
        take, oldest = self._candidates.take, self._candidates.oldest
        # A file that is being sent can wait for the engine, unless other cameras would wait with it.
        unrendered = Unrendered.ALL if len(cameras) > 1 else Unrendered.LIVE
        if not self.limits.keep_free_bytes:
            for camera in sorted(cameras, key=lambda camera: -camera.sizes["video"]):
                if rows := take(oldest(camera, ["video"], only="spare"), excess):
                    return [(row, "the disk is full, and it can be rendered again") for row in rows]
            overdue = self._beyond_limits(cameras, "originals", now_us, unrendered)
            return [(row, f"{reason}, and the disk is full") for row, reason in overdue]
        is_pressing = room < max(self._room.wanted_bytes / 2, self._store.refused_bytes)
        for camera, over, _ in _over_their_share(cameras, KINDS, excess):
            if rows := take(oldest(camera, KINDS), over):
                return [(row, "to keep the disk free") for row in rows]
            if is_pressing and (rows := take(oldest(camera, KINDS), over, unrendered)):
                return [(row, "to keep the disk free, though not yet rendered") for row in rows]
        return []


def _over_their_share(
    cameras: list[Holdings], kinds: Sequence[FootageKind], excess: float
) -> Iterator[tuple[Holdings, float, float]]:
    """Yield the cameras that are to give up `excess` bytes, largest first, each with how many and its share.

    The share is the one size to which the largest must be cut, so a small camera keeps all that it has.
    """
    by_size = sorted(cameras, key=lambda camera: -camera.unprotected_bytes(kinds))
    sizes = [camera.unprotected_bytes(kinds) for camera in by_size]
    share = max([0, *((total - excess) / count for count, total in enumerate(accumulate(sizes), 1))])
    for camera, size in zip(by_size, sizes, strict=True):
        if size > share:
            yield camera, size - share, share
