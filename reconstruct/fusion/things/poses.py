"""Fits a thing's exact place, turn and size to the brightness that the events give."""

import cmath
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from evreel.core.colour import Picture
from evreel.core.recording import Image
from evreel.reconstruct.filters import blur, square
from evreel.reconstruct.fusion.things.paths import STEPS_PER_EVENT, Sight

_SMOOTHING = 1.0
_POINTS = 300
_ROUNDS = 3
_SETTLED = 0.25
_FIRMNESS = np.diag([6000.0, 1500, 100, 100])
"""How much evidence it takes to change the size, the turn, and the place each way."""

_SPRING = np.array([5000, 30, 0, 0])
"""How hard they are drawn back to the keyframe's. Events show a faint thing smaller than it is."""

_NOISE = (STEPS_PER_EVENT / 2) ** 2
_MOST_UNEXPLAINED = 0.5
_HOPELESS = 4
"""A thing is given up when this many more of its fits have been bad than good."""


class Pose(NamedTuple):
    """Takes the point z = x + iy, measured from a thing's middle, to `turn` × z + `place`."""

    turn: complex
    place: complex


class _Fit(NamedTuple):
    """The mean squares of the change under the thing, and of what it leaves of that."""

    pose: Pose
    change: float
    miss: float


class Template:
    """A `Cutout`'s paint of the brightness, at points that mostly lie on its edges."""

    def __init__(self, paint: Picture, middle: complex) -> None:
        planes = blur(paint, _SMOOTHING)
        across, down = (cv2.Sobel(planes, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1)))
        rows, columns = np.nonzero(planes[..., 1] > 0.15)
        slopes = across[rows, columns] + 1j * down[rows, columns]
        chances = 2 + np.abs(slopes[:, 0]).clip(max=8)
        chosen = np.argsort(np.random.default_rng(0).random(len(rows)) / chances)[:_POINTS]
        self._points = (columns + 1j * rows)[chosen] - middle
        self._radius, self._reach = float(np.abs(self._points).mean()) + 1, abs(middle)
        self._paint, self._cover = planes[rows, columns][chosen].T
        self._paint_slope, self._cover_slope = slopes[chosen].T

    def follow(
        self, home: complex, rough: Iterable[complex], sights: Iterable[Sight], bare: Image
    ) -> list[Pose] | None:
        """Return the pose at `home` and at each sight, or None if the thing does not explain what they show.

        `rough` is a guess at each place. It knows nothing of turning, so going on as before is tried too.
        """
        poses, doubt = [Pose(1, home)], 0
        for place, sight in zip(rough, sights, strict=True):
            (turn, last), before = poses[-1], poses[max(len(poses) - 2, 0)]
            turn, onward = turn * cmath.exp(0.8j * cmath.phase(turn / before.turn)), 2 * last - before.place
            fit = self._fit(turn, place, sight, bare)
            if abs(onward - fit.pose.place) > 1.5:
                other = self._fit(turn, onward, sight, bare)
                if other.change - other.miss > 1.3 * max(fit.change - fit.miss, 0) + _NOISE:
                    fit = other
            poses.append(fit.pose)
            doubt += 1 if fit.miss > _MOST_UNEXPLAINED * (fit.change + 2 * _NOISE) else -1
            if doubt >= _HOPELESS:
                return None
        return poses if doubt < -len(poses) / 3 else None

    def _fit(self, turn: complex, place: complex, sight: Sight, bare: Image) -> _Fit:
        """Improve a pose by Gauss and Newton's method."""
        reach = round(abs(turn) * self._reach) + 4
        corner = np.array([place.imag, place.real], np.intp) - reach
        level, change, behind = (square(plane, corner, 2 * reach, 0) for plane in (*sight, bare))
        planes = cv2.merge([np.where(change, level, behind), behind, np.minimum(behind, 1)])
        planes = blur(planes.astype(np.float32), _SMOOTHING)
        for _ in range(_ROUNDS):
            places = (turn * self._points + place - complex(*corner[::-1])).astype(np.complex64)
            where = places.view(np.float32).reshape(1, -1, 2)
            seen, under, inside = cv2.remap(planes, where, None, cv2.INTER_LINEAR)[0].T
            inside = inside > 0.99
            miss = (seen - self._paint - (1 - self._cover) * under) * inside
            slope = self._paint_slope - under * self._cover_slope
            terms = np.stack([slope * self._points.conj() / self._radius, slope], 1).view(np.float64)
            weighted = terms.T * (inside / (1 + miss**2 / (8 * _NOISE)))
            strain = self._radius * cmath.log(turn)
            pull = -weighted @ miss - _SPRING * (strain.real, strain.imag, 0, 0)
            twist, move = (
                cv2.solve(weighted @ terms + _FIRMNESS, pull[:, None])[1].ravel().view(complex).tolist()
            )
            turn, place = turn * cmath.exp(twist / self._radius), place + turn * move
            if abs(twist) + abs(move) < _SETTLED:
                break
        under_it = (seen - under) * inside
        return _Fit(Pose(turn, place), under_it @ under_it / len(miss), miss @ miss / len(miss))
