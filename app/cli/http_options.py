"""The command-line options of the HTTP server and its clients. Imports nothing heavy."""

import click

from evreel.cli.options import FOLDER, Given, read_by, stacked

token_option = click.option(
    "--token",
    metavar="SECRET",
    help="The HTTP token. Set it as EVREEL_TOKEN or in --config, since other users can see a flag.",
)


def _read_place(given: Given) -> None:
    data, url, token = map(given.pop, ("data", "url", "token"))
    if not data and not url:
        raise click.UsageError("Missing option '--data' (or '--url').")
    if data and (not url or _stronger("data", "url") == "data"):
        from evreel.footage.local import LocalFootage

        given["footage"] = LocalFootage(data)
    else:
        from evreel.footage.remote import RemoteFootage

        given["footage"] = RemoteFootage(url, token)


place_options = stacked(
    click.option("--data", type=FOLDER, help="The server's data folder."),
    click.option("--url", metavar="URL", help="In place of --data: a server, such as http://127.0.0.1:8080."),
    token_option,
    read_by(_read_place),
)
"""Passes the one that is given as `footage`, a FootageService."""

run_option = stacked(
    click.option(
        "--run", metavar="ID", help="One run alone, where several overlap. `query --runs` lists them."
    ),
    read_by(lambda given: given.update(footage=given["footage"].of_run(given.pop("run")))),
)
"""Narrows `footage` to that run. It goes below `place_options`."""


def _stronger(*names: str) -> str:
    """A flag wins over a variable, and a variable over the config file."""
    sources = click.core.ParameterSource
    order = [sources.COMMANDLINE, sources.ENVIRONMENT, sources.DEFAULT_MAP]
    source_of = click.get_current_context().get_parameter_source
    if len({source_of(name) for name in names}) == 1:
        raise click.UsageError("Give either --data or --url, not both.")
    return next(name for source in order for name in names if source_of(name) is source)
