"""Cuts a recording into pieces of a chunk's size."""

from collections.abc import Iterator

from evreel.capture.onset import Onset
from evreel.core.backlog import Backlog
from evreel.core.events import Sensor
from evreel.core.recording import Batch
from evreel.core.time import TimeRange
from evreel.transport.chunk import MAX_PERIOD_US, max_keyframes

TARGET_EVENTS = 2**18
"""A chunk closes early at this many events. Larger ones compress no better, and cost memory."""


class Chunker:
    """Cuts on whole seconds, and sooner when a piece is full.

    The cuts depend on the recording alone, not on its batches, so a file always gives the same chunks.
    """

    def __init__(self, sensor: Sensor, bin_us: int, start_us: int) -> None:
        self._bin_us, self._max_keyframes = bin_us, max_keyframes(sensor)
        self._start_us = self._end_us = start_us
        self._held, self._onset = Backlog(), Onset()

    def add(self, batch: Batch, *, is_urgent: bool = False) -> Iterator[Batch]:
        """Yield the pieces that `batch` completes. Time that was skipped before it is in no piece.

        If it `is_urgent`, it is also cut as soon as something starts to move, so that an alert need not wait.
        """
        if batch.period.start_us != self._end_us:
            if self._start_us < self._end_us:
                yield self.finish()
            self._start_us = batch.period.start_us
        self._end_us = batch.period.end_us
        self._held.add(batch.events, batch.keyframes)
        onsets_us = [t_us for t_us in self._onset.add(batch) if not t_us % self._bin_us] if is_urgent else []
        while (cut_us := self._next_cut(onsets_us)) <= self._end_us:
            yield self._cut(cut_us)

    def finish(self) -> Batch:
        """Return what is left, which may be no time at all."""
        return self._cut(self._end_us)

    def _next_cut(self, onsets_us: list[int]) -> int:
        held, cuts = self._held, [(self._start_us // MAX_PERIOD_US + 1) * MAX_PERIOD_US]
        cuts += [t_us for t_us in onsets_us if t_us > self._start_us]
        if len(held.keyframes) > self._max_keyframes:
            cuts.append(held.keyframes[self._max_keyframes].t_us)
        if held.event_count > TARGET_EVENTS:
            full_us = held.time_of(TARGET_EVENTS)
            bin_start_us = full_us - full_us % self._bin_us
            cuts.append(bin_start_us if bin_start_us > self._start_us else full_us + 1)
        return min(cuts)

    def _cut(self, cut_us: int) -> Batch:
        period, self._start_us = TimeRange(self._start_us, cut_us), cut_us
        return self._held.take(period)
