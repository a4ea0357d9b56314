"""Follows a stream from segment to segment. `fusion` extends this, and replaces only how frames are drawn."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture, as_rgb, luma, quantise
from evreel.core.errors import EvreelError
from evreel.core.events import Area
from evreel.core.recording import Image, Keyframe
from evreel.core.segment import Segment
from evreel.core.time import SECOND, Times
from evreel.reconstruct.bridge.calibration import Calibration, Tally
from evreel.reconstruct.bridge.integral import Integral
from evreel.reconstruct.engine import Engine, EngineOptions, Frame, Request, SelfCheck, Stream
from evreel.reconstruct.filters import blur
from evreel.reconstruct.hot_pixels import find_hot_pixels
from evreel.reconstruct.leaky import LeakyCounts

_MOST_EARLIER = 3
_BRIEF_US = SECOND // 5


class Drawn(NamedTuple):
    """A `Frame` without its time."""

    image: Image
    doubt: Image | None = None


@dataclass(frozen=True, eq=False)
class Survey:
    """A segment with at least one keyframe, and what has been measured over the whole of it."""

    segment: Segment
    hot: NDArray[np.bool_]
    tally: Tally
    calibration: Calibration
    earlier: Sequence[Keyframe] = ()
    """The keyframes of the last moments before the segment, oldest first."""

    def ends(self) -> tuple[Image, Image]:
        """Return the first keyframe's picture and the last's, which are both grey or both in colour."""
        pictures = [keyframe.image for keyframe in (self.segment.first, self.segment.last) if keyframe]
        first, last = pictures[0], pictures[-1]
        return (first, last) if first.ndim == last.ndim else (as_rgb(first), as_rgb(last))

    def integral(self, area: Area | None = None) -> Integral:
        """Of the whole picture, or of a part of it."""
        segment, hot = self.segment, self.hot
        if area and hot[area].shape != hot.shape:
            first, last = (k and replace(k, image=k.image[area]) for k in (segment.first, segment.last))
            segment, hot = Segment(segment.period, segment.context.inside(area), first, last), hot[area]
        return Integral(segment, self.calibration, hot)


def is_video(segment: Segment) -> bool:
    """Say whether these are two frames of plain video, as thrift may send, with no events to learn from."""
    is_brief = segment.period.duration_us < _BRIEF_US
    return bool(segment.first and segment.last and is_brief and not len(segment.events))


def survey(segment: Segment, stream: Stream, hot: NDArray[np.bool_]) -> Survey:
    """Calibrate on a segment. With both keyframes, this also updates the stream's profile and checks."""
    tally = Tally.of(segment, stream.sensor, hot)
    known = stream.profile.get("calibration")
    calibration = Calibration(**known or {})
    if segment.first and segment.last and not is_video(segment):
        first, last = segment.first.image, segment.last.image
        calibration, error = calibration.fit_between(first, last, tally)
        # Drift is mostly a change of exposure, which says nothing about the next segment.
        stream.profile["calibration"] = asdict(replace(calibration, drift_hz=0.0))
        psnr_db = 10 * np.log10(255**2 / max(error, 1 / 12))
        stream.checks.append(SelfCheck(segment.period, round(float(psnr_db), 1)))
        if segment.period.duration_us >= _BRIEF_US:
            calibration = calibration.for_bridging(first, last, segment.events, tally)
    elif not known and not is_video(segment) and (keyframe := segment.first or segment.last):
        calibration = calibration.fit_beside(keyframe.image, tally, 1 if segment.first else -1)
    return Survey(segment, hot, tally, calibration)


_Planned = tuple[int, Callable[[], Drawn]]
"""The call may be made later, and from any thread."""


@dataclass
class _Past:
    """What a stream's earlier segments leave to the next."""

    keyframes: deque[tuple[Keyframe, int]] = field(default_factory=lambda: deque(maxlen=_MOST_EARLIER))
    """Each with the end of its segment."""
    picture: Keyframe | None = None
    """When the next keyframe is overdue, the last picture stands in for the one before."""
    counts: LeakyCounts | None = None


class BridgeEngine(Engine):
    memories_s: tuple[float, ...] = (0.6,)
    """How long events are remembered when there is no keyframe."""

    def __init__(self, options: EngineOptions) -> None:
        options.refuse("weights", "base", "settings")
        if options.device not in (None, "cpu"):
            raise EvreelError("The bridge engine runs only on the CPU.", "Leave out {device}.")

    def render(self, stream: Stream, requests: Iterable[Request]) -> Iterator[Frame]:
        return (Frame(t_us, *draw()) for t_us, draw in self._plan(stream, requests))

    def _plan(self, stream: Stream, requests: Iterable[Request]) -> Iterator[_Planned]:
        """Each frame's time and a call that draws it. No segment is kept while the next is read."""
        requests, past = iter(requests), _Past()
        opening = deque(islice(requests, 1))
        if opening and not (opening[0].segment.first or opening[0].segment.last):
            opening += islice(requests, 1)
            coming = (request.segment.events for request in opening)
            past.counts = LeakyCounts(
                stream.sensor, opening[0].segment.period.start_us, self.memories_s, coming
            )
        while opening:
            yield from self._plan_segment(stream, past, opening.popleft())
        yield from chain.from_iterable(map(partial(self._plan_segment, stream, past), requests))

    def _plan_segment(self, stream: Stream, past: _Past, request: Request) -> Iterator[_Planned]:
        segment, past.picture = replace(request.segment, first=request.segment.first or past.picture), None
        period, held = segment.period, request.times.clip(segment.period.start_us, segment.period.end_us)
        times = zip(request.times.tolist(), held.tolist(), strict=True)
        earlier = [
            keyframe for keyframe, end_us in past.keyframes if end_us > period.start_us - self.warm_up_us
        ]
        if request.segment.first:
            past.keyframes.append((request.segment.first, period.end_us))
        if segment.last and not len(held) and "calibration" in stream.profile:
            return
        hot = find_hot_pixels(segment, stream)
        if not (keyframe := segment.first or segment.last):
            past.counts = past.counts or LeakyCounts(stream.sensor, period.start_us, self.memories_s)
            for t_us, held_us in times:
                counts = past.counts.advance(segment.events, held_us)
                yield t_us, partial(self._draw_blind, segment, hot, held_us, counts)
            past.counts.advance(segment.events, period.end_us)
            return
        surveyed = replace(survey(segment, stream, hot), earlier=earlier)
        if len(held) or not segment.last:
            exposure_us = _exposure_us(keyframe, stream, request)
            draw = self._painter(stream, surveyed, held, exposure_us)
            del surveyed  # its tally is no longer needed
            yield from ((t_us, partial(draw, held_us)) for t_us, held_us in times)
            if not segment.last:
                past.picture = Keyframe(period.end_us, exposure_us, draw(period.end_us).image)

    def _painter(
        self, stream: Stream, surveyed: Survey, times: Times, exposure_us: int
    ) -> Callable[[int], Drawn]:
        """Draws any time in the segment, and expects `times`."""
        integral = surveyed.integral()
        first, last = (_chroma(k.image) for k in (integral.anchor, integral.target or integral.anchor))

        def draw(t_us: int) -> Drawn:
            estimate = integral.at(t_us, exposure_us)
            chroma = first + blur(estimate.progress, 2.0)[..., None] * (last - first)
            return Drawn(quantise(estimate.calm_luma[..., None] + chroma))

        return draw

    def _draw_blind(self, segment: Segment, hot: NDArray[np.bool_], t_us: int, counts: Picture) -> Drawn:
        """Recent changes of brightness, from `LeakyCounts`, around mid-grey."""
        off, on = counts[0] * ~hot
        return Drawn(as_rgb(quantise(128 + 127 * np.tanh(blur(on - off, 0.6) / 6))))


def _exposure_us(keyframe: Keyframe, stream: Stream, request: Request) -> int:
    """Unless another is asked for, frames have the keyframes' exposure, as far as their rate allows it."""
    if stream.exposure_us is not None:
        return stream.exposure_us
    return min(keyframe.exposure_us, round(SECOND / request.fps)) if request.fps else keyframe.exposure_us


def _chroma(image: Image) -> Picture:
    return as_rgb(image) - luma(image)[..., None]
