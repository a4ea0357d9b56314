"""`evreel export`."""

from dataclasses import replace
from typing import TYPE_CHECKING

import click

from evreel.cli.http_options import place_options, run_option
from evreel.cli.options import camera_option, range_options, render_options
from evreel.core.progress import progress_bar
from evreel.core.time import TimeRange
from evreel.core.units import quantity
from evreel.footage.times import Zone, format_range, iso_time

if TYPE_CHECKING:
    from evreel.footage.options import RenderOptions
    from evreel.footage.service import FootageService


@click.command()
@place_options
@run_option
@camera_option
@range_options
@click.option("--at", metavar="TIME", help="In place of a range: the exact instant of one still.")
@click.option(
    "-o",
    "--out",
    type=click.Path(),
    required=True,
    help="An .mp4, a folder for PNGs (ending in /), an .aedat4 of the originals, or a .png or .jpg for --at.",
)
@click.option("--active", is_flag=True, help="Play the episodes under a clock, and the rest as a time-lapse.")
@render_options(stored=True)
def command(
    footage: "FootageService",
    camera: str | None,
    period: TimeRange,
    zone: Zone,
    at: str | None,
    out: str,
    active: bool,
    options: "RenderOptions",
) -> None:
    """Save a time range as video, as PNGs or as the original events, or one instant as a still.

    The stored clips are used as they are, unless --fps, --exposure or an engine is given. Then the frames
    are rendered again. The export starts at the first footage in the range and ends at the last.
    """
    when = footage.when(camera, period, at, zone)
    with progress_bar(footage.unit_of_progress(out)) as progress:
        result = footage.export(camera, when, out, replace(options, zone=zone, active=active), progress)
    if at is not None:
        click.echo(f"Wrote the picture at {iso_time(result.period.start_us, zone)} to {out}.")
    else:
        frames = quantity(result.frames, "frame" if result.events is None else "keyframe")
        content = frames if result.events is None else f"{frames} and {quantity(result.events, 'event')}"
        click.echo(f"Wrote {content} to {out}, {format_range(result.period, zone)}.")
