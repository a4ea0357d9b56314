"""`evreel demo`."""

from pathlib import Path

import click

from evreel.cli.options import FOLDER


@click.command()
@click.option("--data", type=FOLDER, default="evreel-demo", help="The data folder. The video is left in it.")
@click.option(
    "--source",
    metavar="SRC",
    default="sim",
    help="What to record, as for `evreel capture`, or pair for an event camera with a webcam beside it.",
)
@click.option("--once", is_flag=True, help="Exit when the video is made, in place of opening the page.")
def command(data: Path, source: str, once: bool) -> None:
    """Run a server and a camera on this machine, make a video, and open the web page."""
    from evreel.server.demo import run_demo

    run_demo(data, source, once)
