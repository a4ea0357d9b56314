"""Cuts out of a keyframe whatever stands before the background."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from evreel.core.colour import Picture
from evreel.core.events import Area
from evreel.core.recording import Image
from evreel.reconstruct.filters import grown, shrunk
from evreel.reconstruct.fusion.things.background import changed, difference

_MOST_THINGS = 10
_SMALLEST = 16
_LARGEST_SHARE = 0.12
_MARGIN = 3


@dataclass(frozen=True, eq=False)
class Cutout:
    """`cover` says how much the thing hides of each pixel in its `area` of the keyframe."""

    area: Area
    cover: Picture

    @property
    def middle(self) -> complex:
        """The middle of the `cover`, as x + iy."""
        return complex(*self.cover.shape[::-1]) / 2

    @property
    def home(self) -> complex:
        """Where the `middle` lies in the keyframe."""
        return complex(self.area[1].start, self.area[0].start) + self.middle

    def paint(self, keyframe: Image, background: Image) -> Picture:
        """Return the thing's own part of each channel, without what shows through it, and then its cover."""
        front, back = np.atleast_3d(keyframe[self.area]), np.atleast_3d(background[self.area])
        cover = self.cover[..., None]
        return np.dstack([(front - (1 - cover) * back) * (cover > 0), cover]).astype(np.float32)


def cutouts(keyframe: Image, background: Image, least_colour: float) -> Iterator[Cutout]:
    """Yield the largest things, but none so large that it is unlikely to be one rigid thing.

    Each differs from what it hides by at least `least_colour` levels of Cr or Cb.
    """
    unlikeness = difference(keyframe, background)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(changed(unlikeness))
    sizes = statistics[:, cv2.CC_STAT_AREA]
    wanted = [n for n in np.argsort(-sizes) if n and _SMALLEST <= sizes[n] <= _LARGEST_SHARE * labels.size]
    for label in wanted[:_MOST_THINGS]:
        left, top, width, height, _ = statistics[label].tolist()
        area = np.s_[
            max(top - _MARGIN, 0) : top + height + _MARGIN, max(left - _MARGIN, 0) : left + width + _MARGIN
        ]
        mask = (labels[area] == label).view(np.uint8)
        # A pixel on the outline is covered as far as it differs like those further in.
        rim = unlikeness[area] / (grown(unlikeness[area], 2) + np.float32(1)) * grown(mask, 1)
        cover = np.maximum(rim, shrunk(mask, 2))
        colour = max(cv2.mean(cv2.absdiff(keyframe[area], background[area]), mask)[1:3])
        if cover.sum() >= _SMALLEST and colour >= least_colour:
            yield Cutout(area, cover)
