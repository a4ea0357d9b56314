"""Times listing and fetching a range over HTTP, beside MediaMTX's playback server, on loopback.

python benchmarks/playback.py [--mediamtx PROGRAM] [--minutes 60]

MediaMTX is on conda-forge. It records one of evreel's clips as its own file, which is then repeated, so
that both servers hold the same video in as many files.
Every fetch is of a new range, and starts inside a clip.
"""

import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import click
from inputs import CLIP_S, FPS, START_S, make_archive
from meter import Server, median_s, needs

from evreel.cli.tables import print_table
from evreel.formats.video import frame_extent


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def iso(t_s: int) -> str:
    return datetime.fromtimestamp(t_s, UTC).isoformat()


@contextmanager
def mediamtx(program: str, folder: Path, clip: Path, clips: int) -> Iterator[str]:
    """Yields the address of a playback server whose path `gate` has this many copies of the clip."""
    playback, rtsp = free_address(), free_address()
    recording = {"record": True, "recordPath": f"{folder}/%path/%s-%f", "recordDeleteAfter": "0s"}
    config = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
        "logLevel": "error",
        "playback": True,
        "playbackAddress": playback,
        "rtspAddress": rtsp,
        "rtspTransports": ["tcp"],
        "paths": {"gate": recording | {"recordSegmentDuration": f"{CLIP_S}s"}},
    }
    folder.mkdir()
    (folder / "config.yml").write_text(json.dumps(config))
    with subprocess.Popen([program, folder / "config.yml"], cwd=folder) as process:
        try:
            time.sleep(1)
            source = "-re", "-stream_loop", "1", "-i", clip
            sink = "-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", f"rtsp://{rtsp}/gate"
            subprocess.run(["ffmpeg", "-v", "error", *source, *sink], check=True)
            time.sleep(1)
            repeat_first_segment(folder / "gate", clips)
            yield f"http://{playback}"
        finally:
            process.terminate()


def repeat_first_segment(folder: Path, clips: int) -> None:
    recorded = sorted(folder.iterdir())
    segment = recorded[0].read_bytes()
    for path in recorded:
        path.unlink()
    # Without its own box, which numbers the segments, MediaMTX joins them by their times.
    for number in range(clips):
        (folder / f"{START_S + number * CLIP_S}-000000.mp4").write_bytes(segment.replace(b"mtxi", b"free", 1))


def get(url: str, parameters: dict[str, object]) -> bytes:
    with urlopen(f"{url}?{urlencode(parameters)}") as response:
        return response.read()


def compare(ours: str, theirs: str, length_s: int) -> list[list[str]]:
    starts = count(START_S + 1, CLIP_S)

    def list_ours() -> bytes:
        return get(f"{ours}/api/footage", {"camera": "gate", "from": START_S, "to": START_S + length_s})

    def list_theirs() -> bytes:
        return get(f"{theirs}/list", {"path": "gate", "start": iso(START_S), "end": iso(START_S + length_s)})

    def fetch_ours() -> bytes:
        start_s = next(starts)
        return get(f"{ours}/api/clip.mp4", {"camera": "gate", "from": start_s, "to": start_s + length_s})

    def fetch_theirs() -> bytes:
        wanted = {"path": "gate", "start": iso(next(starts)), "duration": length_s, "format": "mp4"}
        return get(f"{theirs}/get", wanted)

    assert len(json.loads(list_ours())) == len(json.loads(list_theirs())) == 1
    assert all(frame_extent(fetch())[0] >= 0.98 * length_s * FPS for fetch in (fetch_ours, fetch_theirs))
    rows = []
    for name, works, repeat in (
        ("List", (list_ours, list_theirs), 21),
        ("Fetch", (fetch_ours, fetch_theirs), 5),
    ):
        ours_s, theirs_s = (median_s(work, repeat) for work in works)
        times = (f"{1000 * spent_s:,.1f}" for spent_s in (ours_s, theirs_s))
        rows.append([f"{name} {length_s:,} s", *times, f"{theirs_s / ours_s:.2f}"])
    return rows


@click.command(help=__doc__)
@click.option("--mediamtx", "program", envvar="MEDIAMTX", default="mediamtx", help="The program.")
@click.option("--minutes", type=click.IntRange(11, 60), default=60, help="The longest range.")
def main(program: str, minutes: int) -> None:
    needs(program)
    needs("ffmpeg")
    clips = 60 * minutes // CLIP_S + 20
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        clip = make_archive(folder / "data", clips)
        with (
            Server(folder / "data", "--workers=0") as server,
            mediamtx(program, folder / "mediamtx", clip, clips) as peer,
        ):
            rows = [
                row for length_s in (10, 600, 60 * minutes) for row in compare(server.url, peer, length_s)
            ]
    click.echo(f"Median ms, over {clips} files. The goals are 2 times faster to list, and 1 to fetch.")
    print_table(
        ["Request", "evreel", "MediaMTX", "Times faster"], sorted(rows, key=lambda row: row[0][0] == "F")
    )


if __name__ == "__main__":
    main()
