"""Tells the user what a capture has kept, and what of a file it has left out."""

from collections.abc import Iterator

from evreel.capture.daemon import Totals
from evreel.capture.encoder import CaptureOptions
from evreel.capture.sources.source import Source
from evreel.core.units import format_bytes, format_duration, quantity


def summarise(totals: Totals, source: Source, options: CaptureOptions) -> Iterator[str]:
    yield (
        f"Captured {quantity(totals.events, 'event')} and {quantity(totals.keyframes, 'keyframe')} "
        f"in {format_bytes(totals.size_bytes)}; "
        f"{totals.invalid_events:,} invalid, {totals.dropped_events:,} dropped"
    )
    if source.live:
        return
    if source.skipped_frames:
        yield f"Left out {source.skipped_frames:,} of the file's frames, for --keyframe-every."
    if totals.thrifty_chunks:
        yield "Thrift sent a small version. The originals wait here for `evreel pull`."
    if len(source.streams) > 1 + source.has_frames:
        kept = "events and frames" if source.has_frames else "events"
        yield f"Only {kept} are kept, of the file's streams: {', '.join(source.streams)}."
    if options.bin_us > 1:
        yield f"Events are timed to {format_duration(options.bin_us)}. --bin 1us keeps their exact times."
