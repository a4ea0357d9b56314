"""Scores `fusion` from events alone beside PIE-Net, and how well it knows which frames to doubt.

EVREEL_RECORDINGS=DIR python benchmarks/fusion.py [quality] [doubt]
"""

from itertools import pairwise
from pathlib import Path

import click
import numpy as np
from inputs import recordings_option
from pienet import PieNet

from evreel.capture.sources.file import FileSource
from evreel.cli.tables import print_table
from evreel.core.colour import as_rgb
from evreel.reconstruct.engine import EngineOptions, Request, Stream
from evreel.reconstruct.fusion.doubt import score_db
from evreel.reconstruct.registry import load_engine
from evreel.store.index.activity import DOUBTFUL_DB
from evreel.train.data.take import Take
from evreel.train.evaluation.perceptual import ImageLpips
from evreel.train.evaluation.protocols import Evaluation, Subject
from evreel.train.evaluation.trial import Trial

RECORDINGS = "road", "cradle", "sim-juggle", "sim-sign", "sim-building"


def sources(recordings: Path) -> dict[str, FileSource]:
    """Those of the five that are there, since only two have stand-ins."""
    paths = (recordings / f"{name}.aedat4" for name in RECORDINGS)
    return {path.stem: FileSource(path) for path in paths if path.exists()}


def quality(recordings: Path, options: EngineOptions) -> None:
    engines = {"PIE-Net": PieNet(options), options.name: load_engine(options)}
    subjects = [Subject(name, source) for name, source in sources(recordings).items()]
    click.echo("From events alone, in grey, with each frame's mean and deviation matched to the truth's:")
    print_table(*Evaluation(engines, ImageLpips("vgg")).withhold(subjects, [Trial("none")]).as_table())


def doubt(recordings: Path, options: EngineOptions) -> None:
    """Count how many of the worst and the best frames are marked, with a keyframe every 32."""
    engine, scores = load_engine(options), []
    for source in sources(recordings).values():
        take = Take.of(source.sensor, source)
        for first, last in pairwise([*range(0, len(take.frames) - 1, 32), len(take.frames) - 1]):
            truths = take.frames[first + 1 : last]
            request = Request(take.segment(first, last), np.array([truth.t_us for truth in truths]))
            for frame, truth in zip(engine.render(Stream(take.sensor, True), [request]), truths, strict=True):
                error = np.mean(np.square(np.float32(frame.image) - as_rgb(truth.image)))
                scores.append((error, score_db(frame.doubt) < DOUBTFUL_DB))
    marked = np.array([is_marked for _, is_marked in sorted(scores)])
    worst, better = marked[-len(marked) // 10 :].mean(), marked[: len(marked) // 2].mean()
    click.echo(
        f"Of {len(marked)} frames, doubtful: {worst:.0%} of the worst tenth, {better:.0%} of the better half."
    )


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("parts", type=click.Choice(["quality", "doubt"]), nargs=-1)
@recordings_option
@click.option("--engine", default="fusion")
@click.option("--weights")
def main(parts: tuple[str, ...], recordings: Path, engine: str, weights: str | None) -> None:
    for part in quality, doubt:
        if not parts or part.__name__ in parts:
            part(recordings, EngineOptions(engine, weights))


if __name__ == "__main__":
    main()
