"""Decides which waiting job goes next."""

import sqlite3
import time
from collections import Counter, deque
from dataclasses import dataclass

from evreel.core.engine_options import EngineOptions
from evreel.core.time import TimeRange
from evreel.store.model import MAX_CLIP_US

_MOST_PRIORITY_RANGES = 16
_PRIORITY_S = 600
"""How long a range stays ahead after it was last asked for."""

_PRIORITY_IN_A_ROW = 15
"""After this many, one job goes by the usual order, so that no amount of asking stops the rest."""

_USUAL_COST_S = 1.0


_WAITING = (
    "SELECT id FROM jobs INDEXED BY jobs_by_state"
    " WHERE state = 'waiting' AND engine = ? AND options = ? AND camera_id = ?"
)


@dataclass(frozen=True, slots=True)
class _PriorityRange:
    camera: str | None
    period: TimeRange
    until_s: float


class FairQueue:
    """Ranges that someone has asked for go first. Otherwise cameras get equal shares of the workers' time.

    A camera's turns go to its oldest and its newest job alternately, so neither its backlog nor its live
    footage waits for the other.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._priority_ranges: deque[_PriorityRange] = deque(maxlen=_MOST_PRIORITY_RANGES)
        self._priority_in_a_row: Counter[EngineOptions] = Counter()
        self._turns: Counter[tuple[EngineOptions, int]] = Counter()
        self._cost_s: dict[tuple[EngineOptions, int], float] = {}
        # Start-time fair queueing: a camera is due once the model's clock reaches the time it has used.
        self._clock_s: dict[EngineOptions, float] = {}
        self._due_s: dict[tuple[EngineOptions, int], float] = {}

    def hurry(self, camera: str | None, period: TimeRange) -> None:
        """Any thread may call this."""
        self._priority_ranges.appendleft(_PriorityRange(camera, period, time.monotonic() + _PRIORITY_S))

    def note_cost(self, model: EngineOptions, camera_id: int, cost_s: float) -> None:
        """Note how long a job took, which is what the camera's next one is charged."""
        self._cost_s[model, camera_id] = cost_s

    def next_job(self, model: EngineOptions) -> int | None:
        if not self._first("SELECT id FROM jobs WHERE state = 'waiting'"):
            return None
        cameras = dict(self._db.execute("SELECT id, name FROM cameras").fetchall())
        waiting = {key: name for key, name in cameras.items() if self._first(_WAITING, *model.stored, key)}
        if not waiting:
            return None
        if self._priority_in_a_row[model] < _PRIORITY_IN_A_ROW and (
            job_id := self._with_priority(model, waiting)
        ):
            self._priority_in_a_row[model] += 1
            return job_id
        self._priority_in_a_row[model] = 0
        clock_s = self._clock_s.get(model, 0)
        due_s, camera_id = min((max(clock_s, self._due_s.get((model, key), 0)), key) for key in waiting)
        self._clock_s[model] = due_s
        self._due_s[model, camera_id] = due_s + self._cost_s.get((model, camera_id), _USUAL_COST_S)
        self._turns[model, camera_id] += 1
        oldest = self._first(f"{_WAITING} ORDER BY start_us", *model.stored, camera_id)
        if self._turns[model, camera_id] % 2:
            return oldest
        return (
            self._first(f"{_WAITING} AND failures = 0 ORDER BY start_us DESC", *model.stored, camera_id)
            or oldest
        )

    def _with_priority(self, model: EngineOptions, cameras: dict[int, str]) -> int | None:
        query = f"{_WAITING} AND start_us > ? AND start_us < ? AND end_us > ? ORDER BY start_us"
        for wanted in (
            wanted for wanted in self._priority_ranges.copy() if time.monotonic() < wanted.until_s
        ):
            bounds = wanted.period.start_us - MAX_CLIP_US, wanted.period.end_us, wanted.period.start_us
            for camera_id, name in cameras.items():
                if wanted.camera in (None, name) and (
                    job_id := self._first(query, *model.stored, camera_id, *bounds)
                ):
                    return job_id
        return None

    def _first(self, query: str, *values: object) -> int | None:
        row = self._db.execute(f"{query} LIMIT 1", values).fetchone()
        return int(row[0]) if row else None
