"""The types that the Python interface takes, and their conversion to the service's."""

from __future__ import annotations

import os
from collections.abc import Iterable
from datetime import datetime, timedelta, tzinfo
from fractions import Fraction
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypedDict, cast

from evreel.core.engine_options import EngineOptions
from evreel.core.errors import EvreelError
from evreel.core.time import TimeRange
from evreel.core.units import parse_duration
from evreel.footage import times
from evreel.footage.options import RenderOptions
from evreel.footage.time_parsing import on_own_clock, parse_time
from evreel.store.model import Gap, Span

if TYPE_CHECKING:  # a listing loads no numpy
    from evreel.capture.sources.source import Source
    from evreel.formats.arrays.memory import ArrayRecording
    from evreel.reconstruct.engine import Engine

Time = str | int | float | datetime | timedelta
"""Text as on the command line, any Unix time, a datetime, or a timedelta from the start of a file."""

Start = Time | TimeRange | Span | Gap | None
"""A TimeRange, a span or a gap gives both ends."""

Duration = str | timedelta
Rate = int | float | str | Fraction
EngineChoice = str | EngineOptions
Zone = str | tzinfo | None
FileName = str | os.PathLike[str]


class ReadArguments(TypedDict, total=False):
    """What a recording's file does not say. Each is as the command line's option of that name."""

    size: tuple[int, int] | str
    time_unit: str
    columns: str
    starts_at: Time
    frames_from: FileName
    rig: FileName


def source_of(
    source: FileName | ArrayRecording, keyframe_every: Duration | None, reading: ReadArguments, tz: Zone
) -> Source:
    from evreel.capture.sources.file import FileSource
    from evreel.capture.sources.opening import open_source
    from evreel.formats.arrays.memory import ArrayRecording
    from evreel.formats.options import NO_FRAMES, ReadOptions
    from evreel.pairing import with_second_camera

    if unknown := reading.keys() - ReadArguments.__annotations__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    every_us = parse_duration(every) if (every := duration_text(keyframe_every)) else None
    start_us = None if (start := reading.get("starts_at")) is None else unix_us(start, tz)
    frames_from, rig = (os.fspath(name or "") for name in (reading.get("frames_from"), reading.get("rig")))
    has_frames = frames_from.lower() != NO_FRAMES
    size, time_unit, columns = (
        size_text(reading.get("size")),
        reading.get("time_unit"),
        reading.get("columns"),
    )
    options = ReadOptions.parse(size, time_unit, columns, start_us, has_frames)
    opened: Source
    if isinstance(source, ArrayRecording):
        opened = FileSource(source.with_options(options), every_us)
    elif isinstance(source, str | os.PathLike):
        opened = open_source(os.fspath(source), keyframe_every_us=every_us, reading=options)
    else:
        raise EvreelError("The source is not a path.", "Make arrays a recording with evreel.recording(...).")
    return with_second_camera(opened, (has_frames and frames_from) or None, rig, every_us)


def size_text(size: Iterable[int] | str | None) -> str | None:
    """tonic's `sensor_size` has a third number, that of the polarities."""
    if isinstance(size, str) or not isinstance(size, Iterable):
        return None if size is None else str(size)
    return "x".join(str(side).removesuffix(".0") for side in tuple(size)[:2])


def loaded_engine(engine: EngineChoice | Engine | None) -> Engine | None:
    from evreel.reconstruct.engine import Engine
    from evreel.reconstruct.outside import Checked

    return Checked(engine) if isinstance(engine, Engine) else None


def render_options(
    fps: Rate | None,
    engine: EngineChoice | Engine | None,
    exposure: Duration | None,
    zone: times.Zone,
    slow: Rate = 1,
    clock: bool = False,
    doubt: bool = False,
) -> RenderOptions:
    if engine and not isinstance(engine, str | EngineOptions):
        engine = type(engine).__name__
    chosen = engine if isinstance(engine, EngineOptions) else EngineOptions(str(engine or ""))
    return RenderOptions.parse(
        None if fps is None else str(fps), chosen, duration_text(exposure), str(slow), clock, zone, doubt
    )


def time_lines(at: Time | Iterable[Time] | None) -> dict[str, str] | None:
    """Return the times as the lines of a file would give them, each under its place in `at`."""
    if at is None:
        return None
    chosen = at if isinstance(at, Iterable) and not isinstance(at, str) else [at]
    return {f"at[{index}]": str(time_of(time)).strip().removeprefix("@") for index, time in enumerate(chosen)}


def time_of(time: Time) -> times.Time:
    if isinstance(time, datetime):
        return time.isoformat()
    if getattr(getattr(time, "dtype", None), "kind", None) == "m":  # numpy calls its durations integers
        time = cast("Any", time).astype("m8[us]").item()
    if isinstance(time, timedelta):
        return f"{time.total_seconds():f}s"
    return int(time) if isinstance(time, Integral) else f"@{time}" if isinstance(time, Real) else str(time)


def any_time(time: Time | None) -> times.Time | None:
    return None if time is None else time_of(time)


def duration_text(duration: Duration | None) -> str | None:
    if isinstance(duration, timedelta):
        return f"{duration // timedelta(microseconds=1)}us"
    return None if duration is None else str(duration)


def zone_of(tz: Zone) -> times.Zone:
    return times.parse_zone(tz) if isinstance(tz, str) else tz


def unix_us(time: Time, tz: Zone) -> int:
    return parse_time(on_own_clock(time_of(time), lambda: None), zone_of(tz))
