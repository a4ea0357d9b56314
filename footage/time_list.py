"""The times at which `reconstruct` is asked for frames, in a file or from Python."""

import logging
import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path

from evreel.core.errors import EvreelError
from evreel.core.time import MILLISECOND, SECOND, TimeRange
from evreel.core.units import parse_duration
from evreel.footage.time_parsing import on_own_clock, parse_range, parse_time
from evreel.footage.times import BEFORE_1973, Time, Zone, format_range, unix_text

logger = logging.getLogger(__name__)

SLACK_US = SECOND
"""How far outside a recording a time may lie. It gets the nearest picture."""

_NUMBER = re.compile(r"\d+(\.\d*)?(e[+-]?\d\d?)?", re.IGNORECASE)
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A).*")  # but not a spreadsheet's #DIV/0!, which stands for a time
_HEADING = re.compile(r"\D*(time|stamp|date|second)\D*|ts?\W*(_?[mµun]?s)?\W*", re.IGNORECASE)
_OFFSET = re.compile(r"\+?([\d.]+ ?(?:[uµμm]?s|min|h))")
_COLUMNS = re.compile(r"^(?![A-Z][a-z]+, )[^ ,;]+[,;]|^[\d.]+ ([\d.]+|\S+\.[a-z]{3,4})( |$)")
_IN_COLUMNS = "has several columns, or a decimal comma. Give one time on each line, with a decimal point."


def read_time_list(path: Path, recording: TimeRange, zone: Zone = None) -> list[int]:
    """The times in a file, one a line, in the file's order.

    A line is any time that `parse_time` reads, or a duration such as `0.5s` from the recording's start.
    Blank lines, `#` comments and a heading are skipped. Raises EvreelError, naming the line, if one is
    not a time or lies well outside the recording.
    """
    lines = _lines(path)
    if not lines:
        raise EvreelError(f"{path} holds no times. Give one on each line.")
    return times_in(recording, {f"{path}, line {number}": text for number, text in lines.items()}, zone)


def times_in(recording: TimeRange, texts: Mapping[str, str], zone: Zone = None) -> list[int]:
    """Read each text as a time in the recording. Its key says where it stood, for any message."""
    allowed = TimeRange(recording.start_us - SLACK_US, recording.end_us + SLACK_US)
    from_zero = recording.start_us < BEFORE_1973.end_us
    has_seconds = any(_NUMBER.fullmatch(text) and _is_seconds(text, allowed) for text in texts.values())
    times = []
    t_us: int | None
    for place, text in texts.items():
        try:
            if from_zero and _NUMBER.fullmatch(text):
                t_us = _on_own_clock(text, allowed, has_seconds)
            elif (t_us := _from_start(recording, text)) is None:
                t_us = _one_time(text, zone)
            if t_us not in allowed:
                raise EvreelError(
                    f"{text} is outside the recording, which runs {format_range(recording, zone)} "
                    f"({recording.start_us} to {recording.end_us} in microseconds).",
                    "For a time from its start, add a unit, as in 0.5s.",
                )
        except EvreelError as error:
            raise EvreelError(f"{place}: {error.cause}", error.cure) from error
        times.append(t_us)
    return times


def choose(
    recording: TimeRange | None,
    start: Time | None,
    end: Time | None,
    at: Path | Mapping[str, str] | None,
    zone: Zone,
) -> TimeRange | list[int] | None:
    """Read the times or the range that is wanted of a recording, which has no period if it is live."""
    if start is None and end is None and at is None:
        return None
    if recording is None:
        raise EvreelError("This source is live.", "Leave out {at}, {from} and {to}, which need a recording.")
    if at is not None:
        if start is not None or end is not None:
            raise EvreelError("Both times and a range are given.", "Give either {at}, or {from} and {to}.")
        return read_time_list(at, recording, zone) if isinstance(at, Path) else times_in(recording, at, zone)

    def as_text(time: Time | None) -> str | None:
        if isinstance(time, str) and (t_us := _from_start(recording, time.strip())) is not None:
            return unix_text(t_us)
        return None if time is None else on_own_clock(time, lambda: recording.overlap(BEFORE_1973))

    asked = parse_range(as_text(start), as_text(end), None, zone)
    runs = f"The recording runs {format_range(recording, zone)}"
    if not (part := asked.overlap(recording)):
        cure = "For a time from its start, add a unit, as in 0.5s."
        raise EvreelError(f"{runs}, and has nothing {format_range(asked, zone)}.", cure)
    if (start is not None and asked.start_us < part.start_us - MILLISECOND) or (
        end is not None and asked.end_us > part.end_us
    ):
        logger.warning("%s, which is less than was asked for.", runs)
    return part


def _from_start(recording: TimeRange, text: str) -> int | None:
    offset = _OFFSET.fullmatch(text)
    return recording.start_us + parse_duration(offset[1]) if offset else None


def _is_seconds(number: str, allowed: TimeRange) -> bool:
    return "." in number and Decimal(number) * SECOND < allowed.end_us


def _on_own_clock(number: str, allowed: TimeRange, beside_seconds: bool) -> int:
    """Read a number whose size cannot tell its unit: a decimal that fits is seconds, and any other µs."""
    if _is_seconds(number, allowed):
        return round(Decimal(number) * SECOND)
    if beside_seconds and 0 < Decimal(number) * SECOND < allowed.end_us:
        raise EvreelError(f"{number} is microseconds, and other lines are seconds. Write it as {number}.0.")
    return round(Decimal(number))


def _one_time(text: str, zone: Zone) -> int:
    try:
        return parse_time(text, zone)
    except EvreelError as error:
        if _COLUMNS.search(text):
            raise EvreelError(f"{text!r} {_IN_COLUMNS}") from error
        raise


def _lines(path: Path) -> dict[int, str]:
    """The lines that should hold times, by number, without what a spreadsheet puts around a cell."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise EvreelError(
            f"{path} is not UTF-8 text. Save it as UTF-8, with one time on each line."
        ) from error
    lines: dict[int, str] = {}
    for number, line in enumerate(text.splitlines(), 1):
        cell = " ".join(_COMMENT.sub("", line).split()).strip(" \"',;")
        is_heading = not lines and _HEADING.fullmatch(cell)
        if cell and not is_heading:
            lines[number] = cell
    return lines
