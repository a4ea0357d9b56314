"""What a source holds, found by playing it."""

import threading
from dataclasses import dataclass

from evreel.capture.sources.source import Source
from evreel.capture.warnings import WarningMonitor
from evreel.core.errors import EvreelError
from evreel.core.time import END_OF_TIME_US, SECOND


@dataclass(frozen=True, slots=True)
class Inspection:
    model: str
    streams: list[str]
    width: int
    height: int
    start_us: int
    end_us: int
    duration_us: int
    events: int
    events_per_second: int
    invalid_events: int
    frames: int
    colour: bool
    exposure_us: int
    """The mean."""
    size_bytes: int | None
    clock_jumps: int
    warnings: tuple[str, ...]
    notes: tuple[str, ...]


def inspect(source: Source) -> Inspection:
    """Play a source, and say what it holds. Raises EvreelError."""
    start_us = None
    end_us = duration_us = jumps = events = frames = exposures_us = 0
    colour, monitor = False, WarningMonitor()
    for batch in source.play(threading.Event()):
        monitor.add(batch)
        jumps += start_us is not None and batch.period.start_us != end_us + source.stalled_us
        duration_us += batch.period.duration_us
        start_us = batch.period.start_us if start_us is None else start_us
        end_us, events = batch.period.end_us, events + len(batch.events)
        for keyframe in batch.keyframes:
            frames, exposures_us = frames + 1, exposures_us + keyframe.exposure_us
            colour |= keyframe.image.ndim == 3
    if start_us is None:
        raise EvreelError(f"{source.model} gave no events and no frames.")
    if end_us >= END_OF_TIME_US:
        raise EvreelError("The recording's times are not Unix microseconds. Convert them.")
    return Inspection(
        model=source.model,
        streams=source.streams,
        width=source.sensor.width,
        height=source.sensor.height,
        start_us=start_us,
        end_us=end_us,
        duration_us=duration_us,
        events=events,
        events_per_second=round(events * SECOND / duration_us),
        invalid_events=source.invalid_count,
        frames=frames,
        colour=colour,
        exposure_us=exposures_us // max(frames, 1),
        size_bytes=source.size_bytes,
        clock_jumps=jumps,
        warnings=monitor.warnings,
        notes=tuple(source.notes),
    )
