"""Refines a rig by Gauss-Newton steps, and works out how well the motion determines it."""

from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture
from evreel.core.rig import MAX_READOUT_US, Points, Rig, is_inside, pixel_grid
from evreel.core.time import MILLISECOND
from evreel.reconstruct.filters import blur
from evreel.reconstruct.rig.changes import Cells, Sample, band, log_change, magnification, sample_at, shrink

Vector = NDArray[np.float64]

# A step has the homography's eight numbers, the three of the lenses, the delay and the readout in seconds.
_GEOMETRY, _DELAY, _READOUT = 11, 11, 12
_SPREADS = np.array([1, 1, 1, 1, 1, 1, 0.1, 0.1, 0.1, 0.1, 0.03, 1, 0.015])
"""How far each number is expected to be from zero, before any footage is seen."""

_NUDGE = 1e-4
_ALIKE_CELLS = 30
"""About how many neighbouring cells share one error."""
_RAMP_US = 30 * MILLISECOND
"""The time around a frame over which the events' rate is taken."""
_MOST_PAIRS = 64
_CAUTION = 2
"""How many times larger errors have been, on known rigs, than their statistics say."""
_HOPELESS_PX = 1e3
_SETTLED_CELLS, _CHOOSY_SETTLED_CELLS = 0.02, 0.008
_POWER, _CHOOSY_POWER = 2, 10
"""A place counts by this power of how well the cameras agree there."""


@dataclass(frozen=True, eq=False)
class Fit:
    """`agreement` is the correlation of the two cameras' changes, from 0 to 1."""

    rig: Rig
    agreement: float
    doubt_px: float
    """The part of the rig's error that comes of too little motion, and not of parallax."""


class Level:
    """The sample at one fineness, with about `radius` cells from the sensor's centre to its corner."""

    def __init__(self, sample: Sample, rig: Rig, radius: int) -> None:
        self._sample = sample
        self._cells = Cells.at_radius(sample.sensor, radius)
        factor = self._cells.step * magnification(rig) * sample.frames[0].shape[1] / sample.frame_size.width
        self._changes = [blur(shrink(log_change(*pair), factor / 2), 0.5) for pair in pairwise(sample.frames)]

    def refine(self, rig: Rig, steps: int, *, is_rough: bool = False, is_choosy: bool = False) -> Fit:
        """A rough fit leaves perspective, lenses and readout nearly alone.

        A choosy one heeds only what fits best, and so creeps towards the things at one distance.
        """
        spreads = _SPREADS * np.where(is_rough & (_SPREADS < 1), 0.1, 1)
        power, settled = (_CHOOSY_POWER, _CHOOSY_SETTLED_CELLS) if is_choosy else (_POWER, _SETTLED_CELLS)
        for _ in range(steps):
            motions = _motions(rig, self._cells.centres) / self._cells.step
            curvature, slopes, agreement = self._measure(rig, motions, power)
            # Whole stretches of time err together, as when one thing is nearer than the rest.
            stretches = np.stack(
                [part.sum(axis=0) for part in np.array_split(slopes - slopes.mean(axis=0), 12)]
            )
            scatter, firmness = stretches.T @ stretches, np.diag(spreads**-2.0)
            plain = np.linalg.inv(curvature + firmness)
            # The more they do, the less the footage can say against what is usual.
            firmness *= max(np.trace(plain @ scatter) / len(spreads), 1) ** 2
            inverse = np.linalg.inv(curvature + firmness)
            step = inverse @ (slopes.sum(axis=0) - firmness @ _departure(rig))
            moved = np.linalg.norm(motions @ step[:_GEOMETRY], axis=-1).mean()
            rig = _stepped(rig, step / max(1, moved / 1.5, abs(step[_DELAY]) / 0.05))
            if moved < settled and abs(step[_DELAY]) < 3e-4:
                break
        covariance = plain + plain @ scatter @ plain
        points = pixel_grid(rig.sensor, rig.sensor.width / 24)
        motions = _motions(rig, points[is_inside(rig.to_frame(points), rig.frame_size)])
        error_px, doubt_px = _CAUTION * _mean_error(motions, covariance), _mean_error(motions, plain)
        delay_error_us = round(_CAUTION * 1e6 * np.sqrt(covariance[_DELAY, _DELAY]))
        return Fit(
            replace(rig, error_px=round(error_px, 2), delay_error_us=delay_error_us), agreement, doubt_px
        )

    def _measure(self, rig: Rig, motions: Points, power: int) -> tuple[Vector, Vector, float]:
        """Return the misfit's curvature, each pair of frames' slope, and the cameras' agreement.

        Noise in the events would pass for curvature, and so for certainty. So the pixels are split like a
        chessboard, and only what both halves show is counted.
        """
        cells = self._cells
        at = rig.to_frame(cells.centres)
        shared = cv2.erode(is_inside(at, rig.frame_size).astype(np.uint8), np.ones((3, 3)), borderValue=0) > 0
        rows = (at[..., 1] / rig.frame_size.height - 0.5).clip(-0.5, 0.5).astype(np.float32)
        motions, points = motions.astype(np.float32), at.astype(np.float32)
        products, agreements = [], []
        for pair in self._busiest(rig.delay_us):
            seen = band(sample_at(self._changes[pair], points, rig.frame_size))
            nets, rates = self._fired(pair, rig, rows)
            busy = cv2.blur(np.abs(nets[0] + nets[1]), (3, 3))
            where = np.nonzero(shared & (busy > 0.02 * cells.step**2))
            local, halves = motions[where], []
            for net, rate in zip(nets, rates, strict=True):
                dx, dy = (cv2.Sobel(net, -1, *order, ksize=1, scale=0.5)[where] for order in ((1, 0), (0, 1)))
                geometry = -dx[:, None] * local[:, 0] - dy[:, None] * local[:, 1]
                halves.append(
                    np.column_stack(
                        [geometry, rate[where], (rate * rows)[where], net[where], seen[where] / 2]
                    )
                )
            trust = _local_agreement(nets[0] + nets[1], seen)[where][:, None] ** power
            plain = (nets[0] + nets[1])[where]
            size = np.linalg.norm(plain) + 1e-9
            agreements.append((plain @ seen[where] / (size * np.linalg.norm(seen[shared]) + 1e-9), size))
            halves = [half * trust for half in halves]
            both = halves[0] + halves[1]
            products.append((both.T @ both, halves[0].T @ halves[1], float((trust**2).sum())))
        if not products or not (count := sum(each[2] for each in products)):
            return np.zeros((13, 13)), np.zeros((1, 13)), 0.0
        whole, crossed = (np.array([each[kind] for each in products], np.float64) for kind in (0, 1))
        (net_net, net_seen), (_, seen_seen) = whole.sum(axis=0)[-2:, -2:] + 1e-9
        gain = net_seen / net_net
        noise = _ALIKE_CELLS * max(seen_seen - gain * net_seen, 1e-9) / count
        crossed = crossed.sum(axis=0)[:-2, :-2]
        curvature = _positive(2 * (crossed + crossed.T), whole.sum(axis=0)[:-2, :-2]) * gain**2 / noise
        slopes = gain * (whole[:, :-2, -1] - gain * whole[:, :-2, -2]) / noise
        # A mean over the pairs, so that one in which the lights went on does not outweigh the rest.
        values, sizes = np.transpose(agreements)
        return curvature, slopes, float(np.average(values, weights=sizes))

    def _busiest(self, delay_us: int) -> list[int]:
        sample = self._sample
        counts = np.diff(sample.events.t.searchsorted(sample.times + delay_us))
        return sorted(sorted(sample.pairs(delay_us), key=lambda pair: -counts[pair])[:_MOST_PAIRS])

    def _fired(self, pair: int, rig: Rig, rows: Picture) -> tuple[list[Picture], list[Picture]]:
        """Return each half's net events between two frames, and their change with a second's delay."""
        cells = self._cells
        start_us, end_us = (self._sample.times[pair : pair + 2] + rig.delay_us).tolist()
        reach_us = (_RAMP_US + abs(rig.readout_us)) // 2
        during = slice(*self._sample.events.t.searchsorted([start_us - reach_us, end_us + reach_us]))
        events, steps = self._sample.events[during], self._sample.steps[during]
        index = cells.index(events)
        t = (events.t - start_us).astype(np.float32) - rig.readout_us * rows.ravel()[index]
        opened, closed = t / _RAMP_US, (t - (end_us - start_us)) / _RAMP_US
        inside = (3 * opened).clip(-0.5, 0.5) - (3 * closed).clip(-0.5, 0.5)
        crossing = ((np.abs(closed) < 0.5) * np.float32(1) - (np.abs(opened) < 0.5)) * (1e6 / _RAMP_US)
        index += cells.count * ((events.x ^ events.y) & 1).astype(np.intp)
        nets, rates = (
            [
                band(half)
                for half in np.bincount(index, steps * weights, 2 * cells.count)
                .astype(np.float32)
                .reshape(2, *cells.shape)
            ]
            for weights in (inside, crossing)
        )
        return nets, rates


def _mean_error(motions: Points, covariance: Vector) -> float:
    variances = np.einsum("pak,kl,pal->p", motions, covariance[:_GEOMETRY, :_GEOMETRY], motions)
    return min(float(np.sqrt(variances).mean()), _HOPELESS_PX) if len(variances) else _HOPELESS_PX


def _local_agreement(a: Picture, b: Picture) -> Picture:
    ab, aa, bb = (cv2.blur(product, (9, 9)) for product in (a * b, a * a, b * b))
    return np.asarray((ab / np.sqrt(np.abs(aa * bb) + 1e-12)).clip(0.05, 1), np.float32)


def _positive(curvature: Vector, upper: Vector) -> Vector:
    """Return `curvature`, raised to a small share of `upper` in the directions where it is below that."""
    root = np.linalg.cholesky(upper + np.diag(1e-6 * np.diag(upper) + 1e-9))
    inverse = np.linalg.inv(root)
    shares, directions = np.linalg.eigh(inverse @ curvature @ inverse.T)
    return np.asarray(root @ (directions * shares.clip(0.05)) @ directions.T @ root.T)


def _motions(rig: Rig, points: Points) -> Points:
    """Return how far each number of the geometry moves each point, in event pixels: … × 2 × 11."""
    at = rig.to_frame(points)
    moved = [points - _stepped(rig, nudge).to_events(at) for nudge in _NUDGE * np.eye(13)[:_GEOMETRY]]
    return np.asarray((np.stack(moved, axis=-1) - (points - rig.to_events(at))[..., None]) / _NUDGE)


def _departure(rig: Rig) -> Vector:
    """Return the numbers that are expected to be near zero. The others are free."""
    return np.array(
        [0, 0, 0, 0, 0, 0, *rig.homography[6:8], rig.event_lens, *rig.frame_lens, 0, rig.readout_us / 1e6]
    )


def _stepped(rig: Rig, step: Vector) -> Rig:
    matrix = np.reshape(rig.homography, (3, 3)) @ (np.eye(3) + np.append(step[:8], 0).reshape(3, 3))
    event_lens, k1, k2 = (np.array([rig.event_lens, *rig.frame_lens]) + step[8:11]).tolist()
    return replace(
        rig,
        homography=tuple((matrix / matrix[2, 2]).ravel().tolist()),
        event_lens=event_lens,
        frame_lens=(k1, k2),
        delay_us=rig.delay_us + round(1e6 * step[_DELAY]),
        readout_us=int(np.clip(rig.readout_us + 1e6 * step[_READOUT], -MAX_READOUT_US, MAX_READOUT_US)),
    )
