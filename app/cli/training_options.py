"""The options that every training takes."""

from collections.abc import Callable
from pathlib import Path

import click

from evreel.cli.options import FOLDER, Function, Given, read_by, stacked

_COUNT = click.IntRange(min=1)
_SCHEDULE_OPTIONS = {
    "steps": (_COUNT, "Steps to train for."),
    "batch_size": (_COUNT, "Examples in a batch, on each device."),
    "learning_rate": (click.FloatRange(min=0, min_open=True), "The peak learning rate."),
    "save_every": (_COUNT, "Steps between checkpoints."),
    "seed": (click.IntRange(min=0), "Seeds the weights and the data."),
}


def training_options(*presets: str) -> Callable[[Function], Function]:
    """Add the shared options, and pass them as `training`. The first of `presets` is the default."""
    path = click.Path(path_type=Path)
    return stacked(
        click.option("--data", type=path, multiple=True, required=True, help="What to train on, or sim."),
        # click's options take one value each, so the rest of `--data A B C` arrives here.
        click.argument("more", type=path, nargs=-1, metavar=""),
        click.option("--out", type=FOLDER, required=True, help="Where the weights and checkpoints go."),
        click.option("--preset", type=click.Choice(presets), default=presets[0], help="Size and schedule."),
        *(
            click.option(f"--{name.replace('_', '-')}", type=kind, help=f"{text}  [default: the preset's]")
            for name, (kind, text) in _SCHEDULE_OPTIONS.items()
        ),
        read_by(_read),
    )


def _read(given: Given) -> None:
    from evreel.train.request import Training

    changes = {name: value for name in _SCHEDULE_OPTIONS if (value := given.pop(name)) is not None}
    data, more, out, preset = map(given.pop, ("data", "more", "out", "preset"))
    given["training"] = Training(data + more, out, preset, changes)
