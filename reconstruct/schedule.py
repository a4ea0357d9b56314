"""Pairs a recording's segments with the times at which frames are wanted."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, pairwise

from evreel.core.segment import Segment
from evreel.core.time import TimeRange, Times, frame_times
from evreel.reconstruct.engine import Request


def at_rate(
    segments: Iterable[Segment], fps: Fraction | int, within: TimeRange | None = None
) -> Iterator[Request]:
    """Frames at a steady rate. Segments before `within` are warm-up, and those after it are not read."""
    for segment in segments:
        period = segment.period
        yield Request(segment, frame_times(period.overlap(within or period) or TimeRange(0, 0), fps), fps)
        del segment  # a busy one takes hundreds of megabytes, and so will the next
        if within and period.end_us >= within.end_us:
            return


def at_times(segments: Iterable[Segment], times: Times) -> Iterator[Request]:
    """One frame for each of the ascending `times`. The first and last segments take any that lie outside."""
    for segment, following in pairwise(chain(segments, [None])):
        assert segment is not None
        count = times.searchsorted(segment.period.end_us) if following else len(times)
        yield Request(segment, times[:count])
        times = times[count:]
        if not len(times):
            return
