"""`evreel train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evreel.cli.options import Parsed, stacked
from evreel.cli.training_options import training_options
from evreel.core.engine_options import EngineOptions
from evreel.core.errors import EvreelError

if TYPE_CHECKING:
    from evreel.train.request import Training

_clip_options = stacked(
    training_options("paper", "tiny"),
    click.option(
        "--dry-run", is_flag=True, help="Check the data, try a few steps, and print peak memory and hours."
    ),
    click.option(
        "--bins", type=click.IntRange(1, 64), help="Time bins in each frame's histogram.  [default: 5]"
    ),
    click.option(
        "--polarity",
        type=click.Choice(["difference", "concatenation"]),
        help="Subtract OFF events from ON, or count them apart.  [default: difference]",
    ),
)


@click.group()
def command() -> None:
    """Train an engine's weights.

    Run the same command again to go on after a stop. The --out folder is all that --weights needs.
    """


@command.command("evdiff")
@training_options("paper", "tiny")
@click.option("--stage", type=click.IntRange(1, 3), default=1, help="Which of the three stages to train.")
@click.option("--weights", metavar="PATH", help="The stage before.  [default: what --out holds]")
@click.option("--base", metavar="PATH", help="The base model.  [default: the weights', or the preset's]")
@click.option(
    "--held-out",
    type=click.Path(path_type=Path),
    multiple=True,
    help="What to validate on. May be repeated.  [default: generated scenes]",
)
@click.option("--teacher", metavar="ENGINE", default="fusion", help="The engine that stage 2 learns from.")
@click.option("--teacher-weights", metavar="PATH", help="Weights to use in place of the teacher's own.")
def evdiff(training: "Training", teacher: str, teacher_weights: str | None, **options: Any) -> None:
    """Train EvDiff, one stage at a time.

    Stage 1 learns to restore degraded still pictures. Stage 2 teaches the event encoder to imitate another
    engine, and stage 3 tunes both together; these two take video or folders of frames. The tiny preset runs
    on a CPU and downloads nothing.
    """
    click.echo(training.evdiff(teacher=EngineOptions(teacher, teacher_weights), **options))


@command.command("fusion")
@training_options("full", "tune", "tiny")
@click.option(
    "--weights",
    type=click.Path(path_type=Path),
    help="Start from these weights.  [default: the shipped ones for tune, otherwise random]",
)
def fusion(training: "Training", weights: Path | None) -> None:
    """Train the default engine.

    The data is video, folders of frames, or recordings with frames at the full rate. The full preset
    trains from scratch, and tune adapts the shipped weights to your own camera.
    """
    click.echo(training.fusion(weights))


@command.command("hypere2vid")
@_clip_options
@click.option(
    "--keep-picture/--no-keep-picture",
    "keeps_picture",
    default=None,
    help="Predict how the previous frame changes, which the paper does not.  [default: only for tiny]",
)
@click.option(
    "--lpips", type=click.Choice(["alex", "vgg"]), default="alex", help="The paper preset's perceptual loss."
)
def hypere2vid(training: "Training", **options: Any) -> None:
    """Train HyperE2VID in colour, the recurrent baseline of LTX-Events.

    The data is BS-ERGB, HS-ERGB or EVREAL folders, recordings with frames at the full rate, or video.
    The paper preset needs a GPU for days. The tiny one runs on a CPU in minutes, and downloads nothing.
    """
    click.echo(training.hypere2vid(**options))


def _blocks(text: str) -> tuple[int, ...]:
    numbers = text.replace(",", " ").split()
    if not (numbers and all(number.isdecimal() for number in numbers)):
        raise EvreelError("Give the blocks' numbers, such as 14 or 1,14,28.")
    return tuple(sorted(set(map(int, numbers))))


@command.command("ltx-events")
@_clip_options
@click.option(
    "--base",
    metavar="BASE",
    help="LTX-Video: 0.9.5, 0.9 (for research only), a folder or a Hugging Face name.  "
    "[default: 0.9.5; tiny trains a small one]",
)
@click.option(
    "--inject",
    type=Parsed("blocks", _blocks),
    help="Add the events before these transformer blocks only, such as 14 or 1,14,28.  [default: all]",
)
@click.option(
    "--lora-rank",
    type=click.IntRange(min=0),
    help="0 trains the event encoder alone.  [default: the preset's]",
)
@click.option(
    "--keyframes",
    type=click.Choice(["first", "both"]),
    help="Which of a segment's keyframes the model is given.  [default: first]",
)
def ltx_events(training: "Training", **options: Any) -> None:
    """Train LTX-Events: an event encoder and a LoRA for the LTX-Video diffusion model.

    The data is BS-ERGB, HS-ERGB or EVREAL folders, recordings with frames at the full rate, or video.
    The paper preset needs a GPU for days. The tiny one runs on a CPU in minutes, and downloads nothing.
    """
    click.echo(training.ltx_events(**options))
