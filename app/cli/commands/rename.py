"""`evreel rename`."""

from pathlib import Path

import click

from evreel.cli.options import data_option


@click.command()
@click.argument("old")
@click.argument("new")
@data_option
def command(old: str, new: str, data: Path) -> None:
    """Rename a camera, with its footage, its protected ranges and its key.

    The server may be running. The device needs no change: what it sends as OLD is filed under NEW.
    """
    from evreel.server.changes.control import change
    from evreel.server.changes.kinds import Rename

    change(data, Rename(old, new))
    click.echo(f"Renamed {old!r} to {new!r}. What its device sends under either name is filed under {new!r}.")
