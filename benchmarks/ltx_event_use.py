"""Shows whether a trained model uses its events: it renders unseen clips with their own, and with another's.

    python benchmarks/ltx_event_use.py --engine ltx-events --weights DIR [DATA...]

DATA is anything that `evreel train` takes, and by default generated scenes from seeds that no training uses.
The engine is given only a clip's first frame. PSNR is of all clips' pixels together.
"""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from evreel.cli.options import engine_options
from evreel.core.colour import as_rgb
from evreel.core.events import Events, Sensor
from evreel.reconstruct.engine import Engine, EngineOptions, Request, Stream
from evreel.reconstruct.registry import load_engine
from evreel.train.data.sources import GENERATED, open_takes
from evreel.train.data.take import Take
from evreel.train.evaluation.metrics import psnr

UNSEEN = 99


def events_of(donor: Take, take: Take) -> Events:
    """The donor's events, with their times stretched to fit the take."""
    own, wanted = ([frame.t_us for frame in each.frames] for each in (donor, take))
    events = donor.segment().events
    return replace(events, t=np.interp(events.t, own, wanted).astype(np.int64))


def render(engine: Engine, take: Take, events: Events) -> np.ndarray:
    times = np.array([frame.t_us for frame in take.frames[1:]])
    request = Request(replace(take.segment(), context=events, last=None), times)
    return np.stack([frame.image for frame in engine.render(Stream(take.sensor, has_frames=True), [request])])


@click.command(help=__doc__.partition("\n")[0], context_settings={"show_default": True})
@click.argument("data", nargs=-1, type=Path)
@click.option("--clips", type=click.IntRange(min=2), default=50)
@click.option("--side", type=click.IntRange(min=16), default=64)
@click.option("--frames", type=click.IntRange(min=1), default=8, help="After the keyframe.")
@engine_options()
def main(data: tuple[Path, ...], clips: int, side: int, frames: int, engine: EngineOptions):
    source, model = open_takes(data or [Path(GENERATED)], split="test"), load_engine(engine)
    rngs = (np.random.default_rng(np.random.SeedSequence(n, spawn_key=[UNSEEN])) for n in range(clips))
    takes = [source.draw(rng, Sensor(side, side), frames + 1) for rng in rngs]
    errors = []
    for number, take in enumerate(takes):
        first, *truths = (as_rgb(frame.image).astype(np.float32) for frame in take.frames)
        right, shuffled = take.events, events_of(takes[number - 1], take)
        made = [*(render(model, take, events) for events in (right, shuffled, Events.empty())), first]
        errors.append([np.mean((frames - np.stack(truths)) ** 2) for frames in made])
    names = "right events", "shuffled events", "no events", "keyframe held"
    for name, error in zip(names, np.mean(errors, 0), strict=True):
        print(f"{name:16} {psnr(error):5.2f} dB")
    print(f"The right events beat the shuffled ones on {sum(a < b for a, b, *_ in errors)} of {clips} clips.")


if __name__ == "__main__":
    main()
