"""Zones, and times as people read them. Only this and the reading of typed times know of zones."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from evreel.core.errors import EvreelError
from evreel.core.time import DAY, SECOND, TimeRange, now_us

Zone = tzinfo | None
"""None stands for this machine's zone."""

Time = str | int
"""Text as it is typed, or a whole number from a program."""

BEFORE_1973 = TimeRange(0, 10**14)
"""Footage in this range is timed from when its camera was switched on."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
CALENDAR = TimeRange(-DAY, 253_402_128_000 * SECOND)  # 1970 to 9999, in every zone

_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([+-])([01]?\d)(?::?([0-5]\d))?", re.IGNORECASE)


def parse_zone(text: str) -> Zone:
    """A zone, from a name such as `Europe/Zurich`, `UTC` or `local`, or an offset such as `+02:00`."""
    name = re.sub(r"^ (?=\d\d:?\d\d$)", "+", text).strip().lower()  # a URL turns a plus into a space
    if name in ("local", "utc", "gmt", "z"):
        return None if name == "local" else UTC
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    if known := _zone_names().get(name):
        return ZoneInfo(known)
    raise EvreelError(f"{text!r} is not a time zone. Give one such as Europe/Zurich, UTC or +02:00.")


def to_datetime(t_us: int, zone: Zone = None) -> datetime:
    return (_EPOCH + timedelta(microseconds=t_us)).astimezone(zone)


def iso_time(t_us: int, zone: Zone = None) -> str:
    """ISO 8601 to the microsecond, with the zone's offset."""
    return to_datetime(t_us, zone).isoformat(timespec="microseconds")


def unix_text(t_us: int) -> str | None:
    """Text that `parse_time` reads back exactly, or None for the open end of a range."""
    return f"{max(t_us, 0) // SECOND}.{max(t_us, 0) % SECOND:06}" if t_us in CALENDAR else None


def zone_text(zone: Zone, period: TimeRange) -> str:
    """Text from which another machine can parse this zone. The local one is its offset during `period`."""
    t_us = next((t for t in (period.start_us, period.end_us) if t in CALENDAR), now_us())
    return zone.key if isinstance(zone, ZoneInfo) else f"{to_datetime(t_us, zone):%z}"[:5]


def format_time(t_us: int, zone: Zone = None) -> str:
    """To the millisecond, with the zone's offset, in a form that `parse_time` reads."""
    return to_datetime(t_us, zone).isoformat(" ", timespec="milliseconds")


def format_range(period: TimeRange, zone: Zone = None) -> str:
    """A phrase such as `from … to …`, which leaves out an open end."""
    start, end = (format_time(t, zone) if t in CALENDAR else None for t in (period.start_us, period.end_us))
    if start and end:
        return f"from {start} to {end}"
    return f"since {start}" if start else f"before {end}" if end else "at any time"


@cache
def _zone_names() -> dict[str, str]:
    """Map lower-case names to zones, once, since listing them opens hundreds of files."""
    return {name.lower(): name for name in available_timezones()}


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)
