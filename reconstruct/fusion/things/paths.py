"""Finds roughly where a rigid thing goes across a known background, from the brightness alone."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture
from evreel.core.recording import Image
from evreel.reconstruct.filters import square

Places = NDArray[np.intp]
"""N × 2: rows and columns."""

STEPS_PER_EVENT = 12
"""Brightness here is logarithmic, in bytes, on this scale. 0 stands for what is outside the picture."""

_SURPRISE = np.rint(30 * np.tanh((np.arange(256) / STEPS_PER_EVENT - 0.9).clip(0) / 1.5)).astype(np.uint8)
"""For each difference. Events miss a small one, and a large one may be another thing in front."""

_OUTSIDE = 2
"""The surprise of a part that has left the picture."""

_CREDIT = 14
"""The most that a part earns by explaining a change. With more, any other mover attracts the path."""

_POINTS = 64
_STRIDE = 2
_REACH = 16
"""The search covers this many strides to each side of the best place so far."""

_SIDE = 2 * _REACH + 1
_FASTEST = 10
_EFFORT = 0.02
"""The cost of a step, for each stride squared, beside the mean surprise."""


class Sight(NamedTuple):
    """A plane of one moment, and how far it is known to differ from the background."""

    plane: Image
    change: Image


def find_path(
    places: Places, levels: Image, sights: Sequence[Sight], landing: Sequence[tuple[Image, Sight]]
) -> Picture:
    """Return the shift, in rows and columns, of what had these `levels` at these `places`, at each sight.

    `landing` has its Y, Cr and Cb with those of a keyframe at the last sight, if there is one. This is
    Viterbi's search, so a thing that is invisible for a while is taken to cross that gap evenly.
    """
    # Parts that are unlike the rest say most about where it is.
    oddness = np.abs(levels - np.median(levels)).clip(0, STEPS_PER_EVENT)
    few = np.argsort(np.random.default_rng(0).random(len(places)) / (oddness + oddness.mean() + 1))[:_POINTS]
    efforts = _EFFORT * np.arange(-_FASTEST, _FASTEST + 1, dtype=np.float32)[:, None, None] ** 2
    centre, costs = np.zeros(2, np.intp), np.pad(np.zeros((1, 1), np.float32), _REACH, constant_values=np.inf)
    trail = []
    for sight in sights:
        best = _least(costs) - _REACH
        costs = square(costs, best - _FASTEST, _SIDE + 2 * _FASTEST, np.inf)
        for _ in range(2):
            costs = (_windows(costs, (2 * _FASTEST + 1, costs.shape[1], _SIDE), (0, 1, 0)) + efforts).min(0)
        centre = centre + _STRIDE * best
        costs += _misfit(sight, places[few] + centre, levels[few])
        trail.append((centre, costs))
    for colours, sight in landing:
        costs += 2 * _misfit(sight, places[few] + centre, colours[few])

    offsets, path = _STRIDE * (np.arange(_SIDE) - _REACH), list[Places]()
    for centre, costs in reversed(trail):
        if path:
            down, across = (_EFFORT * ((centre + offsets[:, None] - path[-1]) / _STRIDE) ** 2).T
            costs = costs + down[:, None] + across
        path.append(centre + offsets[_least(costs)])
    return np.array(path[::-1], np.float32)


def _windows(plane: NDArray[Any], shape: tuple[int, ...], axes: tuple[int, ...]) -> NDArray[Any]:
    """Return a view, each of whose axes steps along one of the plane's. numpy's own way is far slower."""
    plane = np.ascontiguousarray(plane)
    return np.ndarray(shape, plane.dtype, plane, 0, [plane.strides[axis] for axis in axes])


def _least(costs: Picture) -> Places:
    return np.array(divmod(int(costs.argmin()), _SIDE))


def _misfit(sight: Sight, places: Places, levels: Image) -> Picture:
    """Return the mean surprise of the thing's parts, for each shift of the search."""
    reach, lowest = _STRIDE * _REACH, places.min(0)
    side, (rows, columns) = int((places - lowest).max()) + 2 * reach + 1, (places - lowest).T

    def gathered(plane: Image) -> Image:
        around = square(plane, lowest - reach, side, 0)
        windows = _windows(around, (side - 2 * reach,) * 2 + (2 * reach + 1,) * 2, (0, 1, 0, 1))
        return np.asarray(windows[rows, columns, ::_STRIDE, ::_STRIDE].reshape(len(places), -1))

    seen = gathered(sight.plane)
    misses = cv2.absdiff(seen, levels[:, None].repeat(_SIDE**2, 1)) * (seen > 0)
    explained = np.minimum(cv2.subtract(gathered(sight.change), misses), _CREDIT)
    surprises = cv2.LUT(misses, _SURPRISE) + (seen == 0) * np.uint8(_OUTSIDE)
    total = surprises.sum(0, np.int16) - explained.sum(0, np.int16)
    return np.asarray(total.reshape(_SIDE, _SIDE) / np.float32(len(places)))
