"""Gives an engine's pictures the detail that the keyframes have and the event camera cannot resolve."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture
from evreel.core.events import Area
from evreel.core.recording import Image
from evreel.reconstruct.filters import blur, optical_flow, resize, saturate
from evreel.reconstruct.rig.changes import fetch
from evreel.reconstruct.rig.projection import Projection
from evreel.reconstruct.rig.rectangles import rectangles
from evreel.reconstruct.rig.tracks import Tracks

_NOISE_LEVELS, _POOR_LEVELS, _WRONG_LEVELS = 2, 9, 14
"""Misfits that mean nothing, that make it worth looking for a thing elsewhere, and that halve the detail."""
_MOVED_SHARE = 0.4
"""Where a keyframe fits both as it is and moved, the weight of the moved one."""
_MOVED_HANDICAP_LEVELS = 4
"""A search always finds some fit, even where it drags the background along."""
_SMOOTHING = 1.5
_FULL = 127
"""A weight of one, as a signed byte."""


class Detail:
    """For one segment. `sharp` holds its keyframes in the video's view, and `soft` the same on the sensor."""

    def __init__(
        self, projection: Projection, sharp: Sequence[Image], soft: Sequence[Image], tracks: Tracks | None
    ) -> None:
        self._projection, self._tracks = projection, tracks
        self._guides = [projection.guide(image) for image in soft]
        self._details = [
            cast(Image, cv2.addWeighted(_rgba(a), 1, projection.large(_rgba(b)), -1, 128))
            for a, b in zip(sharp, soft, strict=True)
        ]

    def draw(self, shown: Image, image: Image, areas: Sequence[Area], progress: float) -> None:
        """Draw these rectangles of the guide into `shown`, from an image on the sensor and the detail."""
        projection, guide = self._projection, self._projection.guide(image)
        shares = [1 - progress, progress] if len(self._guides) > 1 else [1.0]
        misfits = [_misfit(guide, other) for other in self._guides]
        moved_misfit, moved = self._moved(int(np.argmax(shares)), progress, guide, np.minimum.reduce(misfits))
        *weights, moved_weight = _weights([*misfits, moved_misfit], [*shares, _MOVED_SHARE])
        canvas, padded = np.empty(self._details[0].shape, np.int8), _rgba(image)
        for area in areas:
            large = projection.enlarged(area)
            canvas[large] = _signed(projection.large(padded, large))
            for detail, weight in zip(self._details, weights, strict=True):
                _add(canvas[large], detail[large], weight[area])
        for area, detail in moved:
            _add(canvas[projection.enlarged(area)], detail, moved_weight[area])
        for large in map(projection.enlarged, areas):
            shown[large] = cv2.cvtColor(canvas[large].view(np.uint8) ^ 128, cv2.COLOR_RGBA2RGB)

    def _moved(
        self, end: int, progress: float, guide: Image, best: Picture
    ) -> tuple[Picture, list[tuple[Area, Image]]]:
        """Carry one keyframe's detail to where the `best` misfit of any is poor. Return its misfit too."""
        projection, then = self._projection, self._guides[end]
        misfit, moved = np.full_like(best, 255), []
        if not (self._tracks and (areas := rectangles((best > _POOR_LEVELS).view(np.uint8), 1))):
            return misfit, []
        moves = blur(self._tracks.moves(end, progress), _SMOOTHING)
        for area in areas:
            guess, large = projection.in_guide(moves, area), projection.enlarged(area)
            step = optical_flow(guide[area], fetch(then, guess, area))
            ways = step + fetch(guess, step)
            misfit[area] = _misfit(guide[area], fetch(then, ways, area)) + _MOVED_HANDICAP_LEVELS
            ways = resize(ways * np.float32(projection.factor), *(side.stop - side.start for side in large))
            moved.append((area, fetch(self._details[end], ways, large)))
        return misfit, moved


def _weights(misfits: Sequence[Picture], shares: Sequence[float]) -> list[Image]:
    """Weigh details by how well each fits. Where none does, there is no detail rather than a wrong one."""
    weights = [
        (share + 1e-3) / np.square(np.square(misfit + _NOISE_LEVELS))
        for misfit, share in zip(misfits, shares, strict=True)
    ]
    scale = 1 / (sum(weights) * (1 + np.square(np.square(np.minimum.reduce(misfits) / _WRONG_LEVELS))))
    return [saturate(weight * scale, _FULL) for weight in weights]


def _add(canvas: NDArray[np.int8], detail: Image, weight: Image) -> None:
    weights = cv2.cvtColor(resize(weight, *canvas.shape[:2]), cv2.COLOR_GRAY2RGBA).view(np.int8)
    cv2.add(canvas, cv2.multiply(_signed(detail), weights, scale=1 / _FULL), canvas)


def _signed(image: Image) -> NDArray[np.int8]:
    """Return the levels less 128. Arithmetic on signed bytes is several times faster than on floats."""
    return (image ^ 128).view(np.int8)


def _rgba(image: Image) -> Image:
    return cast(Image, cv2.cvtColor(image, cv2.COLOR_RGB2RGBA))


def _misfit(a: Image, b: Image) -> Picture:
    """Return how much two pictures differ around each pixel, in levels, apart from their broad light."""
    difference = cv2.subtract(a, b, dtype=cv2.CV_32F)
    return cast(Picture, cv2.blur(np.abs(difference - cv2.blur(difference, (7, 7))), (3, 3)))
