"""Makes a segment's keyframes as the event camera saw them: near things shifted, and the background not."""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from evreel.core.colour import Picture
from evreel.core.recording import Image
from evreel.reconstruct.filters import blur, mix, plus_change, resize
from evreel.reconstruct.rig.changes import fetch, grey, log_change, unlikeness
from evreel.reconstruct.rig.tracks import Tracks

_CHANGED_LEVELS = 16
_SLACK, _POOL, _BUSY_POOL = 0.7, 5.0, 3.0
_CLEAR = 0.02
"""A difference that counts, between two misfits of log brightness."""
_LEAST_BUSY, _BUSY_WORTH = 0.25, 0.1
"""More motion than this at a keyframe's time speaks for a thing in it, and is worth so much misfit."""


def layered(
    plain: Sequence[Image], shifted: Sequence[Image], shifts: Picture, net: Picture, tracks: Tracks
) -> list[Image]:
    """Return two keyframes, with things `shifted` and the rest `plain`, that differ as `net` events say."""
    changed = _changed(shifted)
    either = np.maximum(changed, _changed(plain))  # a slow thing must not leave its old edges behind
    _, last, first, both = _owners(plain, shifted, either, net, tracks)
    first, last, both = first * changed, last * changed, both * either
    shifts, layers = resize(shifts, *net.shape), []
    for end, alone in enumerate((first, last)):
        # A thing leaves bare what only the other keyframe shows. Its faint parts go along as a difference.
        bare = mix(plain[end], plain[1 - end], fetch(alone, shifts))
        layers.append(
            mix(plus_change(bare, shifted[1 - end], shifted[end], alone), shifted[end], alone + both)
        )
    return layers


def _changed(pair: Sequence[Image]) -> Picture:
    changed = (unlikeness(*pair) > _CHANGED_LEVELS).view(np.uint8)
    return blur(cv2.morphologyEx(changed, cv2.MORPH_CLOSE, np.ones((5, 5))).astype(np.float32), 0.7)


def _owners(
    plain: Sequence[Image], shifted: Sequence[Image], changed: Picture, net: Picture, tracks: Tracks
) -> list[Picture]:
    """Return how surely a near thing is in neither keyframe, in the last, in the first, or in both."""
    greys = ([grey(image) for image in versions] for versions in zip(plain, shifted, strict=True))
    changes, net = [blur(log_change(*pair), _SLACK) for pair in product(*greys)], blur(net, _SLACK)
    fired = net * np.float32(np.vdot(changes[-1], net) / (np.vdot(net, net) + 1e-6))
    around = blur(changed, _POOL) + 0.05
    # Brightness alone cannot tell a thing from a background as bright, but its motion can.
    first, last = (
        _BUSY_WORTH * (_LEAST_BUSY - resize(blur(tracks.busy(end), _BUSY_POOL), *net.shape)) for end in (0, 1)
    )
    misfits = [
        blur(np.abs(change - fired) * changed, _POOL) / around + cost
        for change, cost in zip(changes, (np.zeros_like(net), last, first, first + last), strict=True)
    ]
    least = np.minimum.reduce(misfits)
    weights = [np.exp((least - misfit) / _CLEAR) for misfit in misfits]
    total = sum(weights)
    return [weight / total for weight in weights]
