"""Joins movements into episodes, stores them, and says when each starts and ends."""

import hashlib
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

from evreel.core.ranges import ALL_TIME, hull, shifted
from evreel.core.recording import Batch
from evreel.core.time import SECOND, TimeRange
from evreel.server.episodes.detector import Detector, Movement
from evreel.store.catalog import Arrival, find_run
from evreel.store.episodes import MAX_EPISODE_US, Episode, Part, episodes_in, first_start_us, keep
from evreel.store.files.zones import watch_of
from evreel.store.index.chunks import headers
from evreel.store.model import StoredRun
from evreel.store.writer import Store
from evreel.transport.chunk import Chunk, parse_chunk
from evreel.transport.codec import decode_events

PAUSE_US = 3 * SECOND
"""Motion that resumes within this time is the same episode."""

_PATIENCE_S = 10.0
"""An episode ends if its camera sends nothing for this long."""
_SAVE_EVERY_S = 2.0
_MOST_RUNS = 64
_SLICE_S = 0.02
_SHARE = 0.05


@dataclass(frozen=True, slots=True)
class _Unseen:
    """Consecutive chunks of one run, on its own clock, in all or none of which something may move."""

    run: str
    period: TimeRange
    moves: bool
    is_last: bool

    def leads_to(self, other: "_Unseen") -> bool:
        return (self.run, self.moves, self.period.end_us) == (other.run, other.moves, other.period.start_us)


@dataclass
class _Open:
    episode: Episode
    heard_s: float
    saved_s: float = 0.0


class Tracker:
    """Runs in the server's loop. `announce` gets a camera and an episode, as that starts and as it ends."""

    def __init__(self, store: Store, announce: Callable[[str, Episode], None]) -> None:
        self._store, self._announce = store, announce
        self._detectors: dict[int, Detector] = {}
        self._open: dict[str, _Open] = {}
        self._unseen: dict[str, deque[_Unseen]] = {}
        self._is_storing, self._rested_s = False, 0.0
        self.resume()

    def resume(self) -> None:
        """Take up the episodes that are stored as ongoing, as after a restart or a rename."""
        self._open = {
            camera: _Open(episode, time.monotonic())
            for camera in self._store.archive.camera_names()
            for episode in islice(episodes_in(self._store.folder, camera, ALL_TIME, forwards=False), 16)
            if episode.ongoing
        }

    @property
    def is_behind(self) -> bool:
        return bool(self._unseen)

    def add(self, arrivals: list[Arrival]) -> None:
        """Note chunks that have been stored, for later steps. A repeat changes nothing."""
        self._is_storing = True
        for arrival in arrivals:
            if (chunk := arrival.chunk).run.original_of:
                continue
            # The index's cheaper measure passes nearly all that moves, and spares the detector quiet time.
            motion = (chunk.thrift and chunk.thrift.motion) or arrival.motion
            part = _Unseen(chunk.run.id, chunk.period, bool(motion and motion.cells), chunk.end is not None)
            waiting = self._unseen.setdefault(chunk.run.camera, deque())
            if waiting and waiting[-1].leads_to(part):
                part = replace(part, period=hull([waiting.pop().period, part.period]))
            waiting.append(part)

    def step(self) -> None:
        """Look at a little of what is new, and end the episodes of cameras that have stopped sending.

        Looking costs several times as much as storing. So while chunks pour in it takes only a share of the
        time, and reads the rest from the disk afterwards. Cameras take turns, so that a live one is not kept
        waiting by another's backlog.
        """
        is_storing, self._is_storing, started_s = self._is_storing, False, time.monotonic()
        if not is_storing or started_s >= self._rested_s:
            while self._unseen and time.monotonic() < started_s + _SLICE_S:
                self._look_at(next(iter(self._unseen)))
            self._rested_s = started_s + (time.monotonic() - started_s) / _SHARE
        for camera, current in list(self._open.items()):
            if camera not in self._unseen and time.monotonic() - current.heard_s > _PATIENCE_S:
                self._end(camera)

    def _look_at(self, camera: str) -> None:
        """Take the camera's next chunk with motion, or its next quiet stretch."""
        waiting = self._unseen.pop(camera)
        part, header = waiting.popleft(), None
        run = find_run(self._store.db, camera, part.run)
        if run and part.moves:
            header = next(headers(self._store.db, run.id, part.period), None)
        if header and header.period.end_us < part.period.end_us:
            waiting.appendleft(replace(part, period=TimeRange(header.period.end_us, part.period.end_us)))
            part = replace(part, period=header.period, is_last=False)
        if waiting:
            self._unseen[camera] = waiting
        if not run:
            return
        if header:
            self._detect(camera, run, parse_chunk(header.message(self._store.folder)))
        if part.is_last:
            self._detectors.pop(run.id, None)
        if current := self._open.get(camera):
            current.heard_s = time.monotonic()
            quiet_us = part.period.end_us + run.offset_us - current.episode.period.end_us
            if part.is_last or quiet_us >= PAUSE_US:
                self._end(camera)
            elif current.heard_s - current.saved_s > _SAVE_EVERY_S:
                self._save(camera, current)

    def _detect(self, camera: str, run: StoredRun, chunk: Chunk) -> None:
        detector = self._detectors.pop(run.id) if run.id in self._detectors else Detector(run.sensor)
        self._detectors[run.id] = detector
        if len(self._detectors) > _MOST_RUNS:
            del self._detectors[next(iter(self._detectors))]
        batch = Batch(chunk.period, decode_events(chunk))
        for movement in detector.add(batch, watch_of(self._store.folder, camera)):
            self._extend(camera, _part_of(run, movement))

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
        return keep(self._store.db, self._store.folder, camera, current.episode)


def _with_pause(period: TimeRange) -> TimeRange:
    return TimeRange(period.start_us - PAUSE_US, period.end_us + PAUSE_US)


def _belongs(movement: Part, episode: Episode) -> bool:
    is_in_time = movement.period.end_us <= first_start_us(episode.id) + MAX_EPISODE_US
    return is_in_time and _with_pause(episode.period).overlap(movement.period) is not None


def _part_of(run: StoredRun, movement: Movement) -> Part:
    period = shifted(movement.period, run.offset_us)
    middle_us = (period.start_us + period.end_us) // 2
    return Part(run.name, period, middle_us, round(movement.strength, 4), movement.box, movement.zones)
