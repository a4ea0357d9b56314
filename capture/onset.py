"""Notices, from the number of events alone, that something may have begun to move."""

import math
from collections import deque
from collections.abc import Iterator

from evreel.core.recording import Batch
from evreel.core.time import SECOND

STEP_US = SECOND // 10
"""The server needs two such steps of motion to start an episode."""

_MEMORY = 12
_RISING = 3
"""The newest steps, which are not counted as the past, so that a slow rise shows too."""
_LEAST_GROWTH, _SIGMAS, _LEAST_EVENTS = 1.02, 2, 40


class Onset:
    """A false alarm costs only a short chunk, and a miss the wait for the whole second."""

    def __init__(self) -> None:
        self._counts: deque[int] = deque(maxlen=_MEMORY)
        self._count = 0

    def add(self, batch: Batch) -> Iterator[int]:
        """Yield the end of each step that, like the one before, is busier than any of the last second."""
        taken, first_us = 0, (batch.period.start_us // STEP_US + 1) * STEP_US
        for end_us in range(first_us, batch.period.end_us + 1, STEP_US):
            until = int(batch.events.t.searchsorted(end_us))
            self._counts.append(self._count + until - taken)
            self._count, taken = 0, until
            if len(counts := list(self._counts)) == _MEMORY:
                peak = max(counts[:-_RISING])
                if min(counts[-2:]) > _LEAST_GROWTH * peak + _SIGMAS * math.sqrt(peak) + _LEAST_EVENTS:
                    yield end_us
        self._count += len(batch.events) - taken
