"""Times durable ingest from many cameras, beside writing and syncing the same bytes.

EVREEL_RECORDINGS=DIR python benchmarks/ingest.py [one] [still] [busy] [large]

Each camera empties a backlog with an edge's window, to a server that only stores. The peer appends each
chunk to its camera's file and syncs it, which is the least that could acknowledge it. The server
then goes on to examine the chunks. Under `taskset -c 0` it has one core for that.
"""

import os
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import click
import psutil
import zmq
from inputs import DAVIS, packed, recordings_option, scene_file
from meter import Server, median_s, peak_mb

from evreel.capture.sources.file import FileSource
from evreel.cli.tables import print_table
from evreel.core.events import Sensor
from evreel.store.archive import Archive
from evreel.store.index import unexamined
from evreel.transport.chunk import Chunk
from evreel.transport.envelope import seal
from evreel.transport.protocol import Ack, parse_reply
from evreel.transport.sender import WINDOW_BYTES, WINDOW_CHUNKS

CASES = {
    "one": ("mostly still", DAVIS, 60, 1),
    "still": ("mostly still", DAVIS, 60, 32),
    "busy": ("busy", DAVIS, 20, 32),
    "large": ("busy", Sensor(1280, 720), 4, 8),
}
"""A scene, its sensor, its seconds, and the number of cameras."""


def deliver(endpoint: str, backlogs: list[list[bytes]]) -> float:
    """Returns the share of its backlog that the slowest camera had delivered when the fastest was done."""
    window = min(WINDOW_CHUNKS, -(-WINDOW_BYTES // max(map(len, backlogs[0]))))
    with zmq.Context() as context, ExitStack() as stack:
        sockets = {stack.enter_context(context.socket(zmq.DEALER)): backlog for backlog in backlogs}
        poller, stored, total = zmq.Poller(), dict.fromkeys(sockets, 0), len(backlogs[0])
        for socket, backlog in sockets.items():
            socket.connect(endpoint)
            poller.register(socket, zmq.POLLIN)
            for message in backlog[:window]:
                socket.send_multipart([b"", message], copy=False)
        slowest = None
        while min(stored.values()) < total:
            for socket, _ in poller.poll():
                assert parse_reply(socket.recv_multipart()[1]) == Ack()
                if (number := stored[socket] + window) < total:
                    socket.send_multipart([b"", sockets[socket][number]], copy=False)
                stored[socket] += 1
            if slowest is None and total in stored.values():
                slowest = min(stored.values()) / total
        return slowest


def write_and_sync(folder: Path, backlogs: list[list[bytes]]) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch, ExitStack() as stack:
        files = [stack.enter_context(Path(scratch, str(n)).open("wb", 0)) for n in range(len(backlogs))]
        for messages in zip(*backlogs, strict=True):
            for file, message in zip(files, messages, strict=True):
                file.write(message)
                os.fsync(file.fileno())


def is_examined(server: Server) -> bool:
    """An install without examiners has decoded each chunk before it acknowledges it."""
    with Archive(server.data).snapshot() as db:
        has_examiners = db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'unexamined'").fetchone()
        return not (has_examiners and unexamined.backlogs(db, 1))


def measure(chunks: list[Chunk], cameras: int) -> list[str]:
    runs = (replace(chunks[0].run, camera=f"camera {n}", id=f"{n:032x}") for n in range(cameras))
    backlogs = [[seal(replace(chunk, run=run)) for chunk in chunks] for run in runs]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with Server(folder / "data", "--workers=0") as server:
            cpu_before_s, started = server.cpu_s(), time.perf_counter()
            slowest = deliver(server.endpoint, backlogs)
            stored_s = time.perf_counter() - started
            server.wait_for(lambda: is_examined(server))
            examined_s, cpu_s = time.perf_counter() - started, server.cpu_s() - cpu_before_s
            process = psutil.Process(server.process.pid)
            memory_mb = sum(peak_mb(each.pid) for each in (process, *process.children()))
        theirs_s = median_s(lambda: write_and_sync(folder, backlogs), 3)
    return [
        f"{cameras * sum(map(len, backlogs[0])) / 1e6:.0f}",
        *(f"{spent_s:.2f}" for spent_s in (stored_s, theirs_s)),
        f"{stored_s / theirs_s:.1f}",
        *(f"{spent_s:.1f}" for spent_s in (examined_s, cpu_s)),
        f"{memory_mb:.0f}",
        f"{slowest:.0%}",
    ]


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
@recordings_option
def main(names: tuple[str, ...], recordings: Path) -> None:
    rows = []
    for scene, sensor, seconds, cameras in map(CASES.get, names or CASES):
        chunks = packed(FileSource(scene_file(recordings, scene, seconds, sensor)), sensor)
        rows.append([f"{cameras} × {seconds} s, {scene}, {sensor}", *measure(chunks, cameras)])
    click.echo("The goal is 2.5 times the peer. Slowest is its share when the fastest camera is done.")
    headings = "Cameras", "MB", "Stored s", "Peer s", "Times", "Examined s", "CPU s", "Peak MB", "Slowest"
    print_table(headings, rows)


if __name__ == "__main__":
    main()
