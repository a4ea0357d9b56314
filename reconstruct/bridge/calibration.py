"""Measures how much brightness one event stands for. A DAVIS cannot report it."""

from dataclasses import dataclass, replace
from math import log
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture, luma
from evreel.core.events import Events, Sensor
from evreel.core.recording import Image
from evreel.core.segment import Segment
from evreel.core.time import SECOND, TimeRange
from evreel.reconstruct.counting import add_events
from evreel.reconstruct.filters import blur, weighted

DARK_LEVEL = 20.0
"""Events are steps of log(luma + a dark level), which is usually near this."""

_DARK_LEVELS = DARK_LEVEL, 45.0, 100.0
_SHORTEST_SEARCH_S = 0.2
"""A shorter segment says too little about the dark level, and keeps the one that is known."""

_STEP_RANGE = 0.03, 1.0
_SMOOTHING, _EDGE_SMOOTHING = 3.5, 2.0
"""Fits use blurred maps: single pixels' counts are so noisy that they would bias the steps towards zero."""


@dataclass(frozen=True, eq=False)
class Tally:
    """Each pixel's events over a whole segment. One inside a keyframe's exposure counts in part."""

    count: Picture
    net: Picture
    """The sum of their signs, with +1 for ON."""
    seconds: float

    @classmethod
    def of(cls, segment: Segment, sensor: Sensor, hot: NDArray[np.bool_]) -> Self:
        events, period = segment.context, segment.period
        counts = np.zeros((2, *sensor.shape), np.float32)
        add_events(counts, segment.events)
        for t_us, keyframe, sign in (period.start_us, segment.first, 1), (period.end_us, segment.last, -1):
            exposure_us = max(keyframe.exposure_us if keyframe else 0, 1)
            near = events.during(TimeRange(t_us - exposure_us // 2 - 1, t_us + exposure_us // 2 + 1))
            share_after = ((near.t - t_us + 0.5) / exposure_us + 0.5).clip(0, 1)
            add_events(counts, near, sign * (share_after - (near.t >= t_us)))
        off, on = counts * ~hot
        return cls(on + off, on - off, period.duration_us / SECOND)


@dataclass(frozen=True)
class Calibration:
    """The steps of log brightness that an ON and an OFF event stand for, and its drift each second."""

    on: float = 0.18
    off: float = 0.19
    drift_hz: float = 0.0
    dark: float = DARK_LEVEL

    def log(self, image: Image | Picture) -> Picture:
        return np.asarray(np.log(luma(image) + np.float32(self.dark)))

    def linear(self, log_picture: Picture) -> Picture:
        """The inverse of `log`, clipped to the range of a frame."""
        picture = log_picture.clip(log(self.dark), log(255 + self.dark))
        np.exp(picture, out=picture)
        picture -= self.dark
        return picture

    def change(self, count: Picture, net: Picture, seconds: float) -> Picture:
        """Return what so many events stand for, if their signs add up to `net`."""
        return weighted(
            count, (self.on - self.off) / 2, net, (self.on + self.off) / 2, self.drift_hz * seconds
        )

    def fit_between(self, first: Image, last: Image, tally: Tally) -> tuple["Calibration", float]:
        """The calibration that best predicts `last` from `first`, and its mean squared error in levels.

        For each dark level this is weighted least squares, drawn to `self` when little moves.
        """
        before, after = luma(first), luma(last)
        clipped = (np.maximum(before, after) > 250) | (np.minimum(before, after) < 1)
        count, net, spoilt = map(_samples, (tally.count, tally.net, clipped.astype(np.float32)))
        terms = np.stack([(net + count) / 2, (net - count) / 2, np.full_like(net, tally.seconds)])
        trusted, firmness = terms * ((spoilt < 0.1) / (1 + count)), np.diag([2.0, 2.0, 1.0])

        def fit(dark: float) -> tuple[Calibration, float]:
            trial = replace(self, dark=dark)
            start = trial.log(before)
            # The same events stand for the same change at mid-grey.
            prior = np.array([self.on, self.off, 0]) * (100 + self.dark) / (100 + dark)
            observed = trusted @ _samples(trial.log(after) - start)
            trial = trial._with(*np.linalg.solve(trusted @ terms.T + firmness, observed + firmness @ prior))
            predicted = trial.linear(start + trial.change(tally.count, tally.net, tally.seconds))
            return trial, float(np.mean(blur(predicted - after, 1.0) ** 2))

        fits = map(fit, _DARK_LEVELS if tally.seconds >= _SHORTEST_SEARCH_S else [self.dark])
        # Noise favours high dark levels, so another must beat the known one by a decibel.
        return min(fits, key=lambda fitted: (fitted[1] + 1) * (1 if fitted[0].dark == self.dark else 1.26))

    def for_bridging(self, first: Image, last: Image, events: Events, tally: Tally) -> "Calibration":
        """Return the steps that best draw the frames between two keyframes, which are larger than `self`'s.

        The best prediction of the last keyframe shrinks the steps, as far as the counts have become noise by
        then. For a thing that swings back to where it was, that is a long way, and it would leave a ghost.
        So the steps are measured on edges in two more ways, which noise affects less.
        """
        before, after = (_edges(self.log(image)) for image in (first, last))
        whole, seen = _edges(self.change(tally.count, tally.net, 0)), after - before
        firmness = 3 * self.on * self.off
        # 1. The keyframes predict the events, not the events the keyframes.
        reverse = (_dot(seen, seen) + firmness) / (max(_dot(seen, whole), 0) + firmness)

        # 2. Part of the way from either keyframe, edge energy is conserved, as in `fit_beside`.
        counts, third = np.zeros((2, *tally.net.shape), np.float32), len(events) // 3
        vanished = energy = 3 * firmness
        for start in 0, third:
            add_events(counts, events[start : start + third])
            off, on = counts * (tally.count > 0)
            so_far = _edges(self.change(on + off, on - off, 0))
            vanished += 2 * (_dot(after, to_come := whole - so_far) - _dot(before, so_far))
            energy += _dot(so_far, so_far) + _dot(to_come, to_come)
        least, reverse = np.clip([vanished / energy, reverse], 0.6, [4, 2]).tolist()
        scale = max(least, least ** (1 / 3) * reverse ** (2 / 3))
        return self._with(scale * self.on, scale * self.off, self.drift_hz)

    def fit_beside(self, keyframe: Image, tally: Tally, direction: int) -> "Calibration":
        """Calibrate from one keyframe, with events that follow it (`direction` 1) or lead up to it (−1).

        Two things are nearly conserved while a scene moves. Brightness is, so whatever part of ON − OFF
        grows with ON + OFF is imbalance. Edge energy is too: |∇L + c∇S|² = |∇L|² gives the step c.
        """
        net, total = tally.net, tally.count
        terms = np.stack([activity := _samples(total), np.ones_like(activity)])
        imbalance = (self.off - self.on) / (self.off + self.on)
        firmness = np.diag([2_000.0, 1.0])
        imbalance, surplus = np.linalg.solve(
            terms @ terms.T + firmness, terms @ _samples(net) + firmness @ (imbalance, 0)
        )
        moved = _edges(direction * (net - np.float32(imbalance) * total))
        doubt = 10.0
        estimate = (doubt * (self.on + self.off) / 2 - 2 * _dot(_edges(self.log(keyframe)), moved)) / (
            doubt + _dot(moved, moved)
        )
        # Noise in the counts can only lower this estimate, so it is trusted less in that direction.
        step = max(estimate, (self.on + self.off) / 3)
        drift_hz = -step * surplus / max(tally.seconds, 0.1)
        return self._with(step * (1 - imbalance), step * (1 + imbalance), drift_hz)

    def _with(self, on: float, off: float, drift_hz: float) -> "Calibration":
        on, off = np.clip([on, off], *_STEP_RANGE).tolist()
        return replace(self, on=on, off=off, drift_hz=float(drift_hz))


def _samples(picture: Picture) -> NDArray[np.float64]:
    return blur(picture, _SMOOTHING)[::3, ::3].ravel().astype(np.float64)


def _edges(picture: Picture) -> NDArray[np.float64]:
    smooth = blur(picture, _EDGE_SMOOTHING)[::2, ::2].astype(np.float64)
    return np.concatenate([np.diff(smooth, axis=axis).ravel() for axis in (0, 1)])


def _dot(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    """With `@`, vectors this long would wake BLAS's threads, which then spin."""
    return float(np.einsum("i,i", first, second))
