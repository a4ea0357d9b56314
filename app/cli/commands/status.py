"""`evreel status`."""

from typing import TYPE_CHECKING

import click

from evreel.cli.http_options import place_options
from evreel.cli.options import json_option
from evreel.cli.tables import print_json

if TYPE_CHECKING:
    from evreel.footage.service import FootageService


@click.command()
@place_options
@json_option
def command(footage: "FootageService", as_json: bool) -> None:
    """Show how the cameras, the rendering and the disk are faring."""
    from evreel.cli.status_tables import print_status

    status = footage.status()
    if as_json:
        print_json(status)
    else:
        print_status(status)
