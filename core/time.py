"""Time is integer Unix microseconds, and ranges are half-open. Listing footage needs this, but not numpy."""

import time
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Self

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

MILLISECOND = 1_000
SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR

END_OF_TIME_US = 2**57
"""In the year 6536, which every calendar library can still show."""

DEFAULT_FPS = Fraction(30)

Times = Annotated["NDArray[np.int64]", "microseconds"]


@dataclass(frozen=True, order=True, slots=True)
class TimeRange:
    """The instants from `start_us` up to, but not including, `end_us`."""

    start_us: int
    end_us: int

    def __post_init__(self) -> None:
        if self.end_us < self.start_us:
            raise ValueError(f"a range cannot end ({self.end_us}) before it starts ({self.start_us})")

    @classmethod
    def around(cls, middle_us: int, duration_us: int) -> Self:
        start_us = middle_us - duration_us // 2
        return cls(start_us, start_us + duration_us)

    @property
    def duration_us(self) -> int:
        return self.end_us - self.start_us

    def __contains__(self, t_us: int) -> bool:
        return self.start_us <= t_us < self.end_us

    def overlap(self, other: "TimeRange") -> "TimeRange | None":
        """The instants that are in both ranges, or None if there are none."""
        start_us, end_us = max(self.start_us, other.start_us), min(self.end_us, other.end_us)
        return TimeRange(start_us, end_us) if start_us < end_us else None


def now_us() -> int:
    """This machine's wall clock."""
    return time.time_ns() // 1000


def frame_times(period: TimeRange, fps: Fraction | int) -> Times:
    """The times of the frames that fall in `period`.

    Frame n is at n / fps seconds after the Unix epoch, rounded down. With one grid for all time,
    ranges that are rendered apart join without a repeated or missing frame.
    """
    import numpy as np

    step, divisor = SECOND * fps.denominator, fps.numerator
    return np.array([n * step // divisor for n in _frame_numbers(period, fps)], dtype=np.int64)


def frame_count(period: TimeRange, fps: Fraction | int) -> int:
    """Return the length of `frame_times(period, fps)`, at no cost even for a gap of years."""
    return (numbers := _frame_numbers(period, fps)).stop - numbers.start


def first_frame_us(period: TimeRange, fps: Fraction) -> int:
    """Return the time of the first frame from the start of a period on."""
    return _frame_numbers(period, fps).start * SECOND * fps.denominator // fps.numerator


def _frame_numbers(period: TimeRange, fps: Fraction | int) -> range:
    frames, us = fps.numerator, fps.denominator * SECOND  # Fractions would take ten times as long.
    return range(-(-period.start_us * frames // us), -(-period.end_us * frames // us))
