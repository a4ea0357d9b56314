"""Which frames an engine is given, and which it must make."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from evreel.core.events import Events
from evreel.core.recording import Batch, Keyframe
from evreel.core.time import TimeRange

Keyframes = Literal["both", "first", "none"]
"""Which of the keyframes around a withheld frame may be used to make it."""


@dataclass(frozen=True)
class Trial:
    """Keyframes are every `gap` frames and the last. With no gap, all but the first frame are withheld."""

    keyframes: Keyframes
    gap: int | None = None
    lpips_every: int = 8

    def is_on_grid(self, index: int) -> bool:
        return index % self.gap == 0 if self.gap else index == 0

    def withheld(self, count: int) -> NDArray[np.bool_]:
        withheld = np.array([not self.is_on_grid(index) for index in range(count)], bool)
        withheld[-1:] &= self.gap is None
        return withheld

    def distances(self, count: int) -> NDArray[np.intp]:
        """How many frames each is from the nearest keyframe that it may use, or else from the start."""
        index, given = np.arange(count), np.flatnonzero(~self.withheld(count))
        since = index - given[given.searchsorted(index, "right") - 1]
        return (
            np.minimum(since, given[given.searchsorted(index)] - index) if self.keyframes == "both" else since
        )

    def lpips_frames(self, count: int) -> set[int]:
        """Withheld frames 4, 12, 20 and so on, which lie evenly between keyframes, or the next best."""
        withheld, every = np.flatnonzero(self.withheld(count)), self.lpips_every
        chosen = withheld[withheld % every == every // 2]
        return set((chosen if len(chosen) else withheld[::every]).tolist())


def trials(keyframes: Iterable[Keyframes], gaps: Sequence[int]) -> list[Trial]:
    """Each choice of keyframes at each gap. Without keyframes, the gap makes no difference."""
    every = (Trial(choice, None if choice == "none" else gap) for choice in keyframes for gap in gaps)
    return list(dict.fromkeys(every))


def by_frame(batches: Iterable[Batch]) -> Iterator[tuple[Batch, Keyframe]]:
    """Each frame, after the batch that leads up to it from the frame before, and ends with it."""
    parts: list[Events] = []
    start_us = None
    for batch in batches:
        start_us = batch.period.start_us if start_us is None else start_us
        rest = batch.events
        for frame in batch.keyframes:
            period = TimeRange(start_us, frame.t_us + 1)
            head = rest.during(period)
            yield Batch(period, Events.join([*parts, head]), (frame,)), frame
            parts, rest, start_us = [], rest[len(head) :], period.end_us
        parts.append(rest)
