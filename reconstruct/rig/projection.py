"""Draws the sensor's pictures in the video's view: parts at full size, and the whole as a small guide."""

from typing import cast

import cv2
import numpy as np

from evreel.core.colour import Picture
from evreel.core.events import Area
from evreel.core.recording import Image
from evreel.reconstruct.filters import blur, resize
from evreel.reconstruct.rig.changes import WHOLE, grey, remap, sample_at
from evreel.reconstruct.rig.rectangles import TILE, rectangles
from evreel.reconstruct.rig.view import View

_GUIDE_WIDTH = 320


class Projection:
    """A guide's pixel is `factor` wide."""

    def __init__(self, view: View) -> None:
        self._view, self._points = view, view.sensor_points
        self.factor = max(round(max(view.size.shape) / _GUIDE_WIDTH), 1)
        tiles = (-(-side // (self.factor * TILE)) for side in view.size.shape)
        self._guide_points = resize(self._points, *(count * TILE for count in tiles))

    def large(self, image: Image, area: Area = WHOLE) -> Image:
        """Return a rectangle of the video. OpenCV does this several times faster for RGBA than for RGB."""
        return remap(image, self._points[area])

    def small(self, plane: Image) -> Image:
        return remap(plane, self._guide_points)

    def guide(self, image: Image) -> Image:
        return self.small(blur(grey(image), 0.6))

    def in_guide(self, moves: Picture, area: Area) -> Picture:
        """Return a coarse map of moves in event pixels as moves in the guide's, for a rectangle of that."""
        view, points = self._view, self._guide_points[area]
        start, end = (
            view.video_points(each) for each in (points, points + sample_at(moves, points, view.sensor))
        )
        return np.asarray((end - start) / np.float32(self.factor))

    def enlarged(self, area: Area) -> Area:
        """Return a rectangle of the guide as one of the video."""
        sides = zip(area, self._points.shape, self._guide_points.shape, strict=False)
        return cast(Area, tuple(slice(side.start * to // of, side.stop * to // of) for side, to, of in sides))

    def covering(self, marked: Image) -> list[Area]:
        """Return rectangles of the guide that cover the marked pixels of the sensor."""
        return rectangles(self.small(cast(Image, cv2.dilate(marked, np.ones((3, 3))))))
