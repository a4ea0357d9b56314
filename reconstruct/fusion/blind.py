"""Draws from events alone, where they show something."""

import cv2
import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture
from evreel.core.events import Events, Sensor
from evreel.core.recording import Image
from evreel.core.segment import MARGIN_US
from evreel.core.time import TimeRange
from evreel.reconstruct.filters import mix, saturate
from evreel.reconstruct.fusion.activity import lively
from evreel.reconstruct.fusion.runtime import Network
from evreel.reconstruct.fusion.tiles import regions, to_pixels
from evreel.reconstruct.leaky import LeakyCounts

BLIND_MEMORIES_S = (0.02, 0.07, 0.22, 0.7)
_FORESIGHT_S = 0.03

BLIND_PLANES = 2 * len(BLIND_MEMORIES_S) + 2
BLIND_INPUTS = BLIND_PLANES - 2, BLIND_PLANES
"""A network declares how many of the planes it takes. Those from evreel 0.1 do not look ahead."""

BLIND_GREY = 120
"""The level of a scene about which the events say nothing."""

_MARGIN = 16
"""The network shades this much of its picture's edge, so it is given a mirrored margin."""


def draw_blind(network: Network, counts: Picture, ahead: Picture, hot: NDArray[np.bool_]) -> Image:
    """Return the brightness, from the `counts` of each of `BLIND_MEMORIES_S` and the `foresight`."""
    image = np.full(hot.shape, BLIND_GREY, np.uint8)
    total = (counts[-1, 0] + counts[-1, 1] + ahead[0, 0] + ahead[0, 1]) * ~hot
    tiles = lively(total, BLIND_MEMORIES_S[-1])
    tiles |= tiles.mean() > 0.5  # The camera moves, so even a few events are texture.
    shares = (2 * cv2.blur(tiles.astype(np.float32), (5, 5)) - 1.2).clip(0) / 0.8
    for region in regions(tiles, *hot.shape):
        seen = np.concatenate([each[:, :, *region.area] for each in (counts, ahead)]) * ~hot[region.area]
        made = network([*np.pad(blind_planes(seen), [(0, 0), *[(_MARGIN, _MARGIN)] * 2], "reflect")])
        made = made[0, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        share = to_pixels(region.part_of(shares), region.area)
        image[region.area] = mix(image[region.area], saturate(made), share)
    return image


def foresight(events: Events, t_us: int, hot: NDArray[np.bool_]) -> Picture:
    """Return counts like one memory's, of the events just after `t_us`. With both, edges lose their trail."""
    coming = [events.during(TimeRange(t_us, t_us + MARGIN_US))]
    counts = LeakyCounts(Sensor(*hot.shape[::-1]), t_us, [_FORESIGHT_S], coming)
    return counts.advance(Events.empty(), t_us) * ~hot


def blind_planes(counts: Picture) -> list[Image]:
    """The net and the total of each of `LeakyCounts`' memories, on a scale that compresses large counts."""
    planes = []
    for off, on in counts:
        net = on - off
        planes += [saturate(net / np.sqrt(4 + np.abs(net)), 32, 128), saturate(np.log(1 + on + off), 60)]
    return planes
