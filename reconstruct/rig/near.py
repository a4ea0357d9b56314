"""Moves near things back by their parallax, which they keep from one keyframe to the next."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from evreel.core.colour import Picture, as_rgb
from evreel.core.events import Area
from evreel.core.recording import Image
from evreel.reconstruct.filters import blur, mix, plus_change, resize
from evreel.reconstruct.rig.changes import differing, fade, fetch, unlikeness
from evreel.reconstruct.rig.parallax import Parallax
from evreel.reconstruct.rig.rectangles import TILE, rectangles
from evreel.reconstruct.rig.tracks import Tracks

_SPREAD = 2.0
_MAP_WEIGHT = 0.0002
"""Where nothing is seen to move, the map's own shift holds."""
_NOISE_LEVELS, _LIKE_LEVELS, _UNLIKE_LEVELS = 4, 10, 60


class NearThings:
    """For a segment whose keyframes are `plain` by the rig alone, and `given` as the events see them.

    The `parallax` is right where things were at the keyframes. In between they pass places that others had.
    """

    def __init__(
        self, plain: Sequence[Image], given: Sequence[Image], tracks: Tracks, parallax: Parallax
    ) -> None:
        self._plain, self._given, self._tracks = list(map(as_rgb, plain)), list(map(as_rgb, given)), tracks
        self._shifts, trust = (
            resize(each, *tracks.cells.shape) for each in (parallax.shifts, parallax.trust**2)
        )
        self._reach = math.ceil(np.abs(self._shifts).max())
        weighted = np.dstack([self._shifts * trust[..., None], trust])
        self._weighted = [weighted * tracks.busy(end)[..., None] for end in (0, 1)]

    def placed(self, image: Image, progress: float) -> Image:
        """Return an engine's picture as the frame camera would see it."""
        placed, moves = fade(self._plain, progress), resize(self._moves(progress), *image.shape[:2])
        reach, moved = self._reach, np.empty_like(placed)
        for area in rectangles(differing(image, fade(self._given, progress)), math.ceil(reach / TILE)):
            # Only the inside of each part is kept, since its rim may have fetched from beyond it.
            rows, columns = (slice(max(side.start - reach, 0), side.stop + reach) for side in area)
            moved[rows, columns] = self._placed_part(image, moves, (rows, columns), progress)
            placed[area] = moved[area]
        return placed

    def _placed_part(self, image: Image, moves: Picture, area: Area, progress: float) -> Image:
        """Move a rectangle, and exchange the background that came along. That keeps a thing's faint parts."""
        image, moves, given = image[area], moves[area], [each[area] for each in self._given]
        later, known = _likeness(image, given, progress)
        near, under = (
            fetch(each, moves, how=cv2.INTER_CUBIC) for each in (image, mix(given[0], given[1], later))
        )
        background = mix(self._plain[0][area], self._plain[1][area], fetch(later, moves))
        return plus_change(near, under, background, fetch(known, moves))

    def _moves(self, progress: float) -> Picture:
        """Return the shift that each cell's thing has at the keyframes."""
        tracks = self._tracks
        carried = sum(
            share * fetch(self._weighted[end], tracks.to_end(end, progress))
            for end, share in enumerate(((1 - progress) ** 2, progress**2))
        )
        near = blur(carried * tracks.busy(progress)[..., None], _SPREAD)
        moves = np.asarray((near[..., :2] + _MAP_WEIGHT * self._shifts) / (near[..., 2:] + _MAP_WEIGHT))
        return fetch(moves, moves * np.float32(0.5 / tracks.cells.step))


def _likeness(image: Image, keyframes: Sequence[Image], progress: float) -> tuple[Picture, Picture]:
    """Return the last keyframe's share in what each pixel shows, and how surely that is a keyframe."""
    unlike = [unlikeness(image, each).astype(np.float32) for each in keyframes]
    first, last = (
        (share + 1e-3) / np.square(np.square(levels + _NOISE_LEVELS))
        for share, levels in zip((1 - progress, progress), unlike, strict=True)
    )
    known = ((_UNLIKE_LEVELS - np.minimum(*unlike)) / (_UNLIKE_LEVELS - _LIKE_LEVELS)).clip(0, 1)
    return np.asarray(last / (first + last), np.float32), known
