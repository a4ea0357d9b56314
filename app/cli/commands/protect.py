"""`evreel protect`."""

from pathlib import Path

import click

from evreel.cli.options import data_option, json_option, range_options
from evreel.cli.tables import print_json
from evreel.core.ranges import ALL_TIME
from evreel.core.time import TimeRange
from evreel.footage.times import Zone


@click.command()
@data_option
@click.option("--camera", metavar="NAME", help="Whose footage it is. By default, every camera's.")
@range_options
@click.option("--note", metavar="TEXT", default="", help="Why it is kept.")
@click.option("--remove", is_flag=True, help="Lift the protection from this range.")
@json_option
def command(
    data: Path, camera: str | None, period: TimeRange, zone: Zone, note: str, remove: bool, as_json: bool
) -> None:
    """Keep a range's originals and video from being deleted, and list the ranges that are kept.

    Without a range it only lists them.
    """
    from evreel.cli.status_tables import print_protected
    from evreel.footage.listing import any_camera
    from evreel.server.changes.protecting import protect
    from evreel.store.archive import Archive
    from evreel.store.files.protection import protections

    archive = Archive(data)
    camera = any_camera(archive, camera)
    if period != ALL_TIME:
        protect(archive, camera, period, None if remove else note, zone)
    elif remove or note:
        raise click.UsageError("Give the range, with --from and --to or with --last.")
    protected = [kept for kept in protections(archive.folder) if camera in (None, kept.camera)]
    if as_json:
        print_json(protected)
    elif protected:
        print_protected(protected, zone)
    else:
        click.echo("Nothing is protected. Give a range to protect, with --from and --to or with --last.")
