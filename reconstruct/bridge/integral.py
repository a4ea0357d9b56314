"""Integrates events from one keyframe, and lands on the other if there is one."""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture
from evreel.core.events import Sensor
from evreel.core.segment import Segment
from evreel.core.time import SECOND
from evreel.reconstruct.bridge.calibration import Calibration
from evreel.reconstruct.bridge.history import History, Instant
from evreel.reconstruct.filters import blur, weighted

_APPROACH_S = 0.03
"""A pixel is taken to approach its next event evenly, over at most this long."""

_EXPOSURE_STEP_US = 9_000
_MOST_EXPOSURE_STEPS = 8


@dataclass(frozen=True, eq=False)
class Estimate:
    """What the events say of one frame. Every map is height × width."""

    luma: Picture
    calm_luma: Picture
    """The same without the changes that stand alone, which are noise. It loses some faint detail too."""
    progress: Picture
    """The share of the pixel's events between the keyframes that have passed; 0 with one keyframe."""
    uncertainty: Picture
    """The variance of the pixel's log brightness, in units of one event's."""
    instant: Instant


class Integral:
    """L(t) = L₀ + S(t) + w(t)·(L₁ − L₀ − S(end)), for a segment with at least one keyframe.

    S sums the calibrated events since the `anchor`. Its error grows with their number, so what is left over
    at the `target` is spread that way too: w is the share of events passed, with time counting as one.
    """

    def __init__(self, segment: Segment, calibration: Calibration, hot: NDArray[np.bool_]) -> None:
        self.anchor, *others = (keyframe for keyframe in (segment.first, segment.last) if keyframe)
        self.target = others[0] if others else None
        self.calibration, self.period = calibration, segment.period
        self.history = History(segment.context, Sensor(*hot.shape[::-1]), hot)
        level, self._count_at_anchor, _ = self._expose(self.anchor.t_us, self.anchor.exposure_us)
        self._start = self._end = calibration.log(self.anchor.image)
        self._origin = self._start - level
        self.leftover = np.zeros_like(level)
        if self.target:
            level, count, _ = self._expose(self.target.t_us, self.target.exposure_us)
            self._end = calibration.log(self.target.image)
            self.leftover = self._end - self._origin - level
            self._activity = np.abs(count - self._count_at_anchor) + 1

    def at(self, t_us: int, exposure_us: int | None = None) -> Estimate:
        """The frame at `t_us`, with the anchor's exposure unless another is given."""
        level, progress, activity, instant = self._integrate(t_us, exposure_us)
        still = weighted(self._start, 1 - (share := self.elapsed(t_us)), self._end, share)
        calm = self._shared_part(level - still)
        calm += still
        activity *= 1 - progress
        del still
        linear = self.calibration.linear
        return Estimate(linear(level), linear(calm), progress, activity, instant)

    def level(self, t_us: int, exposure_us: int | None = None) -> Picture:
        """Return the logarithm of `at`'s luma, unclipped, for less work."""
        return self._integrate(t_us, exposure_us)[0]

    def elapsed(self, t_us: int) -> float:
        """The share of the segment that lies between the anchor and `t_us`."""
        return min(abs(t_us - self.anchor.t_us) / self.period.duration_us, 1)

    def _integrate(self, t_us: int, exposure_us: int | None) -> tuple[Picture, Picture, Picture, Instant]:
        exposure_us = self.anchor.exposure_us if exposure_us is None else exposure_us
        level, count, instant = self._expose(t_us, exposure_us)
        activity = cast(Picture, cv2.absdiff(count, self._count_at_anchor))
        level += self._origin
        if not self.target:
            return level, np.zeros_like(level), activity, instant
        activity += self.elapsed(t_us)
        progress = (activity / self._activity).clip(0, 1)
        level += progress * self.leftover
        return level, progress, activity, instant

    def _shared_part(self, change: Picture) -> Picture:
        """A Wiener filter, in place: keeps a pixel's change as far as those around it have changed too."""
        signal, noise = blur(blur(change, 1.0) ** 2, 1.5) ** 2, (self.calibration.on / 4) ** 4
        broad = blur(change, 3.0)
        change -= broad
        change *= signal
        signal += noise
        change /= signal
        change += broad
        return change

    def _expose(self, t_us: int, exposure_us: int) -> tuple[Picture, Picture, Instant]:
        """S and the count of events, as an exposure sees them: it averages light, not its logarithm.

        Since keyframes are measured in the same way, their blur divides out (Pan et al., 2019).
        """
        steps = min(exposure_us // _EXPOSURE_STEP_US + 1, _MOST_EXPOSURE_STEPS) | 1
        seconds = (t_us - self.anchor.t_us) / SECOND
        level, count, middle = self._level(t_us, seconds)
        if steps == 1:
            return level, count, middle
        light = np.ones_like(level)
        for step in filter(None, range(-(steps // 2), steps // 2 + 1)):
            other, more = self._level(t_us + round(step / steps * exposure_us), seconds)[:2]
            light += np.exp((other - level).clip(-5, 5))
            count += more
        return level + np.log(light / steps), count / np.float32(steps), middle

    def _level(self, t_us: int, seconds: float) -> tuple[Picture, Picture, Instant]:
        count, net, instant = self.history.at(t_us)
        coming = instant.wait_s / (instant.age_s + instant.wait_s).clip(1e-6, _APPROACH_S)
        coming = (1 - coming).clip(0, 1)
        coming *= instant.next_sign
        net += coming
        count += np.abs(coming, out=coming)
        return self.calibration.change(count, net, seconds), count, instant
