"""Brings frames, however they are stored, to 8 bits and the sensor's size."""

from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import quantise
from evreel.core.events import Sensor
from evreel.core.recording import Image


class Levels:
    """Scales one recording's frames to 8 bits.

    A sample's type does not tell its range: jAER puts 10 bits in 16, and floats run to 1 or to 255.
    White is therefore the smallest usual value that holds every sample seen so far.
    """

    def __init__(self) -> None:
        self._brightest = 0.0

    def __call__(self, samples: NDArray[Any]) -> Image:
        """Return a grey or three-channel image from H × W, H × W × C or C × H × W samples."""
        if samples.ndim == 3 and samples.shape[0] <= 4 < samples.shape[2]:
            samples = np.moveaxis(samples, 0, 2)
        if samples.ndim == 3:
            samples = samples[..., :3] if samples.shape[2] >= 3 else samples[..., 0]
        if samples.dtype == np.uint8:
            return np.array(samples, order="C")
        samples = np.nan_to_num(samples)
        self._brightest = max(self._brightest, float(samples.max()))
        if samples.dtype.kind == "f" and self._brightest < 2:
            return quantise(samples * 255)
        fewest_bits = 10 if samples.dtype.kind == "u" and samples.itemsize == 2 else 8
        bits = next((bits for bits in (fewest_bits, 10, 12) if self._brightest < 2**bits), 16)
        return quantise(samples / np.float32(2 ** (bits - 8)))


def read_picture(file: Path | IO[bytes]) -> NDArray[Any]:
    """Return a picture file's samples: grey of any depth, or RGB."""
    import PIL.Image  # which is slow to load, and which most recordings do without

    with PIL.Image.open(file) as picture:
        is_grey = picture.mode[0] in "LIF"
        return np.asarray(picture if is_grey else picture.convert("RGB"))


def fit_to_sensor(image: Image, sensor: Sensor) -> Image:
    """Scale a frame: some sensors have more frame pixels than event pixels, over the same view."""
    import PIL.Image

    return np.array(PIL.Image.fromarray(image).resize((sensor.width, sensor.height)))


def swap_red_and_blue(image: Image) -> Image:
    """Turn BGR or BGRA into RGB, or RGB into BGR. A grey image stays as it is."""
    return image if image.ndim == 2 else np.stack([image[..., channel] for channel in (2, 1, 0)], axis=-1)
