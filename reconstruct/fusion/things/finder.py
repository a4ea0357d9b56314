"""Finds the things of a segment, follows them, and keeps those whose path is borne out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

import cv2
import numpy as np

from evreel.core.colour import Picture
from evreel.core.events import Area
from evreel.core.recording import Image
from evreel.core.time import Times
from evreel.reconstruct.bridge.engine import Survey
from evreel.reconstruct.filters import blur, grown, saturate, shrunk, to_ycc
from evreel.reconstruct.fusion.things.background import background, difference
from evreel.reconstruct.fusion.things.cutouts import Cutout, cutouts
from evreel.reconstruct.fusion.things.paths import STEPS_PER_EVENT, Sight, find_path
from evreel.reconstruct.fusion.things.poses import Template
from evreel.reconstruct.fusion.things.scene import SAME_PLACE, Thing, ThingScene
from evreel.reconstruct.fusion.tiles import Tiles, touched
from evreel.reconstruct.fusion.tracking import waypoints

_STRAY = 0.7
"""Events' worth of brightness."""

_MOST_UNEXPLAINED = 0.3
"""Of the other keyframe's difference from the background, where a thing arrives."""


def find_things(surveyed: Survey, wanted: Times, least_colour: float = 11) -> ThingScene | None:
    """Return None if the camera is grey or moves, or if nothing rigid can be followed.

    Optical flow does as well, for less work, with things that differ by under `least_colour` in Cr and Cb.
    """
    segment, period = surveyed.segment, surveyed.segment.period
    keyframes = [keyframe for keyframe in (segment.first, segment.last) if keyframe]
    if keyframes[0].image.ndim == 2:
        return None
    pictures = [to_ycc(keyframe.image) for keyframe in keyframes]
    bare = background(pictures + [to_ycc(keyframe.image) for keyframe in reversed(surveyed.earlier)])
    if bare is None or not any(found := [list(cutouts(picture, bare, least_colour)) for picture in pictures]):
        return None
    times = sorted({period.start_us, *waypoints(period, wanted), period.end_us})
    watch, things = _Watch(surveyed, bare, times), list[Thing]()
    for keyframe, picture, other, own in zip(keyframes, pictures, pictures[::-1], found, strict=True):
        arrival = None if other is picture else other
        things += [
            t for cutout in own if (t := watch.follow(cutout, keyframe.t_us, picture, arrival, things))
        ]
    if not things:
        return None
    scene = ThingScene(things, bare, _whole(bare))
    return replace(scene, strays=watch.strays(scene))


class _Watch:
    """The brightness at each of `times`, and the background's, on the scale that paths are found on."""

    def __init__(self, surveyed: Survey, bare: Image, times: Sequence[int]) -> None:
        self._calibration, self._bare, self._times = surveyed.calibration, bare, times
        self._bare_level, self._sights = self._level(bare), list[Sight]()
        integral = surveyed.integral()
        # A pixel that never fires keeps the keyframe's brightness even after a faint thing has left.
        is_silent = surveyed.tally.count < 1e-4
        for t_us in times:
            level = self._in_steps(integral.level(t_us))
            change = np.asarray(cv2.absdiff(level, self._bare_level), np.uint8)
            self._sights.append(Sight(level, change * ~(is_silent & (change < 1.2 * STEPS_PER_EVENT))))

    def follow(
        self, cutout: Cutout, t_us: int, picture: Image, arrival: Image | None, known: Sequence[Thing]
    ) -> Thing | None:
        """Follow a cutout of the `picture` at `t_us` to the other end, which `arrival` may show.

        If one of the `known` things has come from there, it has shown the way.
        """
        way = slice(None, None, 1 if t_us == self._times[0] else -1)
        sights, level = self._sights[way][1:], self._level(picture)
        paths = (np.array(thing.poses[way])[:, 1] for thing in known if thing.keyframe_us != t_us)
        shifts = next((path[1:] - path[0] for path in paths if abs(path[0] - cutout.home) < SAME_PLACE), None)
        if shifts is None:
            solid = cutout.cover > 0.7 * cutout.cover.max()
            places = np.argwhere(solid) + [side.start for side in cutout.area]
            landing = [*zip(picture[cutout.area][solid].T, self._planes_of(arrival), strict=False)]
            shifts = find_path(places, level[cutout.area][solid], sights, landing) @ (1j, 1)
        template = Template(cutout.paint(level, self._bare_level), cutout.middle)
        if not (
            poses := template.follow(cutout.home, (cutout.home + shifts).tolist(), sights, self._bare_level)
        ):
            return None
        thing = Thing(t_us, cutout.paint(picture, self._bare), cutout.middle, self._times, poses[way])
        return (
            thing if arrival is None or _arrives(thing, self._times[way][-1], arrival, self._bare) else None
        )

    def strays(self, scene: ThingScene) -> list[Tiles]:
        """Return each time's tiles in which the events show more than the scene, give or take a pixel."""
        strays = []
        for t_us, (seen, _) in zip(self._times, self._sights, strict=True):
            expected = self._level(scene.drawn(t_us, scene.nearer_end(t_us))[0])
            excess = cv2.add(cv2.subtract(seen, grown(expected, 1)), cv2.subtract(shrunk(expected, 1), seen))
            strays.append(touched(cv2.blur(excess, (5, 5)) > _STRAY * STEPS_PER_EVENT))
        return strays

    def _planes_of(self, picture: Image | None) -> Iterator[Sight]:
        for plane, bare in (
            zip(cv2.split(picture), cv2.split(self._bare), strict=True) if picture is not None else ()
        ):
            yield Sight(cast(Image, plane), cast(Image, cv2.absdiff(plane, bare)))

    def _level(self, picture: Image) -> Image:
        return cast(Image, cv2.LUT(picture[..., 0], self._levels))

    @cached_property
    def _levels(self) -> Image:
        return self._in_steps(self._calibration.log(np.arange(256, dtype=np.uint8)[None]))

    def _in_steps(self, log: Picture) -> Image:
        on, off, dark = self._calibration.on, self._calibration.off, self._calibration.dark
        scale = min(2 * STEPS_PER_EVENT / (on + off), 200 / np.log(1 + 255 / dark))
        return np.maximum(saturate(log, scale, 28 - scale * np.log(dark)), 1)


def _whole(picture: Image) -> Area:
    return np.s_[0 : picture.shape[0], 0 : picture.shape[1]]


def _arrives(thing: Thing, t_us: int, keyframe: Image, bare: Image) -> bool:
    """Say whether the other keyframe shows the thing where its path ends. One that has left passes too."""
    area = thing.footprint(t_us, _whole(bare))
    if not bare[area].size:
        return True
    drawn, cover = ThingScene([thing], bare, area).drawn(t_us, thing.keyframe_us)
    seen = blur(keyframe[area], 1.0)
    miss, change = (np.sum(difference(blur(x, 1.0), seen) * cover) for x in (drawn, bare[area]))
    return bool(miss <= _MOST_UNEXPLAINED * change)
