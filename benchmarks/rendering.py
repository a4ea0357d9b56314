"""Measures a whole server, from the socket to the clips, with its default engine and workers.

\b
empty:  a scene with only noise, beside x264 veryfast on one thread encoding all its frames.
many:   32 live cameras, in each of which cars pass for a twentieth of the time.
busy:   a hand-held camera's backlog.
memory: one worker on a busy 1280 × 720 backlog, at 10 frames a second to save time.
"""

import os
import sqlite3
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import av
import click
import zmq
from inputs import DAVIS, FPS, packed, scene_take, to_and_fro
from meter import Server, peak_mb, run_parts

from evreel.capture.sources.source import part_of
from evreel.cli.tables import print_table
from evreel.core.colour import as_rgb
from evreel.core.events import Sensor
from evreel.core.recording import Batch
from evreel.core.time import SECOND, TimeRange
from evreel.train.data.take import Take
from evreel.transport.chunk import Chunk
from evreel.transport.envelope import seal
from evreel.transport.protocol import Ack, parse_reply

CAMERAS, ROUND_S = 32, 40
WINDOW = 4
CLIPS = "SELECT name, start_us, end_us, bytes FROM clips JOIN cameras ON cameras.id = camera_id"


@dataclass(frozen=True)
class Outcome:
    """`worst_wait_s` is from a clip's first event until it is in the index, if the cameras are live."""

    footage_s: float
    wall_s: float
    cpu_s: float
    video_bytes: int
    worst_wait_s: float


def feed(server: Server, runs: list[list[Chunk]], *, is_live: bool = False) -> Outcome:
    """Send each camera's chunks, as they fall due or as a backlog, and wait until all are rendered."""
    starts_us = {run[0].run.camera: run[0].period.start_us for run in runs}
    left_us = footage_us = sum(chunk.period.duration_us for run in runs for chunk in run)
    clips: dict[tuple[str, int], tuple[float, int]] = {}
    with zmq.Context() as context, ExitStack() as stack:
        # Asking the server would add to its CPU time.
        index = stack.enter_context(closing(sqlite3.connect(server.data / "index.sqlite")))
        queues, poller = {}, zmq.Poller()
        for run in runs:
            poller.register(socket := stack.enter_context(context.socket(zmq.DEALER)), zmq.POLLIN)
            socket.connect(server.endpoint)
            due = ((each.period.end_us - run[0].period.start_us) / SECOND * is_live for each in run)
            queues[socket] = deque(zip(due, map(seal, run), strict=True))
        room, cpu_before_s, began_s = dict.fromkeys(queues, WINDOW), server.cpu_s(), time.monotonic()
        while left_us > 0 and not server.has_finished():
            now_s = time.monotonic() - began_s
            for socket, queue in queues.items():
                while queue and room[socket] and queue[0][0] <= now_s:
                    socket.send_multipart([b"", queue.popleft()[1]])
                    room[socket] -= 1
            for socket, _ in (replies := poller.poll(100)):
                assert parse_reply(socket.recv_multipart()[1]) == Ack()
                room[socket] += 1
            for camera, start_us, end_us, size in () if replies else index.execute(CLIPS):
                if camera in starts_us and (camera, start_us) not in clips:
                    clips[camera, start_us] = now_s - (start_us - starts_us[camera]) / SECOND, size
                    left_us -= end_us - start_us
    waits_s, sizes = zip(*clips.values(), strict=True)
    return Outcome(footage_us / SECOND, now_s, server.cpu_s() - cpu_before_s, sum(sizes), max(waits_s))


@contextmanager
def warm_server(*options: str, workers: int = min(2, os.cpu_count() or 1)) -> Iterator[Server]:
    """A server whose workers have loaded, and have each rendered a clip or two."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        Server(Path(scratch, "data"), f"--workers={workers}", *options) as server,
    ):
        server.wait_for(lambda: len(server.workers()) == workers)
        feed(server, [played(scene_take("empty"), 3, f"warm-up {n}") for n in range(2 * workers)])
        yield server


def played(take: Take, seconds: int, camera: str = "bench") -> list[Chunk]:
    return packed(to_and_fro(take, seconds * SECOND), take.sensor, camera)


def x264_cores(take: Take) -> float:
    codec = av.CodecContext.create("libx264", "w")
    codec.height, codec.width = take.sensor.shape
    codec.pix_fmt, codec.framerate, codec.thread_count = "yuv420p", FPS, 1
    codec.options = {"preset": "veryfast"}
    images = (frame.image for batch in to_and_fro(take, 20 * SECOND, 0) for frame in batch.keyframes)
    frames = [av.VideoFrame.from_ndarray(as_rgb(image)).reformat(format="yuv420p") for image in images]
    began_s = time.process_time()
    for frame in *frames, None:
        codec.encode(frame)
    return (time.process_time() - began_s) / len(frames) * FPS


def empty() -> None:
    take = scene_take("empty")
    with warm_server() as server:
        outcomes = {
            "One live camera, 30 s": feed(server, [played(take, 30, "live")], is_live=True),
            "A backlog of 120 s": feed(server, [played(take, 120)]),
        }
    peer, rows = x264_cores(take), []
    for name, each in outcomes.items():
        cores, gb_a_day = each.cpu_s / each.footage_s, each.video_bytes / each.footage_s * 86_400 / 1e9
        rows.append([name, f"{cores:.2%}", f"{peer:.2%}", f"{cores / peer:.2f}", f"{gb_a_day:.2f}"])
    print_table([f"Empty, {DAVIS}", "Of a core", "x264", "Times x264 (goal 0.25)", "GB a day (0.5)"], rows)


def now_and_then(quiet: list[Batch], road: Take, number: int) -> Iterator[Batch]:
    """Yield a round of the empty road, on which cars pass at a time that is this camera's own."""
    start_us, length_us = quiet[0].period.start_us, ROUND_S * SECOND // 20
    cars_us = start_us + number * (ROUND_S - 3) // CAMERAS * SECOND + SECOND // 2
    (cars,) = to_and_fro(road, length_us)
    shift_us, cars_period = cars_us - start_us, TimeRange(cars_us, cars_us + length_us)
    keyframes = [
        replace(min(road.frames, key=lambda frame: abs(frame.t_us + shift_us - due.t_us)), t_us=due.t_us)
        for batch in quiet
        for due in batch.keyframes
        if due.t_us in cars_period
    ]

    def quiet_in(period: TimeRange) -> Iterator[Batch]:
        return (part_of(batch, part) for batch in quiet if (part := batch.period.overlap(period)))

    yield from quiet_in(TimeRange(start_us, cars_us))
    yield Batch(cars_period, replace(cars.events, t=cars.events.t + shift_us), tuple(keyframes))
    yield from quiet_in(TimeRange(cars_period.end_us, quiet[-1].period.end_us))


def many() -> None:
    quiet, road = list(to_and_fro(scene_take("empty"), ROUND_S * SECOND)), scene_take("mostly still")
    runs = [packed(now_and_then(quiet, road, n), DAVIS, f"camera {n}") for n in range(CAMERAS)]
    with warm_server() as server:
        outcome = feed(server, runs, is_live=True)
    cores, behind_s = outcome.cpu_s / ROUND_S, outcome.wall_s - ROUND_S
    figures = f"{cores:.2f}", f"{2 * CAMERAS / cores:.0f}", f"{outcome.worst_wait_s:.1f}", f"{behind_s:.1f}"
    headings = (
        "Cores used",
        "Cameras to fill two (goal 32)",
        "Worst wait for a clip, s",
        "Behind at the end, s",
    )
    print_table(["Live cameras", *headings], [[f"{CAMERAS} × {ROUND_S} s, {DAVIS}", *figures]])


def busy() -> None:
    with warm_server() as server:
        outcome = feed(server, [played(scene_take("busy"), 16)])
    figures = outcome.footage_s * FPS / outcome.wall_s, outcome.cpu_s / outcome.footage_s
    print_table(
        ["Backlog", "Frames a second", "Cores to keep up"],
        [[f"16 s, busy, {DAVIS}", *(f"{figure:.1f}" for figure in figures)]],
    )


def memory() -> None:
    with warm_server("--fps=10", workers=1) as server:
        feed(server, [played(scene_take("busy", sensor := Sensor(1280, 720)), 5)])
        click.echo(f"A worker at {sensor}, busy, peaks at {peak_mb(*server.workers()):.0f} MB (goal 700).")


if __name__ == "__main__":
    run_parts(__doc__, empty, many, busy, memory)
