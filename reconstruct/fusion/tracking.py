"""Carries a keyframe through a segment, along the motion that the bridge's frames show."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture
from evreel.core.recording import Image
from evreel.core.time import SECOND, TimeRange, Times
from evreel.reconstruct.bridge.calibration import DARK_LEVEL
from evreel.reconstruct.filters import blur, optical_flow, resize, saturate

_Array = TypeVar("_Array", bound=NDArray[Any])

_WAYPOINTS_HZ = 30
_MOST_WAYPOINTS = 128
_FLOW_STEPS = 48
"""Flows are kept in 16 bits, with this many steps to a half-size pixel."""

_SMALLEST_SIDE = 16
"""Optical flow needs this many pixels each way, at half size."""


def waypoints(period: TimeRange, wanted: Times) -> list[int]:
    """Evenly spread times to track through, each moved to a wanted time if one is near, to share the work."""
    steps = min(period.duration_us * _WAYPOINTS_HZ // SECOND + 1, _MOST_WAYPOINTS)
    times = np.linspace(period.start_us, period.end_us, steps + 1)[1:-1].astype(np.int64)
    if len(wanted):
        nearest = wanted[np.searchsorted(wanted[:-1] + np.diff(wanted) // 2, times)]
        times = np.where(np.abs(nearest - times) <= period.duration_us / steps / 2, nearest, times)
    return sorted(set(times.tolist()))


@dataclass(frozen=True, eq=False)
class Fix:
    """Where a track stands at one time."""

    flow: Picture
    """From each pixel to its place in the keyframe, at half size and in half-size pixels."""
    luma: Image
    """The keyframe's brightness, fetched from there."""
    memory: Image
    """The brightness so far, averaged along the motion. The bridge's errors stay put, so they wash out."""


class Track:
    """Starts on a keyframe's `luma` at `origin_us`, and follows `guides`, the bridge's brightness."""

    def __init__(self, origin_us: int, luma: Image, guides: Sequence[tuple[int, Image]]) -> None:
        self._origin_us, self._luma = origin_us, luma
        self._half = (luma.shape[0] + 1) // 2, (luma.shape[1] + 1) // 2
        self._distances_us, self._kept = [0], [(np.zeros((*self._half, 2), np.int16), luma, luma)]
        for t_us, guide in sorted(guides, key=lambda timed: abs(timed[0] - origin_us)):
            fix = self.at(t_us, guide)
            self._kept.append((np.rint(fix.flow * _FLOW_STEPS).astype(np.int16), fix.luma, fix.memory))
            self._distances_us.append(abs(t_us - origin_us))

    def at(self, t_us: int, guide: Image) -> Fix:
        """One step on from the waypoint before, so that the rate of the frames does not alter the track."""
        distance_us = abs(t_us - self._origin_us)
        index = bisect_right(self._distances_us, distance_us) - 1
        flow, luma, memory = self._kept[index]
        fix = Fix(np.divide(flow, _FLOW_STEPS, dtype=np.float32), luma, memory)
        return fix if self._distances_us[index] == distance_us else self._step(fix, guide)

    def warp(self, image: _Array, flow: Picture, method: int = cv2.INTER_LINEAR) -> _Array:
        """Fetch each pixel of a full-size or half-size `image` from where `flow` points."""
        shape = image.shape[:2]
        shifts = flow if shape == self._half else resize(2 * flow, *shape)
        method |= cv2.WARP_RELATIVE_MAP
        return cast(_Array, cv2.remap(image, shifts, None, method, borderMode=cv2.BORDER_REPLICATE))

    def _step(self, fix: Fix, guide: Image) -> Fix:
        step = optical_flow(resize(guide, *self._half), resize(fix.memory, *self._half), 6, _SMALLEST_SIDE)
        flow = step + self.warp(fix.flow, step)
        slip = resize(_slip(self.warp(self._luma, flow), guide) * np.float32(0.5), *self._half)
        step, flow = step + slip, flow + slip
        # Drawing the memory back to the keyframe, wherever that still fits, keeps the flow from drifting.
        memory = self._trust(guide, self.warp(fix.memory, step, cv2.INTER_CUBIC), 0.7)
        luma = self.warp(self._luma, flow, cv2.INTER_CUBIC)
        return Fix(flow, luma, self._trust(memory, luma, 0.5))

    def _trust(self, known: Image, offered: Image, most: float) -> Image:
        """Move towards `offered` by up to the share `most`, and less where the two disagree."""
        base, other = (resize(image, *self._half).astype(np.float32) for image in (known, offered))
        doubt = blur((other - base) ** 2, 1.0) / blur((0.13 * (base + DARK_LEVEL)) ** 2, 1.0)
        share = resize(np.asarray(most / (1 + doubt**2), np.float32), *known.shape)
        return saturate(known + share * cv2.subtract(offered, known, dtype=cv2.CV_32F))


def _slip(seen: Image, wanted: Image) -> Picture:
    """Return the last pixel of flow, by Lucas and Kanade's method on all the detail, at a quarter size."""
    height, width = (-(-side // 4) for side in seen.shape)
    across, down = (cv2.Sobel(seen, cv2.CV_32F, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1)))
    miss = cv2.subtract(wanted, seen, dtype=cv2.CV_32F)
    miss = cv2.subtract(miss, cv2.blur(miss, (13, 13)))

    def local(plane: _Array) -> _Array:
        return resize(resize(plane, 2 * height, 2 * width), height, width)

    # Events measure ratios, so a bright edge says less for each level than a dark one.
    weight = (120 / (local(seen) + np.float32(DARK_LEVEL))) ** 2
    pairs = (across, across), (down, down), (across, down), (across, miss), (down, miss)
    xx, yy, xy, xt, yt = (blur(local(first * second) * weight, 1.2) for first, second in pairs)
    damping = 10 + 0.05 * (xx + yy)
    xx, yy = xx + damping, yy + damping
    determinant = xx * yy - xy * xy
    return cast(
        Picture, cv2.merge([(yy * xt - xy * yt) / determinant, (xx * yt - xy * xt) / determinant]).clip(-1, 1)
    )
