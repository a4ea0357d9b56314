"""In slow motion, picks the frames that are worth drawing. The rest differ too little, and are blended."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Lock

import cv2
import numpy as np

from evreel.core.time import SECOND, TimeRange, Times
from evreel.reconstruct.bridge.engine import Drawn, Survey
from evreel.reconstruct.fusion.tiles import tile_counts

_LONGEST_US = SECOND // 60
_MOST_EVENTS = 80
"""In any one tile. A strong edge makes that many by moving one pixel."""


def worth_drawing(surveyed: Survey, times: Times) -> Times:
    """Return the first and last of the `times`, and enough between that nothing moves far unseen."""
    if len(times) < 3 or np.diff(times).min() > _LONGEST_US // 2:
        return times
    chosen, events = [int(times[0])], surveyed.segment.context
    counts = np.zeros((), np.intp)
    for before_us, t_us in zip(times[:-1].tolist(), times[1:].tolist(), strict=True):
        latest = tile_counts(events.during(TimeRange(before_us, t_us)), surveyed.hot)
        counts = counts + latest
        if before_us > chosen[-1] and (counts.max() > _MOST_EVENTS or t_us - chosen[-1] > _LONGEST_US):
            chosen.append(before_us)
            counts = latest
    return np.unique([*chosen, times[-1]])


def blending(draw: Callable[[int], Drawn], drawn_times: Times) -> Callable[[int], Drawn]:
    """Return a `draw` that makes a time between two `drawn_times` out of their frames, each drawn once."""
    frames: dict[int, Future[Drawn]] = {}
    lock = Lock()

    def frame(index: int) -> Drawn:
        with lock:
            is_new, future = index not in frames, frames.setdefault(index, Future())
            frames.pop(index - 8, None)
        if is_new:
            try:
                future.set_result(draw(int(drawn_times[index])))
            except BaseException as error:
                future.set_exception(error)
        elif not future.done() and index + 1 < len(drawn_times):
            frame(index + 1)  # rather than wait idle
        return future.result()

    def blend(t_us: int) -> Drawn:
        if not drawn_times[0] <= t_us <= drawn_times[-1]:
            return draw(t_us)
        index, share = divmod(float(np.interp(t_us, drawn_times, range(len(drawn_times)))), 1)
        before = frame(int(index))
        after = frame(int(index) + 1) if share else before
        return Drawn(np.asarray(cv2.addWeighted(before.image, 1 - share, after.image, share, 0)), after.doubt)

    return blend
