"""Random objects, and the random paths that they and the camera follow."""

from collections.abc import Sequence
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evreel.core.colour import Picture, luma
from evreel.core.events import Sensor
from evreel.train.data.cameras import log_uniform
from evreel.train.data.reel import Reel
from evreel.train.data.textures import random_still

Affine = NDArray[np.float64]
"""A 3 × 3 map of the points (x, y, 1)."""


def centre(size: Sensor) -> NDArray[np.float64]:
    return np.array([size.width / 2, size.height / 2])


class Path:
    """Keeps `pivot` near `home`, with a drift, a sway and a tremor of about `speed` pixels a second.

    `spin` is the radians that go with one pixel of movement.
    """

    def __init__(
        self, rng: Generator, pivot: NDArray[np.float64], home: NDArray[np.float64], speed: float, spin: float
    ) -> None:
        speeds = speed * np.array([1, 1, spin, 0.002]) * rng.normal(0, 0.7, (3, 4)) * rng.random((3, 1))
        self._pivot, self._home, self._drift = pivot, home, speeds[0]
        self._pulsation = 2 * np.pi * np.array([rng.uniform(0.3, 1.5, 4), rng.uniform(2, 7, 4)])
        self._amplitude = 1.5 * speeds[1:] / self._pulsation
        self._phase = rng.uniform(0, 2 * np.pi, (2, 4))
        self._bounces = np.zeros((2, 4), bool)

    def smoothed(self, rng: Generator) -> Self:
        """Trade the tremor for a wider sway, which may end in a bounce."""
        self._amplitude *= [[2], [0]]
        self._bounces[0, :2] = rng.random(2) < 0.3
        return self

    def placement(self, seconds: float) -> Affine:
        swing = np.sin(self._pulsation * seconds + self._phase)
        sway = self._amplitude * np.where(self._bounces, np.abs(swing) - 0.5, swing)
        *shift, angle, zoom = self._drift * seconds + sway.sum(axis=0)
        scale = np.exp(min(max(zoom, -0.5), 0.5))
        cos, sin = scale * np.cos(angle), scale * np.sin(angle)
        x, y = self._home + shift - np.array([[cos, -sin], [sin, cos]]) @ self._pivot
        return np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])


class Sprite:
    """An object with a ragged outline, textured or of a few plain colours. Some outshine a frame's range."""

    def __init__(
        self, rng: Generator, reels: Sequence[Reel], stage: Sensor, grey: bool, largest: int = 90
    ) -> None:
        side = round(log_uniform(rng, largest / 10 + 8, largest))
        size = Sensor(side, side)
        if rng.random() < 0.5:
            paint = _plain_colours(rng, side)
        else:
            paint = random_still(rng, reels, size) * np.float32(log_uniform(rng, 0.3, 2))
            paint += rng.uniform(0, 255, 3) * (rng.random() < 0.3) * rng.random()
        self._side, self._paint, self._mask = side, luma(paint) if grey else paint, _outline(rng, side)
        home, speed = centre(stage) * rng.uniform(0.5, 1.5, 2), log_uniform(rng, 20, 450)
        self.path = Path(rng, centre(size), home, speed, rng.choice([0, 0.002, 0.02]))
        if rng.random() < 0.6:
            self.path.smoothed(rng)

    def roaming(self, rng: Generator, stage: Sensor, level: float) -> Self:
        """Keep it in view, and perhaps make most of it about as bright as a backdrop of that `level`."""
        home = centre(stage) * rng.uniform(0.6, 1.4, 2)
        self.path = Path(rng, np.full(2, self._side / 2), home, log_uniform(rng, 50, 160), 0.002).smoothed(
            rng
        )
        if rng.random() < 0.5:
            self._paint += level * rng.lognormal(0, 0.2) - np.median(luma(self._paint))
        return self

    def polished(self, rng: Generator) -> Self:
        """Darken it, and add a few small reflections of the lights."""
        side = self._side
        glints = np.zeros((side, side), np.float32)
        for x, y in (side * rng.uniform(0.3, 0.7, (rng.integers(6), 2))).astype(int).tolist():
            width, height = rng.integers(1, side // 8 + 3, 2).tolist()
            glints[y : y + height, x : x + width] = rng.uniform(150, 700)
        glints = np.asarray(cv2.GaussianBlur(glints, (5, 5), 0.8), np.float32)
        self._paint *= log_uniform(rng, 0.15, 1.2)
        self._paint += glints if self._paint.ndim == 2 else glints[..., None]
        return self

    def paint(self, picture: Picture, seconds: float) -> None:
        placement = self.path.placement(seconds)[:2]
        x, y = placement @ [self._side / 2, self._side / 2, 1]
        reach = self._side * np.hypot(*placement[0, :2]) / 2 + 2
        left, top, right, bottom = (
            max(int(edge), 0) for edge in (x - reach, y - reach, x + reach, y + reach)
        )
        if (patch := picture[top:bottom, left:right]).size:
            placement[:, 2] -= left, top
            size = patch.shape[1], patch.shape[0]
            cover = cv2.warpAffine(self._mask, placement, size)
            paint = cv2.warpAffine(self._paint, placement, size, borderMode=cv2.BORDER_REPLICATE)
            patch[:] = cv2.blendLinear(paint, patch, cover, 1 - cover)


def _plain_colours(rng: Generator, side: int) -> Picture:
    canvas = np.full((2 * side, 2 * side, 3), rng.beta(0.7, 0.7, 3) * 255, np.uint8)
    for _ in range(rng.integers(6)):
        colour = (rng.beta(0.7, 0.7, rng.choice([1, 3])) * np.full(3, 255)).tolist()
        corner, extent = rng.integers(2 * side, size=2), rng.integers(2, side, 2)
        if rng.random() < 0.5:
            cv2.circle(canvas, corner.tolist(), int(extent.min() // 2), colour, cv2.FILLED)
        else:
            cv2.rectangle(canvas, corner.tolist(), (corner + extent).tolist(), colour, cv2.FILLED)
    return cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA).astype(np.float32)


def _outline(rng: Generator, side: int) -> Picture:
    corners = rng.choice([4, 7, 24])
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + rng.uniform(0, 7)
    radii = (side / 2 - 2) * (1 - rng.uniform(0, rng.choice([0, 0.4, 0.7], p=[0.5, 0.35, 0.15]), corners))
    points = np.stack([np.cos(angles), np.sin(angles) * min(rng.uniform(0.15, 1.3), 1)], 1) * radii[:, None]
    points = points @ cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 180), 1)[:, :2] + side / 2
    mask = cv2.fillPoly(np.zeros((side, side), np.uint8), [(points * 16).astype(np.int32)], [255], 16, 4)
    return np.asarray(mask / np.float32(255), np.float32)
