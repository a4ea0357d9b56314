"""Carries a keyframe through a segment, along the motion that the bridge's frames show."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any, TypeVar, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture
from evreel.core.recording import Image
from evreel.core.time import SECOND, TimeRange, Times
from evreel.reconstruct.bridge.calibration import DARK_LEVEL
from evreel.reconstruct.filters import blur, difference, mix, optical_flow, resize, weighted

_Array = TypeVar("_Array", bound=NDArray[Any])

_WAYPOINTS_HZ = 30
_MOST_WAYPOINTS = 128
_FLOW_STEPS = 24
"""Flows are kept in 16 bits, with this many steps to a pixel."""

_SMALLEST_SIDE = 16
"""Optical flow needs this many pixels each way, at half size."""

_RIM = 32

_LIGHT = np.arange(256, dtype=np.float32) + np.float32(DARK_LEVEL)
_TOLERANCES, _WEIGHTS = (0.13 * _LIGHT) ** 2, (120 / _LIGHT) ** 2
"""For each level. Events measure ratios, so a bright edge says less for each level than a dark one."""

_Packed = tuple[NDArray[np.int16], Image, Image]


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
    """From each pixel to its place in the keyframe, across and down: at half size, in full-size pixels."""
    luma: Image
    """The keyframe's brightness, fetched from there."""
    memory: Image
    """The brightness so far, averaged along the motion. The bridge's errors stay put, so they wash out."""


class Track:
    """Starts on a keyframe's `luma` at `origin_us`, and follows the `guide`, the bridge's brightness.

    It goes only as far as it is asked to, and keeps a waypoint only until the `wanted` times that follow it
    have been asked for. Any other time may mean going part of the way again.
    """

    def __init__(
        self, origin_us: int, luma: Image, guide: Callable[[int], Image], period: TimeRange, wanted: Times
    ) -> None:
        self._luma, self._guide, self._lock = rimmed(luma), guide, Lock()
        self._half = (luma.shape[0] + 1) // 2, (luma.shape[1] + 1) // 2
        self._times = sorted({origin_us, *waypoints(period, wanted)}, key=lambda t_us: abs(t_us - origin_us))
        self._distances_us = [abs(t_us - origin_us) for t_us in self._times]
        self._uses = Counter(map(self._index, wanted.tolist()))
        self._kept = {0: (np.zeros((2, *self._half), np.int16), luma, luma)}
        # Frames are drawn forwards, so the first would keep the others waiting for a track that goes back.
        if origin_us > period.start_us:
            self._waypoint(max(self._uses, default=0), guide)

    def at(self, t_us: int, guide: Image) -> Fix:
        """One step on from the waypoint before, so that the rate of the frames does not alter the track."""
        index = self._index(t_us)
        with self._lock:
            kept = self._waypoint(index, lambda each_us: guide if each_us == t_us else self._guide(each_us))
            self._uses[index] -= 1
            self._forget()
        return _unpacked(kept) if self._times[index] == t_us else self._step(_unpacked(kept), guide)

    def _index(self, t_us: int) -> int:
        return bisect_right(self._distances_us, abs(t_us - self._times[0])) - 1

    def _waypoint(self, index: int, guide: Callable[[int], Image]) -> _Packed:
        start = max(each for each in self._kept if each <= index)
        kept = self._kept[start]
        for each in range(start + 1, index + 1):
            self._kept[each] = kept = _packed(self._step(_unpacked(kept), guide(self._times[each])))
            self._forget()
        return kept

    def _forget(self) -> None:
        ends = 0, max(self._kept)
        self._kept = {each: kept for each, kept in self._kept.items() if each in ends or self._uses[each] > 0}

    def _step(self, fix: Fix, guide: Image) -> Fix:
        half_guide = resize(guide, *self._half)
        found = cv2.split(optical_flow(half_guide, resize(fix.memory, *self._half), 6, _SMALLEST_SIDE))
        step = np.multiply(found, 2)
        flow = step + [_fetch(plane, found) for plane in fix.flow]
        slip = _slip(warp(self._luma, flow), guide)
        slip = np.array([resize(plane, *self._half) for plane in slip])
        step += slip
        flow += slip
        # Drawing the memory back to the keyframe, wherever that still fits, keeps the flow from drifting.
        memory = _trust(guide, half_guide, warp(rimmed(fix.memory), step, cv2.INTER_CUBIC), 0.7)
        luma = warp(self._luma, flow, cv2.INTER_CUBIC)
        return Fix(flow, luma, _trust(memory, resize(memory, *self._half), luma, 0.5))


def rimmed(image: Image) -> Image:
    """Return the image as `warp` takes it: with its edge repeated, since OpenCV is slow beyond an edge."""
    return cast(Image, cv2.copyMakeBorder(image, _RIM, _RIM, _RIM, _RIM, cv2.BORDER_REPLICATE))


def warp(image: Image, flow: Picture, method: int = cv2.INTER_LINEAR) -> Image:
    """Fetch each pixel of a full-size, `rimmed` image from where a `Fix`'s `flow` points."""
    height, width = (side - 2 * _RIM for side in image.shape[:2])
    return _fetch(image, [resize(plane, height, width) for plane in flow + _RIM], method)


def _fetch(image: _Array, shifts: Sequence[Any], method: int = cv2.INTER_LINEAR) -> _Array:
    across, down = shifts
    method |= cv2.WARP_RELATIVE_MAP
    return cast(_Array, cv2.remap(image, across, down, method, borderMode=cv2.BORDER_REPLICATE))


def _packed(fix: Fix) -> _Packed:
    return np.rint(fix.flow * _FLOW_STEPS).astype(np.int16), fix.luma, fix.memory


def _unpacked(packed: _Packed) -> Fix:
    return Fix(np.divide(packed[0], _FLOW_STEPS, dtype=np.float32), *packed[1:])


def _trust(known: Image, halved: Image, offered: Image, most: float) -> Image:
    """Move towards `offered` by up to the share `most`, and less where the two disagree."""
    miss = difference(resize(offered, *halved.shape), halved)
    doubt = blur(miss**2, 1.0) / blur(cv2.LUT(halved, _TOLERANCES), 1.0)
    return mix(known, offered, resize(np.asarray(most / (1 + doubt**2), np.float32), *known.shape))


def _slip(seen: Image, wanted: Image) -> Picture:
    """Return the last pixel of flow, by Lucas and Kanade's method on all the detail, at a quarter size."""
    height, width = (-(-side // 4) for side in seen.shape)
    across, down = (cv2.Sobel(seen, cv2.CV_32F, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1)))
    miss = difference(wanted, seen)
    miss -= cv2.blur(miss, (13, 13))

    def local(plane: _Array) -> _Array:
        return resize(resize(plane, 2 * height, 2 * width), height, width)

    weight = cv2.LUT(local(seen), _WEIGHTS)
    pairs = (across, across), (down, down), (across, down), (across, miss), (down, miss)
    sums = np.array([blur(local(first * second) * weight, 1.2) for first, second in pairs])
    squares, xy, misses = sums[:2], sums[2], sums[3:]
    squares += weighted(squares[0], 0.05, squares[1], 0.05, 10)
    return cast(
        Picture, (squares[::-1] * misses - xy * misses[::-1]) / (squares[0] * squares[1] - xy**2)
    ).clip(-1, 1)
