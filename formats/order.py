"""Puts a file's events and frames in time order, and leaves out those whose timestamps are stray."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count, islice

import numpy as np
from numpy.typing import NDArray

from evreel.core.events import Events
from evreel.core.recording import Keyframe
from evreel.core.time import MILLISECOND, SECOND, Times

JITTER_US = 10 * MILLISECOND
"""An event that is out of order by no more than this is sorted into place."""

MAX_STRAYS = 1000
"""More strays than this, one after the other, mean that the clock itself has jumped."""

_FEWEST_STRAYS = 20
"""In a small file, a run of strays is a jump from a tenth of its events, and from this many."""

_JUMP_FRAMES = 3
_ISLAND_EVENTS = 8
_ISLAND_DISTANCE_US = 60 * SECOND


class Unsorted(Exception):
    """The events are shuffled over more of the file than is held in memory."""


class _Jump(Exception):
    """Time goes backwards at this index, and stays there."""

    def __init__(self, index: int) -> None:
        self.index = index


class _Ordered(Events):
    """Events whose order has been checked."""

    def is_in_time_order(self) -> bool:
        return True


def order_noted(events: Events) -> Events:
    """Return the events, so that if they are in time order no later step reads them to find that out."""
    return _Ordered(events.t, events.x, events.y, events.p) if events.is_in_time_order() else events


def in_order(blocks: Iterable[Events]) -> Iterator[tuple[int, Events]]:
    """Yield blocks in time order, each with its era: how often the clock has jumped back for good before it.

    Each is held back until the next shows whether its end is sound. Raises Unsorted.
    """
    unread = filter(len, blocks)
    for era in count():
        after_jump: list[Events] = []
        for events in _one_era(unread, after_jump):
            if len(events):
                yield era, events
        if not after_jump:
            return
        unread = filter(len, chain(after_jump, unread))


def frames_in_order(
    frames: Iterator[Keyframe], note: Callable[[str], None]
) -> Iterator[tuple[int, Keyframe]]:
    """Yield every frame with its era, but for those that are out of order with their neighbours."""
    era, last_us, ahead = 0, -1, list(islice(frames, _JUMP_FRAMES))
    while ahead:
        times = [frame.t_us for frame in ahead]
        if len(set(times)) == _JUMP_FRAMES and times == sorted(times) and times[-1] < last_us:
            era, last_us = era + 1, -1
        if times[0] <= last_us or any(last_us < t_us < times[0] for t_us in times[1:2]):
            note("Left out frames with stray times.")
        else:
            yield era, ahead[0]
            last_us = times[0]
        ahead = [*ahead[1:], *islice(frames, 1)]


def _one_era(blocks: Iterator[Events], after_jump: list[Events]) -> Iterator[Events]:
    """Stops at a jump, and leaves what it has read beyond that in `after_jump`."""
    held, floor_us, first = Events.empty(), 0, True
    while not after_jump and (block := next(blocks, None)):
        if block.is_in_time_order() and block.t[0] >= (held.t[-1] if len(held) else floor_us):
            ready, held = held, block
        else:
            both = _repair_until_jump(Events.join([held, block]), floor_us, after_jump)
            split = min(len(held), len(both) // 2)
            ready, held = both[:split], both[split:]
        if len(ready):
            yield ready[_island(ready.t) :] if first else ready
            floor_us, first = int(ready.t[-1]), False
    yield held[_island(held.t) if first else 0 : len(held) - _island(held.t[::-1])]


def _repair_until_jump(events: Events, floor_us: int, after_jump: list[Events]) -> Events:
    while len(events):
        try:
            return _repair(events, floor_us)
        except _Jump as jump:
            after_jump.insert(0, events[jump.index :])
            events = events[: jump.index]
    return events


def _island(t: Times) -> int:
    """How many events at one end lie far from all the rest: a stray there breaks no order."""
    if len(t) < 10 * _ISLAND_EVENTS:
        return 0
    far = np.flatnonzero(np.abs(np.diff(t[: _ISLAND_EVENTS + 1])) > _ISLAND_DISTANCE_US)
    return int(far[-1]) + 1 if len(far) else 0


def _repair(events: Events, floor_us: int) -> Events:
    """Sort the events, less the strays. Raises _Jump or Unsorted."""
    t = events.t
    sound = in_reach = t >= floor_us
    if _lags(t).max() > JITTER_US:
        backbone = _longest_ordered(t)
        after = backbone.searchsorted(np.arange(len(t))).clip(max=len(backbone) - 1)
        before = (after - (backbone[after] > np.arange(len(t)))).clip(min=0)
        sound = in_reach & (t >= t[backbone[before]] - JITTER_US) & (t <= t[backbone[after]] + JITTER_US)
    kept = np.flatnonzero(sound)
    too_many = max(len(t) // 10, _FEWEST_STRAYS)
    fences = np.concatenate([[-1], kept, [len(t)]])
    widest = int(np.diff(fences).argmax())
    start, stop = fences[widest] + 1, fences[widest + 1]
    if stop - start >= min(too_many, MAX_STRAYS) and _is_a_clock(t[start:stop][:MAX_STRAYS]):
        raise _Jump(int(start + np.diff(t, prepend=floor_us)[start : stop + 1].argmin()))
    if len(t) - len(kept) < too_many:
        return events[kept].in_time_order()
    # So many are not strays: the writer never sorted them.
    if np.count_nonzero(~in_reach & (t >= 0)) >= min(too_many, MAX_STRAYS):
        raise Unsorted
    return events[in_reach].in_time_order()


def _lags(t: Times) -> Times:
    return np.maximum.accumulate(t) - t


def _is_a_clock(t: Times) -> bool:
    """Whether these times run forwards among themselves. Those before 1970 are no clock's."""
    return bool(t.min() >= 0 and t[-1] >= t[0] and np.median(_lags(t)) <= JITTER_US)


def _longest_ordered(t: Times) -> NDArray[np.intp]:
    """The indices of a longest subsequence that never goes backwards, by patience sorting."""
    tops: list[int] = []
    top_indices: list[int] = []
    previous: list[int] = []
    for index, t_us in enumerate(t.tolist()):
        pile = bisect_right(tops, t_us)
        tops[pile : pile + 1], top_indices[pile : pile + 1] = [t_us], [index]
        previous.append(top_indices[pile - 1] if pile else -1)
    path = [top_indices[-1]]
    while previous[path[-1]] >= 0:
        path.append(previous[path[-1]])
    return np.array(path[::-1])
