"""Integrates events from one keyframe, and lands on the other if there is one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture
from evreel.core.events import Sensor
from evreel.core.segment import Segment
from evreel.core.time import SECOND
from evreel.reconstruct.bridge.calibration import Calibration
from evreel.reconstruct.bridge.history import History, Instant
from evreel.reconstruct.filters import blur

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
        self._start = calibration.log(self.anchor.image)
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
        still = self._start + self.elapsed(t_us) * (self._end - self._start) if self.target else self._start
        calm = still + self._shared_part(level - still)
        linear = self.calibration.linear
        return Estimate(linear(level), linear(calm), progress, activity * (1 - progress), instant)

    def level(self, t_us: int, exposure_us: int | None = None) -> Picture:
        """Return the logarithm of `at`'s luma, unclipped, for less work."""
        return self._integrate(t_us, exposure_us)[0]

    def elapsed(self, t_us: int) -> float:
        """The share of the segment that lies between the anchor and `t_us`."""
        return min(abs(t_us - self.anchor.t_us) / self.period.duration_us, 1)

    def _integrate(self, t_us: int, exposure_us: int | None) -> tuple[Picture, Picture, Picture, Instant]:
        exposure_us = self.anchor.exposure_us if exposure_us is None else exposure_us
        level, count, instant = self._expose(t_us, exposure_us)
        activity = np.abs(count - self._count_at_anchor)
        level += self._origin
        if not self.target:
            return level, np.zeros_like(level), activity, instant
        activity += self.elapsed(t_us)
        progress = np.minimum(activity / self._activity, np.float32(1))
        return level + progress * self.leftover, progress, activity, instant

    def _shared_part(self, change: Picture) -> Picture:
        """A Wiener filter: keeps a pixel's change as far as the pixels around it have changed too."""
        energy = blur(blur(change, 1.0) ** 2, 1.5)
        gain = energy**2 / (energy**2 + (self.calibration.on / 4) ** 4)
        return np.asarray(gain * change + (1 - gain) * blur(change, 3.0), np.float32)

    def _expose(self, t_us: int, exposure_us: int) -> tuple[Picture, Picture, Instant]:
        """S and the count of events, as an exposure sees them: it averages light, not its logarithm.

        Since keyframes are measured in the same way, their blur divides out (Pan et al., 2019).
        """
        steps = min(exposure_us // _EXPOSURE_STEP_US + 1, _MOST_EXPOSURE_STEPS) | 1
        offsets_us = [round(((step + 0.5) / steps - 0.5) * exposure_us) for step in range(steps)]
        instants = [self.history.at(t_us + offset_us) for offset_us in offsets_us]
        seconds = (t_us - self.anchor.t_us) / SECOND
        levels, counts = zip(*(self._level(instant, seconds) for instant in instants), strict=True)
        level, count = levels[steps // 2], counts[steps // 2]
        if steps > 1:
            level = level + np.log(np.exp((np.stack(levels) - level).clip(-5, 5)).mean(axis=0))
            count = np.mean(counts, axis=0)
        return level, count, instants[steps // 2]

    def _level(self, instant: Instant, seconds: float) -> tuple[Picture, Picture]:
        since_s = np.where(instant.last_sign == 0, np.float32(_APPROACH_S), instant.age_s)
        approach_s = np.minimum(since_s + instant.wait_s + 1e-6, np.float32(_APPROACH_S))
        coming = np.maximum(1 - instant.wait_s / approach_s, 0) * instant.next_sign
        on, off = instant.on + np.maximum(coming, 0), instant.off - np.minimum(coming, 0)
        return self.calibration.change(on, off, seconds), on + off
