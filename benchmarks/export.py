"""Times the export of stored clips beside FFmpeg encoding the same video again, with the clips' own settings.

    python benchmarks/export.py [--minutes 10]

Each clip is the same 4 s of `sim`. The range starts inside a clip, so its first frames are encoded.
"""

import subprocess
import tempfile
import timeit
from pathlib import Path

import click
from inputs import CLIP_S, FPS, START_S, make_archive
from meter import EVREEL, Server, median_s, needs

import evreel
from evreel.cli.tables import print_table
from evreel.footage.client import Client
from evreel.formats.video import video_info


@click.command()
@click.option("--minutes", type=click.IntRange(1, 60), default=10)
def main(minutes: int) -> None:
    needs("ffmpeg")
    start_s = START_S + 1
    end_s = start_s + 60 * minutes
    with tempfile.TemporaryDirectory() as scratch:
        data, out, again = (Path(scratch, name) for name in ("data", "out.mp4", "again.mp4"))
        make_archive(data, 60 * minutes // CLIP_S + 1)
        command = [*EVREEL, "export", f"--data={data}", f"--from={start_s}", f"--to={end_s}"]
        x264 = "-c:v", "libx264", "-preset", "veryfast", "-crf", "17", "-bf", "0"
        ffmpeg = ["ffmpeg", "-v", "error", "-i", str(out), *x264]
        # The server keeps what it has made, so each request is for a range one frame longer.
        ends = (end_s + frames / FPS for frames in range(1, FPS))
        with Server(data, "--workers=0") as server:

            def download() -> None:
                with out.open("wb") as file:
                    Client(server.url).download("clip.mp4", {"from": start_s, "to": next(ends)}, file)

            works = {
                "HTTP": download,
                "Python": lambda: evreel.open(data).export("gate", start_s, end_s, out=out),
                "Command line": lambda: subprocess.run(
                    [*command, f"--out={out}"], check=True, capture_output=True
                ),
            }
            seconds = {name: median_s(work, 3) for name, work in works.items()}
        assert video_info(out).frames == 60 * minutes * FPS
        peer_s = timeit.timeit(lambda: subprocess.run([*ffmpeg, str(again)], check=True), number=1)
    rows = {**seconds, "FFmpeg, encoding again on every core": peer_s}.items()
    print_table(
        [f"{minutes} minutes at 346 × 260", "Seconds", "Times faster (target 20)"],
        ([name, f"{spent_s:.2f}", f"{peer_s / spent_s:.1f}"] for name, spent_s in rows),
    )


if __name__ == "__main__":
    main()
