"""Decides how much to delete for the sake of free space, so that a disk that others fill wipes nothing."""

import time

from evreel.core.time import DAY
from evreel.core.units import format_bytes
from evreel.store.files.space import reserve_bytes, room_bytes
from evreel.store.index.connection import set_counter
from evreel.store.index.reading import counter
from evreel.store.writer import Store

_LEAST_SHARE = 0.9
"""Of its usual size. The archive gives up no more than the rest at once."""

_SHRINK_PER_S = 0.1 / 86_400
"""How fast the usual size gives way to a shortage that lasts."""

_NEARLY_FULL = 0.95

_SETTLE_S = 30
"""ZFS and btrfs free space some time after a file is deleted, and no more must go meanwhile."""


class Room:
    """Footage that arrives moves bytes from the free space to the archive, and leaves their sum as it was.

    So a fall in that sum is another program's doing. `alarm` says why `keep_free_bytes` is not being kept.
    """

    def __init__(self, store: Store, keep_free_bytes: int | None) -> None:
        self._store, self._asked = store, keep_free_bytes or 0
        self.alarm: str | None = None
        self.wanted_bytes = self._asked
        """The room that the last call of `excess` was aiming for."""
        self._usual: float = counter(store.db, "usual_bytes")
        self._judged_s = time.monotonic()
        self._expected_room, self._unfreed_bytes, self._settled_s = 0, 0, 0.0

    def free_bytes(self) -> int:
        """Count what was just deleted as free, but only as far as the disk has yet to show it."""
        room = room_bytes(self._store.folder)
        if time.monotonic() < self._settled_s:
            return max(room, min(room + self._unfreed_bytes, self._expected_room))
        return room

    def note_deleted(self, room_before: int, size: int) -> None:
        self._expected_room, self._settled_s = room_before + size, time.monotonic() + _SETTLE_S
        self._unfreed_bytes = self._expected_room - room_bytes(self._store.folder)

    def excess(self, room: int, footage_bytes: int, protected_bytes: int) -> int:
        """Return how many bytes to delete now."""
        folder = self._store.folder
        index_bytes = sum(path.stat().st_size for path in folder.index_files() if path.exists())
        size, fixed = footage_bytes + index_bytes, protected_bytes + index_bytes
        is_reachable = size + room - self._asked > fixed
        asked = self._asked if is_reachable else 0
        least = _LEAST_SHARE * self._judge_usual(size, size + room - asked, is_reachable)
        self.alarm = None
        if size + room - asked < min(least, size):
            self.alarm = (
                "Another program has filled the disk. To spare the footage, it is deleted only slowly."
            )
            asked = 0
        elif self._asked and not is_reachable:
            self.alarm = (
                f"Even deleting all unprotected footage would not leave {format_bytes(self._asked)} free."
                " Footage is deleted only as the disk fills. Lower --keep-free."
            )
        margin = self._store.refused_bytes + min(reserve_bytes(folder) // 4, footage_bytes // 20)
        self.wanted_bytes = max(asked, margin)
        return self.wanted_bytes - room if size + room >= least else 0

    def crowding_cameras(self, now_us: int) -> set[str]:
        """Return the cameras with more than an equal share of a disk that originals have nearly filled."""
        rows = self._store.db.execute("SELECT * FROM cameras").fetchall()
        originals = sum(row["original_bytes"] for row in rows)
        capacity = originals + sum(row["video_bytes"] for row in rows) + max(0, self.free_bytes())
        sending = [row for row in rows if row["received_us"] > now_us - DAY]
        if originals < _NEARLY_FULL * capacity:
            return set()
        return {row["name"] for row in sending if row["original_bytes"] * len(sending) > capacity}

    def _judge_usual(self, size: int, allowed: int, is_reachable: bool) -> float:
        """Return the size that the archive has lately had, and been allowed. It outlives a restart."""
        db, now_s = self._store.db, time.monotonic()
        self._usual = self._usual or size
        if is_reachable and self._asked != counter(db, "keep_free_bytes"):  # a new limit is obeyed at once
            self._usual = min(size, allowed) if self._asked else size
            set_counter(db, "keep_free_bytes", self._asked)
        elif allowed >= self._usual:
            self._usual = min(size, allowed)
        elif is_reachable:
            self._usual = max(allowed, self._usual * (1 - _SHRINK_PER_S * (now_s - self._judged_s)))
        self._judged_s = now_s
        if abs(self._usual - counter(db, "usual_bytes")) > self._usual / 100:
            set_counter(db, "usual_bytes", round(self._usual))
        return self._usual
