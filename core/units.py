"""Durations, frame rates and sizes, as people type and read them."""

import math
import re
from contextlib import suppress
from fractions import Fraction

from evreel.core.errors import EvreelError

_UNITS_US = {
    name: microseconds
    for microseconds, names in {
        1: "us µs μs usec microsecond microseconds",
        1_000: "ms msec millisecond milliseconds",
        1_000_000: "s sec secs second seconds",
        60_000_000: "m min mins minute minutes",
        3_600_000_000: "h hr hrs hour hours",
        86_400_000_000: "d day days",
        604_800_000_000: "w week weeks",
    }.items()
    for name in names.split()
}
_TERM = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*([^\W\d]+)\s*")
MAX_FPS = 1_000_000
"""One frame for each tick of the clock."""


def parse_duration(text: str) -> int:
    """Microseconds, from text such as `1ms`, `0.5 s`, `1h30m` or `10 minutes`."""
    if (lowered := text.strip().lower()) == "0":
        return 0
    if re.fullmatch(r"[\d.\s]+M", text.strip()):
        raise EvreelError(f"{text!r} could mean minutes or months. Write min, or give days, such as 30d.")
    terms = _TERM.findall(lowered)
    if not terms or _TERM.sub("", lowered) or any(unit not in _UNITS_US for _, unit in terms):
        raise EvreelError(f"{text!r} is not a duration. Give a number and a unit, such as 1us, 20ms or 1.5s.")
    total_us = sum(Fraction(number) * _UNITS_US[unit] for number, unit in terms)
    if total_us.denominator != 1:
        raise EvreelError(f"{text!r} is not a whole number of microseconds.")
    return int(total_us)


def parse_fps(text: str) -> Fraction:
    """A frame rate, from text such as `30`, `29.97` or `30000/1001`."""
    with suppress(ValueError, ZeroDivisionError):
        if 0 < (fps := _fraction(text.lower().removesuffix("fps")).limit_denominator(1001)) <= MAX_FPS:
            return fps
    raise EvreelError(f"{text!r} is not a frame rate. Give one such as 30, 29.97 or 30000/1001.")


def parse_factor(text: str) -> Fraction:
    """How many times slower, from text such as `30` or `2.5x`."""
    with suppress(ValueError, ZeroDivisionError):
        if 1e-6 <= (factor := _fraction(text.lower().rstrip("x×"))) <= 1e6:
            return factor.limit_denominator(10**6)
    raise EvreelError(f"{text!r} is not a factor. Give a number such as 30, or 0.01 for a time-lapse.")


def _fraction(text: str) -> Fraction:
    if re.search(r"e[+-]?[\d_]{3}", text):
        raise ValueError("such a power would take for ever to work out")
    return Fraction(text)


def parse_bytes(text: str) -> int:
    """Bytes, from text such as `500MB` or `2 GiB`."""
    match = re.fullmatch(r"([0-9]*\.?[0-9]+)\s*(?:([kmgt])(i?))?b?", text.strip().lower())
    if not match or not float(match[1]):
        raise EvreelError(f"{text!r} is not a size. Give one such as 500MB or 2GiB.")
    unit: int = (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
    return math.ceil(Fraction(match[1]) * unit)


def format_duration(duration_us: int) -> str:
    """Such as `250 ms`, `2.36 s` or `3 h 5 min`."""
    if duration_us < 999_500:
        return f"{duration_us} µs" if duration_us < 1000 else f"{duration_us / 1000:.3g} ms"
    if duration_us < 59_950_000:
        return f"{duration_us / 1e6:.3g} s"
    minutes, seconds = divmod(round(duration_us / 1e6), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "min"), (seconds, "s")]
    first = next(index for index, (count, _) in enumerate(parts) if count)
    return " ".join(f"{count} {unit}" for count, unit in parts[first : first + 2] if count)


def quantity(count: int, noun: str) -> str:
    """Such as `1 frame` or `1,200 frames`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_bytes(count: float) -> str:
    """Such as `512 B` or `1.25 GB`, in powers of 1000."""
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"


# A limit that is misread deletes footage, so these two refuse what could be meant otherwise.
def parse_age(text: str) -> int:
    if re.search(r"\d\s*m\b", text.lower()):
        raise EvreelError(f"{text!r} could mean minutes or months. Write min, or give days, such as 180d.")
    if not (age_us := parse_duration(text)):
        raise EvreelError("An age must be longer than zero. Leave it out to keep everything.")
    return age_us


def parse_byte_limit(text: str) -> int:
    if re.fullmatch(r"[\d.\s]+", text):
        raise EvreelError(f"{text!r} has no unit. Give one, such as 500GB.")
    return parse_bytes(text)
