"""Plays a recording to engines and baselines in step, so that only a few gaps are in memory at once."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import tee
from typing import Self

from evreel.core.colour import as_rgb, luma, quantise
from evreel.core.recording import Batch, BatchRecording, Image, Recording
from evreel.core.segment import segments
from evreel.reconstruct.bridge.engine import BridgeEngine
from evreel.reconstruct.engine import Engine, Frame, Stream
from evreel.reconstruct.schedule import at_times
from evreel.train.evaluation.baselines import Rehearsal, baselines
from evreel.train.evaluation.metrics import match_brightness
from evreel.train.evaluation.trial import Trial


@dataclass(frozen=True, eq=False)
class ComparedFrame:
    """A true frame, and each method's picture of it. `distance` is 0 for a frame that is not withheld."""

    distance: int
    wants_lpips: bool
    truth: Image
    pictures: dict[str, Image]

    def changed(self, change: Callable[[Image], Image]) -> Self:
        pictures = {method: change(picture) for method, picture in self.pictures.items()}
        return replace(self, truth=change(self.truth), pictures=pictures)

    def in_grey(self) -> Self:
        return self.changed(lambda image: quantise(luma(image)))

    def matched(self) -> Self:
        """Turn the pictures grey, and match each one's brightness to the truth's."""
        truth = quantise(luma(self.truth))
        pictures = {method: match_brightness(luma(image), truth) for method, image in self.pictures.items()}
        return replace(self, truth=truth, pictures=pictures)


def compare(
    recording: Recording, engines: Mapping[str, Engine], trial: Trial, rehearsal: Rehearsal
) -> Iterator[ComparedFrame]:
    """A moment for every frame, in RGB. Keyframes are made too, so that a jump at one shows."""
    times, count = rehearsal.times, len(rehearsal.times)
    has_frames = trial.keyframes != "none"
    given = set(times[~trial.withheld(count)].tolist()) if has_frames else set()

    def thinned(batches: Iterable[Batch]) -> BatchRecording:
        kept = (replace(b, keyframes=tuple(k for k in b.keyframes if k.t_us in given)) for b in batches)
        return BatchRecording(recording.sensor, lambda: kept, has_frames)

    # A copy that is not read would hold on to everything, and only the crossfade reads ahead.
    whole, *copies = tee(recording, 1 + len(engines) + (trial.keyframes == "both"))
    ahead = thinned(copies.pop() if trial.keyframes == "both" else ())
    keyframes = (keyframe for batch in ahead for keyframe in batch.keyframes)
    plain = baselines(BatchRecording(recording.sensor, lambda: whole), keyframes, trial, rehearsal)
    made = [
        _render(engine, thinned(copy), trial, rehearsal)
        for engine, copy in zip(engines.values(), copies, strict=True)
    ]
    distances, wanted = trial.distances(count).tolist(), trial.lpips_frames(count)
    for index, (truth, pictures) in enumerate(plain):
        pictures |= {name: next(frames).image for name, frames in zip(engines, made, strict=True)}
        yield ComparedFrame(distances[index], index in wanted, as_rgb(truth.image), pictures)


def _render(engine: Engine, recording: Recording, trial: Trial, rehearsal: Rehearsal) -> Iterator[Frame]:
    pieces, times = segments(recording), rehearsal.times
    if trial.keyframes == "first":
        # Before the first keyframe there is nothing to make, and an engine may need one to warm up on.
        pieces = (replace(s, last=None) if s.period.start_us >= times[0] else s for s in pieces)
    # Frames are scored against the camera's, so they get its exposure and clipping, if the engine has a say.
    exposure_us = rehearsal.exposure_us if isinstance(engine, BridgeEngine) else None
    return engine.render(
        Stream(recording.sensor, recording.has_frames, exposure_us, keeps_clipping=True),
        at_times(pieces, times),
    )
