"""Cuts a recording at its keyframes, into the pieces that engines work on."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter

import numpy as np

from evreel.core.events import Events
from evreel.core.recording import Batch, Keyframe, Recording
from evreel.core.time import SECOND, TimeRange

KEYFRAME_PATIENCE_US = 9 * SECOND
"""How long a segment waits for its closing keyframe: a little over a DAVIS's longest frame interval."""

MAX_SEGMENT_EVENTS = 24_000_000

MARGIN_US = SECOND // 10
"""How far a segment sees beyond its ends, which is enough for exposures of twice this length."""

_SMALL_ROOM = 2**21


@dataclass(frozen=True, eq=False, slots=True)
class Segment:
    """The events from one keyframe to the next. Either keyframe, or both, may be missing.

    `first` is timed at the start of `period` and `last` at its end. An exposure reaches to both sides
    of its frame's time, so `context` holds the events of up to `MARGIN_US` around the period as well.
    """

    period: TimeRange
    context: Events
    first: Keyframe | None = None
    last: Keyframe | None = None

    @property
    def events(self) -> Events:
        return self.context.during(self.period)


def latest_cut(start_us: int, has_frames: bool) -> int:
    """Where a segment ends if no keyframe comes: on a whole second, wherever reading began."""
    return (start_us + (KEYFRAME_PATIENCE_US if has_frames else 0)) // SECOND * SECOND + SECOND


def segments(recording: Recording) -> Iterator[Segment]:
    """Segments that cover the recording without a gap, however it was split into batches."""
    pending: _Pending | None = None
    for batch in recording:
        pending = pending or _Pending(batch.period.start_us, recording.has_frames)
        pending.add(batch)
        while (end_us := pending.next_cut()) + MARGIN_US < pending.end_us:
            yield pending.cut(end_us)
            pending.tidy()
    while pending and pending.start_us < pending.end_us:
        yield pending.cut(min(pending.next_cut(), pending.end_us))


class _Pending:
    """What has been received and is not yet in a segment.

    Events are gathered end to end, so that a segment is a view of them and never a second copy.
    """

    def __init__(self, start_us: int, has_frames: bool) -> None:
        self.start_us = self.end_us = start_us
        self._has_frames = has_frames
        self._keyframes: list[Keyframe] = []
        self._room, self._first, self._stop = Events.empty(), 0, 0
        """What is held lies from `_first` to `_stop` in `_room`. Nothing there is ever overwritten."""

    def add(self, batch: Batch) -> None:
        self.end_us = batch.period.end_us
        self._keyframes += sorted(batch.keyframes, key=attrgetter("t_us"))
        if self._stop + len(batch.events) > len(self._room):
            self._move(len(batch.events))
        self._append(batch.events)

    def next_cut(self) -> int:
        """Where the current segment ends, unless a keyframe that has yet to arrive ends it sooner."""
        times = self._room.t[self._first : self._stop]
        cuts = [latest_cut(self.start_us, self._has_frames)]
        cuts += islice((frame.t_us for frame in self._keyframes if frame.t_us > self.start_us), 1)
        if (overflow := times.searchsorted(self.start_us) + MAX_SEGMENT_EVENTS) < len(times):
            cuts.append(max(int(times[overflow]), self.start_us + 1))
        return min(cuts)

    def cut(self, end_us: int) -> Segment:
        period, self.start_us = TimeRange(self.start_us, end_us), end_us
        held, ends = self._room[self._first : self._stop], {each.t_us: each for each in self._keyframes}
        self._keyframes = [each for each in self._keyframes if each.t_us >= end_us]
        self._first += int(held.t.searchsorted(end_us - MARGIN_US))
        context = held.during(TimeRange(period.start_us - MARGIN_US, end_us + MARGIN_US))
        return Segment(period, context, ends.get(period.start_us), ends.get(end_us))

    def tidy(self) -> None:
        """Leave a room that is mostly cut, so that it is freed with the segments in it."""
        if self._first > self._stop - self._first:
            self._move(0)

    def _move(self, more: int) -> None:
        held = self._room[self._first : self._stop]
        size = 2 * (len(held) + more)
        if size > _SMALL_ROOM:  # Room costs no memory until it is used, and a later move would.
            size = max(size, MAX_SEGMENT_EVENTS)
        self._room = Events(*(np.empty(size, getattr(held, column).dtype) for column in "txyp"))
        self._first = self._stop = 0
        self._append(held)

    def _append(self, events: Events) -> None:
        for column in "txyp":
            getattr(self._room, column)[self._stop : self._stop + len(events)] = getattr(events, column)
        self._stop += len(events)
