"""`evreel reconstruct`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from evreel.cli.options import DURATION, FILE, end_option, render_options, start_option, zone_option
from evreel.cli.read_options import frames_option, read_options, rig_option
from evreel.cli.tables import print_aside
from evreel.core.errors import EvreelError
from evreel.core.failures import Failures
from evreel.core.progress import progress_bar
from evreel.core.units import quantity
from evreel.footage.times import parse_zone

if TYPE_CHECKING:
    from evreel.footage.options import RenderOptions
    from evreel.formats.options import ReadOptions


@click.command()
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@click.option(
    "-o",
    "--out",
    type=click.Path(),
    required=True,
    help="An .mp4, or a folder for PNGs (ending in /). For several recordings, a folder for their videos, "
    "or a name with {name} in it.",
)
@start_option
@end_option
@click.option(
    "--at",
    type=FILE,
    help="A file of times, one a line. Makes one frame for each, in the file's order, played at --fps.",
)
@zone_option
@click.option(
    "--keyframe-every", type=DURATION, help="Use frames only this often.  [default: all of a file's]"
)
@click.option(
    "--duration", type=DURATION, help="Stop after this long.  [default: all of a file, or a few seconds]"
)
@frames_option
@rig_option
@read_options
@render_options(stored=False)
def command(
    sources: tuple[str, ...],
    out: str,
    start: str | None,
    end: str | None,
    at: Path | None,
    tz: str | None,
    keyframe_every: int | None,
    duration: int | None,
    frames_from: str | None,
    rig: Path | None,
    reading: "ReadOptions",
    options: "RenderOptions",
) -> None:
    """Make video from recordings, with no server.

    SRC is a recording's file or folder, a folder of recordings, a video (which is simulated into events),
    camera, camera:SERIAL, or sim. --from and --to also take a duration from its start, such as 1.5s.
    """
    from evreel.capture.sources.opening import each_recording, open_source
    from evreel.footage.output import outputs_for, spare_inputs
    from evreel.footage.reconstruction import load, reconstruct_to
    from evreel.footage.time_list import choose
    from evreel.pairing import with_second_camera

    options = replace(options, zone=parse_zone(tz or "local"))
    named = each_recording(sources)
    if frames_from and len(named) > 1:
        raise EvreelError("A second camera's frames go with one recording.", "Give only that SRC.")
    outputs = outputs_for(out, named)
    engine, failures = load(options) if len(named) > 1 else None, Failures(len(named), print_aside)
    for number, (src, target) in enumerate(zip(named.values(), outputs, strict=True), 1):
        with failures.noting(src):
            spare_inputs(target, *named.values(), at, frames_from)
            source = open_source(src, keyframe_every_us=keyframe_every, duration_us=duration, reading=reading)
            source = with_second_camera(source, frames_from, rig, keyframe_every)
            chosen = choose(source.period, start, end, at, options.zone)
            with progress_bar("frames") as progress:
                written = reconstruct_to(target, source, options, chosen, progress, engine)
            frames = quantity(written.frames, "frame")
            place = f"[{number}/{len(named)}] " * (len(named) > 1)
            click.echo(f"{place}Wrote {frames} to {target}, made by {written.engine} on {written.device}.")
    failures.conclude()
