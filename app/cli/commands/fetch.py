import shlex
from pathlib import Path

import click

from evreel.cli.options import FOLDER
from evreel.core.engine_options import EngineOptions


@click.command()
@click.argument("name", metavar="ENGINE")
@click.option(
    "--out", type=FOLDER, help="Where to put it.  [default: where engines look; as root, for all users]"
)
@click.option("--weights", metavar="NAME", help="Weights on Hugging Face, in place of the published ones.")
@click.option("--base", metavar="NAME", help="A base model on Hugging Face, in place of the published one.")
@click.option("--mirror", metavar="URL", help="Where to get the files that are not on Hugging Face.")
def command(name: str, out: Path | None, weights: str | None, base: str | None, mirror: str | None) -> None:
    """Download all that an engine needs, so that it can run offline.

    A gated model needs your token in HF_TOKEN. HF_ENDPOINT names a mirror of Hugging Face.
    """
    from evreel.reconstruct.fetching import fetch, is_hidden_from_service

    folders = fetch(EngineOptions(name, weights, base), out, mirror)
    if not folders:
        click.echo(f"The {name} engine needs no download.")
        return
    options = [word for option, folder in folders.items() for word in (option, str(folder))]
    for option, folder in folders.items():
        click.echo(f"{option.lstrip('-').capitalize()}: {folder}")
    needed = options if out or weights or base else []
    click.echo(f"Done. Use it with: {shlex.join(['--engine', name, *needed])}")
    if any(map(is_hidden_from_service, folders.values())):
        click.echo("The systemd service cannot see home folders. For it, run this as root and without --out.")
