"""Finds or makes the benchmarks' inputs. Those that are slow to make are kept in build/benchmarks/."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import count, islice, pairwise, product
from pathlib import Path
from uuid import uuid4

import click
import numpy as np
import street

import evreel
from evreel.capture.chunker import Chunker
from evreel.capture.sources.keyframes import is_due
from evreel.capture.sources.source import part_of
from evreel.core.colour import quantise
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, BatchRecording, size_of
from evreel.core.time import MILLISECOND, SECOND, TimeRange
from evreel.formats.aedat4 import Aedat4Reader, write_aedat4
from evreel.formats.video import encode_video, write_video
from evreel.store.writer import open_store
from evreel.train.data.take import Take
from evreel.transport.chunk import Chunk, Run
from evreel.transport.codec import pack

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.long_archive import CLIP_S, START_S, extend

__all__ = ["CLIP_S", "START_S", "extend"]

CACHE = Path(__file__).parents[1] / "build" / "benchmarks"
FPS = 30
DAVIS = Sensor(346, 260)
SCENES = {"busy": "sim-building", "mostly still": "road"}
_DEBIAN_SAMPLES = Path("/usr/share/doc/opencv-doc/examples/data")
_EMPTY_CORNER = slice(0, 104), slice(0, 160)
"""Nothing moves in this part of road."""
_HOT_PIXELS, _HOT_HZ = 20, 100


@cache
def recordings() -> Path:
    """The folder that EVREEL_RECORDINGS names, or else simulated stand-ins for the `SCENES`."""
    if named := os.environ.get("EVREEL_RECORDINGS"):
        return Path(named)
    click.echo("EVREEL_RECORDINGS is not set, so the scenes are simulated stand-ins.")
    folder = CACHE / "stand-ins"
    road = _simulate("sim", folder / "road.aedat4", "--fps=25", "--duration=2.4s", "--grey", "--noise=1.7")
    if not (pan := folder / "pan.mp4").exists():
        picture = take_of(road).frames[0].image
        write_video(pan, (np.roll(picture, (n, 3 * n), (0, 1)) for n in range(33)), FPS)
    _simulate(pan, folder / "sim-building.aedat4")
    return folder


recordings_option = click.option(
    "--recordings", type=click.Path(exists=True, path_type=Path), default=recordings, hidden=True
)


@cache
def vtest() -> Path:
    """OpenCV's video of people who cross a square: near the recordings, or Debian's, or else a stand-in."""
    places = [recordings(), *sorted(recordings().parent.glob("*/")), _DEBIAN_SAMPLES]
    if found := next(filter(os.path.exists, (place / "vtest.avi" for place in places)), None):
        return found
    click.echo("vtest.avi is not among the recordings or in opencv-doc, so a drawn street stands in.")
    return drawn_street()


def drawn_street() -> Path:
    if not (video := CACHE / "street.mp4").exists():
        write_video(video, street.frames(FPS), FPS)
    return video


def simulated(video: Path, size: str, seconds: int) -> Path:
    """An AEDAT4 file of the video's first seconds, with all its frames."""
    path = CACHE / f"{video.stem}-{size}-{seconds}s.aedat4"
    return _simulate(video, path, f"--size={size}", f"--duration={seconds}s")


def _simulate(video: Path | str, path: Path, *options: str) -> Path:
    if not path.exists():
        subprocess.run([sys.executable, "-m", "evreel", "simulate", video, "-o", path, *options], check=True)
    return path


def take_of(path: Path) -> Take:
    reader = Aedat4Reader(path)
    return Take.of(reader.sensor, reader)


def scene_take(scene: str, sensor: Sensor = DAVIS) -> Take:
    """One of the `SCENES`, or `empty`."""
    if scene == "empty":
        return tiled(emptied(scene_take("mostly still")), sensor)
    return tiled(take_of(recordings() / f"{SCENES[scene]}.aedat4"), sensor)


def emptied(road: Take) -> Take:
    """The road's first frame, with the real noise of its empty corner all over it, and some hot pixels."""
    frames = tuple(replace(frame, image=frame.image[_EMPTY_CORNER]) for frame in road.frames)
    noise = tiled(Take(size_of(frames[0].image), road.events.inside(_EMPTY_CORNER), frames), road.sensor)
    picture = road.frames[0].image.astype(int) - noise.frames[0].image
    frames = tuple(replace(each, image=quantise(picture + each.image)) for each in noise.frames)
    rng, period = np.random.default_rng(0), road.segment().period
    t = rng.integers(period.start_us, period.end_us, _HOT_PIXELS * _HOT_HZ * period.duration_us // SECOND)
    y, x = rng.choice(rng.integers(road.sensor.shape, size=(_HOT_PIXELS, 2)), len(t)).T
    return Take(road.sensor, Events.join([noise.events, Events.of(t, x, y, t > 0)]).in_time_order(), frames)


def packed(batches: Iterable[Batch], sensor: Sensor, camera: str = "bench") -> list[Chunk]:
    """The whole of a run, as capture would send it."""
    run, chunker = Run(camera, uuid4().hex, "bench", sensor, True, "recorded", MILLISECOND), None
    chunks: list[Chunk] = []
    for batch in batches:
        chunker = chunker or Chunker(sensor, run.bin_us, batch.period.start_us)
        for piece in chunker.add(batch):
            chunks.append(pack(run, len(chunks), piece))
    return [*chunks, replace(pack(run, len(chunks), chunker.finish()), end="the recording ended")]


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
    path = CACHE / recordings.name / f"{SCENES[scene]}-{sensor.width}x{sensor.height}-{seconds}s.aedat4"
    if not path.exists():
        batches = to_and_fro(tiled(take_of(recordings / f"{SCENES[scene]}.aedat4"), sensor), seconds * SECOND)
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
