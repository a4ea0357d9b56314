"""`evreel zones`."""

from pathlib import Path

import click

from evreel.cli.options import camera_option, data_option, json_option
from evreel.cli.tables import print_json, print_table

_ZONE = "NAME=LEFT,TOP,WIDTH,HEIGHT"


@click.command()
@data_option
@camera_option
@click.option("--add", metavar=_ZONE, multiple=True, help="Watch this area, such as path=0,50%,100%,50%.")
@click.option("--ignore", metavar=_ZONE, multiple=True, help="Never count motion in this area.")
@click.option("--remove", metavar="NAME", multiple=True, help="Forget this zone.")
@click.option("--sensitivity", type=int, help="From 1, for large things only, to 7. It starts at 5.")
@json_option
def command(
    data: Path,
    camera: str | None,
    add: tuple[str, ...],
    ignore: tuple[str, ...],
    remove: tuple[str, ...],
    sensitivity: int | None,
    as_json: bool,
) -> None:
    """Choose where, and how keenly, a camera looks for episodes, and list its zones.

    A camera with no zone to watch watches its whole picture. Changes count from now on.
    """
    from evreel.server.changes.zoning import change_zones

    watch = change_zones(data, camera, add, ignore, remove, sensitivity)
    if as_json:
        print_json(watch)
        return
    click.echo(f"The sensitivity is {watch.sensitivity}." + " There are no zones." * (not watch.zones))
    rows = [(zone.name, "ignored" if zone.ignore else "watched", str(zone.box)) for zone in watch.zones]
    if rows:
        print_table(["zone", "motion is", "left,top,width,height"], rows)
