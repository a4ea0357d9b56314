"""Takes cut from real recordings that have all their frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.core.segment import MARGIN_US
from evreel.core.time import TimeRange
from evreel.core.units import quantity
from evreel.formats.indexed import IndexedReader
from evreel.train.data.resizing import Resizing
from evreel.train.data.take import Take


def random_crop(take: Take, rng: np.random.Generator, sensor: Sensor) -> Take:
    """A part of the picture, near where a random event happened, so that little of it is idle."""
    events = take.events
    chosen = rng.integers(len(events) or 1)
    x, y = (int(events.x[chosen]), int(events.y[chosen])) if len(events) else (0, 0)
    left = int(np.clip(x - rng.integers(sensor.width), 0, take.sensor.width - sensor.width))
    top = int(np.clip(y - rng.integers(sensor.height), 0, take.sensor.height - sensor.height))
    area = slice(top, top + sensor.height), slice(left, left + sensor.width)
    frames = tuple(replace(frame, image=frame.image[area].copy()) for frame in take.frames)
    return Take(sensor, events.inside(area), frames)


@dataclass(frozen=True)
class RecordedTakes:
    """Holds the `recording` in memory. With `whole`, takes keep its size."""

    path: Path
    recording: Take
    whole: bool = False

    def draw(self, rng: np.random.Generator, sensor: Sensor, frames: int) -> Take:
        recording = self.recording
        if len(recording.frames) < frames or not (self.whole or _fits(sensor, recording.sensor)):
            raise _too_small(self.path, len(recording.frames), recording.sensor, frames, sensor)
        first = int(rng.integers(len(recording.frames) - frames + 1))
        events = recording.segment(first, first + frames - 1).context
        take = Take(recording.sensor, events, recording.frames[first : first + frames])
        return take if self.whole else random_crop(take, rng, sensor)


@dataclass(frozen=True)
class DatasetTakes:
    """Reads each take from disk. Every stretch of the `sequences` is as likely as any other.

    Pictures are reduced to `short_side` and cropped or, with `whole`, keep their size.
    """

    sequences: Sequence[IndexedReader]
    short_side: int
    whole: bool = False

    def draw(self, rng: np.random.Generator, sensor: Sensor, frames: int) -> Take:
        starts = [
            max(len(sequence.frame_times) - frames + 1, 0) * (self.whole or _fits(sensor, sequence.sensor))
            for sequence in self.sequences
        ]
        if not any(starts):
            longest = max(self.sequences, key=lambda sequence: len(sequence.frame_times))
            raise _too_small(longest.path, len(longest.frame_times), longest.sensor, frames, sensor)
        chosen = rng.choice(len(starts), p=np.divide(starts, sum(starts)))
        sequence, first = self.sequences[chosen], int(rng.integers(starts[chosen]))
        truths = tuple(map(sequence.frame, range(first, first + frames)))
        events = sequence.events(TimeRange(truths[0].t_us - MARGIN_US, truths[-1].t_us + MARGIN_US))
        take = Take(sequence.sensor, events, truths)
        return take if self.whole else random_crop(self._reduced(take, sensor), rng, sensor)

    def _reduced(self, take: Take, smallest: Sensor) -> Take:
        width, height = take.sensor.width, take.sensor.height
        scale = max(self.short_side / min(width, height), smallest.width / width, smallest.height / height)
        if scale >= 1:
            return take
        size = Sensor(round(width * scale), round(height * scale))
        resizing = Resizing(take.sensor, size, size)
        return Take(size, resizing.events(take.events), tuple(map(resizing.frame, take.frames)))


def _fits(part: Sensor, whole: Sensor) -> bool:
    return part.width <= whole.width and part.height <= whole.height


def _too_small(path: Path, count: int, size: Sensor, frames: int, sensor: Sensor) -> EvreelError:
    return EvreelError(
        f"{path} has {quantity(count, 'frame')} of {size}, and training needs at least {frames} of {sensor}. "
        "Use a recording made at the camera's full frame rate."
    )
