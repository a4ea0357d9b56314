"""`evreel episodes`."""

from typing import TYPE_CHECKING

import click

from evreel.cli.http_options import place_options
from evreel.cli.options import json_option, range_options
from evreel.cli.tables import print_json, print_table
from evreel.core.time import TimeRange
from evreel.core.units import format_duration
from evreel.footage.times import Zone, format_range, format_time

if TYPE_CHECKING:
    from evreel.footage.service import FootageService


@click.command()
@place_options
@click.option("--camera", metavar="NAME", help="One camera.  [default: all]")
@range_options
@click.option("--in-zone", metavar="NAME", help="Only those with motion in this saved zone.")
@json_option
def command(
    footage: "FootageService",
    camera: str | None,
    period: TimeRange,
    zone: Zone,
    in_zone: str | None,
    as_json: bool,
) -> None:
    """List the episodes in a time range: the stretches in which something moved, each with a lasting id."""
    found = footage.episodes(camera, period, zone, in_zone)
    if as_json:
        print_json(found)
    elif found:
        rows = [
            (
                episode.camera,
                format_time(episode.start_us, zone),
                format_duration(episode.end_us - episode.start_us) + " so far" * episode.ongoing,
                f"{episode.strength:.1%}",
                ", ".join(episode.zones),
                episode.id,
            )
            for episode in found
        ]
        print_table(["camera", "start", "length", "strength", "zones", "id"], rows)
    else:
        click.echo(f"There are no episodes {format_range(period, zone)}.")
