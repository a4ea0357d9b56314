"""Finds what retention may delete, oldest first: not what is protected, nor what rendering still needs."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from heapq import merge
from typing import Literal

from evreel.core.ranges import union
from evreel.core.segment import KEYFRAME_PATIENCE_US
from evreel.core.time import TimeRange
from evreel.store import episodes
from evreel.store.files.protection import Protection, protections
from evreel.store.index.chunks import footage_in
from evreel.store.jobs import plan
from evreel.store.limits import KINDS, FootageKind
from evreel.store.model import IS_FAILED, MAX_CLIP_US, period_of
from evreel.store.writer import Store

_FILES_AT_ONCE = 64
"""Ingest waits for a pass."""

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


Only = Literal["spare", "quiet"] | None
"""Which clips may go: those that can be rendered again, or those that hold no episode."""


class Unrendered(Enum):
    """Which of the originals that wait to be rendered may go."""

    NONE = auto()
    LIVE = auto()
    ALL = auto()


@dataclass(slots=True)
class Holdings:
    """A camera's sizes and protected ranges. Files that arrived before `skip_us` are known to be spared."""

    id: int
    name: str
    protected: list[TimeRange]
    protected_bytes: dict[FootageKind, int] = field(default_factory=dict)
    skip_us: dict[tuple[FootageKind, Only], int] = field(default_factory=dict)
    sizes: dict[FootageKind, int] = field(default_factory=dict)

    def unprotected_bytes(self, kinds: Iterable[FootageKind]) -> int:
        return sum(max(0, self.sizes[kind] - self.protected_bytes[kind]) for kind in kinds)


class Candidates:
    """If the server `renders`, originals that wait for it are spared unless a caller says otherwise."""

    def __init__(self, store: Store, *, renders: bool) -> None:
        self._store, self._db, self._renders = store, store.db, renders
        self._cameras: dict[tuple[int, str], Holdings] = {}
        self._protected: list[Protection] = []
        self._rescan_s = 0.0
        self._asked_for: list[tuple[str, TimeRange, float]] = []

    def spare_video(self, camera: str, period: TimeRange) -> None:
        """Keep for a while the video that someone has had rendered again."""
        self._asked_for.append((camera, period, time.monotonic() + _RESCAN_S))

    def survey(self) -> list[Holdings]:
        """Return what each camera holds. Raises EvreelError if it cannot tell what is protected."""
        protected, now_s = protections(self._store.folder), time.monotonic()
        if protected != self._protected or now_s > self._rescan_s:
            self._protected, self._cameras, self._rescan_s = protected, {}, now_s + _RESCAN_S
        self._asked_for = [each for each in self._asked_for if now_s < each[2]]
        cameras = []
        for row in self._db.execute("SELECT * FROM cameras").fetchall():
            periods = union(kept.period for kept in protected if kept.camera == row["name"])
            key = row["id"], row["name"]
            cameras.append(camera := self._cameras.setdefault(key, Holdings(*key, periods)))
            sizes: dict[FootageKind, int] = {"originals": row["original_bytes"], "video": row["video_bytes"]}
            for kind in KINDS:
                known = camera.protected_bytes.get(kind)
                if known is None or (sizes != camera.sizes and known < _CHEAP_BYTES):
                    camera.protected_bytes[kind] = self._protected_bytes(camera, kind)
            camera.sizes = sizes
        return cameras

    def _protected_bytes(self, camera: Holdings, kind: FootageKind) -> int:
        sizes: dict[int, int] = {}
        for period in camera.protected:
            sizes.update(
                self._db.execute(_PROTECTED_SIZES[kind], [camera.id, period.start_us, period.end_us])
            )
        return sum(sizes.values())

    def take(
        self, rows: Iterable[sqlite3.Row], excess: float, unrendered: Unrendered = Unrendered.NONE
    ) -> list[sqlite3.Row]:
        """Return the first of the files, up to `excess` bytes and as many as one pass deletes."""
        taken: list[sqlite3.Row] = []
        for row in rows:
            if len(taken) == _FILES_AT_ONCE or excess <= 0:
                break
            if row["kind"] == "video" or not self._is_needed(row, unrendered):
                taken.append(row)
                excess -= row["size"]
        return taken

    def oldest(
        self, camera: Holdings, kinds: Sequence[FootageKind], before_us: int = 2**62, *, only: Only = None
    ) -> Iterator[sqlite3.Row]:
        """Yield the camera's unprotected files, oldest first."""
        is_eventful = episodes.overlap_test(self._store.folder, camera.name)

        def may_go(row: sqlite3.Row) -> bool:
            if any(map(period_of(row).overlap, camera.protected)):
                return False
            return (
                self._is_spare(camera, row) if only == "spare" else not (only and is_eventful(period_of(row)))
            )

        def of_kind(kind: FootageKind) -> Iterator[sqlite3.Row]:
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

    def _is_spare(self, camera: Holdings, clip: sqlite3.Row) -> bool:
        period = period_of(clip)
        is_asked_for = any(
            name == camera.name and asked.overlap(period) for name, asked, _ in self._asked_for
        )
        return not is_asked_for and footage_in(self._db, clip["run_id"], period) == [period]

    def _is_needed(self, log: sqlite3.Row, unrendered: Unrendered) -> bool:
        may_go = unrendered is Unrendered.ALL or (unrendered is Unrendered.LIVE and log["is_live"])
        if may_go or not self._renders:
            return False
        waiting = self._db.execute(
            f"SELECT 1 FROM jobs WHERE {plan.SEEING} AND NOT ({IS_FAILED} AND rerender_id IS NOT NULL)"
            " UNION ALL SELECT 1 FROM unplanned WHERE run_id = ?2 AND end_us > ?3 AND start_us < ?4 + ?5",
            [log["camera_id"], log["run_id"], log["start_us"], log["end_us"], KEYFRAME_PATIENCE_US],
        )
        return waiting.fetchone() is not None
