"""Times the whole `evreel reconstruct` command, from start-up to MP4, on every core.

\b
scenes: a keyframe a second at 346 × 260, beside PIE-Net, whose time leaves out loading and encoding.
vtest:  people cross a square at 640 × 480, from events alone, and in slow motion.
large:  the busy scene at 1280 × 720.
"""

import tempfile
import time
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import inputs
from inputs import CACHE, DAVIS, recordings, scene_file, simulated, take_of, to_and_fro
from meter import EVREEL, cost_of, run_parts

from evreel.capture.sources.file import FileSource
from evreel.cli.tables import print_table
from evreel.core.events import Sensor
from evreel.core.recording import BatchRecording
from evreel.core.time import SECOND
from evreel.footage.options import RenderOptions
from evreel.footage.reconstruction import reconstruct_frames
from evreel.formats.aedat4 import write_aedat4
from evreel.formats.video import video_info
from evreel.reconstruct.engine import EngineOptions

HEADINGS = "Input", "s", "Frames a second", "CPU ns a pixel", "Peak MB"
VGA = Sensor(640, 480)
PEER_WARM_UP, PEER_FRAMES = 5, 30


def measured(name: str, path: Path, *options: str) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        cost = cost_of(*EVREEL, "reconstruct", path, "-o", out := Path(scratch, "video.mp4"), *options)
        video = video_info(out)
    figures = cost.wall_s, video.frames / cost.wall_s, 1e9 * cost.cpu_s / video.frames / video.size.pixels
    return [name, *(f"{figure:.1f}" for figure in figures), f"{cost.peak_mb:.0f}"]


def peer_fps(path: Path) -> float:
    """It does the same work for every frame, so a second of them is enough."""
    from pienet import PieNet

    frames = reconstruct_frames(FileSource(path), RenderOptions(), engine=PieNet(EngineOptions()))
    list(islice(frames, PEER_WARM_UP))
    started = time.perf_counter()
    return sum(1 for _ in islice(frames, PEER_FRAMES)) / (time.perf_counter() - started)


def scenes() -> None:
    paths = {scene: scene_file(recordings(), scene, 20) for scene in inputs.SCENES}
    rows = [measured(f"20 s, {scene}, {DAVIS}", path) for scene, path in paths.items()]
    if not (find_spec("torch") and find_spec("pie_net")):
        print_table(HEADINGS, rows)
        print("PIE-Net is skipped: it needs torch, and `pip install --no-deps event-pienet`.")
        return
    peer = peer_fps(paths["busy"])
    rows = [[*row, f"{peer:.1f}", f"{float(row[2]) / peer:.1f}"] for row in rows]
    print_table([*HEADINGS, "PIE-Net's frames a second", "Times faster (goal 7, busy)"], rows)


def square(seconds: int, has_frames: bool) -> Path:
    """The first seconds of vtest, with a keyframe at either end of each, or with none."""
    video = inputs.vtest()
    if not (path := CACHE / f"{video.stem}-{seconds}s-{'keyed' if has_frames else 'blind'}.aedat4").exists():
        played = to_and_fro(take_of(simulated(video, "640x480", 3)), seconds * SECOND + 1)
        batches = [replace(each, keyframes=each.keyframes * has_frames) for each in played]
        write_aedat4(path, BatchRecording(VGA, lambda: batches, has_frames))
    return path


def vtest() -> None:
    rows = [
        measured(f"10 s of {VGA} from events alone", square(10, False)),
        measured(f"1 s of {VGA} at 1,000 frames a second", square(1, True), "--fps=1000"),
    ]
    print_table(HEADINGS, rows)


def large() -> None:
    sensor = Sensor(1280, 720)
    print_table(HEADINGS, [measured(f"2 s, busy, {sensor}", scene_file(recordings(), "busy", 2, sensor))])


if __name__ == "__main__":
    run_parts(__doc__, scenes, vtest, large)
