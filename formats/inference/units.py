"""The unit of a column of times, from its name or from its values."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evreel.core.errors import EvreelError
from evreel.core.time import SECOND, Times

Column = NDArray[Any]

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}

_SPELLINGS = {
    "s": r"s|secs?|seconds?",
    "ms": r"ms|msecs?|millis(ec(ond)?s?)?",
    "us": r"[uµμ\ufffd](s|secs?)|micros(ec(ond)?s?)?",
    "ns": r"ns|nsecs?|nanos(ec(ond)?s?)?",
}
_UNIX_SECONDS = 10**9, 4 * 10**9
_RATES = 0.05, 300
"""Events a pixel a second: noise alone gives more than the first, and no camera reads out the second."""

_SMALLEST_SENSOR_PIXELS = 128 * 128
_FEWEST_EVENTS = 100
_LONGEST_SPARSE_S = 120


@dataclass(frozen=True, slots=True)
class FileClock:
    """Converts a file's times to microseconds."""

    unit: str = "us"
    offset_us: int = 0

    def microseconds(self, times: Column) -> Times:
        """A time that is no number, or absurdly large, becomes negative, and so invalid."""
        times, per_second = times.reshape(-1), PER_SECOND[self.unit]
        if times.dtype.kind in "mM":  # numpy's dates and durations carry their own unit
            t = times.astype(f"{times.dtype.kind}8[us]").view(np.int64)
        elif times.dtype.kind == "f":
            exact = np.multiply(times, SECOND / per_second, dtype=np.float64)
            if not (is_time := np.abs(exact) < 2**62).all():
                exact[~is_time] = -1 - self.offset_us
            t = np.rint(exact, exact).astype(np.int64)
        elif self.unit == "ns":
            t = (times.astype(np.int64, copy=False) + 500) // 1000
        elif self.unit == "us":
            t = times.astype(np.int64)
        else:
            t = np.multiply(times, SECOND // per_second, dtype=np.int64, casting="unsafe")
        if self.offset_us:
            t += self.offset_us
        return t


def unit_called(word: str) -> str | None:
    """Return the unit that a word such as `µs`, `[ms]` or `Seconds` names."""
    word = word.strip(" ()[]").lower()
    return next((unit for unit, spelling in _SPELLINGS.items() if re.fullmatch(spelling, word)), None)


def infer_unit(path: Path, times: Column, event_count: int, pixels: int) -> str:
    """Return the unit of the first `times` of a file with about `event_count` events on `pixels` pixels.

    Unix times show their unit by their size. Otherwise whole numbers are microseconds and fractions are
    seconds, unless the rate of events and the clock's tick say otherwise. Raises EvreelError if in doubt.
    """
    times = np.sort(times[np.isfinite(times)])
    is_whole = times.dtype.kind != "f" or bool((times == np.rint(times)).all())
    usual = "us" if is_whole else "s"
    if not len(times):
        return usual
    middle = float(times[len(times) // 2])
    for unit, per_second in PER_SECOND.items():
        # A whole number of this size is 17 minutes or more of microseconds.
        if _UNIX_SECONDS[0] <= middle / per_second < _UNIX_SECONDS[1] and not (is_whole and unit == "s"):
            return unit
    body = times[len(times) // 100 : len(times) - len(times) // 100]  # without any strays
    steps = np.diff(body)
    if len(body) < _FEWEST_EVENTS or steps.min() == steps.max() or np.ptp(steps) < 1e-6 * steps.max():
        return usual  # too few, or made up, to have a rate
    span = float(body[-1] - body[0])
    pixels = max(pixels, _SMALLEST_SENSOR_PIXELS)
    rates = {unit: len(body) * per_second / span / pixels for unit, per_second in PER_SECOND.items()}
    possible = [unit for unit, rate in rates.items() if _RATES[0] <= rate <= _RATES[1]]

    # Cameras tick every microsecond, which is a step of 1000 in nanoseconds and of 0.001 in milliseconds.
    ticking, ticks = ("ns", steps / 1000) if is_whole else ("ms", steps * 1000.0)
    if ticking in possible and np.abs(ticks - np.rint(ticks)).max() < 1e-4:
        if usual in possible:
            raise _ambiguous(path, usual, ticking, span * event_count / len(body))
        return ticking
    if is_whole and rates[usual] > _RATES[1] and "ms" in possible:
        return "ms"
    whole_span = span * event_count / len(body)
    if rates[usual] < _RATES[0] and possible and whole_span / PER_SECOND[usual] > _LONGEST_SPARSE_S:
        raise _ambiguous(path, usual, possible[0], whole_span)
    return usual


def _ambiguous(path: Path, one: str, other: str, span: float) -> EvreelError:
    readings = (
        f"{UNIT_NAMES[unit]} (about {span / PER_SECOND[unit]:,.6g} s in all)" for unit in (one, other)
    )
    return EvreelError(
        f"The times in {path} could be {' or '.join(readings)}.",
        f"Say which with {{time-unit:{one}}} or {{time-unit:{other}}}.",
    )
