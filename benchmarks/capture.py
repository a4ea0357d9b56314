"""Compares the whole `evreel capture` process with its peers, in CPU time and peak memory.

EVREEL_RECORDINGS=DIR python benchmarks/capture.py [real] [events] [road] [storm]

real:   busy recordings, looped and uncompressed, against dv-processing copying them with Zstandard.
events: the same for road's events, scaled to several sensors and rates.
road:   a minute of road, looped, against x264 veryfast encoding all of its frames.
storm:  a stand-in for a camera, at 20 and 40 million events a second, and with a stall.
"""

import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import click
import numpy as np
from inputs import SCENES, Looped, recordings_option
from meter import PYTHON, Cost, Server, cost_of, needs

from evreel.cli.tables import print_table
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch
from evreel.core.time import SECOND, TimeRange
from evreel.formats.aedat4 import Aedat4Reader, write_aedat4

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.edge import Router

START_US = 1_780_000_000 * SECOND
CASES = [
    (Sensor(240, 180), 2_000, 60),
    (Sensor(346, 260), 300_000, 60),
    (Sensor(640, 480), 3_000_000, 10),
    (Sensor(1280, 720), 20_000_000, 3),
]
"""A sensor, its events a second, and the seconds."""

REAL = "sparklers", "cradle"
"""The busiest of the real recordings."""
REAL_EVENTS = 30_000_000
_COMPARED = "evreel ns", "dv ns", "Times less", "Peak MB"

_COPY = """
import sys, dv_processing as dv
file = dv.io.MonoCameraRecording(sys.argv[1])
compression = getattr(dv.CompressionType, sys.argv[3])
config = dv.io.MonoCameraWriter.EventOnlyConfig("c", file.getEventResolution(), compression)
writer = dv.io.MonoCameraWriter(sys.argv[2], config)
while (events := file.getNextEventBatch()) is not None:
    writer.writeEvents(events)
del writer
"""

# In the driver's place, a file's start is given over and over, sped up by a factor, in packets of the
# length that is asked for. It says how far capture fell behind, since a real driver keeps only 256 packets.
# A second in, it freezes every thread for as long as it is told to.
_STORM = """
try:
    from evreel.core.tuning import tune_numpy_for_capture as tune
except ImportError:  # 0.1.0
    from evreel.numpy_tuning import tune_numpy as tune
tune()
import atexit, ctypes, itertools, runpy, sys, time, types, dv_processing as dv
file = dv.io.MonoCameraRecording(sys.argv.pop(1))
factor, stall_us, packets = int(sys.argv.pop(1)), int(sys.argv.pop(1)), itertools.count()
first_us = file.getTimeRange()[0]
lap = file.getEventsTimeRange(first_us, first_us + 10_000 * factor).numpy().copy()
lap["timestamp"] = (lap["timestamp"] - first_us) // factor
due_us, behind_us, laps, file = None, 0, 1, None
def set_interval(interval):
    global laps
    laps = round(interval.total_seconds() * 100)
def next_packet():
    global due_us, behind_us
    due_us = due_us or time.time_ns() // 1000
    if (late_us := time.time_ns() // 1000 - due_us - 10_000 * laps) < 0:
        return None
    if next(packets) == 100:
        ctypes.PyDLL(None).usleep(stall_us)
    records, behind_us = lap.view("V16")[None].repeat(laps, 0).view(lap.dtype), max(behind_us, late_us)
    for row in records:
        row["timestamp"] += due_us
        due_us += 10_000
    return types.SimpleNamespace(numpy=records.ravel)
atexit.register(lambda: print(f"Behind by {behind_us / 1e6:.2f}", file=sys.stderr))
answers = dict(getSerialNumber="1", getCameraName="storm", getFirmwareVersion=0, isRunning=True)
answers |= dict(getEventResolution=(1280, 720), isFrameStreamAvailable=False)
camera = type("Camera", (), {name: lambda *_, answer=answer: answer for name, answer in answers.items()})()
camera.getNextEventBatch, camera.setTimeInterval = next_packet, set_interval
dv.io.camera.discover = lambda: [types.SimpleNamespace(serialNumber="1")]
dv.io.camera.open = lambda _: camera
runpy.run_module("evreel", run_name="__main__")
"""


def capture(*options: object, python: tuple[object, ...] = ("-m", "evreel")) -> Cost:
    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch, "data"), "--workers=0") as server:
        where = "--camera", "bench", "--server", server.endpoint, "--spool", Path(scratch, "spool")
        return cost_of(PYTHON, *python, "capture", *where, *options)


@contextmanager
def uncompressed(loop: Looped) -> Iterator[Path]:
    """Give a temporary file of up to a gigabyte, as dv-processing writes it."""
    with tempfile.TemporaryDirectory() as scratch:
        # dv-processing takes events from Python only one by one, so they go through a file.
        write_aedat4(packed := Path(scratch, "packed.aedat4"), loop)
        cost_of(sys.executable, "-c", _COPY, packed, plain := Path(scratch, "plain.aedat4"), "NONE")
        yield plain


def looped(sensor: Sensor, lap: Events, lap_us: int, seconds: float) -> Looped:
    events = replace(lap, t=lap.t - lap.t[0] + START_US)
    return Looped(sensor, [Batch(TimeRange(START_US, START_US + lap_us), events)], seconds)


def events_of(path: Path) -> tuple[Sensor, Events]:
    return (reader := Aedat4Reader(path)).sensor, Events.join([batch.events for batch in reader])


def scaled(recordings: Path, sensor: Sensor, rate: int, seconds: float) -> Looped:
    """road's events, scaled to the sensor and the rate, and looped."""
    own, lap = events_of(recordings / "road.aedat4")
    rng, lap_us = np.random.default_rng(0), len(lap) * SECOND // rate
    x = ((lap.x + rng.random(len(lap))) * sensor.width / own.width).astype(int)
    y = ((lap.y + rng.random(len(lap))) * sensor.height / own.height).astype(int)
    t = (lap.t - lap.t[0]) * lap_us // (lap.t[-1] - lap.t[0] + 1)
    return looped(sensor, Events.of(t, x, y, lap.p), lap_us, seconds)


def compare(loop: Looped, total: float, rounds: int = 1) -> tuple[str, ...]:
    """The two take turns, and each one's least counts."""
    with uncompressed(loop) as path:
        copy = sys.executable, "-c", _COPY, path, path.with_name("copy.aedat4"), "ZSTD"
        pairs = [(capture("--source", path), cost_of(*copy)) for _ in range(rounds)]
    ours, theirs = (min(costs, key=attrgetter("cpu_s")) for costs in zip(*pairs, strict=True))
    each_ns = (f"{1e9 * cost.cpu_s / total:,.0f}" for cost in (ours, theirs))
    return *each_ns, f"{theirs.cpu_s / ours.cpu_s:.2f}", f"{ours.peak_mb:.0f}"


def real(recordings: Path, scale: float) -> None:
    rows, total = [], round(scale * REAL_EVENTS)
    found = list(filter(Path.exists, (recordings / f"{name}.aedat4" for name in REAL)))
    for source in found or [recordings / f"{SCENES['busy']}.aedat4"]:
        sensor, lap = events_of(source)
        lap_us = int(lap.t[-1] - lap.t[0]) + 1
        loop = looped(sensor, lap, lap_us, total / len(lap) * lap_us / SECOND)
        rows.append((source.stem, sensor, f"{len(lap) * SECOND // lap_us:,}", *compare(loop, total, 3)))
    click.echo(f"CPU for each of {total:,} events, start-up included. The goal is 5 times less.")
    print_table(("Recording", "Sensor", "Events/s", *_COMPARED), rows)


def events(recordings: Path, scale: float) -> None:
    rows = []
    for sensor, rate, seconds in CASES:
        found = compare(scaled(recordings, sensor, rate, scale * seconds), rate * scale * seconds)
        rows.append((sensor, f"{rate:,}", f"{scale * seconds:g}", *found))
    click.echo("CPU for each event, start-up included.")
    print_table(("Sensor", "Events/s", "Seconds", *_COMPARED), rows)


def road(recordings: Path, scale: float, realtime: bool) -> None:
    needs("ffmpeg")
    reader = Aedat4Reader(recordings / "road.aedat4")
    loop = Looped(reader.sensor, list(reader), 60 * scale)
    frames = [frame for batch in loop for frame in batch.keyframes]
    with tempfile.NamedTemporaryFile() as raw:
        raw.writelines(frame.image.tobytes() for frame in frames)
        raw.flush()
        form = "gray" if frames[0].image.ndim == 2 else "rgb24"
        command = f"ffmpeg -v error -f rawvideo -pix_fmt {form} -s {loop.sensor.width}x{loop.sensor.height}"
        command += f" -r {len(frames) / loop.seconds}" + " -re" * realtime
        output = "-c:v libx264 -preset veryfast -crf 23 -pix_fmt yuv420p -threads 1 -f null -"
        theirs = cost_of(*command.split(), "-i", raw.name, *output.split())
    with tempfile.TemporaryDirectory() as scratch:
        write_aedat4(path := Path(scratch, "road.aedat4"), loop)
        ours = capture("--source", path, "--keyframe-every", "1s", *["--realtime"] * realtime)
    click.echo(f"{loop.seconds:g} s of road. The goal is half of x264's CPU, in under 150 MB.")
    row = (
        f"{ours.cpu_s:.2f}",
        f"{theirs.cpu_s:.2f}",
        f"{ours.cpu_s / theirs.cpu_s:.2f}",
        f"{ours.peak_mb:.0f}",
    )
    print_table(("evreel CPU s", "x264 CPU s", "Share", "Peak MB"), [row])


def storm(recordings: Path, scale: float) -> None:
    """The server would be another machine's, so it has a stand-in too, which only acknowledges."""
    sensor, rate, _ = CASES[-1]
    loop, rows, duration_s = scaled(recordings, sensor, rate, 0.05), [], max(5 * scale, 2)
    for factor, stall_us in (1, 0), (2, 0), (2, SECOND // 2):
        with uncompressed(loop) as path, Router() as server:
            where = "--camera=bench", f"--server={server.address}", f"--spool={path.parent}/spool"
            stand_in = PYTHON, "-c", _STORM, path, factor, stall_us
            cost = cost_of(*stand_in, "capture", *where, f"--duration={duration_s:g}s")
        counts = re.findall(r"Captured (\S+) events.* (\S+) dropped", cost.log)[0]
        behind_s = re.findall(r"Behind by (\S+)", cost.log)[0]
        used = f"{cost.cpu_s / duration_s:.2f}", f"{cost.peak_mb:.0f}"
        rows.append((f"{factor * rate:,}", f"{stall_us / SECOND:g}", *counts, behind_s, *used))
    click.echo(f"A live {sensor}. The goal is 40 million events a second, with none dropped.")
    print_table(("About events/s", "Stall, s", "Kept", "Dropped", "Most behind, s", "Cores", "Peak MB"), rows)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("parts", type=click.Choice(["real", "events", "road", "storm"]), nargs=-1)
@recordings_option
@click.option("--scale", type=click.FloatRange(min=0.01), default=1.0, help="Multiplies each input's length.")
@click.option("--realtime", is_flag=True, help="Play road at its own speed to both, which takes two minutes.")
def main(parts: tuple[str, ...], recordings: Path, scale: float, realtime: bool) -> None:
    if not parts or "real" in parts:
        real(recordings, scale)
    if not parts or "events" in parts:
        events(recordings, scale)
    if not parts or "storm" in parts:
        storm(recordings, scale)
    if not parts or "road" in parts:
        road(recordings, scale, realtime)


if __name__ == "__main__":
    main()
