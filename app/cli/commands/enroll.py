"""`evreel enroll`."""

import shlex
import socket
from pathlib import Path

import click

from evreel.cli.options import FILE, data_option


@click.command()
@click.argument("name")
@data_option
@click.option(
    "--server",
    metavar="ADDRESS",
    show_default="tcp://THIS-HOST:5555",
    help="The server's address, as the camera will reach it.",
)
@click.option(
    "-o",
    "--out",
    type=FILE,
    show_default="NAME.toml",
    help="The config file to write. A name with capitals or signs gets a plainer one.",
)
def command(name: str, data: Path, server: str | None, out: Path | None) -> None:
    """Admit a camera, and write the config file that its device needs.

    Run it on the server, which may be running. From the first enrolment on, every camera needs a key.
    The file holds the camera's secret key, and the server keeps no copy.
    """
    from evreel.server.ingest.keys import enroll
    from evreel.store.files.folder import Folder, safe_name
    from evreel.transport.keys import parse_address

    address = parse_address(server or f"{socket.gethostname()}:5555")
    enroll(data, name, address, out := out or Path(f"{safe_name(name)}.toml"))
    click.echo(out)
    if not Folder(data).marker.exists():
        click.echo(
            f"No server has used {data.absolute()} yet. The key works only with `evreel serve --data` there.",
            err=True,
        )
    click.echo(
        f"Enrolled {name!r}, to connect to {address}. Move that file to the camera's device, and run there:\n"
        f"  evreel capture --config {shlex.quote(out.name)}",
        err=True,
    )
