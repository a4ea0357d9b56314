"""`evreel train`."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evreel.cli.options import Parsed, stacked
from evreel.cli.training_options import Training, training_options
from evreel.core.errors import EvreelError

if TYPE_CHECKING:
    from evreel.train.ie2video.recipe import ClipPreset
    from evreel.train.lpips import Trunk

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
def evdiff(
    training: Training,
    stage: int,
    weights: str | None,
    base: str | None,
    held_out: tuple[Path, ...],
    teacher: str,
    teacher_weights: str | None,
) -> None:
    """Train EvDiff, one stage at a time.

    Stage 1 learns to restore degraded still pictures. Stage 2 teaches the event encoder to imitate another
    engine, and stage 3 tunes both together; these two take video or folders of frames. The tiny preset runs
    on a CPU and downloads nothing.
    """
    from evreel.train.evdiff.examples import Teacher
    from evreel.train.evdiff.stages import PRESETS, StageJob, train_stage

    preset, out = PRESETS[training.preset], training.out
    schedule = training.schedule(preset.stages[stage].schedule)
    taught_by = Teacher(teacher, teacher_weights)
    train_stage(StageJob(stage, preset, schedule, training.data, out, held_out, weights, base, taught_by))
    following = f"--stage {stage + 1}" if stage < 3 else "--engine evdiff"
    click.echo(f"Done. Use the result with: {following} --weights {out}")


@command.command("fusion")
@training_options("full", "tune", "tiny")
@click.option(
    "--weights",
    type=click.Path(path_type=Path),
    help="Start from these weights.  [default: the shipped ones for tune, otherwise random]",
)
def fusion(training: Training, weights: Path | None) -> None:
    """Train the default engine.

    The data is video, folders of frames, or recordings with frames at the full rate. The full preset
    trains from scratch, and tune adapts the shipped weights to your own camera.
    """
    from evreel.train.fusion.stages import PRESETS, train_fusion

    preset = PRESETS[training.preset]
    train_fusion(preset, training.schedule(preset.schedule), training.data, training.out, weights)
    click.echo(f"Done. Use the result with: --engine fusion --weights {training.out}")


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
def hypere2vid(training: Training, dry_run: bool, lpips: "Trunk", **design: Any) -> None:
    """Train HyperE2VID in colour, the recurrent baseline of LTX-Events.

    The data is BS-ERGB, HS-ERGB or EVREAL folders, recordings with frames at the full rate, or video.
    The paper preset needs a GPU for days. The tiny one runs on a CPU in minutes, and downloads nothing.
    """
    from evreel.train.hypere2vid.recipe import PRESETS, train_hypere2vid

    stages = partial(train_hypere2vid, trunk=lpips)
    _train_on_clips("hypere2vid", stages, PRESETS[training.preset], training, dry_run, design)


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
def ltx_events(training: Training, dry_run: bool, **design: Any) -> None:
    """Train LTX-Events: an event encoder and a LoRA for the LTX-Video diffusion model.

    The data is BS-ERGB, HS-ERGB or EVREAL folders, recordings with frames at the full rate, or video.
    The paper preset needs a GPU for days. The tiny one runs on a CPU in minutes, and downloads nothing.
    """
    from evreel.train.ltx_events.recipe import PRESETS, train_ltx_events

    _train_on_clips("ltx-events", train_ltx_events, PRESETS[training.preset], training, dry_run, design)


def _train_on_clips(
    engine: str,
    stages: Callable[..., None],
    preset: "ClipPreset[Any]",
    training: Training,
    dry_run: bool,
    design: dict[str, Any],
) -> None:
    """Train a model, or only try its data and memory.

    `design` holds the options that change the preset's model, and None for those that were left out.
    """
    from evreel.train.dry_run import DryRun
    from evreel.train.loop import train

    given = {name: value for name, value in design.items() if value is not None}
    preset = replace(
        preset, design=replace(preset.design, **given), schedule=training.schedule(preset.schedule)
    )
    if dry_run:
        with tempfile.TemporaryDirectory() as scratch:
            stages(preset, training.data, Path(scratch), train=(trial := DryRun()))
        click.echo(trial)
    else:
        stages(preset, training.data, training.out, train=train)
        click.echo(f"Done. Use the result with: --engine {engine} --weights {training.out}")
