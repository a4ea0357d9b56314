"""Works out, from a fixed camera's keyframes, what its view looks like with nothing in the way."""

from collections.abc import Sequence
from functools import reduce
from typing import cast

import cv2
import numpy as np

from evreel.core.colour import Picture
from evreel.core.recording import Image
from evreel.reconstruct.filters import blur, grown, quantile, saturate, shrunk

_VISIBLE = 13
"""Levels by which two pictures must differ at a place, beyond their noise, for something to be there."""

_MOST_CHANGED = 0.3
"""If a larger share of two keyframes differs, the camera has moved."""


def background(nearest_first: Sequence[Image]) -> Image | None:
    """Return the first picture without its passing things, or None if no other has the same view.

    Pictures are in Y, Cr and Cb.
    """
    own, *others = nearest_first
    alike = [other for other in others if changed(difference(own, other)).mean() < _MOST_CHANGED]
    return reduce(_emptier, alike, own) if alike else None


def difference(first: Image, second: Image) -> Image:
    """Return how unlike two pictures are at each pixel."""
    luma, red, blue = cv2.split(cv2.absdiff(first, second))
    return cast(Image, cv2.max(luma, saturate(cv2.max(red, blue), 1.5)))


def changed(unlikeness: Image) -> Image:
    """Return 1 in each patch that differs, without its specks and holes, and 0 elsewhere."""
    smooth = blur(unlikeness, 0.7)
    mask = (smooth > _VISIBLE + min(2 * quantile(smooth[::4, ::4], 0.5), _VISIBLE)).view(np.uint8)
    mask = grown(shrunk(shrunk(grown(mask, 1), 1), 1), 1)
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cast(Image, cv2.drawContours(mask, outlines, -1, [1], cv2.FILLED))


def _emptier(first: Image, second: Image) -> Image:
    """Where two pictures differ, take the one that has no edge around that place.

    A thing has an outline, and the background that it hides has none there. Each part of an outline votes,
    and the votes spread inwards, up to the next edge.
    """
    mask = changed(difference(first, second))
    if not mask.any():
        return first
    rim = mask - shrunk(mask, 2)
    votes = blur(np.tanh((_edges(first) - _edges(second)) / 40) * (grown(mask, 1) - shrunk(mask, 2)), 3.0)
    contrast = cv2.addWeighted(first, 0.5, second, -0.5, 128)
    labels = cv2.watershed(contrast, (rim * (1 + (votes > 0))).astype(np.int32))
    in_second, in_first = (mask & (labels == label) for label in (1, 2))
    emptier = np.where((grown(in_first, 2) & ~in_second)[..., None], second, first)
    # Where the things of the two pictures meet, neither shows the background.
    return cast(Image, cv2.inpaint(emptier, grown(in_first, 2) & grown(in_second, 2), 2, cv2.INPAINT_TELEA))


def _edges(picture: Image) -> Picture:
    across, down = (cv2.Sobel(picture, cv2.CV_32F, *order, ksize=1) for order in ((1, 0), (0, 1)))
    return np.asarray(np.sqrt(cv2.transform(across**2 + down**2, np.array([[1.0, 2, 2]]))), np.float32)
