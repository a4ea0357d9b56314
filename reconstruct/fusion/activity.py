"""Finds where and when something happens, so that the rest of the picture stays still and costs nothing."""

from itertools import pairwise

import cv2
import numpy as np

from evreel.core.colour import Picture
from evreel.reconstruct.bridge.engine import Survey
from evreel.reconstruct.filters import blur, difference, quantile
from evreel.reconstruct.fusion.things.scene import ThingScene
from evreel.reconstruct.fusion.tiles import TILE, Tiles, per_tile, tile_counts, to_pixels, touched, widened

_LOUDEST_NOISE_HZ = 2.5
_VISIBLE_CHANGE = 10
"""Levels by which the keyframes may differ without events, and still be faded into one another."""

_STEP_US = 30_000
_MOST_STEPS = 128


class Activity:
    """`busy` marks the tiles that move at some time in a segment, with one tile around them.

    Until a tile's events begin, the first keyframe shows it as it is, and once they end, the last does.
    """

    def __init__(self, surveyed: Survey, scene: ThingScene | None) -> None:
        self._scene = scene
        segment, tally = surveyed.segment, surveyed.tally
        height, width = tally.count.shape
        self._period, self._area = segment.period, np.s_[0:height, 0:width]
        noise = _noise(tally.count, tally.seconds)
        moving, changed = _clusters(tally.count, noise), _changed(surveyed)
        self._swept = widened(touched(scene.swept())) if scene else np.zeros_like(moving)
        self.busy = self._without_things(
            moving | changed, np.logical_or.reduce(scene.strays) if scene else False
        )
        self._moving = widened(moving | changed)

        so_far = self._counts_so_far(surveyed)
        expected = np.linspace(0, noise * TILE**2, len(so_far), dtype=np.float32)[:, None, None]
        allowance = expected + 1.5 * np.sqrt(expected)
        self._before = np.maximum(so_far - allowance, 0)
        self._after = np.maximum(so_far[-1] - so_far - allowance[::-1], 0)
        begun = np.logical_or.accumulate(self._before > 1) | (segment.first is None)
        unfinished = np.logical_or.accumulate(self._after[::-1] > 1)[::-1] | (segment.last is None)
        self._begun, self._unfinished = np.where(moving, [begun, unfinished], changed)
        self._lag_steps = 1 + max(k.exposure_us for k in (segment.first, segment.last) if k) // _STEP_US

    def unsettled(self, t_us: int) -> Tiles:
        """The tiles that neither keyframe shows as they are at `t_us`."""
        step = self._step(t_us)
        later, earlier = min(step + self._lag_steps, len(self._begun) - 1), max(step - self._lag_steps, 0)
        strays = self._scene.strays_near(t_us) if self._scene else False
        return self._without_things(self._begun[later] & self._unfinished[earlier], strays)

    def _without_things(self, tiles: Tiles, strays: Tiles | bool) -> Tiles:
        return widened(np.where(self._swept, strays, tiles))

    def progress(self, t_us: int) -> Picture:
        """For each pixel, how far it has gone from the first keyframe to the last."""
        step, elapsed = self._step(t_us), (t_us - self._period.start_us) / self._period.duration_us
        before, after = (blur(counts[step] * self._moving, 0.8) for counts in (self._before, self._after))
        return to_pixels(np.asarray((before + elapsed) / (before + after + 1), np.float32), self._area)

    def _step(self, t_us: int) -> int:
        return round((t_us - self._period.start_us) / self._period.duration_us * (len(self._before) - 1))

    def _counts_so_far(self, surveyed: Survey) -> Picture:
        """Each tile's events, at even steps from the start of the segment to its end."""
        events, period, (rows, columns) = surveyed.segment.events, self._period, self.busy.shape
        steps = min(period.duration_us // _STEP_US + 1, _MOST_STEPS)
        edges = events.t.searchsorted(np.linspace(period.start_us, period.end_us, steps + 1).astype(np.int64))
        counts = [np.zeros(rows * columns, np.intp)]
        counts += (tile_counts(events[start:stop], surveyed.hot).ravel() for start, stop in pairwise(edges))
        return np.cumsum(counts, 0, np.float32).reshape(-1, rows, columns)


def lively(counts: Picture, seconds: float) -> Tiles:
    """Return the tiles that had more events in that time than noise explains, with four around them."""
    return widened(_clusters(counts, _noise(counts, seconds)), 4)


def _noise(counts: Picture, seconds: float) -> float:
    """Return the count of a pixel that sees nothing move."""
    return min(quantile(per_tile(np.add, counts), 0.3) / TILE**2, _LOUDEST_NOISE_HZ * seconds)


def _clusters(counts: Picture, noise: float) -> Tiles:
    """Tiles with a cluster of events that `noise` for each pixel does not explain."""
    # A single pixel cannot make a cluster, however often it fires.
    cluster = cv2.boxFilter(np.minimum(counts, np.float32(2 + 3 * noise)), -1, (5, 5), normalize=False)
    return touched(cluster > 25 * noise + 6 * (25 * noise) ** 0.5 + 5)


def _changed(surveyed: Survey) -> Tiles:
    """Tiles that differ between the keyframes, by more than a change of exposure would make them."""
    change = difference(*reversed(surveyed.ends()))
    change = blur(np.abs(change - quantile(change[::8, ::8], 0.5)), 1.5)
    return touched(np.maximum.reduce(cv2.split(change)) > _VISIBLE_CHANGE)
