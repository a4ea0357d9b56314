"""`evreel pull`."""

from pathlib import Path

import click

from evreel.cli.options import camera_option, data_option, range_options
from evreel.core.progress import progress_bar
from evreel.core.time import TimeRange
from evreel.footage.times import Zone, format_range


@click.command()
@data_option
@camera_option
@range_options
@click.option("--no-wait", is_flag=True, help="Only ask for it.")
def command(data: Path, camera: str | None, period: TimeRange, zone: Zone, no_wait: bool) -> None:
    """Fetch the originals of thrifty footage from its capture device, and render them in its place.

    The request outlasts this command, outages, and restarts of the server and of the device.
    """
    from evreel.footage.listing import one_camera
    from evreel.footage.thrift import thrifty_time
    from evreel.server.pulling import pull, watch
    from evreel.store.archive import Archive

    archive = Archive(data)
    request_id = pull(archive, camera := one_camera(archive, camera), period)
    if not no_wait:
        with progress_bar("seconds") as progress:
            watch(archive, camera, period, request_id, progress)
    verb = ("Asked for" if no_wait else "Pulled") if request_id else "The server already has"
    click.echo(f"{verb} the originals of {camera!r} {format_range(period, zone)}.")
    for part in thrifty_time(archive, camera, period).unrequested:
        click.echo(f"The device no longer has those {format_range(part, zone)}.", err=True)
