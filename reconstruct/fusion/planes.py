"""What the keyed network is shown of one frame: planes of bytes, the same in training and in use."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import cv2
import numpy as np

from evreel.core.colour import Picture
from evreel.core.recording import Image, Keyframe
from evreel.core.time import SECOND, Times
from evreel.reconstruct.bridge.integral import Estimate, Integral
from evreel.reconstruct.filters import blur, difference, mix, resize, saturate, to_ycc, weighted
from evreel.reconstruct.fusion.things.scene import ThingScene
from evreel.reconstruct.fusion.tracking import Fix, Track, rimmed, warp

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
_FADINGS_S = 1 / 60, 1 / 3
"""How far from now a pixel's last or next event counts half, in each of two cues."""

_Ycc = Sequence[Image]


def is_sharpened(keyframe: Keyframe, exposure_us: int) -> bool:
    return exposure_us < keyframe.exposure_us - _NEARLY_US


class _View:
    """A keyframe as Y, Cr and Cb, and its track, which sets out without the blur that frames are to lack."""

    def __init__(self, keyframe: Keyframe, integral: Integral, times: Times, exposure_us: int) -> None:
        self.t_us, self._is_grey = keyframe.t_us, keyframe.image.ndim == 2
        self.planes = cast(_Ycc, cv2.split(to_ycc(keyframe.image)))
        # OpenCV warps four channels several times faster than two.
        self._chroma = rimmed(cast(Image, cv2.merge([*self.planes[1:]] * 2)))
        luma = self.planes[0]
        if is_sharpened(keyframe, exposure_us):
            luma = saturate(integral.at(self.t_us, exposure_us).calm_luma)
        self.track = Track(self.t_us, luma, partial(_guide, integral, exposure_us), integral.period, times)

    def warped(self, fix: Fix) -> _Ycc:
        chroma = self.planes[1:] if self._is_grey else cv2.split(warp(self._chroma, fix.flow))[:2]
        return fix.luma, *cast(_Ycc, chroma)


class KeyedPlanes:
    """Any thread may ask for a time. It is least work to ask once for each of the `times`, in their order."""

    def __init__(self, integral: Integral, times: Times, exposure_us: int, scene: ThingScene | None) -> None:
        self._integral, self._exposure_us = integral, exposure_us
        keyframes = [keyframe for keyframe in (integral.anchor, integral.target) if keyframe]
        smears = [
            integral.history.between(k.t_us - k.exposure_us // 2, k.t_us + k.exposure_us // 2)[0]
            for k in keyframes
        ]
        smear = saturate(np.sqrt(blur(np.maximum(smears[0], smears[-1]), 1.0)), 64)
        self._blurs = smear, np.full_like(smear, round(255 * np.tanh(20 * exposure_us / SECOND)))
        self._views = [_View(keyframe, integral, times, exposure_us) for keyframe in keyframes]
        self._nothing = np.zeros_like(smear)
        swept = scene.swept() if scene else self._nothing
        self._scene = scene if swept.any() else None
        self._swept = blur(swept.astype(np.float32), 1.0) if self._scene else swept

    def at(self, t_us: int) -> list[Image]:
        """Return `LUMAS`, `CUES`, each view's Cr and Cb, and `HINTS`. A lone keyframe stands in for both."""
        estimate = self._integral.at(t_us, self._exposure_us)
        seen, calm = estimate.luma, saturate(estimate.calm_luma)
        bridge, soft = saturate(seen), blur(calm, 1.0)
        # Signed planes are in levels of brightness, so that a correction can be a plain multiple of them.
        levels = soft + np.float32(self._integral.calibration.dark)
        event_cues = self._event_cues(estimate, levels, t_us)
        del estimate  # it is as large as all the planes
        near, *moves = self._event_hints(levels, t_us)
        del levels

        fixes = [view.track.at(t_us, bridge) for view in self._views]
        sides = [
            self._with_things(view, fix, seen, t_us) for view, fix in zip(self._views, fixes, strict=True)
        ]
        (warped_first, first, *things), (warped_last, last, *others) = sides[0], sides[-1]
        views = warped_first, warped_last, first, last
        across, down = np.abs(fixes[0].flow) + np.abs(fixes[-1].flow)
        change = _wide(difference(bridge, _mean(first[0], last[0])))
        planes = [
            calm,
            bridge,
            soft,
            _mean(fixes[0].memory, fixes[-1].memory),
            *(view[0] for view in views),
            *(saturate(_mismatch(view[0], seen), 4) for view in views[:2]),
            cv2.add(cv2.absdiff(views[0][1], views[1][1]), cv2.absdiff(views[0][2], views[1][2])),
            resize(saturate(np.log(weighted(across, 0.5, down, 0.5, 1)), 50), *calm.shape),
            *event_cues,
            *(plane for view in views for plane in view[1:]),
            *(map(_mean, things, others) if self._scene else things),
            *self._blurs,
            # A broad change with no events near it is drift.
            near,
            resize(saturate(change, 3, 128), *calm.shape),
            *moves,
        ]
        return cast(list[Image], planes)

    def _with_things(
        self, view: _View, fix: Fix, seen: Picture, t_us: int
    ) -> tuple[_Ycc, _Ycc, Image, Image]:
        """Return the keyframe warped and as it is, with the scene of things wherever the events allow that.

        Also give how far they do, and the things' cover. Faint things make no events, so the scene wins ties.
        """
        warped = view.warped(fix)
        if not self._scene:
            return warped, view.planes, self._nothing, self._nothing
        picture, cover = self._scene.drawn(t_us, view.t_us)
        drawn, calibration = cast(_Ycc, cv2.split(picture)), self._integral.calibration
        tolerance = (blur(seen, 1.5) + np.float32(calibration.dark)) * np.float32(0.4 * calibration.on)
        lead = (_mismatch(fix.luma, seen) - _mismatch(drawn[0], seen)) / tolerance
        strict, share = ((lead + grace).clip(0, 1) * self._swept for grace in (1, 3))
        return (
            [*map(mix, warped, drawn, (strict, share, share))],
            [*map(mix, view.planes, drawn, (share, share, share))],
            saturate(share, 255),
            saturate(cover, 255),
        )

    def _event_hints(self, levels: Picture, t_us: int) -> list[Image]:
        """Return how many events there are far around now, and the change just before and just after."""
        history, calibration = self._integral.history, self._integral.calibration
        count, past = history.between(t_us - _MOMENT_US, t_us)
        more, coming = history.between(t_us, t_us + _MOMENT_US)
        count += more
        step = (calibration.on + calibration.off) / 2
        return [
            resize(saturate(np.sqrt(_wide(count)), 128), *levels.shape),
            *(saturate(net * levels, step, 128) for net in (past, coming)),
        ]

    def _event_cues(self, estimate: Estimate, levels: Picture, t_us: int) -> list[Image]:
        integral, instant = self._integral, estimate.instant
        step = (integral.calibration.on + integral.calibration.off) / 2
        events = (instant.last_sign, instant.age_s), (instant.next_sign, instant.wait_s)
        return [
            saturate(np.log(estimate.uncertainty * (25 * step**2) + 1), 60),
            saturate(estimate.progress, 255),
            np.full(
                levels.shape, 128 + round(127 * integral.elapsed(t_us)) if integral.target else 0, np.uint8
            ),
            saturate((1 - estimate.progress) * estimate.progress * integral.leftover * levels, 4, 128),
            *(
                saturate(sign * levels / (distance_s + fading_s), 2 * step * fading_s, 128)
                for fading_s in _FADINGS_S
                for sign, distance_s in events
            ),
        ]


def _guide(integral: Integral, exposure_us: int, t_us: int) -> Image:
    return saturate(integral.calibration.linear(integral.level(t_us, exposure_us)))


def _mean(first: Image, second: Image) -> Image:
    return weighted(first, 0.5, second, 0.5)


def _mismatch(luma: Image, seen: Picture) -> Picture:
    miss: Picture = blur(luma - seen, 0.8)
    return blur(np.abs(miss, out=miss), 1.5)


def _wide(plane: Picture) -> Picture:
    """Return a very blurred copy, at a quarter of the size."""
    for _ in range(2):
        plane = resize(plane, *((side + 1) // 2 for side in plane.shape))
    return blur(plane, 3.0)
