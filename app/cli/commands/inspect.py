"""`evreel inspect`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from evreel.cli.options import DURATION, json_option
from evreel.cli.read_options import read_options
from evreel.cli.tables import print_json, print_table
from evreel.core.units import format_bytes, format_duration
from evreel.footage.times import format_time, iso_time

if TYPE_CHECKING:
    from evreel.formats.options import ReadOptions


@click.command()
@click.argument("src")
@click.option("--duration", type=DURATION, show_default="a whole file, or 4s", help="How much to read.")
@json_option
@read_options
def command(src: str, duration: int | None, as_json: bool, reading: "ReadOptions") -> None:
    """Describe a file or a camera: its streams, size, duration and event rate.

    SRC is camera, camera:SERIAL, a recording's file or folder, a video or sim.
    """
    from evreel.capture.inspect import inspect
    from evreel.capture.sources.opening import open_source
    from evreel.transport.envelope import as_text

    found = inspect(open_source(src, duration_us=duration, reading=reading))
    if as_json:
        print_json(asdict(found) | {"start": iso_time(found.start_us), "end": iso_time(found.end_us)})
        return
    frames = f"{found.frames:,} in {'colour' if found.colour else 'grey'}"
    rows = [
        ("Streams", ", ".join(found.streams)),
        ("Sensor", f"{found.width} × {found.height}"),
        ("Start", format_time(found.start_us)),
        ("Duration", format_duration(found.duration_us)),
        ("Events", f"{found.events:,}"),
        ("Event rate", f"{found.events_per_second:,} a second"),
        ("Invalid events", found.invalid_events),
        ("Frames", f"{frames}, exposed for {format_duration(found.exposure_us)}" if found.frames else "none"),
    ]
    if found.size_bytes is not None:
        rows.append(("File size", format_bytes(found.size_bytes)))
    if found.clock_jumps:
        rows.append(("Clock jumps", found.clock_jumps))
    rows += [("Warning", warning) for warning in found.warnings]
    print_table(("Camera", as_text(found.model)), rows)
