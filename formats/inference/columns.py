"""Which of a table's columns are the time, x, y and polarity, from their names or from their values."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import permutations
from pathlib import Path

import numpy as np

from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.core.sensor import MAX_SIDE
from evreel.formats.inference.size import KNOWN_SENSORS, fits_only_turned
from evreel.formats.inference.units import Column, unit_called

ROLES = "txyp"
ROLE_NAMES = {"t": "times", "x": "x", "y": "y", "p": "polarities"}

_NAMES = {
    "t": r"ts?|t?stamps?|times?|timestamps?",
    "x": r"xs?|cols?|columns?",
    "y": r"ys?|rows?",
    "p": r"ps?|pols?|polarit(y|ies)|on|onoff|sign",
    "xy": r"xys?|coords|coordinates",
}
_FILLER = re.compile(r"ev|events?|dvs|dataset|in|px|pixels?|pos|position|coords?|coordinates?|addr|unix|\d+")
_USUAL_ORDERS = "txyp", "xytp", "xypt", "tpxy"


@lru_cache
def role_of(name: str) -> tuple[str | None, str | None]:
    """Return what a column such as `Timestamp (µs)` or `events_xy` holds, and the unit that it names."""
    words = re.findall(r"[^\W_]+|\ufffd\w", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    unit = next(filter(None, map(unit_called, words[1:])), None)
    kept = [word for word in words if not (_FILLER.fullmatch(word) or unit_called(word))] or words[-1:]
    before_brackets = re.split(r"[(\[]", name)[0].strip().lower()
    for role, pattern in _NAMES.items():
        if re.fullmatch(pattern, "".join(kept)) or re.fullmatch(pattern, before_brackets):
            return role, unit
    return None, None


def named_order(names: Sequence[str]) -> dict[str, int]:
    """Return the column of each role that has one name. Of several, the shortest counts: `y` before `row`."""
    ranked = sorted(enumerate(names), key=lambda item: -len(item[1]))
    return {role: index for index, name in ranked if (role := role_of(name)[0]) and role in tuple(ROLES)}


def split_time(names: Sequence[str], sample: Sequence[Column | None]) -> tuple[int, int] | None:
    """Return the columns of whole seconds and of the nanoseconds beyond them, as ROS keeps a time."""
    last_words = [re.split(r"[\W_]+", name.strip(" )]"))[-1] for name in names]
    found = {unit_called(word): index for index, word in enumerate(last_words)}
    if "s" not in found or "ns" not in found:
        return None
    whole, beyond = sample[found["s"]], sample[found["ns"]]
    is_split = whole is not None and beyond is not None and not (whole % 1).any() and beyond.max() < 10**9
    return (found["s"], found["ns"]) if is_split else None


def infer_order(
    path: Path, sample: Sequence[Column | None], named: dict[str, int], size: Sensor | None
) -> dict[str, int]:
    """Return the column of each role, given those that are `named`. Raises EvreelError if in doubt.

    `sample` has some of each column's first values, or None for one that is not of numbers.
    """
    free = {i: column for i, column in enumerate(sample) if column is not None and i not in named.values()}
    wanted = [role for role in ROLES if role not in named]
    if len(free) > len(wanted) and counts_rows(free[min(free)]):
        del free[min(free)]
    if len(free) < len(wanted):
        missing = " and ".join(ROLE_NAMES[role] for role in wanted) if named else "all of t, x, y and p"
        raise EvreelError(f"{path} has no column for {missing}.", "Events need a time, x, y and a polarity.")
    fitting = {role: [i for i, column in free.items() if _FITS[role](column)] for role in wanted}
    orders = [
        order
        for chosen in permutations(list(free)[:8], len(wanted))
        if all(index in fitting[role] for role, index in zip(wanted, chosen, strict=True))
        and ("x" in named or "y" in named or chosen[wanted.index("x")] < chosen[wanted.index("y")])
        and (order := named | dict(zip(wanted, chosen, strict=True)))
    ]
    usual = [o for text in _USUAL_ORDERS for o in orders if [o[role] for role in text] == [0, 1, 2, 3]]
    if not (usual or len(orders) == 1):
        raise EvreelError(
            f"Cannot tell which columns of {path} are the time, x, y and a polarity of 0/1 or −1/+1.",
            "Name them in order, as in {columns:t,x,y,p}.",
        )
    order = (usual or orders)[0]
    if "x" in wanted and "y" in wanted and _is_transposed(free[order["x"]], free[order["y"]], size):
        order["x"], order["y"] = order["y"], order["x"]
    return order


def signed(p: Column) -> Column:
    """Return polarities with a −1 that has wrapped, to 255 or the like, as −1 again."""
    return np.where(np.isin(p, (2**8 - 1, 2**16 - 1, 2**32 - 1, 2**64 - 1)), -1, p.astype(np.float64))


def _is_polarity(p: Column) -> bool:
    return bool(np.isin(signed(p), (-1, 0, 1)).all())


def counts_rows(values: Column) -> bool:
    """Whether a sample of a column has the rows' numbers, which pandas and R write first."""
    return values.dtype.kind != "b" and values[0] in (0, 1) and len(np.unique(np.diff(values))) == 1


def _is_time(t: Column) -> bool:
    """Whether the values rise, or else cannot be coordinates."""
    rises = np.count_nonzero(t[1:] < t[:-1]) <= len(t) // 50 and (t.max() > t.min() or len(t) == 1)
    return bool(rises) or not _is_place(t)


def _is_place(values: Column) -> bool:
    ranked = np.sort(values.astype(np.float64))
    low, high = ranked[len(ranked) // 100], ranked[-1 - len(ranked) // 100]
    is_fraction = high < 2 and (values % 1).any()
    return bool(low > -MAX_SIDE / 100 and high < MAX_SIDE and not is_fraction)


_FITS = {"t": _is_time, "x": _is_place, "y": _is_place, "p": _is_polarity}


def _is_transposed(x: Column, y: Column, size: Sensor | None) -> bool:
    """Whether the events fill a sensor only with their second coordinate as x."""
    if size:  # if it is taller than wide, it is rather the size that is the wrong way round
        return size.width >= size.height and fits_only_turned(x, y, size)
    width, height = float(x.max()) + 1, float(y.max()) + 1
    return height > width and any(
        0.9 < height / s.width <= 1 and 0.9 < width / s.height <= 1 and height > s.height
        for s in KNOWN_SENSORS
    )
