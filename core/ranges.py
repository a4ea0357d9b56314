"""Arithmetic on sets of time ranges."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

from evreel.core.time import TimeRange

T = TypeVar("T")

ALL_TIME = TimeRange(-(2**62), 2**62)


class Visible(NamedTuple, Generic[T]):
    """A part of a layer that no other covers."""

    period: TimeRange
    item: T


def topmost(layers: Sequence[tuple[TimeRange, T]], within: TimeRange) -> list[Visible[T]]:
    """What is seen of `layers`, in time order, when each is laid over those before it."""
    cut = [(part, rank) for rank, (period, _) in enumerate(layers) if (part := _cut(period, within))]
    if all(a.end_us <= b.start_us for (a, _), (b, _) in pairwise(cut)):  # as nearly always, and far quicker
        return [Visible(part, layers[rank][1]) for part, rank in cut]
    tops = ((period, max(ranks)) for period, ranks in cross_sections(cut) if ranks)
    return [Visible(period, layers[rank][1]) for period, rank in merged(tops)]


def cross_sections(layers: Sequence[tuple[TimeRange, T]]) -> Iterator[tuple[TimeRange, list[T]]]:
    """Cut time wherever a layer starts or ends, and yield each piece with the items that lie over it."""
    waiting = sorted(layers, key=lambda layer: layer[0], reverse=True)
    present: list[tuple[TimeRange, T]] = []
    edges = sorted({t_us for period, _ in layers for t_us in (period.start_us, period.end_us)})
    for start_us, end_us in pairwise(edges):
        while waiting and waiting[-1][0].start_us == start_us:
            present.append(waiting.pop())
        present = [layer for layer in present if layer[0].end_us > start_us]
        yield TimeRange(start_us, end_us), [item for _, item in present]


def _cut(period: TimeRange, within: TimeRange) -> TimeRange | None:
    """Most lie wholly inside, and need no new range."""
    return (
        period
        if within.start_us <= period.start_us < period.end_us <= within.end_us
        else period.overlap(within)
    )


def merged(labelled: Iterable[tuple[TimeRange, T]]) -> Iterator[tuple[TimeRange, T]]:
    """Joins ranges, given in order of start, that touch or overlap and have equal labels."""
    held: tuple[TimeRange, T] | None = None
    for period, label in labelled:
        if held and held[1] == label and period.start_us <= held[0].end_us:
            held = TimeRange(held[0].start_us, max(held[0].end_us, period.end_us)), label
            continue
        if held:
            yield held
        held = period, label
    if held:
        yield held


def without(period: TimeRange, others: Iterable[TimeRange]) -> list[TimeRange]:
    """The parts of `period` that none of the others covers."""
    layers = [(period, True), *((other, False) for other in others)]
    return [part.period for part in topmost(layers, period) if part.item]


def union(periods: Iterable[TimeRange]) -> list[TimeRange]:
    return [period for period, _ in merged((period, None) for period in sorted(periods))]


def bridged(periods: Iterable[TimeRange], gap_us: int) -> list[TimeRange]:
    """Merge the ranges that are no more than `gap_us` apart."""
    widened = union(TimeRange(period.start_us, period.end_us + gap_us) for period in periods)
    return [TimeRange(period.start_us, period.end_us - gap_us) for period in widened]


def intersection(periods: Iterable[TimeRange], others: Iterable[TimeRange]) -> list[TimeRange]:
    """Return the time that both sets of ranges cover."""
    return without(ALL_TIME, without(ALL_TIME, periods) + without(ALL_TIME, others))


def hull(periods: Sequence[TimeRange]) -> TimeRange:
    """The shortest range that holds them all."""
    return TimeRange(min(period.start_us for period in periods), max(period.end_us for period in periods))


def shifted(period: TimeRange, offset_us: int) -> TimeRange:
    return TimeRange(period.start_us + offset_us, period.end_us + offset_us)


def any_within(ascending: Sequence[TimeRange], period: TimeRange) -> bool:
    """Say whether any of these ranges, which do not overlap one another, overlaps the period."""
    place = bisect_right(ascending, period.start_us, key=lambda each: each.end_us)
    return place < len(ascending) and ascending[place].start_us < period.end_us
