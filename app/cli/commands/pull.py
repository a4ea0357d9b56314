"""`evreel pull`."""

from typing import TYPE_CHECKING

import click

from evreel.cli.http_options import place_options
from evreel.cli.options import camera_option, range_options
from evreel.core.progress import progress_bar
from evreel.core.time import TimeRange
from evreel.footage.times import Zone, format_range

if TYPE_CHECKING:
    from evreel.footage.service import FootageService


@click.command()
@place_options
@camera_option
@range_options
@click.option("--no-wait", is_flag=True, help="Only ask for it.")
def command(
    footage: "FootageService", camera: str | None, period: TimeRange, zone: Zone, no_wait: bool
) -> None:
    """Fetch the originals of thrifty footage from its capture device, and render them in its place.

    The request outlasts this command, outages, and restarts of the server and of the device.
    """
    from evreel.server.changes.pulling import pull

    with progress_bar("seconds") as progress:
        status = pull(footage, camera, period, not no_wait, progress)
    verb = ("Asked for" if no_wait else "Pulled") if status.was_needed else "The server already has"
    click.echo(f"{verb} the originals of {status.camera!r} {format_range(period, zone)}.")
    for part in status.unrequested:
        click.echo(f"The device no longer has those {format_range(part, zone)}.", err=True)
