"""`evreel evaluate`."""

from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from evreel.cli.config import OwnOption
from evreel.cli.options import FOLDER, Parsed, engine_options, json_option
from evreel.cli.read_options import read_options
from evreel.cli.tables import print_aside, print_json, print_table
from evreel.core.engine_options import EngineOptions
from evreel.core.errors import EvreelError
from evreel.core.progress import progress_bar

if TYPE_CHECKING:
    from evreel.formats.options import ReadOptions


def _gaps(text: str) -> list[int]:
    parts = text.replace(",", " ").split()
    if not parts or not all(part.isdecimal() and int(part) >= 2 for part in parts):
        raise EvreelError(f"{text!r} is not a number of frames from 2 up, or a list such as 32,64,128.")
    return list(map(int, parts))


@click.command()
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@click.option(
    "--gap",
    "gap_lists",
    type=Parsed("frames", _gaps),
    multiple=True,
    show_default="32; for ie2video, clips of 32,64,128",
    help="Frames from one keyframe to the next. May be repeated, or be a list.",
)
@click.option(
    "--keyframes",
    type=click.Choice(["both", "first", "none"]),
    multiple=True,
    show_default="both",
    help="Which keyframes of each gap the engine is given. May be repeated.",
)
@click.option(
    "--protocol",
    type=click.Choice(["ie2video", "evdiff"]),
    help="Follow this paper, and print the rows of its Table 1 too.",
)
@click.option(
    "--split",
    type=click.Choice(["held-out", "all"]),
    show_default="its test folders; if none, all, or held-out with --weights",
    help="Which of a data set's sequences to score.",
)
@click.option(
    "--lpips",
    type=click.Choice(["vgg", "alex", "off"]),
    show_default="vgg; alex with --protocol",
    help="The trunk of LPIPS, which is slow on a CPU.",
)
@click.option(
    "--fid", metavar="FILE", help="evdiff: StyleGAN's inception-2015-12-05.pt, or OWNER/REPOSITORY/FILE."
)
@click.option(
    "--fvd", metavar="FILE", help="evdiff: StyleGAN-V's i3d_torchscript.pt, or OWNER/REPOSITORY/FILE."
)
@click.option(
    "-o",
    "--out",
    type=FOLDER,
    help="Write side-by-side videos here, and a plot of error against distance from the keyframe.",
)
@click.option(
    "--frames",
    "made",
    cls=OwnOption,
    type=FOLDER,
    multiple=True,
    help="Score this folder of frames, which another program made. May be repeated.",
)
@json_option
@read_options
@engine_options(several=True)
def command(
    sources: tuple[str, ...],
    gap_lists: tuple[list[int], ...],
    as_json: bool,
    reading: "ReadOptions",
    engine: EngineOptions,
    engine_texts: list[str],
    **options: Any,
) -> None:
    """Score engines against frames that are withheld from them.

    SRC is a recording with frames at the full frame rate, a folder of those, a data set, a video (which is
    simulated into events), or sim.
    """
    from evreel.train.evaluation.plan import Plan

    plan = Plan(list(dict.fromkeys(chain(*gap_lists))), **options)
    with progress_bar("frames") as progress:
        scored = plan.run(plan.engines(engine, engine_texts), sources, reading, progress, print_aside)
    if as_json:
        print_json(scored.as_json())
    else:
        print_table(*scored.report.as_table())
        click.echo("".join(f"\n{note}" for note in plan.notes), nl=bool(plan.notes))
    scored.failures.conclude()
