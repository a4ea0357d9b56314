"""Shows what the events see where the keyframes are plain white or plain black."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import as_rgb
from evreel.core.events import Area, Events, Sensor
from evreel.core.recording import Image
from evreel.core.time import SECOND, TimeRange
from evreel.reconstruct.bridge.engine import Survey
from evreel.reconstruct.filters import blur, grown, saturate, shrunk
from evreel.reconstruct.fusion.activity import lively
from evreel.reconstruct.fusion.blind import BLIND_GREY, BLIND_MEMORIES_S, draw_blind, foresight
from evreel.reconstruct.fusion.runtime import Network
from evreel.reconstruct.fusion.tiles import regions
from evreel.reconstruct.leaky import LeakyCounts

_WHITE, _BLACK = 252, 3
_EDGE = 6
"""Events this near the edge of a clipped patch may come from the edge itself."""


@dataclass(frozen=True, eq=False)
class Clipped:
    """An `area` that is partly at the `level` 0 or 255 in each keyframe, and the events of that part."""

    area: Area
    level: int
    mask: Image
    events: Events
    hot: NDArray[np.bool_]
    period: TimeRange

    def reveal(self, image: Image, t_us: int, network: Network) -> None:
        """Draw what is darker than white, or lighter than black, where the `image` is still clipped."""
        canvas, sensor = image[self.area], Sensor(*self.hot.shape[::-1])
        coming = self.events.during(TimeRange(t_us, self.period.end_us))
        counts = LeakyCounts(sensor, t_us, BLIND_MEMORIES_S, [coming]).advance(coming, t_us)
        counts += LeakyCounts(sensor, self.period.start_us, BLIND_MEMORIES_S).advance(self.events, t_us)
        # The past and the future each weigh as much as the segment has of them.
        spans_s = np.array([[t_us - self.period.start_us], [self.period.end_us - t_us]]) / SECOND
        counts /= (2 - np.exp(-spans_s / BLIND_MEMORIES_S).sum(0)).clip(1)[:, None, None, None]
        seen = draw_blind(network, counts, foresight(self.events, t_us, self.hot), self.hot)
        gain = 0.7 if self.level else -0.5
        nearness = (1 - np.abs(canvas[..., 1] - np.float32(self.level)) / 24).clip(0)
        detail = saturate(gain * (np.float32(BLIND_GREY) - seen) * blur(nearness * self.mask, 1.5))
        canvas[:] = (cv2.subtract if self.level else cv2.add)(canvas, as_rgb(detail))


def clipped_parts(surveyed: Survey) -> Iterator[Clipped]:
    """Yield the broad clipped patches that have more events than noise explains."""
    segment, tally = surveyed.segment, surveyed.tally
    planes = [plane for k in (segment.first, segment.last) if k for plane in cv2.split(k.image)]
    for level, is_clipped in (
        (255, np.minimum.reduce(planes) >= _WHITE),
        (0, np.maximum.reduce(planes) <= _BLACK),
    ):
        if not (inner := shrunk(is_clipped.view(np.uint8), _EDGE)).any():
            continue
        for region in regions(lively(tally.count * inner, tally.seconds), *inner.shape):
            area, mask = region.area, grown(inner, _EDGE)[region.area]
            events = segment.context.inside(area)
            events = events[mask[events.y, events.x] > 0]
            yield Clipped(area, level, mask, events, surveyed.hot[area], segment.period)
