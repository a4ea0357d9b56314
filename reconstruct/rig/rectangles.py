"""Covers the marked part of a picture with few rectangles and little else."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from evreel.core.events import Area
from evreel.core.recording import Image

TILE = 4
_RECTANGLE_COST = 40
"""The fixed cost of working on one more rectangle, in tiles."""


def rectangles(marked: Image, margin: int = 0) -> list[Area]:
    """Return rectangles of whole tiles that do not overlap, and reach `margin` tiles beyond the marks."""
    tiles = cv2.dilate(marked, np.ones((TILE, TILE)), anchor=(0, 0))[::TILE, ::TILE]
    grown = cv2.dilate(tiles, np.ones((3, 3)), iterations=margin)
    return list(_cover(np.asarray(grown, np.uint8), 0, 0)) if tiles.any() else []


def _cover(tiles: Image, top: int, left: int) -> Iterator[Area]:
    """Cut the marks' bounding box in two wherever that saves most, until no cut is worth its cost."""
    x, y, width, height = cv2.boundingRect(tiles)
    tiles, top, left = tiles[y : y + height, x : x + width], top + y, left + x
    by_rows = by_columns = tiles.size
    if tiles.size - cv2.countNonZero(tiles) > 2 * _RECTANGLE_COST:
        (by_rows, row), (by_columns, column) = _best_cut(tiles > 0), _best_cut(tiles.T > 0)
    if min(by_rows, by_columns) + _RECTANGLE_COST >= tiles.size:
        yield slice(top * TILE, (top + height) * TILE), slice(left * TILE, (left + width) * TILE)
    elif by_rows < by_columns:
        yield from _cover(tiles[:row], top, left)
        yield from _cover(tiles[row:], top + row, left)
    else:
        yield from _cover(tiles[:, :column], top, left)
        yield from _cover(tiles[:, column:], top, left + column)


def _best_cut(marked: NDArray[np.bool_]) -> tuple[int, int]:
    """Return the least area of the two bounding boxes that a cut between rows leaves, and the lower's row."""
    if len(marked) < 2:
        return marked.size, 0
    areas = _areas_so_far(marked)[:-1] + _areas_so_far(marked[::-1])[-2::-1]
    return int(areas.min()), int(areas.argmin()) + 1


def _areas_so_far(marked: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return the area of the bounding box of the first row, of the first two, and so on."""
    seen = np.logical_or.accumulate(marked)
    widths = marked.shape[1] - seen.argmax(axis=1) - seen[:, ::-1].argmax(axis=1)
    heights = np.maximum.accumulate(marked.any(axis=1) * np.arange(1, len(marked) + 1))
    return np.asarray(widths * heights)
