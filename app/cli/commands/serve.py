"""`evreel serve`."""

import json
from typing import Any

import click

from evreel.cli.http_options import token_option
from evreel.cli.options import DURATION, FPS, Parsed, data_option, engine_options
from evreel.cli.signals import stop_on_signals
from evreel.core.time import DEFAULT_FPS
from evreel.core.tuning import importing
from evreel.core.units import parse_age, parse_byte_limit

_AGE = Parsed("duration", parse_age)
_SIZE = Parsed("size", parse_byte_limit)


@click.command()
@data_option
@click.option(
    "--listen",
    metavar="ADDRESS",
    default="tcp://127.0.0.1:5555",
    help="Where cameras connect. Port 0 picks a free one.",
)
@click.option(
    "--http",
    metavar="HOST:PORT",
    default="127.0.0.1:8080",
    help="Where HTTP is served. Port 0 picks a free one.",
)
@token_option
@click.option(
    "--read-group", metavar="GROUP", show_default="the server's", help="Who else may read the footage."
)
@click.option("--fps", type=FPS, default=str(DEFAULT_FPS), help="The video's frame rate.")
@engine_options()
@click.option(
    "--for-camera",
    metavar="NAME:KEY=VALUE,...",
    multiple=True,
    help="A camera's own engine, its options, fps or limits: gate:engine=evdiff,fps=10,video-max-age=7d.",
)
@click.option(
    "--workers",
    type=click.IntRange(min=0),
    show_default="one a GPU; on CPUs 2",
    help="How many processes each engine gets. With 0 the server only stores.",
)
@click.option("--ray", metavar="ADDRESS", help="Render on the Ray cluster whose head is at this HOST:PORT.")
@click.option(
    "--still-clip",
    type=Parsed("duration", "evreel.store.jobs.plan:parse_still_clip"),
    default="10s",
    help="How long clips are while nothing moves, from 4s to 20s. Longer ones are cheaper, but come later.",
)
@click.option("--lease", type=DURATION, default="5min", help="Stop a job that makes no frame for this long.")
@click.option("--originals-max-age", type=_AGE, help="Delete originals this long after they arrived.")
@click.option(
    "--originals-max-bytes", type=_SIZE, help="Delete old originals beyond this size, shared fairly."
)
@click.option("--video-max-age", type=_AGE, help="Delete video this long after its originals arrived.")
@click.option("--video-max-bytes", type=_SIZE, help="Delete old video beyond this size, shared fairly.")
@click.option(
    "--episodes-max-age", type=_AGE, help="Keep the video of episodes this long, despite --video-max-age."
)
@click.option("--keep-free", type=_SIZE, help="Delete the oldest of both kinds to keep this much disk free.")
@click.option("--webhook", metavar="URL", multiple=True, help="Post alerts here, as JSON.")
@click.option(
    "--mqtt", metavar="URL", help="Publish alerts to this broker, such as mqtt://USER:PASSWORD@HOST."
)
@click.option(
    "--public-url", metavar="URL", show_default="the --http address", help="Where alerts' links lead."
)
@click.option("--json", "as_json", is_flag=True, help="Print the addresses as a line of JSON, once ready.")
def command(as_json: bool, **options: Any) -> None:
    """Store what cameras send, and render it as video.

    Originals are deleted only under a limit. On a full disk, video that can be rendered again makes room.
    """
    stop = stop_on_signals()  # before the slow imports
    with importing():
        from evreel.server.daemon import serve
        from evreel.server.settings import ServerSettings

    settings = ServerSettings.of(**options)
    serve(settings, stop, lambda addresses: click.echo(json.dumps(vars(addresses))) if as_json else None)
