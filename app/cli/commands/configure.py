"""`evreel configure`."""

from pathlib import Path

import click

from evreel.cli.options import data_option, json_option
from evreel.cli.tables import print_json
from evreel.core.errors import EvreelError


def _changes(_context: click.Context, _argument: click.Parameter, given: list[str]) -> dict[str, str | None]:
    changes: dict[str, str | None] = {}
    for text in given:
        name, equals, value = (part.strip() for part in text.partition("="))
        name = name.lower().replace("_", "-")
        if not equals:
            raise click.BadParameter(f"{text!r} has no value. Write it as NAME=VALUE, such as exposure=5ms.")
        if name in changes and not (name == "bias" and changes[name] and value):
            raise click.BadParameter(f"{name} is given twice. Leave one out.")
        changes[name] = f"{changes[name]} {value}" if name in changes else value or None
    return changes


@click.command()
@data_option
@click.option("--camera", metavar="NAME", required=True, help="Whose settings they are.")
@click.argument("changes", metavar="[NAME=VALUE]...", nargs=-1, callback=_changes)
@json_option
def command(data: Path, camera: str, changes: dict[str, str | None], as_json: bool) -> None:
    """Change a camera's settings from the server, and list them.

    NAME is exposure, contrast-threshold, bias, noise-filter, refractory, keyframe-every, profile, quality
    or max-uplink, and VALUE is as for that option of `capture`. With no VALUE, the device goes back to its
    own option.
    """
    from evreel.cli.status_tables import print_settings
    from evreel.server.changes.configuring import configure

    found = configure(data, camera, changes)
    if as_json:
        print_json(found.settings)
    elif found.settings:
        print_settings([found])
    else:
        click.echo(f"{camera} has not reported its settings. It does so while it records live.")
    if refused := [setting.name for setting in found.settings if setting.refusal and setting.name in changes]:
        raise EvreelError(f"The device refused {' and '.join(refused)}, and keeps what it had.")
