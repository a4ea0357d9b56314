"""Counts the episodes found in scripted footage, and times the review of a night.

    python benchmarks/episodes.py find [--minutes 60]     needs EVREEL_RECORDINGS
    python benchmarks/episodes.py night

`find` scripts 346 × 260 footage. Its noise is the real `road` recording's, with spells of far more.
Its flicker is the real `flicker` recording, looped, and simulated lamps. Things that move are simulated or
from `road`, and changes of light are simulated.
"""

import itertools
import os
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import numpy as np
from inputs import CLIP_S, START_S, make_archive
from meter import EVREEL, cost_of, median_s

from evreel.capture.chunker import Chunker
from evreel.core.events import Events, Sensor
from evreel.core.ranges import ALL_TIME
from evreel.core.time import SECOND, TimeRange
from evreel.footage.client import Client
from evreel.formats.opening import open_recording
from evreel.formats.video import video_info
from evreel.server.episodes.tracker import Tracker
from evreel.server.subprocesses import ServerSubprocess
from evreel.store.episodes import Episode, Part, episodes_in, keep
from evreel.store.files.zones import Box
from evreel.store.writer import open_store
from evreel.transport.chunk import Run
from evreel.transport.codec import pack

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.examining import feed
from support.scripted import batches, crossing, flicker, light_change
from support.scripted import noise as simulated_noise

SENSOR = Sensor(346, 260)


@click.group()
def main() -> None:
    pass


def _recorded(name: str) -> Events:
    path = Path(os.environ["EVREEL_RECORDINGS"], f"{name}.aedat4")
    events = Events.join([batch.events for batch in open_recording(path)])
    return Events(events.t - events.t[0], events.x, events.y, events.p)


def _noise_of(events: Events) -> Events:
    """Return the events that have few others near them in place and time, and those of hot pixels."""
    cells = (events.t // 100_000 * 64 + events.y // 8) * 64 + events.x // 8
    addresses = events.addresses(SENSOR)
    return events[(np.bincount(cells)[cells] <= 3) | (np.bincount(addresses)[addresses] > 60)]


@main.command()
@click.option("--minutes", default=60)
@click.option("--seed", default=1)
def find(minutes: int, seed: int) -> None:
    random, road = np.random.default_rng(seed), _recorded("road")
    things = [
        road,
        crossing(SENSOR, 2, 100, 25),
        crossing(SENSOR, 2, 40, 6, row=0.2),
        crossing(SENSOR, 3, 5, 15),
        crossing(SENSOR, 2, 60, 20, level=95),
        crossing(SENSOR, 0.6, 500, 15, level=240),
    ]
    lights = [
        light_change(SENSOR, *how)
        for how in ((3, 0.05), (0.3, 0.05), (0.5, 3), (4, 0.5, True), (0.2, 0.05, True))
    ]
    lamps, room, noise = flicker(SENSOR, 0.5, 0.25), _recorded("flicker"), _noise_of(road)
    dark = simulated_noise(SENSOR, 4, hz=1)
    print(f"Noise: {len(noise) / road.t[-1] * SECOND:,.0f} events a second")
    run, truths = Run("gate", "0" * 32, "script", SENSOR, False, "recorded", 1000), []
    with tempfile.TemporaryDirectory() as scratch, open_store(Path(scratch)) as store:
        tracker = Tracker(store, lambda *_: None)
        chunker, sequence = Chunker(SENSOR, run.bin_us, START_S * SECOND), itertools.count()
        for minute in range(minutes):
            start_us, count = (START_S + 60 * minute) * SECOND, round(len(noise) * 60 * SECOND / road.t[-1])
            drawn = noise[random.integers(0, len(noise), count)]
            script = [(0, Events(np.sort(random.integers(0, 60 * SECOND, count)), drawn.x, drawn.y, drawn.p))]
            script.append((at := random.uniform(5, 10), thing := things[minute % len(things)]))
            truths.append(TimeRange(first_us := start_us + round(at * SECOND), first_us + int(thing.t[-1])))
            script += [
                (second + random.random(), lights[random.integers(len(lights))]) for second in (20, 26, 32)
            ]
            if minute % 7 == 0:
                script += [(second, dark) for second in (at - 1, 24)]
            # One time in five, the flicker falls on the thing that moves.
            at = random.uniform(40, 50) if minute % 5 else at - 0.2
            loop, step_s = (room.during(TimeRange(0, 120_000)), 0.12) if minute % 2 else (lamps, 0.5)
            script += [(at + turn * step_s, loop) for turn in range(round(2 / step_s))]
            scripted = (replace(batch, keyframes=()) for batch in batches(script, 60, start_us, SENSOR))
            pieces = (piece for batch in scripted for piece in chunker.add(batch, is_urgent=True))
            feed(store, tracker, [pack(run, next(sequence), piece) for piece in pieces], start_us)
        found = [episode.period for episode in episodes_in(store.folder, "gate", ALL_TIME)]
    missed = [minute for minute, truth in enumerate(truths) if not any(map(truth.overlap, found))]
    false = [each.start_us / SECOND - START_S for each in found if not any(map(each.overlap, truths))]
    print(f"Cut as a live camera's would be, into {next(sequence):,} chunks")
    print(
        f"{len(truths)} scripted, {len(found)} found. Missed in minutes {missed}. False at seconds {false}."
    )


@main.command()
def night() -> None:
    """Eight hours, with 50 episodes of 10 s."""
    with tempfile.TemporaryDirectory() as scratch:
        data, out = Path(scratch, "data"), Path(scratch, "night.mp4")
        make_archive(data, 8 * 3600 // CLIP_S)
        with open_store(data) as store:
            for start_s in range(START_S + 100, START_S + 8 * 3600, 576):
                period = TimeRange(start_s * SECOND, (start_s + 10) * SECOND)
                (run,) = store.archive.runs("gate", period)
                part = Part(run.id, period, period.start_us, 0.1, Box(0, 0, 1, 1))
                episode = Episode(f"{period.start_us}-0", (part,))
                keep(store.db, store.folder, "gate", episode)
        with ServerSubprocess(Path(scratch, "serve.log"), data, "--workers=0") as server:
            ask = partial(
                Client(server.url, None).get, "episodes", **{"from": START_S, "to": START_S + 8 * 3600}
            )
            print(f"Listed {len(ask())} episodes over HTTP in {1000 * median_s(ask, 9):.0f} ms")
        cost = cost_of(*EVREEL, "export", f"--data={data}", "--active", "-o", out)
        size = f"{video_info(out).frames:,} frames, {out.stat().st_size / 1e6:.0f} MB"
        print(f"Exported {size} in {cost.wall_s:.1f} s, with {cost.cpu_s:.1f} s of CPU")


if __name__ == "__main__":
    main()
