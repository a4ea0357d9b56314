"""Draws things over their background, at any time."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import cv2
import numpy as np

from evreel.core.colour import Picture
from evreel.core.events import Area
from evreel.core.recording import Image
from evreel.reconstruct.filters import blur, grown, mix, saturate
from evreel.reconstruct.fusion.things.poses import Pose
from evreel.reconstruct.fusion.tiles import Tiles

SAME_PLACE = 4


@dataclass(frozen=True, eq=False)
class Thing:
    """A `Cutout`'s `paint` and `middle`, and its `Pose` at each of the ascending `times`."""

    keyframe_us: int
    paint: Picture
    middle: complex
    times: Sequence[int]
    poses: Sequence[Pose]

    def placement(self, t_us: int, area: Area) -> Pose:
        """Return the pose that takes the paint's pixels to those of the `area`."""
        index = min(bisect_right(self.times, t_us), len(self.times) - 1)
        share = (t_us - self.times[index - 1]) / (self.times[index] - self.times[index - 1])
        turn, place = (a + share * (b - a) for a, b in zip(*self.poses[index - 1 : index + 1], strict=True))
        return Pose(turn, place - turn * self.middle - complex(area[1].start, area[0].start))

    def goes_with(self, other: "Thing") -> bool:
        return all(abs(self.poses[end].place - other.poses[end].place) < SAME_PLACE for end in (0, -1))

    def footprint(self, t_us: int, area: Area) -> Area:
        """Return the part of the `area` that it touches."""
        turn, corner = self.placement(t_us, area)
        middle, reach = corner + turn * self.middle, complex(abs(turn.real), abs(turn.imag))
        return (
            _span(middle.imag, (reach * self.middle).imag, area[0]),
            _span(middle.real, (reach * self.middle.conjugate()).real, area[1]),
        )


def _span(middle: float, reach: float, side: slice) -> slice:
    length = side.stop - side.start
    return slice(min(max(round(middle - reach), 0), length), min(max(round(middle + reach), 0), length))


@dataclass(frozen=True, eq=False)
class ThingScene:
    """Things, their `background` in Y, Cr and Cb, and the `area` of it that is wanted.

    `strays` has, for each of the things' times, the tiles in which something else happens.
    """

    things: Sequence[Thing]
    background: Image
    area: Area
    strays: Sequence[Tiles] = ()

    def strays_near(self, t_us: int) -> Tiles:
        index = bisect_right(self.things[0].times, t_us)
        return np.asarray(np.any(self.strays[max(index - 2, 0) : index + 1], axis=0))

    def nearer_end(self, t_us: int) -> int:
        times = self.things[0].times
        return min(times[0], times[-1], key=lambda end_us: abs(end_us - t_us))

    def swept(self) -> Image:
        """Return 1 wherever a thing comes at any time."""
        mask = np.zeros(self.background[self.area].shape[:2], np.uint8)
        for thing in self.things:
            for t_us in thing.times:
                mask[thing.footprint(t_us, self.area)] = 1
        return mask

    def drawn(self, t_us: int, keyframe_us: int) -> tuple[Image, Picture]:
        """Return the picture, and how far things cover it. A thing in both keyframes is taken from this."""
        picture = self.background[self.area].copy()
        cover = np.zeros(picture.shape[:2], np.float32)
        own = [thing for thing in self.things if thing.keyframe_us == keyframe_us]
        others = [thing for thing in self.things if not any(map(thing.goes_with, own))]
        for thing in others + own:
            rows, columns = part = thing.footprint(t_us, self.area)
            if cover[part].size:
                turn, corner = thing.placement(t_us, self.area)
                corner -= complex(columns.start, rows.start)
                placement = np.array(
                    [[turn.real, -turn.imag, corner.real], [turn.imag, turn.real, corner.imag]]
                )
                paint = cv2.warpAffine(thing.paint, placement, cover[part].shape[::-1], flags=cv2.INTER_CUBIC)
                picture[part] = saturate(paint[..., :3] + (1 - paint[..., 3:]) * picture[part])
                cover[part] = np.maximum(cover[part], paint[..., 3])
        return picture, cover

    def lay_over(self, image: Image, t_us: int, strength: float) -> tuple[Image, Image]:
        """Return the RGB `image`, with the things moved from where the keyframes have them.

        Also give its doubt, which is in their edges: they are placed to about a third of a pixel.
        """
        picture, cover = self.drawn(t_us, self.nearer_end(t_us))
        share = blur(grown(np.maximum(cover, self._at_the_ends), 3), 1.0).clip(0, 1) * np.float32(strength)
        edges = cv2.morphologyEx(picture[..., 0], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        image = mix(image, cast(Image, cv2.cvtColor(picture, cv2.COLOR_YCrCb2RGB)), share)
        return image, saturate(edges * cover, strength / 6)

    @cached_property
    def _at_the_ends(self) -> Picture:
        times = self.things[0].times
        return np.maximum(self.drawn(times[0], times[0])[1], self.drawn(times[-1], times[-1])[1])
