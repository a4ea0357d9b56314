"""What `train ltx-events` and `train hypere2vid` share."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evreel.cli.options import Function
from evreel.cli.training_options import Training, training_options

if TYPE_CHECKING:
    from evreel.train.ie2video.recipe import ClipPreset


def ie2video_options(function: Function) -> Function:
    bins = click.option(
        "--bins", type=click.IntRange(1, 64), help="Time bins in each frame's histogram.  [default: 5]"
    )
    polarity = click.option(
        "--polarity",
        type=click.Choice(["difference", "concatenation"]),
        help="Subtract OFF events from ON, or count them apart.  [default: difference]",
    )
    dry_run = click.option(
        "--dry-run", is_flag=True, help="Check the data, try a few steps, and print peak memory and hours."
    )
    return training_options("paper", "tiny")(dry_run(bins(polarity(function))))  # type: ignore[no-any-return]


def run(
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
