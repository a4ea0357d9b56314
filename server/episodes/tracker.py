"""Joins movements into episodes, stores them, and says when each starts and ends."""

import hashlib
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice

from evreel.core.ranges import ALL_TIME, shifted
from evreel.core.time import SECOND, TimeRange
from evreel.server.episodes.detector import Movement
from evreel.store.episodes import MAX_EPISODE_US, Episode, Part, episodes_in, first_start_us, keep
from evreel.store.index import unexamined
from evreel.store.model import StoredRun
from evreel.store.writer import Store

PAUSE_US = 3 * SECOND
"""Motion that resumes within this time is the same episode."""

_PATIENCE_S = 10.0
"""An episode ends if its camera sends nothing for this long."""
_SAVE_EVERY_S = 2.0


@dataclass
class _Open:
    episode: Episode
    heard_s: float
    saved_s: float = 0.0
    saved: Episode | None = None


class Tracker:
    """Runs in the server's loop. `announce` gets a camera and an episode, as that starts and as it ends."""

    def __init__(self, store: Store, announce: Callable[[str, Episode], None]) -> None:
        self._store, self._announce = store, announce
        self._open: dict[str, _Open] = {}
        self.resume()

    def resume(self) -> None:
        """Take up the episodes that are stored as ongoing, as after a restart or a rename."""
        self._open = {
            camera: _Open(episode, time.monotonic())
            for camera in self._store.archive.camera_names()
            for episode in islice(episodes_in(self._store.folder, camera, ALL_TIME, forwards=False), 16)
            if episode.ongoing
        }

    def follow(self, run: StoredRun, period: TimeRange, movements: Iterable[Movement], is_last: bool) -> None:
        """Take what moved in a run's next chunk. A repeat changes nothing."""
        for movement in movements:
            self._extend(run.camera, _part_of(run, movement))
        if current := self._open.get(run.camera):
            current.heard_s = time.monotonic()
            if is_last or period.end_us - current.episode.period.end_us >= PAUSE_US:
                self._end(run.camera)
            elif current.heard_s - current.saved_s > _SAVE_EVERY_S:
                self._save(run.camera, current)

    def is_saved(self, camera: str) -> bool:
        """Say whether all that has moved before the camera is in its files."""
        return not (current := self._open.get(camera)) or current.saved is current.episode

    def save(self) -> None:
        """Save the episodes that go on, as before a rename."""
        for camera, current in self._open.items():
            if not self.is_saved(camera) and camera in self._store.archive.camera_names():
                self._save(camera, current)

    def step(self) -> None:
        """End the episodes of cameras that have stopped sending."""
        for camera, current in list(self._open.items()):
            is_silent = time.monotonic() - current.heard_s > _PATIENCE_S
            if is_silent and not unexamined.has_backlog(self._store.db, camera):
                self._end(camera)

    def _extend(self, camera: str, movement: Part) -> None:
        if camera in self._open and not _belongs(movement, self._open[camera].episode):
            self._end(camera)
        if current := self._open.get(camera):
            current.episode = current.episode.extended(movement)
            return
        period = movement.period
        stored = list(episodes_in(self._store.folder, camera, _with_pause(period)))
        if known := next((each for each in stored if _belongs(movement, each)), None):
            self._open[camera] = _Open(known.extended(movement), time.monotonic())
            return
        mark = hashlib.sha256(camera.encode()).hexdigest()[:6]
        current = _Open(Episode(f"{period.start_us}-{mark}", (movement,), ongoing=True), time.monotonic())
        if kept := self._save(camera, current):
            self._open[camera] = current
            self._announce(camera, kept)

    def _end(self, camera: str) -> None:
        current = self._open.pop(camera)
        was_ongoing, current.episode = current.episode.ongoing, replace(current.episode, ongoing=False)
        kept = self._save(camera, current) if camera in self._store.archive.camera_names() else None
        if was_ongoing:  # even if it has been erased, since whoever heard of its start is waiting
            self._announce(camera, kept or current.episode)

    def _save(self, camera: str, current: _Open) -> Episode | None:
        current.saved_s = time.monotonic()
        kept = keep(self._store.db, self._store.folder, camera, current.episode)
        current.saved = current.episode
        return kept


def _with_pause(period: TimeRange) -> TimeRange:
    return TimeRange(period.start_us - PAUSE_US, period.end_us + PAUSE_US)


def _belongs(movement: Part, episode: Episode) -> bool:
    is_in_time = movement.period.end_us <= first_start_us(episode.id) + MAX_EPISODE_US
    return is_in_time and _with_pause(episode.period).overlap(movement.period) is not None


def _part_of(run: StoredRun, movement: Movement) -> Part:
    period = shifted(movement.period, run.offset_us)
    middle_us = (period.start_us + period.end_us) // 2
    return Part(run.name, period, middle_us, round(movement.strength, 4), movement.box, movement.zones)
