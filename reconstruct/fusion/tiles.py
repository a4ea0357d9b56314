"""Squares of 8 × 8 pixels, and the regions of them that are worked on."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture
from evreel.core.events import Area, Events, Sensor
from evreel.reconstruct.filters import grown, resize

Tiles = NDArray[np.bool_]

TILE = 8
_REGION_COST = 50
"""The fixed cost of working on one more region, in tiles."""


@dataclass(frozen=True, eq=False)
class Region:
    """A rectangle whose corner is at a tile's, and those of its tiles that count."""

    area: Area
    tiles: Tiles

    def cover(self) -> Picture:
        """For each pixel: 1 inside those tiles, falling to 0 across the outermost."""
        return (2 * to_pixels(self.tiles.astype(np.float32), self.area) - 1).clip(0, 1)

    def part_of(self, tiles: NDArray[Any]) -> NDArray[Any]:
        """Return this region's part of what the whole picture has for each tile."""
        top, left = (side.start // TILE for side in self.area)
        return np.asarray(
            self.tiles * tiles[top : top + self.tiles.shape[0], left : left + self.tiles.shape[1]]
        )


def regions(tiles: Tiles, height: int, width: int) -> list[Region]:
    """One for each patch of tiles, or one for all if that is less work. No tile is in two."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(tiles.view(np.uint8))
    patches = [(box, labels == label) for label, box in enumerate(statistics[1:, :4].tolist(), 1)]
    whole = cv2.boundingRect(tiles.view(np.uint8))
    if sum(box[2] * box[3] + _REGION_COST for box, _ in patches) > whole[2] * whole[3] + _REGION_COST:
        patches = [(whole, tiles)]
    return [
        Region(
            (slice(y * TILE, min((y + h) * TILE, height)), slice(x * TILE, min((x + w) * TILE, width))),
            mask[y : y + h, x : x + w],
        )
        for (x, y, w, h), mask in patches
    ]


def tile_counts(events: Events, hot: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return how many events each tile has, without those of the `hot` pixels."""
    rows, columns = (-(-side // TILE) for side in hot.shape)
    tile = (events.y // TILE).astype(np.intp) * columns + events.x // TILE
    if hot.any():
        tile = tile[~hot.take(events.addresses(Sensor(*hot.shape[::-1])))]
    return np.bincount(tile, minlength=rows * columns).reshape(rows, columns)


def touched(mask: NDArray[Any]) -> Tiles:
    return per_tile(np.logical_or, mask.astype(np.bool_, copy=False))


def widened(tiles: Tiles, reach: int = 1) -> Tiles:
    return grown(tiles.view(np.uint8), reach).view(np.bool_)


def per_tile(join: np.ufunc, picture: NDArray[Any]) -> NDArray[Any]:
    """Join the pixels of each tile into one value. A tile beyond the edge repeats the last pixels."""
    for _ in range(2):
        rows = picture.take(np.arange(len(picture) + -len(picture) % TILE), 0, mode="clip")
        picture = join.reduce(rows.reshape(-1, TILE, rows.shape[1]), 1).T
    return np.ascontiguousarray(picture)


def to_pixels(tiles: Picture, area: Area) -> Picture:
    height, width = (side.stop - side.start for side in area)
    return resize(tiles, tiles.shape[0] * TILE, tiles.shape[1] * TILE)[:height, :width]
