"""Random scenes: footage or a still picture, seen by a camera that may shake, behind flying objects."""

from collections.abc import Sequence
from itertools import count
from typing import cast

import cv2
import numpy as np
from numpy.random import Generator

from evreel.capture.simulator.camera import Scene
from evreel.capture.simulator.interpolation import Interpolated
from evreel.core.colour import Picture, luma
from evreel.core.events import Sensor
from evreel.core.recording import Image
from evreel.core.time import SECOND
from evreel.train.data.cameras import log_uniform, sometimes
from evreel.train.data.reel import Reel
from evreel.train.data.sprites import Path, Sprite, centre
from evreel.train.data.textures import Cropper, random_still

_BORDER = 24
"""The backdrop is this much larger than the sensor on each side, for the camera to move over."""

_STAGED_SHARE = 0.24
"""Of colour scenes, those in which small things roam before a fixed camera."""


class RandomScene:
    """A `Scene`. A `harsh` one is dimmer and has more contrast, and shiny objects move through it."""

    def __init__(
        self, rng: Generator, reels: Sequence[Reel], sensor: Sensor, duration_us: int, grey: bool, harsh: bool
    ) -> None:
        stage = Sensor(sensor.width + 2 * _BORDER, sensor.height + 2 * _BORDER)
        self._sensor, self._middle_us = sensor, duration_us / 2
        is_staged = not grey and rng.random() < _STAGED_SHARE
        is_filmed = bool(reels) and not is_staged and rng.random() < 0.6
        if is_filmed:
            self._backdrop = _footage(rng, reels, stage, duration_us, grey)
        else:
            still = random_still(rng, reels, stage)
            if is_staged:
                still += (still.mean((0, 1)) - still) * sometimes(rng, 0.6, 0.5, 1)
            still = luma(still) if grey else still
            self._backdrop = lambda _: still
        shake = log_uniform(rng, 4, 200) * (rng.random() < (0.3 if harsh else 0.5)) * (not is_staged)
        self._camera = Path(rng, centre(stage), centre(sensor), shake, spin=0.002)
        sprites = rng.choice([0, 0, 0, 1, 2] if is_filmed else [0 if shake else 1, 1, 2, 3, 5])
        if is_staged:
            level = float(luma(self._backdrop(0)).mean())
            self._sprites = [Sprite(rng, reels, stage, grey, 42).roaming(rng, stage, level) for _ in range(3)]
        else:
            self._sprites = [Sprite(rng, reels, stage, grey) for _ in range(sprites)]
        # A DAVIS's frames are linear in light, and so have more contrast than video, and are often dim.
        gamma = rng.uniform(1.2, 2.2) if rng.random() < 0.25 else 1
        gain = (log_uniform(rng, 0.25, 1.3) if rng.random() < 0.25 else 1) * gamma**0.4
        if harsh:
            gamma, gain = rng.uniform(1, 2), log_uniform(rng, 0.2, 1.3)
            self._sprites += [
                Sprite(rng, reels, stage, grey).polished(rng)
                for _ in range(rng.integers(4) * (not is_staged))
            ]
        self._gamma, self._gain = np.float32(gamma), np.float32(255 * gain / 255**gamma)

    def __call__(self, t_us: int) -> Picture:
        seconds = (t_us - self._middle_us) / SECOND
        picture = self._backdrop(t_us).copy()
        for sprite in self._sprites:
            sprite.paint(picture, seconds)
        placement, size = self._camera.placement(seconds)[:2], (self._sensor.width, self._sensor.height)
        if np.array_equal(placement, [[1, 0, -_BORDER], [0, 1, -_BORDER]]):
            seen = picture[_BORDER:-_BORDER, _BORDER:-_BORDER]
        else:
            seen = cast(
                Picture, cv2.warpAffine(picture, placement, size, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)
            )
        return np.asarray(np.maximum(seen, 0.01) ** self._gamma * self._gain, np.float32)


def _footage(rng: Generator, reels: Sequence[Reel], stage: Sensor, duration_us: int, grey: bool) -> Scene:
    reel = reels[int(rng.integers(len(reels)))]
    stride = max(round(reel.fps / 30), 1) * rng.choice([-1, 1])
    interval_us = SECOND * abs(stride) / reel.fps / log_uniform(rng, 0.6, 1.8)
    start = int(rng.integers(len(reel.frames)))
    window = Cropper(rng, stage, reel[start], reel[start + stride * int(duration_us / interval_us / 2)])
    views = (window(reel[start + stride * index]) for index in count())
    return Interpolated(
        (round(index * interval_us), cast(Image, cv2.cvtColor(view, cv2.COLOR_RGB2GRAY)) if grey else view)
        for index, view in enumerate(views)
    )
