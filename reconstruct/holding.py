"""Shows one picture for as long as a scene is still, and has an engine draw only the rest."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby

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
    if recording.has_frames:
        judged = _with_keyframes(requests, recording)
    else:
        judged = _blind(requests, recording, warm_up_us)
    warm_up: deque[Request] = deque()
    for (is_still, keyframe), stretch in groupby(judged, lambda each: (each.is_still, each.keyframe)):
        if not is_still:
            yield from draw(chain(_drained(warm_up), (each.request for each in stretch)))
            continue
        held = None
        for request in (each.request for each in stretch):
            if len(request.times):
                held = held or _held(request, draw, keyframe and view(keyframe.image))
                yield from (Frame(t_us, held.image, held.doubt) for t_us in request.times.tolist())
            warm_up.append(replace(request, times=request.times[:0]))
            while warm_up and warm_up[0].segment.period.end_us <= request.segment.period.end_us - warm_up_us:
                warm_up.popleft()


def _with_keyframes(requests: Iterable[Request], recording: Recording) -> Iterator[_Judged]:
    """Each keyframe is compared with the one that is shown, so that no slow change can build up unseen."""
    shown: Keyframe | None = None
    for request in requests:
        segment = request.segment
        if shown and not segment.first:  # the keyframe is overdue, but nothing has happened since the last
            segment = replace(segment, first=replace(shown, t_us=segment.period.start_us))
        shown = _showing(segment, shown) if _is_quiet(segment, recording) else None
        yield _Judged(replace(request, segment=segment), bool(shown), shown)


def _showing(segment: Segment, shown: Keyframe | None) -> Keyframe | None:
    """Return a keyframe that is true of the whole segment, and if possible the one that is shown already."""
    first, last = segment.first, segment.last
    if not (first and last):
        return shown or first or last
    return next((each for each in (shown, first) if each and differ_by_noise(each.image, last.image)), None)


def _blind(requests: Iterable[Request], recording: Recording, memory_us: int) -> Iterator[_Judged]:
    """With no keyframe, the picture goes on changing until the engine has forgotten the last motion."""
    settled_us = None
    for request in requests:
        period = request.segment.period
        if not (is_quiet := _is_quiet(request.segment, recording)):
            settled_us = period.end_us + memory_us
        yield _Judged(request, is_quiet and (settled_us is None or period.start_us >= settled_us))


def _is_quiet(segment: Segment, recording: Recording) -> bool:
    return is_only_noise(segment.events, recording.sensor, segment.period)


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
