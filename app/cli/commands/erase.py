"""`evreel erase`."""

from pathlib import Path

import click

from evreel.cli.config import OwnOption
from evreel.cli.options import data_option, range_options
from evreel.core.ranges import ALL_TIME
from evreel.core.time import TimeRange
from evreel.footage.times import Zone, format_range


@click.command()
@data_option
@click.option("--camera", metavar="NAME", required=True, help="Whose footage it is.")
@range_options
@click.option("--run", metavar="ID", help="Only this run's. `evreel query --runs` lists them.")
@click.option("--yes", cls=OwnOption, is_flag=True, help="Do not ask first.")
def command(data: Path, camera: str, period: TimeRange, zone: Zone, run: str | None, yes: bool) -> None:
    """Erase a range for good: originals, video and cached exports. With no range, remove the camera.

    Neither a repair nor a resend brings it back. The server may be running.
    """
    from evreel.footage.listing import one_camera
    from evreel.server.changes.erasing import erase
    from evreel.store.archive import Archive

    archive = Archive(data)
    camera = one_camera(archive, camera)
    what = f"the run {run} of {camera!r}" if run is not None else f"the footage of {camera!r}"
    is_removal = period == ALL_TIME and run is None
    if is_removal:
        what = f"the camera {camera!r} and all its footage"
    elif period != ALL_TIME:
        what += f" {format_range(period, zone)}"
    if not yes:
        click.confirm(f"Erase {what}? This cannot be undone.", abort=True, err=True)
    erase(data, camera, period, run, zone)
    click.echo(f"Erased {what}.")
    if is_removal and camera in archive.folder.enrolled().values():
        click.echo(
            "Its device can still send new footage, until `evreel revoke` withdraws its key.", err=True
        )
