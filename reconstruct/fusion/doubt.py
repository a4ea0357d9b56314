"""Turns the error that the keyed network expects into the checks by which footage is marked as doubtful."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from math import log10

import cv2
import numpy as np

from evreel.core.recording import Image
from evreel.core.time import SECOND, TimeRange
from evreel.reconstruct.engine import Frame, SelfCheck, Stream

_CELLS = 16
_WINDOW = 8
"""A ghost hardly moves a whole frame's score, so the worst square of this many of the `_CELLS` counts."""

_STRICTNESS_DB = 4.5
"""Puts the score on the scale of a keyframe's check, which is the harder test."""


def score_db(doubt: Image) -> float:
    """Score a frame by the PSNR that is expected of its worst quarter."""
    cells = cv2.resize(np.square(doubt, dtype=np.float32), (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
    worst = float(cv2.blur(cells, (_WINDOW, _WINDOW)).max())
    return round(10 * log10(255**2 / (worst + 1)) - _STRICTNESS_DB, 1)


def checked(frames: Iterable[Frame], stream: Stream) -> Iterator[Frame]:
    """Pass the frames on, and add the worst of each second to the stream's checks."""
    for _, second in groupby(frames, lambda frame: frame.t_us // SECOND):
        scores = []
        for frame in second:
            if frame.doubt is not None:
                scores.append((score_db(frame.doubt), frame.t_us))
            yield frame
        if scores:
            psnr_db, t_us = min(scores)
            stream.checks.append(SelfCheck(TimeRange(t_us, t_us + 1), psnr_db))
