"""Reads times and ranges as people type them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal

from evreel.core.errors import EvreelError
from evreel.core.ranges import ALL_TIME
from evreel.core.time import HOUR, SECOND, TimeRange
from evreel.core.time import now_us as wall_clock_us
from evreel.core.units import parse_duration
from evreel.footage.times import CALENDAR, Time, Zone, format_time, from_datetime, parse_zone, to_datetime

_LONGEST_NIGHT_US = 18 * HOUR
"""Two times of day that would make a longer range are taken to be in the wrong order."""
_EXAMPLES = "Try 2020-05-11T02:12:28Z, Unix seconds, 'yesterday 14:00' or '10 minutes ago'."
_NUMBER = re.compile(r"@?(\d+(?:\.\d*)?(?:e[+-]?\d\d?)?)", re.IGNORECASE)
_COMPACT_DATE = re.compile(r"(19[7-9]|20\d)\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?")
_TRAILING_ZONE = re.compile(
    r"[\s\[(]+([A-Za-z]{3,}(?:/[A-Za-z][\w+-]+)+|(?:UTC|GMT)\s*[+-][\d:]+)[\])]?$", re.IGNORECASE
)
_DAY_WORD = re.compile(r"\b(today|yesterday|tomorrow)\b", re.IGNORECASE)
_CLOCK = r"(?:\d\d?:\d\d[\d:.]*(?: ?[ap]m)?|\d\d? ?[ap]m|noon|midnight)"
_ONLY_CLOCK = re.compile(
    rf"(?:at )?{_CLOCK} ?(?:utc|gmt|(?-i:[A-Z]{{1,4}})|\w+/[\w/+-]+)?(?:[+-]?[\d:]+)?", re.IGNORECASE
)
_DAY_SHIFTS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_RESPELLINGS = {
    r"\bnoon\b": "12:00",
    r"\bmidnight\b": "00:00",
    r"^an?\b": "1",
    r"\butc\b": "UTC",
    "−": "-",
    r"^(\d{4}):(\d\d):(\d\d)\b": r"\1-\2-\3",  # as in EXIF
    r"(?<=\d) ?([+-]\d{4}) UTC$": r"\1",
    # Offsets whose plus a URL has turned into a space. No year begins as one does.
    r"(:\d\d(?:\.\d+)?|GMT|UTC) (\d\d:\d\d|(?:0\d|1[0-4])\d\d)$": r"\1+\2",
    r"(\dT[\d:.]+) (\d\d(?::?\d\d)?)$": r"\1+\2",
    r"(?<=\d)[ T_](\d\d)[.-](\d\d)[.-](\d\d)\b": r" \1:\2:\3",  # a clock as in file names
    r"(?<=[ T])(\d\d?)\.(\d\d)(?![\d.])(?!.* ago$)": r"\1:\2",
}
"""Spellings that the libraries would refuse or, worse, read as another time."""
_UNCLEAR = {
    r"[\d.]+ ?(?:[dhmsw]|[muµμ]s|(?:sec|min|h|day|week)[a-z]*)": (
        "is a duration.",
        "Add 'ago', or use {last}.",
    ),
    r"\d\d?:\d\d ?- ?\d\d?:\d\d": ("is a range.", "Give its start and its end apart, as {from} and {to}."),
    r"\d\d?\.[0-5]\d|\d{4}": (
        "is unclear.",
        "Write a time as 14:30, a date in full, or Unix seconds after @.",
    ),
    r"\d\d?([./-])\d\d?\1\d\d\b.*": ("is ambiguous: any part could be the year.", "Write it as 2020-05-11."),
}


def parse_time(text: str, zone: Zone = None, now_us: int | None = None) -> int:
    """Unix microseconds. `zone` applies if the text names none.

    Raises EvreelError if the text is not a time, or could mean two.
    """
    now_us = wall_clock_us() if now_us is None else now_us
    plain = " ".join(text.split())
    _refuse_unclear(plain)
    if (number := _NUMBER.fullmatch(plain)) and not _COMPACT_DATE.fullmatch(plain):
        t_us = _unix_time(Decimal(number[1]))
    else:
        t_us = _written_time(plain, zone, now_us)
    if t_us not in CALENDAR:
        raise EvreelError(f"{text!r} is not between the years 1970 and 9999. {_EXAMPLES}")
    return t_us


def on_own_clock(time: Time, own_clock: Callable[[], TimeRange | None]) -> str:
    """Return text for `parse_time` in which a number that evreel gave means the same again.

    `own_clock` gives the extent of any footage that is timed from zero. There, size cannot tell the unit:
    a whole number is microseconds, unless it was typed and is small enough to be seconds.
    """
    text = f"@{time}" if isinstance(time, int) else time
    whole = re.fullmatch(r"@?(\d{1,14})", text.strip())
    if whole and (extent := own_clock()) and (number := int(whole[1])) <= extent.end_us + 60 * SECOND:
        is_seconds = number * SECOND <= extent.end_us + HOUR and number != extent.start_us
        return f"@{number}" if is_seconds and isinstance(time, str) else f"@{Decimal(number) / SECOND:f}"
    return text


def parse_range(
    start: str | None, end: str | None, last: str | None = None, zone: Zone = None, now_us: int | None = None
) -> TimeRange:
    """The range from `start` to `end`, each open if None. `last` is a duration that reaches `end`, or now."""
    now_us = wall_clock_us() if now_us is None else now_us
    if last is not None:
        if start is not None:
            raise EvreelError("The range has two starts.", "Give either {from} or {last}, not both.")
        end_us = now_us if end is None else parse_time(end, zone, now_us)
        start_us = max(end_us - parse_duration(last), CALENDAR.start_us)
    else:
        start_us = ALL_TIME.start_us if start is None else parse_time(start, zone, now_us)
        if end is None:
            end_us = ALL_TIME.end_us
        elif start is not None and _ONLY_CLOCK.fullmatch(" ".join(end.split())):
            start_us, end_us = _until_clock(start, start_us, end, zone, now_us)
        else:
            end_us = parse_time(end, zone, now_us)
    if end_us < start_us:
        ends, starts = format_time(end_us, zone), format_time(start_us, zone)
        raise EvreelError(f"The range is reversed: it ends ({ends}) before it starts ({starts}).")
    if end_us == start_us:
        raise EvreelError(f"The range is empty: it starts and ends at {format_time(end_us, zone)}.")
    return TimeRange(start_us, end_us)


def _until_clock(start: str, start_us: int, clock: str, zone: Zone, now_us: int) -> tuple[int, int]:
    """Return a range whose end names no day: it ends on the start's day or, after a night, on the next."""

    def read(text: str, near_us: int, days: int) -> int:
        noon = to_datetime(near_us, zone).replace(hour=12) + timedelta(days=days)
        return parse_time(text, zone, from_datetime(noon))

    end_us = read(clock, start_us, 0)
    days_ago = (to_datetime(now_us, zone).date() - to_datetime(start_us, zone).date()).days
    if end_us < start_us:
        has_no_day = _ONLY_CLOCK.fullmatch(" ".join(start.split()))
        night = (read(start, now_us, -1), end_us) if has_no_day else (start_us, read(clock, start_us, 1))
        if days_ago == 1 or (night[1] - night[0] <= _LONGEST_NIGHT_US and _names_clock(start)):
            return night
    if days_ago > 0 and not _names_clock(start):
        raise EvreelError(
            f"{clock!r} is ambiguous after {start!r}: it could be on that day or today. "
            f"Write '{to_datetime(start_us, zone).date()} {clock}' or 'today {clock}'."
        )
    return start_us, end_us


def _names_clock(text: str) -> bool:
    return bool(re.search(rf"{_CLOCK}|\dT\d", text, re.IGNORECASE))


def _unix_time(number: Decimal) -> int:
    """The size of a number tells its unit, for any time from 1973 to the year 5138."""
    for limit, unit_us in ((10**11, SECOND), (10**14, 1000), (10**17, 1)):
        if number < limit:
            return round(number * unit_us)
    return round(number / 1000)


def _refuse_unclear(text: str) -> None:
    for pattern, (cause, cure) in _UNCLEAR.items():
        if re.fullmatch(pattern, text, re.IGNORECASE):
            raise EvreelError(f"{text!r} {cause}", cure)
    # Only its being later tells the end of a range from an offset.
    if (clocks := re.search(r" (\d\d?:\d\d) ?- ?(\d\d?:\d\d)$", text)) and clocks[1].zfill(5) < clocks[
        2
    ].zfill(5):
        raise EvreelError(
            f"{text!r} could be a range.",
            "Give that as {from} and {to}, or add the seconds before an offset.",
        )


def _written_time(text: str, zone: Zone, now_us: int) -> int:
    plain = text
    for pattern, spelling in _RESPELLINGS.items():
        plain = re.sub(pattern, spelling, plain, flags=re.IGNORECASE)
    if plain.lower() == "now":
        return now_us
    if ago := re.fullmatch(r"(.+) ago|(?:now ?)?- ?(.+)", plain, re.IGNORECASE):
        return now_us - parse_duration(ago[1] or ago[2])
    if named := _TRAILING_ZONE.search(plain):
        plain, zone = plain[: named.start()], parse_zone(named[1])
    try:
        plain, ends_day = re.subn(r"(?<![\d:])24(?=:00(?![:.0]*[1-9]))", "00", plain)
        try:
            moment = datetime.fromisoformat(plain)
        except ValueError:
            moment = _free_form(plain, to_datetime(now_us, zone).date(), zone)
        if moment.date() in (date.min, date.max):
            raise EvreelError(f"{text!r} is out of reach.", "For an open range, leave out {from} or {to}.")
        moment += timedelta(days=ends_day)
        return from_datetime(moment) if moment.tzinfo else _on_the_clock(moment, zone)
    except (ValueError, ArithmeticError) as error:
        raise EvreelError(f"{text!r} is not a time. {_EXAMPLES}") from error


def _free_form(text: str, today: date, zone: Zone) -> datetime:
    """Any part of the date that is left out makes it the most recent day that fits, as footage is past."""
    from dateutil.parser import parse

    def read(text: str, day: date, dayfirst: bool = False) -> datetime:
        default = datetime(day.year, day.month, day.day)
        return parse(text, default=default, dayfirst=dayfirst, tzinfos=_Abbreviations(zone, today).zone_of)

    if word := _DAY_WORD.search(text):
        day = today + timedelta(days=_DAY_SHIFTS[word[1].lower()])
        moment = read(_DAY_WORD.sub("", text).strip(" ,") or "00:00", day)
        if moment.date() != day or re.fullmatch(r"\D*\d+", text):
            raise ValueError("what follows the day is not a time of day")
        return moment

    text, lasts = re.subn(r"^last\b", "", text, flags=re.IGNORECASE)
    # What the text leaves out shows as a difference between two readings with different defaults.
    one, other = read(text, date(2000, 1, 1)), read(text, date(2004, 3, 31))
    if one.month != other.month:
        if one.day == other.day or (lasts and one.weekday() != other.weekday()):
            raise ValueError("there is no month")
        is_weekday = one.weekday() == other.weekday()
        return read(text, today - timedelta(days=6 + lasts) if is_weekday else today)
    if one.day != other.day:
        raise ValueError("there is no day")

    def reading(dayfirst: bool) -> datetime:
        moment = read(text, today, dayfirst)
        if one.year != other.year and moment.date() > today:
            return moment.replace(year=today.year - 1)
        return moment

    moment = reading(dayfirst=False)
    if not re.match(r"\D*\d{4}", text) and (swapped := reading(dayfirst=True)).date() != moment.date():
        first, second = swapped.date(), moment.date()
        raise EvreelError(
            f"{text!r} is ambiguous: it could be {first:%d %B %Y} or {second:%d %B %Y}. "
            f"Write the date as {first} or {second}."
        )
    return moment


@dataclass(frozen=True)
class _Abbreviations:
    """Abbreviations are not unique (CST, IST), so only those of UTC and of the zone in use are understood."""

    zone: Zone
    today: date

    def zone_of(self, name: str | None, offset_s: int | None) -> tzinfo | None:
        if offset_s is not None:
            return timezone(timedelta(seconds=offset_s))
        if name is None:
            return None
        for month in (1, 7):
            sample = datetime(self.today.year, month, 1, tzinfo=UTC).astimezone(self.zone)
            if sample.tzname() == name:
                return timezone(sample.utcoffset() or timedelta())
        raise EvreelError(
            f"{name} does not say which time zone is meant. Give an offset such as -05:00, "
            "or a name such as America/New_York."
        )


def _on_the_clock(reading: datetime, zone: Zone) -> int:
    """The one instant at which the clocks of `zone` showed `reading`."""
    whole = reading.replace(microsecond=0)
    candidates = {round(whole.replace(tzinfo=zone, fold=fold).timestamp()) * SECOND for fold in (0, 1)}
    instants = sorted(t_us + reading.microsecond for t_us in candidates)
    instants = [t_us for t_us in instants if to_datetime(t_us, zone).replace(tzinfo=None) == reading]
    if not instants:
        raise EvreelError(f"{reading} does not exist in this zone: daylight saving moved the clocks past it.")
    if len(instants) > 1:
        choices = " or ".join(to_datetime(t_us, zone).isoformat() for t_us in instants)
        raise EvreelError(
            f"{reading} is ambiguous: it came twice, when daylight saving ended. Give it as {choices}."
        )
    return instants[0]
