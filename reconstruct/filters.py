"""OpenCV's filters, typed for pictures."""

from typing import Any, TypeVar, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture, as_rgb
from evreel.core.recording import Image

_Array = TypeVar("_Array", bound=NDArray[Any])


def blur(picture: _Array, sigma: float) -> _Array:
    side = 2 * round(2.5 * sigma) + 1
    return cast(_Array, cv2.GaussianBlur(picture, (side, side), sigma))


def resize(picture: _Array, height: int, width: int) -> _Array:
    """Bilinear, so it aliases when shrinking to less than half."""
    return cast(_Array, cv2.resize(picture, (width, height)))


def saturate(picture: NDArray[Any], scale: float = 1, offset: float = 0) -> Image:
    """`picture * scale + offset`, rounded and clipped to a byte in one pass."""
    return cast(Image, cv2.addWeighted(picture, scale, picture, 0, offset, dtype=cv2.CV_8U))


def weighted(first: _Array, weight: float, second: _Array, other: float, offset: float = 0) -> _Array:
    """Return `first * weight + second * other + offset`, in one pass."""
    return cast(_Array, cv2.addWeighted(first, weight, second, other, offset))


def difference(first: Image, second: Image) -> Picture:
    return cast(Picture, cv2.subtract(first, second, dtype=cv2.CV_32F))


def mix(under: Image, over: Image, share: Picture) -> Image:
    return plus_change(under, under, over, share)


def plus_change(image: Image, before: Image, after: Image, share: Picture) -> Image:
    """Return the image with that share of the change from one other to another."""
    change = difference(after, before)
    change *= share if image.ndim == 2 else cv2.merge([share] * image.shape[2])
    return cast(Image, cv2.add(change, image, dtype=cv2.CV_8U))


def quantile(picture: NDArray[Any], share: float) -> float:
    """Return the value that so many of the others are below. numpy's own takes ten times as long."""
    rank = round(share * (picture.size - 1))
    return float(np.partition(picture, rank, None)[rank])


def grown(picture: _Array, reach: int) -> _Array:
    """Return the highest value within `reach` pixels of each."""
    return cast(_Array, cv2.dilate(picture, np.ones((2 * reach + 1,) * 2, np.uint8)))


def shrunk(picture: _Array, reach: int) -> _Array:
    """Return the lowest value within `reach` pixels of each."""
    return cast(_Array, cv2.erode(picture, np.ones((2 * reach + 1,) * 2, np.uint8)))


def optical_flow(now: Image, then: Image, stride: int = 5, smallest_side: int = 12) -> Picture:
    """Return the way from each pixel of one grey picture to its place in another, or none in a tiny one."""
    if min(now.shape) < smallest_side:
        return np.zeros((*now.shape, 2), np.float32)
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(0)
    search.setGradientDescentIterations(6)
    search.setPatchStride(stride)
    return cast(Picture, search.calc(np.ascontiguousarray(now), then, None))  # type: ignore[call-overload]


def to_ycc(image: Image) -> Image:
    """Return Y, Cr and Cb, along the last axis."""
    return cast(Image, cv2.cvtColor(as_rgb(image), cv2.COLOR_RGB2YCrCb))


def square(plane: NDArray[Any], corner: NDArray[np.intp], side: int, outside: float) -> NDArray[Any]:
    """Cut out the square at this row and column, which may reach beyond the plane."""
    square, (top, left) = np.full((side, side), outside, plane.dtype), corner.tolist()
    inside = plane[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
    square[max(-top, 0) :, max(-left, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    return square
