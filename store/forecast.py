"""Forecasts when the disk fills, and how far back the footage will reach."""

import math
import sqlite3
from dataclasses import dataclass

from evreel.core.time import DAY, SECOND, now_us
from evreel.store.files.clock import lag_us
from evreel.store.files.folder import Folder
from evreel.store.files.space import room_bytes
from evreel.store.limits import KINDS, Limits

_WARNING_DAYS = 7


@dataclass(frozen=True, slots=True)
class DiskStatus:
    """The disk's room.

    `days_until_full` is None if nothing is arriving, or if retention will stop the growth in time.

    The two lengths are how far back each kind will reach under the limits, or None if no limit ends it.
    """

    free_bytes: int
    bytes_per_day: int
    days_until_full: float | None
    limits: Limits
    originals_kept_us: int | None = None
    video_kept_us: int | None = None


def disk_warnings(disk: DiskStatus) -> list[str]:
    if disk.days_until_full is None or disk.days_until_full >= _WARNING_DAYS:
        return []
    return [
        f"The disk will be full in {disk.days_until_full:.1f} days. Video that can be rendered again is then"
        " deleted, and after that recording stops. Make room, or give `evreel serve` --keep-free."
    ]


def forecast(db: sqlite3.Connection, folder: Folder, limits: Limits) -> DiskStatus:
    """Forecast as if each live camera that has sent footage within a day went on recording all the time."""
    # A first chunk may be a keyframe and a few milliseconds, so it counts as a second.
    rows = db.execute(
        "SELECT kind, name, bytes / max(days, ?) FROM rates JOIN cameras ON cameras.id = camera_id"
        " WHERE received_us > ? AND days AND cameras.id IN (SELECT camera_id FROM runs WHERE is_live)",
        [SECOND / DAY, now_us() - lag_us(folder) - DAY],
    ).fetchall()
    rates, most = dict.fromkeys(KINDS, 0.0), dict.fromkeys(KINDS, 0.0)
    for kind, name, per_day in rows:
        rates[kind] += per_day
        by_age = per_day * (limits.max_age_us(name, kind) or math.inf) / DAY
        most[kind] += min(by_age, limits.of_camera(name).of(kind).max_bytes or math.inf)
    days = {
        kind: min(most[kind], limits.of(kind).max_bytes or math.inf) / rates[kind]
        for kind in KINDS
        if rates[kind]
    }
    sizes = dict(
        db.execute(
            "SELECT total(original_bytes) AS originals, total(video_bytes) AS video FROM cameras"
        ).fetchone()
    )
    free = max(0, room_bytes(folder))
    growth = [(rates[kind], max(0, days[kind] - sizes[kind] / rates[kind])) for kind in days]
    until_full = None if limits.keep_free_bytes and free else days_until_full(free, growth)
    if limits.keep_free_bytes:
        capacity = sum(sizes.values()) + free
        capacity -= limits.keep_free_bytes * (capacity > limits.keep_free_bytes)
        held = days_until_full(capacity, [(rates[kind], days[kind]) for kind in days], digits=6)
        days = {kind: min(days[kind], math.inf if held is None else held) for kind in days}
    kept_us = (round(days[kind] * DAY) if days.get(kind, math.inf) < math.inf else None for kind in KINDS)
    return DiskStatus(free, round(sum(rates.values())), until_full, limits, *kept_us)


def days_until_full(free_bytes: float, growth: list[tuple[float, float]], digits: int = 2) -> float | None:
    """Forecast when the disk fills, if each kind of footage grows by so many bytes a day for so many days."""
    for _, until in sorted(growth, key=lambda kind: kind[1]):
        growing = sum(per_day for per_day, days in growth if days >= until)
        stopped = sum(per_day * days for per_day, days in growth if days < until)
        if growing and (free_bytes - stopped) / growing < until:
            return round((free_bytes - stopped) / growing, digits)
    return None
