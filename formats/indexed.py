"""Readers whose frames can be had by number, as in data sets, HDF5 files and arrays."""

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evreel.core.errors import EvreelError
from evreel.core.recording import Keyframe
from evreel.core.time import SECOND, TimeRange, Times
from evreel.formats.options import AS_STATED, ReadOptions
from evreel.formats.reader import Reader, reading

_UNIT_RATIO = 500
"""Frames that last this many times longer or shorter than the events are in another unit."""


class IndexedReader(Reader):
    """Gives any frame by its number, so that training need not play the recording through."""

    def __init__(self, path: Path, options: ReadOptions = AS_STATED) -> None:
        super().__init__(path, options)
        self.frame_times: Times = np.zeros(0, np.int64)
        self._frame_numbers = np.zeros(0, np.intp)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the file again."""
        return type(self), (self.path, self.options)

    @abstractmethod
    def _samples(self, number: int) -> NDArray[Any]:
        """Return a stored frame, grey or RGB."""

    def frame(self, index: int) -> Keyframe:
        """Return the frame at `frame_times[index]`. None of these formats records exposures."""
        with reading(self.path):
            image = self._levels(self._samples(int(self._frame_numbers[index])))
        return self._fitted(Keyframe(int(self.frame_times[index]), 0, image))

    def _holds_frames(self) -> bool:
        return len(self.frame_times) > 0

    def _frames_from(self, place: int) -> Iterator[Keyframe]:
        return map(self.frame, range(place, len(self.frame_times)))

    def _frame_places(self) -> int:
        return len(self.frame_times)

    def _frame_time(self, place: int) -> float:
        return int(self.frame_times[place])

    def _time_frames(self, *readings: Times) -> None:
        """Set `frame_times` to the first reading of the stored times that ascends, on the events' clock."""
        times = next((times for times in readings if _ascend(times) and self._suit_events(times)), None)
        if times is None and not _ascend(readings[0]):
            raise EvreelError(
                f"The frames' times in {self.path} do not ascend.", "Check their order and unit."
            )
        if times is None:
            raise EvreelError(
                f"In {self.path} the frames are at {_in_seconds(readings[0][0], readings[0][-1])} and the "
                f"events at {_in_seconds(self._event_period.start_us, self._event_period.end_us)}.",
                "Give both in the same unit, on the same clock, or use the events alone with "
                "{frames-from:none}.",
            )
        self._frame_numbers = _in_order(times)
        self.frame_times = times[self._frame_numbers]
        if len(self.frame_times) < len(times):
            self.note("Left out frames with stray times.")

    def _suit_events(self, times: Times) -> bool:
        frames, events = TimeRange(int(times.min()), int(times.max()) + 1), self._event_period
        if len(times) == 1:
            return events.start_us - 60 * SECOND < frames.start_us < events.end_us + 60 * SECOND
        is_alike = 1 / _UNIT_RATIO < frames.duration_us / max(events.duration_us, SECOND // 100) < _UNIT_RATIO
        return is_alike and frames.overlap(events) is not None


def aligned(stamps: Times, positions: NDArray[np.intp], estimates: Times) -> Times:
    """Return the `stamps` at `positions`, after skipping as many leading ones as fits `estimates` best."""
    shifts = range(len(stamps) - int(positions[-1]))
    best = min(shifts, key=lambda shift: float(np.median(np.abs(stamps[positions + shift] - estimates))))
    return stamps[positions + best]


def _in_order(times: Times) -> NDArray[np.intp]:
    return np.flatnonzero(times > np.maximum.accumulate(np.concatenate([[-1], times[:-1]])))


def _ascend(times: Times) -> bool:
    return len(_in_order(times)) >= 0.9 * len(times)


def _in_seconds(start_us: int, end_us: int) -> str:
    return f"{start_us / SECOND:.6f} to {end_us / SECOND:.6f} s"
