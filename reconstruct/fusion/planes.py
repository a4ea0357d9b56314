"""What the keyed network is shown of one frame: planes of bytes, the same in training and in use."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import cv2
import numpy as np

from evreel.core.colour import Picture
from evreel.core.recording import Image, Keyframe
from evreel.core.time import SECOND, Times
from evreel.reconstruct.bridge.integral import Estimate, Integral
from evreel.reconstruct.filters import blur, mix, resize, saturate, to_ycc
from evreel.reconstruct.fusion.things.scene import ThingScene
from evreel.reconstruct.fusion.tracking import Fix, Track, waypoints

LUMAS = 8
"""Candidates for the brightness: calm bridge, bridge, blurred bridge, memory, and the four views."""

VIEWS = 4
"""Each keyframe, warped to the frame and as it is. They are the candidates for the colour."""

CUES = 12
SIGNED_CUES = 7
"""The last cues have their zero at 128."""

HINTS = 8
SIGNED_HINTS = 3

KEYED_PLANES = LUMAS + CUES + 2 * VIEWS + HINTS
KEYED_INPUTS = KEYED_PLANES - HINTS, KEYED_PLANES
"""A network declares how many of the planes it takes. Those from evreel 0.1 take no hints."""

_NEARLY_US = 1_000
_MOMENT_US = 25_000

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
_Ycc = Sequence[Image]


def is_sharpened(keyframe: Keyframe, exposure_us: int) -> bool:
    return exposure_us < keyframe.exposure_us - _NEARLY_US


class _View:
    """A keyframe as Y, Cr and Cb, and its track, which sets out without the blur that frames are to lack."""

    def __init__(
        self, keyframe: Keyframe, integral: Integral, exposure_us: int, guides: Sequence[tuple[int, Image]]
    ) -> None:
        self.t_us, self._is_grey = keyframe.t_us, keyframe.image.ndim == 2
        self.planes = cast(_Ycc, cv2.split(to_ycc(keyframe.image)))
        # OpenCV warps four channels several times faster than two.
        self._chroma = cast(Image, cv2.merge([*self.planes[1:]] * 2))
        luma = self.planes[0]
        if is_sharpened(keyframe, exposure_us):
            luma = saturate(integral.at(self.t_us, exposure_us).calm_luma)
        self.track = Track(self.t_us, luma, guides)
        reach_us = keyframe.exposure_us // 2
        self.smear: Picture = np.add(*integral.history.counts(self.t_us - reach_us, self.t_us + reach_us))

    def warped(self, fix: Fix) -> _Ycc:
        chroma = self.planes[1:] if self._is_grey else cv2.split(self.track.warp(self._chroma, fix.flow))[:2]
        return fix.luma, *cast(_Ycc, chroma)


class KeyedPlanes:
    """Tracks the keyframes when it is made, by `mapper`. After that, any thread may ask for a time."""

    def __init__(
        self,
        integral: Integral,
        times: Times,
        exposure_us: int,
        scene: ThingScene | None,
        mapper: Mapper = map,
    ) -> None:
        self._integral, self._exposure_us = integral, exposure_us

        def guide(t_us: int) -> tuple[int, Image]:
            return t_us, saturate(integral.calibration.linear(integral.level(t_us, exposure_us)))

        guides = list(mapper(guide, waypoints(integral.period, times)))
        keyframes = [keyframe for keyframe in (integral.anchor, integral.target) if keyframe]
        self._views = list(mapper(lambda keyframe: _View(keyframe, integral, exposure_us, guides), keyframes))
        smear = blur(np.maximum(self._views[0].smear, self._views[-1].smear), 1.0)
        exposure = round(255 * np.tanh(20 * exposure_us / SECOND))
        self._blurs = saturate(np.sqrt(smear), 64), np.full(smear.shape, exposure, np.uint8)
        self._swept = blur(scene.swept().astype(np.float32), 1.0) if scene else np.zeros_like(smear)
        self._scene = scene if self._swept.any() else None

    def at(self, t_us: int) -> list[Image]:
        """Return `LUMAS`, `CUES`, each view's Cr and Cb, and `HINTS`. A lone keyframe stands in for both."""
        estimate = self._integral.at(t_us, self._exposure_us)
        calm, bridge = saturate(estimate.calm_luma), saturate(estimate.luma)
        fixes = [view.track.at(t_us, bridge) for view in self._views]
        sides = [
            self._with_things(view, fix, estimate, t_us) for view, fix in zip(self._views, fixes, strict=True)
        ]
        (warped_first, first, *things), (warped_last, last, *others) = sides[0], sides[-1]
        views = warped_first, warped_last, first, last
        lumas = [
            calm,
            bridge,
            blur(calm, 1.0),
            _mean(fixes[0].memory, fixes[-1].memory),
            *(view[0] for view in views),
        ]

        travel = cv2.transform(np.abs(fixes[0].flow) + np.abs(fixes[-1].flow), np.ones((1, 2)))
        cues = [
            *(saturate(_mismatch(view[0], estimate), 4) for view in views[:2]),
            cv2.add(cv2.absdiff(views[0][1], views[1][1]), cv2.absdiff(views[0][2], views[1][2])),
            resize(saturate(np.log(1 + travel), 50), *calm.shape),
        ]
        # Signed planes are in levels of brightness, so that a correction can be a plain multiple of them.
        levels = lumas[2] + np.float32(self._integral.calibration.dark)
        change = cv2.subtract(bridge, _mean(first[0], last[0]), dtype=cv2.CV_32F)
        return [
            *lumas,
            *cast(list[Image], cues),
            *self._event_cues(estimate, levels, t_us),
            *(plane for view in views for plane in view[1:]),
            *map(_mean, things, others),
            *self._blurs,
            *self._event_hints(cast(Picture, change), levels, t_us),
        ]

    def _with_things(
        self, view: _View, fix: Fix, estimate: Estimate, t_us: int
    ) -> tuple[_Ycc, _Ycc, Image, Image]:
        """Return the keyframe warped and as it is, with the scene of things wherever the events allow that.

        Also give how far they do, and the things' cover. Faint things make no events, so the scene wins ties.
        """
        warped = view.warped(fix)
        if not self._scene:
            return warped, view.planes, (nothing := np.zeros_like(fix.luma)), nothing
        picture, cover = self._scene.drawn(t_us, view.t_us)
        drawn, calibration = cast(_Ycc, cv2.split(picture)), self._integral.calibration
        tolerance = (blur(estimate.luma, 1.5) + np.float32(calibration.dark)) * np.float32(
            0.4 * calibration.on
        )
        lead = (_mismatch(fix.luma, estimate) - _mismatch(drawn[0], estimate)) / tolerance
        strict, share = ((lead + grace).clip(0, 1) * self._swept for grace in (1, 3))
        return (
            [*map(mix, warped, drawn, (strict, share, share))],
            [*map(mix, view.planes, drawn, (share, share, share))],
            saturate(share, 255),
            saturate(cover, 255),
        )

    def _event_hints(self, change: Picture, levels: Picture, t_us: int) -> list[Image]:
        """The events around now, and a wide view: a broad change with no events around it is drift."""
        history, calibration = self._integral.history, self._integral.calibration
        past, coming = history.counts(t_us - _MOMENT_US, t_us), history.counts(t_us, t_us + _MOMENT_US)
        step = (calibration.on + calibration.off) / 2
        return [
            resize(saturate(np.sqrt(_wide(past[0] + past[1] + coming[0] + coming[1])), 128), *change.shape),
            resize(saturate(_wide(change), 3, 128), *change.shape),
            *(saturate((on - off) * levels, step, 128) for off, on in (past, coming)),
        ]

    def _event_cues(self, estimate: Estimate, levels: Picture, t_us: int) -> list[Image]:
        integral, instant = self._integral, estimate.instant
        step = (integral.calibration.on + integral.calibration.off) / 2
        last, coming = instant.last_sign * levels, instant.next_sign * levels
        unsettled = estimate.progress * (1 - estimate.progress)
        return [
            saturate(np.log(1 + estimate.uncertainty * np.float32(25 * step**2)), 60),
            saturate(estimate.progress, 255),
            np.full(
                levels.shape, 128 + round(127 * integral.elapsed(t_us)) if integral.target else 0, np.uint8
            ),
            saturate(integral.leftover * unsettled * levels, 4, 128),
            saturate(last / (1 + 60 * instant.age_s), 2 * step, 128),
            saturate(coming / (1 + 60 * instant.wait_s), 2 * step, 128),
            saturate(last / (1 + 3 * instant.age_s), 2 * step, 128),
            saturate(coming / (1 + 3 * instant.wait_s), 2 * step, 128),
        ]


def _mean(first: Image, second: Image) -> Image:
    return cast(Image, cv2.addWeighted(first, 0.5, second, 0.5, 0))


def _mismatch(luma: Image, estimate: Estimate) -> Picture:
    miss: Picture = blur(luma - estimate.luma, 0.8)
    return blur(np.abs(miss), 1.5)


def _wide(plane: Picture) -> Picture:
    """Return a very blurred copy, at a quarter of the size."""
    for _ in range(2):
        plane = resize(plane, *((side + 1) // 2 for side in plane.shape))
    return blur(plane, 3.0)
