"""Shows one picture for as long as a scene is still, and has an engine draw only the rest."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby
from math import inf
from operator import attrgetter

import numpy as np

from evreel.core.recording import Image, Keyframe, Recording
from evreel.core.segment import Segment
from evreel.reconstruct.engine import Frame, Request
from evreel.reconstruct.stillness import differ_by_noise, is_only_noise

Draw = Callable[[Iterable[Request]], Iterator[Frame]]


@dataclass(frozen=True, eq=False)
class _Judged:
    request: Request
    is_still: bool
    keyframe: Keyframe | None = None
    """What a still segment shows, if the camera takes keyframes."""


def holding(
    draw: Draw,
    requests: Iterable[Request],
    recording: Recording,
    warm_up_us: int,
    view: Callable[[Image], Image],
) -> Iterator[Frame]:
    """Yield the requested frames, and call `draw` once for each stretch in which something moves.

    The frames of a still stretch share one read-only image: the `view` of a keyframe or, if the camera takes
    none, what `draw` makes of the first of them.
    """
    # These maps keep no segment while the next is read, as a loop's variable would.
    judged = map(_Judge(recording, warm_up_us), requests)
    warm_up: deque[Request] = deque()
    for (is_still, keyframe), group in groupby(judged, attrgetter("is_still", "keyframe")):
        stretch = map(attrgetter("request"), group)
        if not is_still:
            yield from draw(chain(_drained(warm_up), stretch))
            continue
        held = None
        for request in stretch:
            if len(request.times):
                held = held or _held(request, draw, keyframe and view(keyframe.image))
                yield from (Frame(t_us, held.image, held.doubt) for t_us in request.times.tolist())
            warm_up.append(replace(request, times=request.times[:0]))
            while warm_up and warm_up[0].segment.period.end_us <= request.segment.period.end_us - warm_up_us:
                warm_up.popleft()


class _Judge:
    """Says of each segment in turn whether it is still."""

    def __init__(self, recording: Recording, memory_us: int) -> None:
        self._sensor, self._has_frames, self._memory_us = recording.sensor, recording.has_frames, memory_us
        self._shown: Keyframe | None = None
        self._settled_us: float = -inf

    def __call__(self, request: Request) -> _Judged:
        segment, period = request.segment, request.segment.period
        is_quiet = is_only_noise(segment.events, self._sensor, period)
        if not self._has_frames:  # The picture goes on changing until the engine has forgotten the motion.
            self._settled_us = self._settled_us if is_quiet else period.end_us + self._memory_us
            return _Judged(request, period.start_us >= self._settled_us)
        if self._shown and not segment.first:  # It is overdue, but nothing has happened since the last.
            segment = replace(segment, first=replace(self._shown, t_us=period.start_us))
        self._shown = _showing(segment, self._shown) if is_quiet else None
        return _Judged(replace(request, segment=segment), bool(self._shown), self._shown)


def _showing(segment: Segment, shown: Keyframe | None) -> Keyframe | None:
    """Return a keyframe that is true of the whole segment, and if possible the one that is shown already.

    That one is what the newest is compared with, so no slow change can build up unseen.
    """
    first, last = segment.first, segment.last
    if not (first and last):
        return shown or first or last
    return next((each for each in (shown, first) if each and differ_by_noise(each.image, last.image)), None)


def _held(request: Request, draw: Draw, image: Image | None) -> Frame:
    if image is None:
        (frame,) = draw([replace(request, times=request.times[:1])])
    else:
        frame = Frame(0, image, np.zeros(image.shape[:2], np.uint8))
    frame = replace(frame, image=frame.image.view())
    frame.image.flags.writeable = False
    return frame


def _drained(waiting: deque[Request]) -> Iterator[Request]:
    while waiting:
        yield waiting.popleft()
