"""Measures how fast each camera is rendered, and says when its live footage must be hurried."""

from collections import deque
from dataclasses import dataclass, field

from evreel.core.time import SECOND
from evreel.store.jobs.queue import Job

_FADE = 0.9
"""A camera's speed is that of about its last ten jobs."""
_LIVE_US = 600 * SECOND
"""Older footage is a backlog or a recording, which may take its time."""
_LONGEST_WAIT_US = 5 * SECOND
_MOST_LOAD = 0.8
"""Below this the workers catch up without hurrying. Once begun, hurrying goes on until they have."""


@dataclass
class _Effort:
    footage_s: float = 0.0
    cost_s: float = 0.0
    newest_us: int = 0
    is_hurried: bool = False
    waits_us: deque[int] = field(default_factory=lambda: deque(maxlen=2))
    """A camera's turns go to its oldest and its newest job alternately, so one of two shows its delay."""


class LagJudge:
    """For the jobs of one group of `workers`."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._efforts: dict[str, _Effort] = {}

    def speed_of(self, camera: str) -> float | None:
        """Return the seconds of the camera's footage that one worker renders in a second."""
        effort = self._efforts.get(camera)
        return float(f"{effort.footage_s / effort.cost_s:.3g}") if effort and effort.cost_s else None

    def begin(self, job: Job, now_us: int) -> bool:
        """Note that a job begins. Return whether to hurry it: it is live, and the workers cannot keep up."""
        effort = self._efforts.setdefault(job.run.camera, _Effort())
        effort.waits_us.append(now_us - job.queued_us)
        if job.is_rerender or not 0 <= now_us - job.period.end_us < _LIVE_US:
            return False
        effort.newest_us = max(effort.newest_us, job.period.end_us)
        live = (each for each in self._efforts.values() if now_us - each.newest_us < _LIVE_US and each.cost_s)
        load = sum(each.cost_s / each.footage_s for each in live) / self._workers
        is_behind = max(effort.waits_us) > _LONGEST_WAIT_US
        effort.is_hurried = is_behind and (effort.is_hurried or load > _MOST_LOAD)
        return effort.is_hurried

    def finish(self, job: Job, cost_s: float) -> None:
        effort = self._efforts[job.run.camera]
        effort.footage_s = _FADE * effort.footage_s + job.period.duration_us / SECOND
        effort.cost_s = _FADE * effort.cost_s + cost_s
