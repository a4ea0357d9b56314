"""Finds pixels that fire whatever the scene does."""

import cv2
import numpy as np
from numpy.typing import NDArray

from evreel.core.segment import Segment
from evreel.core.time import SECOND
from evreel.reconstruct.engine import Stream

_MOST_REMEMBERED = 2_000


def find_hot_pixels(segment: Segment, stream: Stream) -> NDArray[np.bool_]:
    """A mask of the pixels that are far busier than their neighbours.

    The stream's profile remembers them. One that is already known needs less evidence, so that it stays
    masked while something moves behind it.
    """
    sensor = stream.sensor
    counts = np.zeros(sensor.shape, np.float32)
    for block in segment.context.blocks():
        np.add.at(counts.ravel(), segment.context[block].addresses(sensor), np.float32(1))
    around = (cv2.boxFilter(counts, -1, (3, 3), normalize=False) - counts) / 8
    known = np.zeros(sensor.shape, np.bool_)
    known.put([each for each in stream.profile.get("hot_pixels", []) if each < known.size], True)
    hot: NDArray[np.bool_] = (counts > 6 * around + 8) | (known & (counts > 2 * around + 2))
    if segment.period.duration_us >= SECOND // 2:
        stream.profile["hot_pixels"] = np.flatnonzero(hot)[:_MOST_REMEMBERED].tolist()
    return hot
