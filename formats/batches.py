"""Merges a file's ordered events and frames into batches."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from evreel.core.events import Events
from evreel.core.recording import Batch, Keyframe
from evreel.core.time import SECOND, TimeRange

MAX_SILENCE_US = 24 * 3600 * SECOND
"""A longer time with neither events nor frames is a jump of the clock, not a still scene."""


def merged(blocks: Iterator[Events], keyframes: Iterator[Keyframe]) -> Iterator[Batch]:
    """Yield batches that end after each keyframe and each block. They touch, except across a silence."""
    start_us = None
    for end_us, events, due in _cuts(_in_whole_instants(blocks), keyframes):
        if start_us is None:
            start_us = int(events.t[0]) if len(events) else end_us - 1
        yield from _without_silences(Batch(TimeRange(start_us, end_us), events, due))
        start_us = end_us


def _cuts(
    blocks: Iterator[Events], keyframes: Iterator[Keyframe]
) -> Iterator[tuple[int, Events, tuple[Keyframe, ...]]]:
    """Yield each batch's end, its events and any keyframe."""
    keyframe = next(keyframes, None)
    for events in blocks:
        last_us = int(events.t[-1])
        while keyframe and keyframe.t_us <= last_us:
            count = events.t.searchsorted(keyframe.t_us, "right")
            yield keyframe.t_us + 1, events[:count], (keyframe,)
            events, keyframe = events[count:], next(keyframes, None)
        if len(events):
            yield last_us + 1, events, ()
    for frame in chain([keyframe] if keyframe else (), keyframes):
        yield frame.t_us + 1, Events.empty(), (frame,)


def within_stretches(
    batches: Iterator[Batch], stretches: Sequence[TimeRange], from_us: int = 0
) -> Iterator[Batch]:
    """Yield batches that cover exactly the stretches, from a time on, or as they are if there are none."""
    if not stretches:
        yield from batches
        return
    ends, done_us = [stretch.end_us for stretch in stretches], from_us
    for batch in chain(batches, [Batch(TimeRange(ends[-1], ends[-1]), Events.empty())]):
        reach = TimeRange(done_us, max(done_us, batch.period.end_us))
        for stretch in stretches[bisect_right(ends, done_us) : bisect_left(ends, reach.end_us) + 1]:
            if part := stretch.overlap(reach):
                keyframes = tuple(keyframe for keyframe in batch.keyframes if keyframe.t_us in part)
                yield Batch(part, batch.events.during(part), keyframes)
        done_us = reach.end_us


def shifted(batch: Batch, by_us: int) -> Batch:
    return Batch(
        TimeRange(batch.period.start_us + by_us, batch.period.end_us + by_us),
        replace(batch.events, t=batch.events.t + by_us),
        tuple(replace(keyframe, t_us=keyframe.t_us + by_us) for keyframe in batch.keyframes),
    )


def _in_whole_instants(blocks: Iterator[Events]) -> Iterator[Events]:
    """Recut blocks so that no microsecond is shared by two. Only the events of that one are copied."""
    held = Events.empty()
    for block in blocks:
        if len(held) and held.t[-1] == block.t[0]:
            stop, start = held.t.searchsorted(block.t[0]), block.t.searchsorted(block.t[0], "right")
            if stop:
                yield held[:stop]
            held, block = Events.join([held[stop:], block[:start]]), block[start:]
        if len(block):
            if len(held):
                yield held
            held = block
    if len(held):
        yield held


def _without_silences(batch: Batch) -> Iterator[Batch]:
    """Yield the batch, less any time that the clock has jumped over."""
    if batch.period.duration_us <= MAX_SILENCE_US:
        yield batch
        return
    start_us, end_us = batch.period.start_us, batch.period.end_us
    times = np.sort([start_us - 1, *batch.events.t, *(frame.t_us for frame in batch.keyframes), end_us])
    jumps = np.flatnonzero(np.diff(times) > MAX_SILENCE_US)
    for period in map(
        TimeRange, [start_us, *times[jumps + 1].tolist()], [*(times[jumps] + 1).tolist(), end_us]
    ):
        if period.duration_us:
            keyframes = tuple(frame for frame in batch.keyframes if frame.t_us in period)
            yield Batch(period, batch.events.during(period), keyframes)
