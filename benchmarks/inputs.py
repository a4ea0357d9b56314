"""Long and large inputs, made from short recordings and kept in build/benchmarks/."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, islice, pairwise, product
from pathlib import Path

import click
import numpy as np

import evreel
from evreel.capture.sources.keyframes import is_due
from evreel.capture.sources.source import part_of
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, BatchRecording
from evreel.core.time import SECOND, TimeRange
from evreel.formats.aedat4 import Aedat4Reader, write_aedat4
from evreel.formats.video import encode_video
from evreel.store.writer import open_store
from evreel.train.data.take import Take

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.long_archive import CLIP_S, START_S, extend

__all__ = ["CLIP_S", "START_S", "extend"]

CACHE = Path(__file__).parents[1] / "build" / "benchmarks"
FPS = 30
DAVIS = Sensor(346, 260)
SCENES = {"busy": "sim-building", "mostly still": "road"}

recordings_option = click.option(
    "--recordings", envvar="EVREEL_RECORDINGS", type=click.Path(exists=True, path_type=Path), required=True
)


@dataclass(frozen=True)
class Looped:
    """A recording over and over."""

    sensor: Sensor
    batches: list[Batch]
    seconds: float
    has_frames = True

    def __iter__(self) -> Iterator[Batch]:
        start_us = self.batches[0].period.start_us
        whole = TimeRange(start_us, start_us + round(self.seconds * SECOND))
        for shift_us in count(0, self.batches[-1].period.end_us - start_us):
            for batch in self.batches:
                period = TimeRange(batch.period.start_us + shift_us, batch.period.end_us + shift_us)
                if not (wanted := period.overlap(whole)):
                    return
                frames = tuple(replace(frame, t_us=frame.t_us + shift_us) for frame in batch.keyframes)
                yield part_of(
                    Batch(period, replace(batch.events, t=batch.events.t + shift_us), frames), wanted
                )


def scene_file(recordings: Path, scene: str, seconds: int, sensor: Sensor = DAVIS) -> Path:
    """An AEDAT4 file of one of the `SCENES`, with a keyframe a second."""
    path = CACHE / f"{SCENES[scene]}-{sensor.width}x{sensor.height}-{seconds}s.aedat4"
    if not path.exists():
        reader = Aedat4Reader(recordings / f"{SCENES[scene]}.aedat4")
        batches = to_and_fro(tiled(Take.of(reader.sensor, reader), sensor), seconds * SECOND)
        write_aedat4(path, BatchRecording(sensor, lambda: batches))
    return path


def tiled(take: Take, sensor: Sensor) -> Take:
    """Cut down, or repeated side by side, so that each pixel is as busy as before."""
    (height, width), whole = take.sensor.shape, (slice(0, sensor.height), slice(0, sensor.width))
    corners = product(range(0, sensor.height, height), range(0, sensor.width, width))
    copies = (replace(take.events, y=take.events.y + top, x=take.events.x + left) for top, left in corners)
    events = Events.join([copy.inside(whole) for copy in copies])
    rows, columns = np.ix_(np.arange(sensor.height) % height, np.arange(sensor.width) % width)
    frames = tuple(replace(frame, image=frame.image[rows, columns]) for frame in take.frames)
    return Take(sensor, events[events.t.argsort(kind="stable")], frames)


def to_and_fro(take: Take, duration_us: int, keyframe_every_us: int = SECOND) -> Iterator[Batch]:
    """The take forwards and backwards in turn, so that frames and events agree throughout."""
    forwards, whole = take.segment(), TimeRange(take.frames[0].t_us, take.frames[0].t_us + duration_us)
    start_us, length_us = forwards.period.start_us, forwards.period.duration_us
    events, due_us = forwards.events, start_us
    frames = [(frame.t_us - start_us, frame) for frame in take.frames]
    events = replace(events, t=events.t - start_us)
    for lap in count():
        period = TimeRange(start_us + lap * length_us, start_us + (lap + 1) * length_us)
        if not (wanted := period.overlap(whole)):
            return
        keyframes = []
        for (offset_us, frame), (next_us, _) in pairwise(frames):
            if is_due(t_us := period.start_us + offset_us, period.start_us + next_us, due_us):
                keyframes.append(replace(frame, t_us=t_us))
                due_us = t_us + keyframe_every_us
        yield part_of(Batch(period, replace(events, t=events.t + period.start_us), tuple(keyframes)), wanted)
        events = replace(events, t=length_us - 1 - events.t, p=~events.p)[::-1]
        frames = [(length_us - offset_us, frame) for offset_us, frame in reversed(frames)]


def make_archive(data: Path, clips: int) -> Path:
    """A data folder in which `gate` has this many clips from `START_S` on. Returns the first.

    Each is the same 4 s of `sim`.
    """
    frames = islice(evreel.reconstruct_frames("sim", fps=FPS), CLIP_S * FPS)
    video = encode_video((frame.image for frame in frames), FPS)
    with open_store(data) as store:
        extend(store.db, ["gate"], 0, clips * CLIP_S)
    (data / "clips").mkdir()
    for number in range(clips):
        (data / "clips" / f"{number}.mp4").write_bytes(video)
    return data / "clips" / "0.mp4"
