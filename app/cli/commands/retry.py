"""`evreel retry`."""

from pathlib import Path

import click

from evreel.cli.options import data_option, range_options
from evreel.core.time import TimeRange
from evreel.core.units import quantity
from evreel.footage.times import Zone, format_range


@click.command()
@data_option
@click.option("--camera", metavar="NAME", help="Only this camera's.")
@range_options
def command(data: Path, camera: str | None, period: TimeRange, zone: Zone) -> None:
    """Queue again the clips whose rendering failed."""
    from evreel.footage.listing import any_camera
    from evreel.server.changes.control import change
    from evreel.server.changes.kinds import Retry
    from evreel.store.archive import Archive

    count = change(data, Retry(any_camera(Archive(data), camera), period))
    click.echo(f"Queued {quantity(count, 'failed clip')} again, {format_range(period, zone)}.")
