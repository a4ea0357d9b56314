"""Makes a segment's keyframes as the event camera saw them: near things shifted, and the background not."""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from evreel.core.colour import Picture
from evreel.core.recording import Image
from evreel.reconstruct.filters import blur, mix
from evreel.reconstruct.rig.changes import grey, log_change, unlikeness

_CHANGED_LEVELS = 12
_LEVELS_PER_LOG = 300
_SLACK, _POOL = 0.7, 2.0
_CLEAR = 0.01
"""A difference that counts, between two misfits of log brightness."""


def layered(plain: Sequence[Image], shifted: Sequence[Image], net: Picture) -> list[Image]:
    """Return two keyframes, each part taken `plain` or `shifted`, so that they differ as `net` events say."""
    changed = (unlikeness(*shifted) > _CHANGED_LEVELS).view(np.uint8)
    changed = blur(cv2.morphologyEx(changed, cv2.MORPH_CLOSE, np.ones((5, 5))).astype(np.float32), 0.6)
    greys = ([grey(image) for image in versions] for versions in zip(plain, shifted, strict=True))
    changes, net = [blur(log_change(*pair), _SLACK) for pair in product(*greys)], blur(net, _SLACK)
    fired = net * np.float32(np.vdot(changes[-1], net) / (np.vdot(net, net) + 1e-6))
    misfits = [np.abs(change - fired) for change in changes]
    # Where a thing has come or gone, the events tell which keyframe has it, and which has the background.
    _, last, first, both = _shares(
        [
            blur(misfit * changed, _POOL) + _CLEAR * unshifted / 2
            for misfit, unshifted in zip(misfits, (2, 1, 1, 0), strict=True)
        ]
    )
    # Beside a thing, the event camera sees background that only the other keyframe shows.
    _, is_hidden = _shares(
        [
            blur((misfits[0] + unlikeness(*plain) / np.float32(_LEVELS_PER_LOG)) * (1 - changed), 1.0),
            blur(np.abs(fired) * (1 - changed), 1.0) + 2 * _CLEAR,
        ]
    )
    moved = [blur(unlikeness(*pair).astype(np.float32), 1.0) for pair in zip(plain, shifted, strict=True)]
    background = mix(plain[0], plain[1], (moved[0] > moved[1]).astype(np.float32))
    return [
        mix(mix(far, background, is_hidden * (1 - changed)), near, (alone + both) * changed)
        for far, near, alone in zip(plain, shifted, (first, last), strict=True)
    ]


def _shares(misfits: Sequence[Picture]) -> list[Picture]:
    """Return weights that add up to one, nearly all of which goes to the least misfit."""
    least = np.minimum.reduce(misfits)
    weights = [np.exp((least - misfit) / _CLEAR) for misfit in misfits]
    total = sum(weights)
    return [weight / total for weight in weights]
