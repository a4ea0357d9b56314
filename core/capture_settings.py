"""Reads a camera's settings as people type them, and refuses values that no camera takes."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from evreel.core.errors import EvreelError
from evreel.core.units import parse_duration

AUTO: Literal["auto"] = "auto"
FILTER_STEP_US = 250

_LONGEST_EXPOSURE_US = 2**22 - 1
_LONGEST_FILTER_US = (2**12 - 1) * FILTER_STEP_US
_BIAS = re.compile(r"\s*(\w+)\s*=\s*([0-7])\s*,\s*([0-9]{1,3})(?:\s+|$)")

Bias = tuple[str, int, int]
"""A name, a coarse value and a fine value."""


@dataclass(frozen=True, slots=True)
class CameraSettings:
    """A camera's settings. None leaves a setting as the driver has it."""

    exposure_us: int | None = None
    """Automatic if None."""
    contrast_threshold: int | None = None
    biases: tuple[Bias, ...] = ()
    noise_filter_us: int | None = None
    refractory_us: int | None = None


def parse_exposure(text: str) -> int | None:
    """Return microseconds, or None for `auto`."""
    if text.strip().lower() == AUTO:
        return None
    if not 0 < (exposure_us := parse_duration(text)) <= _LONGEST_EXPOSURE_US:
        raise EvreelError(f"A camera cannot expose for {text}. Give 1us to 4.19s, or auto.")
    return exposure_us


def parse_step(steps: range, text: str) -> int:
    if text.strip() not in map(str, steps):
        raise EvreelError(
            f"{text!r} is not on the scale. Give a whole number from {steps[0]} to {steps[-1]}."
        )
    return int(text)


parse_threshold = partial(parse_step, range(18))


def parse_biases(text: str) -> tuple[Bias, ...]:
    """Return the biases in text such as `On=6,200 Off=4,0`."""
    biases = tuple((name, int(coarse), int(fine)) for name, coarse, fine in _BIAS.findall(text))
    if not biases or _BIAS.sub("", text) or any(fine > 255 for _, _, fine in biases):
        raise EvreelError(f"{text!r} is not a bias. Give a name, 0 to 7 and 0 to 255, such as On=6,200.")
    return biases


def parse_filter_time(text: str) -> int:
    if (time_us := parse_duration(text)) > _LONGEST_FILTER_US:
        raise EvreelError(f"A camera's filter cannot span {text}. Give at most 1.02s, or 0 to switch it off.")
    return time_us


def parse_spacing(text: str) -> int | Literal["auto"]:
    """Return the microseconds between keyframes, or `AUTO`."""
    if text.strip().lower() == AUTO:
        return AUTO
    with suppress(EvreelError):
        if every_us := parse_duration(text):
            return every_us
    raise EvreelError(f"{text!r} is not a time between keyframes. Give one such as 500ms or 2s, or auto.")
