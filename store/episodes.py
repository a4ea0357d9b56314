"""Keeps each camera's episodes, in a file for each hour. They hold no picture, and go with their footage."""

import logging
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from pathlib import Path

from evreel.core.errors import EvreelError
from evreel.core.ranges import ALL_TIME, hull, intersection, union
from evreel.core.time import HOUR, SECOND, TimeRange
from evreel.store.files.durable import read_list, write_json
from evreel.store.files.erased import erased_time, erasures
from evreel.store.files.folder import Folder
from evreel.store.files.zones import Box
from evreel.store.index.cameras import camera_id_of
from evreel.store.index.ranges import originals_in, video_in
from evreel.store.model import MAX_CLIP_US, StoredRun

logger = logging.getLogger(__name__)

MAX_EPISODE_US = 600 * SECOND
"""Motion that goes on for longer starts another episode."""

LEAD_US = SECOND
"""How much of the footage on either side of an episode is played, exported and kept with it."""

_PART_US, _PARTS = SECOND, 8
"""A part may be this long, or as long as one of so many in its episode so far."""


@dataclass(frozen=True, slots=True)
class Part:
    """What moved in a short time of one run. At `best_us` it changed the most: `strength`, of the picture.

    It has no `region` if some of its time was erased, since nothing must tell what moved then.
    """

    run: str
    period: TimeRange
    best_us: int
    strength: float = 0
    region: Box | None = None
    zones: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Episode:
    """A stretch of motion. Its `id` opens with the time at which it was first found to start.

    All that is known of it is kept by the part, so that what is said of erased footage can go with it.
    """

    id: str
    parts: tuple[Part, ...]
    ongoing: bool = False

    @property
    def period(self) -> TimeRange:
        return hull([part.period for part in self.parts])

    @property
    def whole(self) -> Part:
        """Its parts, taken together."""
        return _joined(self.parts)

    @property
    def with_lead(self) -> TimeRange:
        return TimeRange(self.period.start_us - LEAD_US, self.period.end_us + LEAD_US)

    def extended(self, new: Part) -> "Episode":
        """Return it with more motion, which cannot move its start before its id's time."""
        if not (period := new.period.overlap(replace(ALL_TIME, start_us=first_start_us(self.id)))):
            return self
        parts, new = list(self.parts), _cut(new, [period])
        longest_us = max(_PART_US, self.period.duration_us // _PARTS)
        for place, part in enumerate(parts):
            if part.run == new.run and part.region and hull([part.period, period]).duration_us <= longest_us:
                parts[place] = _joined([part, new])
                return replace(self, parts=tuple(parts))
        return replace(self, parts=(*parts, new))


def first_start_us(episode_id: str) -> int:
    return int(episode_id.partition("-")[0])


def episodes_in(
    folder: Folder, camera: str, within: TimeRange, *, forwards: bool = True
) -> Iterator[Episode]:
    """Yield the episodes that overlap the range, whole and by their start. Files are read as needed."""
    hours = range((within.start_us - MAX_EPISODE_US) // HOUR, within.end_us // HOUR + 1)
    stored: Sequence[int] = hours
    if len(hours) > 48:
        names = (path.stem for path in _file(folder, camera, 0).parent.glob("*.json"))
        stored = sorted(int(name) for name in names if name.isdecimal() and int(name) in hours)
    order = 1 if forwards else -1
    for hour in stored[::order]:
        yield from (
            each for each in _read(_file(folder, camera, hour))[::order] if each.period.overlap(within)
        )


def eventful_time(folder: Folder, camera: str, within: TimeRange) -> list[TimeRange]:
    """Return the time of the episodes in a range, each with its lead, merged."""
    return union(episode.with_lead for episode in episodes_in(folder, camera, within))


def overlap_test(folder: Folder, camera: str) -> Callable[[TimeRange], bool]:
    """Return a test of whether a clip holds any of an episode. It is quick for clips in time order."""

    @lru_cache(4)
    def around(hour: int) -> list[TimeRange]:
        within = TimeRange(hour * HOUR - LEAD_US, (hour + 1) * HOUR + MAX_CLIP_US + LEAD_US)
        return eventful_time(folder, camera, within)

    return lambda period: any(map(period.overlap, around(period.start_us // HOUR)))


def keep(db: sqlite3.Connection, folder: Folder, camera: str, episode: Episode) -> Episode | None:
    """Store an episode, cut to the footage that is left of it, or delete it. The caller holds the lock."""
    camera_id, period, erased = camera_id_of(db, camera), episode.period, erasures(folder)
    stored = originals_in(db, camera_id, period) + video_in(db, camera_id, period)
    names = {run_id: StoredRun.load(db, run_id).name for run_id, _ in stored}
    parts = []
    for part in episode.parts:
        if left := intersection([part.period], (each for run, each in stored if names[run] == part.run)):
            is_erased = any(map(part.period.overlap, erased_time(erased, camera, part.run)))
            parts.append(_cut(Part(part.run, part.period, left[0].start_us) if is_erased else part, left))
    kept = replace(episode, parts=tuple(parts)) if parts else None
    known = _read(path := _file(folder, camera, first_start_us(episode.id) // HOUR))
    others = [each for each in known if each.id != episode.id]
    if not (now := sorted([*others, *filter(None, [kept])], key=lambda each: each.period)):
        path.unlink(missing_ok=True)
    elif now != known:
        write_json(path, now)
    return kept


def prune(db: sqlite3.Connection, folder: Folder, camera: str, gone: Sequence[TimeRange]) -> None:
    """Cut or delete the episodes of footage that has been deleted."""
    for period in gone:
        for episode in episodes_in(folder, camera, period):
            keep(db, folder, camera, episode)


def _cut(part: Part, left: Sequence[TimeRange]) -> Part:
    best_us = part.best_us if any(part.best_us in each for each in left) else left[0].start_us
    return replace(part, period=hull(left), best_us=best_us)


def _joined(parts: Sequence[Part]) -> Part:
    regions = [part.region for part in parts if part.region]
    return replace(
        max(parts, key=lambda part: part.strength),
        period=hull([part.period for part in parts]),
        region=reduce(Box.joined, regions) if regions else None,
        zones=tuple(sorted({zone for part in parts for zone in part.zones})),
    )


def _file(folder: Folder, camera: str, hour: int) -> Path:
    return folder.camera(camera) / "episodes" / f"{hour}.json"


def _read(path: Path) -> list[Episode]:
    """A damaged file costs its hour's episodes, and must not stop retention or an erasure."""
    try:
        return read_list(path, Episode)
    except EvreelError as error:
        logger.warning("%s", error)
        return []
