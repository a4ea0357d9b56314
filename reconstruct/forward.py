"""Draws the present from the last keyframe and the events since, in a few milliseconds, for live view."""

import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture, as_rgb, luma
from evreel.core.recording import Image
from evreel.reconstruct.filters import blur, saturate

_DARK_LEVEL = 15
_STEP_RANGE = 0.05, 0.8
_LEAST_CORRELATION = 0.6
_FIRMNESS = 300.0
"""The weight of the step that is known, against the squared counts of a new measurement."""


class Forward:
    """Follows one camera, and learns from each keyframe how much brightness an event stands for."""

    def __init__(self) -> None:
        self._step = 0.22
        self._keyframe: Image | None = None
        self._luma = self._chroma = self._counts = np.zeros(0, np.float32)

    def draw(self, keyframe: Image | None, counts: NDArray[np.int8]) -> Image:
        """Return the picture, given each pixel's ON less OFF events. With no keyframe, it lies on grey."""
        net = counts.astype(np.float32)
        if keyframe is None:
            return saturate(np.tanh(blur(net, 0.6) / 4), 127, 128)
        if keyframe is not self._keyframe:
            self._take(keyframe)
        self._counts = net
        # A change that its neighbours do not share is noise, or a hot pixel.
        energy = blur(blur(net.clip(-1, 1), 1.0) ** 2, 1.0)
        change = self._step * blur(net, 0.5) * (energy**2 / (energy**2 + 0.08**2))
        brightness = (self._luma + _DARK_LEVEL) * np.exp(change.clip(-4, 4)) - _DARK_LEVEL
        if keyframe.ndim == 2:
            return saturate(brightness)
        # Events have no colour, so the keyframe's is kept only where little has changed.
        kept = 1 / (1 + 60 * blur(change**2, 2.0))
        return saturate(brightness[..., None] + kept[..., None] * self._chroma)

    def _take(self, keyframe: Image) -> None:
        brightness = luma(keyframe)
        if brightness.shape == self._counts.shape:
            self._learn(np.log((brightness + _DARK_LEVEL) / (self._luma + _DARK_LEVEL)))
        self._keyframe, self._luma = keyframe, brightness
        self._chroma = as_rgb(keyframe) - brightness[..., None]

    def _learn(self, change: Picture) -> None:
        """Fit the step to what changed between two keyframes. Means are left out, since exposure varies."""
        counts, change = (blur(each, 2.0).ravel() for each in (self._counts.clip(-20, 20), change))
        counts -= counts.mean()
        change -= change.mean()
        agreement, energy = float(counts @ change), float(counts @ counts)
        # Counts that are from another moment, as after a pause in watching, would only pull the step down.
        if agreement <= _LEAST_CORRELATION * np.sqrt(energy * float(change @ change)):
            return
        fitted = (agreement + _FIRMNESS * self._step) / (energy + _FIRMNESS)
        self._step = float(np.clip((self._step + fitted) / 2, *_STEP_RANGE))
