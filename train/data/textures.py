"""Pictures to make scenes of: parts of footage, and generated patterns."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from numpy.random import Generator

from evreel.core.colour import Picture, luma
from evreel.core.events import Sensor
from evreel.core.recording import Image
from evreel.train.data.cameras import log_uniform
from evreel.train.data.reel import Reel

_TYPICAL_SHORT_SIDE = 260


class Cropper:
    """Cuts the same part out of each frame of a reel, preferring where `first` and `later` differ."""

    def __init__(self, rng: Generator, size: Sensor, first: Image, later: Image) -> None:
        height, width = first.shape[:2]
        scale = min(_TYPICAL_SHORT_SIDE * log_uniform(rng, 0.75, 1.5) / min(height, width), 1)
        scale = max(scale, size.width / width, size.height / height)
        rows, columns = min(round(size.height / scale), height), min(round(size.width / scale), width)
        change = np.abs(luma(first[::8, ::8]) - luma(later[::8, ::8])).astype(np.float64) + 0.3
        cell = rng.choice(change.size, p=change.ravel() / change.sum())
        y, x = (8 * int(index) for index in np.unravel_index(cell, change.shape))
        top, left = np.clip(y - rows // 2, 0, height - rows), np.clip(x - columns // 2, 0, width - columns)
        self._size, self._area = size, (slice(top, top + rows), slice(left, left + columns))
        self._channels = rng.permutation(3) if rng.random() < 0.25 else np.arange(3)

    def __call__(self, frame: Image) -> Image:
        view = cv2.resize(
            frame[self._area], (self._size.width, self._size.height), None, 0, 0, cv2.INTER_AREA
        )
        return cast(Image, view.take(self._channels, axis=2))


def random_still(rng: Generator, reels: Sequence[Reel], size: Sensor) -> Picture:
    if not reels or rng.random() < 0.45:
        return _pattern(rng, size)
    reel = reels[int(rng.integers(len(reels)))]
    frame = reel[int(rng.integers(len(reel.frames)))]
    return Cropper(rng, size, frame, np.roll(frame, 2, (0, 1)))(frame).astype(np.float32)


def _pattern(rng: Generator, size: Sensor) -> Picture:
    """Draw overlapping discs, print, bars and gratings, which have the fine detail that video lacks."""
    reach = 2 * max(size.shape)
    canvas = np.full((2 * size.height, 2 * size.width, 3), rng.uniform(30, 220), np.uint8)
    saturation, contrast, shapes = rng.uniform(3, 55), rng.uniform(15, 90), round(log_uniform(rng, 3, 110))
    for radius in sorted((reach * log_uniform(rng, 0.01, 0.4) for _ in range(shapes)), reverse=True):
        colour = (rng.normal(120, contrast) + rng.normal(0, saturation, 3)).clip(0, 255).tolist()
        centre, angle = rng.uniform(0, canvas.shape[1::-1]), rng.uniform(0, np.pi)
        along, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        if rng.random() < 0.3:
            cv2.circle(canvas, centre.astype(int).tolist(), int(radius / 2), colour, cv2.FILLED, cv2.LINE_AA)
            continue
        if rng.random() < 0.15:
            word, font = rng.integers(48, 123, 9, np.uint8).tobytes().decode(), int(rng.integers(5))
            cv2.putText(canvas, word, centre.astype(int).tolist(), font, rng.uniform(0.5, 2), colour, 2, 16)
            continue
        pitch = log_uniform(rng, 6, 50)
        bars = np.arange(-radius, radius, pitch) if rng.random() < 0.4 else [0]
        ends = [centre + offset * across + np.outer([-radius, radius], along) for offset in bars]
        thickness = max(int(pitch * rng.uniform(0.15, 0.6)), 1)
        cv2.polylines(canvas, list((np.array(ends) * 16).astype(np.int32)), False, colour, thickness, 16, 4)
    small = cv2.resize(cv2.blur(canvas, (2, 2)), (size.width, size.height), interpolation=cv2.INTER_AREA)
    shading = cv2.resize(
        rng.lognormal(0, 0.2, (4, 4)), (size.width, size.height), interpolation=cv2.INTER_CUBIC
    )
    grain = cv2.blur(rng.normal(1, 0.15 * rng.random() ** 2, size.shape), (2, 2))
    return np.asarray(small * (shading * grain).clip(0)[..., None], np.float32)
