"""Turns requests for frames at any times into what the paper's models do: go on from a picture."""

import logging
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain as concatenate
from itertools import pairwise, repeat

import numpy as np

from evreel.core.colour import as_rgb
from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.core.recording import Image, size_of
from evreel.core.segment import Segment
from evreel.core.time import MILLISECOND, SECOND, TimeRange, Times
from evreel.reconstruct.engine import Engine, Frame, Request, Stream

log = logging.getLogger(__name__)

_LONGEST_INTERVAL_US = 60 * MILLISECOND
"""Frames further apart than this have more events between them than the models have seen."""

_USUAL_INTERVAL_US = SECOND // 30


@dataclass(frozen=True, eq=False)
class Chain:
    """Consecutive frames. `first` is the picture at the first of the `times`, and `last` at the last."""

    first: Image
    last: Image | None
    events: Events
    times: Times

    @property
    def sensor(self) -> Sensor:
        return size_of(self.first)

    @property
    def intervals(self) -> list[TimeRange]:
        """One for each frame to be made: the time since the frame before."""
        return [TimeRange(*ends) for ends in pairwise(self.times.tolist())]


class ChainEngine(Engine):
    """An engine that needs a picture to start from."""

    name: str

    segments_at_once = 1

    uses_last = False
    """Whether the model is also given the keyframe that closes a segment."""

    @abstractmethod
    def follow(self, chains: Sequence[Chain], seed: int) -> Iterable[Iterator[Image]]:
        """For each chain, the pictures at all its times but the first."""

    def render(self, stream: Stream, requests: Iterable[Request]) -> Iterator[Frame]:
        if not stream.has_frames:
            raise EvreelError(
                f"The {self.name} engine starts from a keyframe, and this camera gives no frames.",
                "Choose {engine:fusion}, evdiff or bridge, which can work from events alone.",
            )
        if stream.exposure_us is not None:
            raise EvreelError(
                f"The {self.name} engine cannot change the frames' exposure.",
                "Leave out {exposure}, or choose {engine:fusion} or bridge.",
            )
        return self._render(stream, requests)

    def _render(self, stream: Stream, requests: Iterable[Request]) -> Iterator[Frame]:
        latest: Image | None = None
        for plans in self._groups(requests):
            chains = [plan.chain(stream.sensor, latest) for plan in plans]
            made = iter(self.follow([chain for chain in chains if len(chain.times) > 1], stream.seed))
            for plan, chain in zip(plans, chains, strict=True):
                pictures = concatenate([chain.first], next(made) if len(chain.times) > 1 else [])
                frames: list[Image] = []
                times = iter(plan.request.times.tolist())
                for latest, uses in zip(pictures, plan.uses, strict=True):
                    frames += repeat(latest, uses)
                    if not plan.backwards:
                        yield from (Frame(next(times), image) for image in frames)
                        frames.clear()
                yield from map(Frame, times, reversed(frames))

    def _groups(self, requests: Iterable[Request]) -> Iterator[list["_Plan"]]:
        """Segments that can be made together. One with no keyframe waits for the picture before it."""
        group: list[_Plan] = []
        for request, following in pairwise(concatenate(requests, [None])):
            assert request
            hands_on = bool(following and _lacks_keyframes(following.segment))
            if not (len(request.times) or hands_on):
                continue
            group.append(_Plan(request, hands_on, self.uses_last))
            if hands_on or len(group) == self.segments_at_once:
                yield group
                group = []
        if group:
            yield group


class _Plan:
    """The frames that a model makes for one request, and how many requested times each of them `uses` up.

    A segment with only its closing keyframe, as at the start of a file, is played `backwards` from that.
    """

    def __init__(self, request: Request, hands_on: bool, uses_last: bool) -> None:
        self.request, segment = request, request.segment
        start_us, end_us = segment.period.start_us, segment.period.end_us
        self.backwards = bool(segment.last and not segment.first)
        wanted = request.times.clip(start_us, end_us)
        if self.backwards:
            wanted = start_us + end_us - wanted
        self._last = segment.last if uses_last and segment.first else None
        to_end = hands_on or (self._last and (wanted > start_us).any())
        self._times = _filled(np.union1d(wanted, [start_us, end_us] if to_end else [start_us]))
        self.uses: list[int] = np.bincount(
            self._times.searchsorted(wanted), minlength=len(self._times)
        ).tolist()

    def chain(self, sensor: Sensor, latest: Image | None) -> Chain:
        segment = self.request.segment
        if keyframe := segment.first or segment.last:
            first = as_rgb(keyframe.image)
        elif latest is not None:
            first = latest
        else:
            log.warning("No keyframe is within reach, so the picture starts from plain grey until one comes.")
            first = np.full((*sensor.shape, 3), 128, np.uint8)
        events = _reversed(segment) if self.backwards else segment.events
        return Chain(first, as_rgb(self._last.image) if self._last else None, events, self._times)


def _lacks_keyframes(segment: Segment) -> bool:
    return not (segment.first or segment.last)


def _reversed(segment: Segment) -> Events:
    """The events of the same scene played backwards, in which whatever got brighter gets darker."""
    events, period = segment.events[::-1], segment.period
    return replace(events, t=period.start_us + period.end_us - 1 - events.t, p=~events.p)


def _filled(times: Times) -> Times:
    """Add frames that nobody asked for, wherever the others are too far apart."""
    parts = [times]
    for index in np.flatnonzero(np.diff(times) > _LONGEST_INTERVAL_US):
        gap_us = times[index + 1] - times[index]
        count = round(gap_us / _USUAL_INTERVAL_US)
        parts.append(times[index] + np.arange(1, count) * gap_us // count)
    return np.sort(np.concatenate(parts))
