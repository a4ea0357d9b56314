"""Keeps a near thing's parallax with it while it moves from one keyframe to the next."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np

from evreel.core.colour import Picture, as_rgb
from evreel.core.recording import Image
from evreel.reconstruct.filters import blur, resize, saturate
from evreel.reconstruct.rig.changes import fade, fetch, grey
from evreel.reconstruct.rig.parallax import Parallax
from evreel.reconstruct.rig.tracks import Tracks

_SPREAD = 2.0
_LEAST_PX = 0.4
_UNLIKE_LEVELS = 10


class NearThings:
    """For a segment whose `keyframes` were aligned by `parallax`, which is right where it is trusted.

    That is where things were at the keyframes. In between they pass places that others have had.
    """

    def __init__(self, keyframes: Sequence[Image], tracks: Tracks, parallax: Parallax) -> None:
        self._keyframes, self._greys, self._tracks = keyframes, list(map(grey, keyframes)), tracks
        self._shifts, trust = (
            resize(each, *tracks.cells.shape) for each in (parallax.shifts, parallax.trust**2)
        )
        self._weighted = np.dstack([self._shifts * trust[..., None], trust])

    def placed(self, image: Image, progress: float) -> Image:
        """Return an engine's picture with what is in motion moved by as much as the map is wrong about it."""
        if not 0 < progress < 1:
            return image
        extra = self._extra(progress)
        is_wrong = np.maximum(*np.abs(cv2.split(extra))) > _LEAST_PX
        if not is_wrong.any():
            return image
        now = grey(image)
        unlike = np.minimum(*(cv2.blur(cv2.absdiff(now, each), (3, 3)) for each in self._greys))
        cover = cv2.morphologyEx(
            saturate(unlike, 255 / _UNLIKE_LEVELS, -255), cv2.MORPH_CLOSE, np.ones((7, 7))
        )
        cover = blur(cover, 1.0) * resize(is_wrong * np.float32(1 / 255), *now.shape)
        behind = _blend(image, as_rgb(fade(self._keyframes, progress)), cover)
        moves = resize(extra, *now.shape)
        moved = fetch(image, moves, how=cv2.INTER_CUBIC)
        return _blend(behind, moved, fetch(cover, moves))

    def _extra(self, progress: float) -> Picture:
        """Return the shift that each cell's thing has at the keyframes, less the map's for that cell."""
        tracks = self._tracks
        carried = sum(
            share * fetch(self._weighted * tracks.busy(end)[..., None], tracks.to_end(end, progress))
            for end, share in enumerate(((1 - progress) ** 2, progress**2))
        )
        near = blur(carried * tracks.busy(progress)[..., None], _SPREAD)
        return np.asarray(
            (near[..., :2] - near[..., 2:] * self._shifts) / (near[..., 2:] + 0.002), np.float32
        )


def _blend(under: Image, over: Image, share: Picture) -> Image:
    return cast(Image, cv2.blendLinear(over, under, share, 1 - share))
