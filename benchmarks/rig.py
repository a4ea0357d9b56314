"""Measures a second camera: calibration, the video's quality, the edge's CPU, and a live run on one machine.

python benchmarks/rig.py [quality] [edge] [live] [picture] [--video VIDEO]...

quality: each VIDEO is filmed by simulated pairs, and `road` gives real events. No figure depends on the load.
edge:    `capture` with an RTSP stream of the first VIDEO, beside x264 on the same frames, live and flat out.
live:    the same through `serve`, with no rig given.
picture: that for a street that is drawn here, which gives docs/second-camera.jpg.

The default is edge and live. The last three need `mediamtx` on the PATH.
The simulated footage takes minutes to make, and is kept.
"""

import hashlib
import tempfile
import time
from dataclasses import replace
from fractions import Fraction
from itertools import chain, islice, pairwise
from pathlib import Path

import av
import click
import numpy as np
import PIL.Image
import psutil
import street
from inputs import CACHE, recordings, vtest
from meter import needs
from street import LOOP_S

from evreel.capture.simulator.camera import FrameModel
from evreel.capture.simulator.pair import Mount
from evreel.capture.sources.frames.opening import aligned, for_calibration
from evreel.capture.sources.opening import open_source
from evreel.capture.sources.video import Simulation, VideoSource
from evreel.cli.tables import print_table
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, BatchRecording, Keyframe
from evreel.core.rig import pixel_grid
from evreel.core.time import SECOND, TimeRange
from evreel.formats.aedat4 import write_aedat4
from evreel.formats.batches import shifted
from evreel.formats.rig import write_rig
from evreel.formats.video import read_video, write_video
from evreel.reconstruct.engine import EngineOptions
from evreel.reconstruct.registry import load_engine
from evreel.reconstruct.rendering import render
from evreel.reconstruct.rig.calibration import UndeterminedError, calibrate
from evreel.reconstruct.rig.changes import remap
from evreel.reconstruct.rig.view import View
from evreel.store.files.rigs import stored_rigs
from evreel.store.model import Clip
from support.daemons import Server, wait_until
from support.pairs import PairFiles, error_px, write_pair
from support.rtsp import publishing, rtsp_server, write_stream

ASKEW = Mount(rotation=4, zoom=1.1, tilt=0.04, lens=0.08, delay_us=47_000, parallax=0.001)
WEBCAM = replace(ASKEW, readout_us=25_000, auto_exposure=0.12, white_balance=0.05)
SMALL = Simulation(Sensor(240, 180), Fraction(10), has_frames=False, mount=ASKEW, frame_size=Sensor(480, 270))
TONE = FrameModel(gamma=0.8, noise=1.5)
CASES = {
    "askew": SMALL,
    "and a webcam's faults": replace(SMALL, mount=WEBCAM, frames=TONE),
    "and parallax of 1 % of the width": replace(SMALL, mount=replace(WEBCAM, parallax=2.4), frames=TONE),
    "or of 2 %": replace(SMALL, mount=replace(WEBCAM, parallax=4.8), frames=TONE),
}
STREET = Simulation(
    Sensor(640, 480),
    Fraction(30),
    has_frames=False,
    mount=Mount(rotation=1, zoom=0.73, tilt=0.01, lens=0.04),
    frame_size=Sensor(1280, 720),
)
PICTURE = Path(__file__).parents[1] / "docs" / "second-camera.jpg"


def filmed(video: Path, simulation: Simulation, duration_us: int) -> PairFiles:
    source = VideoSource(video, None, duration_us, simulation)
    return write_pair(
        CACHE / f"pair-{hashlib.sha256(source.fingerprint().encode()).hexdigest()[:12]}", source
    )


def psnr_db(pair: PairFiles, rig_file: Path) -> float:
    """Between keyframes a second apart, where the true rig's video is. Each frame's gain is matched first."""
    source = aligned(open_source(str(pair.events)), pair.frames, rig_file, SECOND, calibrate)
    rig, truths = source.frame_camera.rig, [each for each in read_video(pair.frames) if each[0] % SECOND]
    times = np.array([source.period.start_us + t_us + rig.delay_us for t_us, _ in truths])
    view, grid = View(rig, rig.frame_size), pixel_grid(rig.frame_size).astype(np.float32)
    (left, top), (right, bottom) = View(pair.rig, rig.frame_size).cut(grid)[[10, -10], [10, -10]]
    x, y = view.cut(grid).transpose(2, 0, 1)
    scored, scores = (x >= left) & (x <= right) & (y >= top) & (y <= bottom), []
    for frame, (_, truth) in zip(render(load_engine(EngineOptions()), source, times), truths, strict=True):
        made, wanted = frame.image[scored] + 1.0, view.cut(truth)[scored] + 1.0
        scores.append(
            10 * np.log10(255**2 / np.mean((made * np.median(wanted / made, axis=0) - wanted) ** 2))
        )
    return float(np.mean(scores))


def errors(found, true) -> list[str]:
    delay_ms = (found.delay_us - true.delay_us) / 1000
    return [f"{error_px(found, true):.2f}", f"{found.error_px:.2f}", f"{delay_ms:+.1f}"]


def real_events(turns: int) -> list[str]:
    """The road's own frames, warped and delayed. With 4 turns it plays each way up, so that the cars roam."""
    side, size = 260, Sensor(640, 480)
    rig, batches = ASKEW.rig(Sensor(side, side), size), list(open_source(str(recordings() / "road.aedat4")))
    events = Events.join([batch.events for batch in batches]).inside((slice(0, side), slice(60, 60 + side)))
    frames = [
        replace(each, image=each.image[:, 60 : 60 + side]) for batch in batches for each in batch.keyframes
    ]
    period, points = (
        TimeRange(batches[0].period.start_us, batches[-1].period.end_us),
        rig.to_events(pixel_grid(size)),
    )
    played = []
    for turn in range(turns):
        images = (remap(np.rot90(each.image, turn).copy(), points.astype(np.float32)) for each in frames)
        late = tuple(
            Keyframe(each.t_us - rig.delay_us, 0, image) for each, image in zip(frames, images, strict=True)
        )
        played.append(shifted(Batch(period, events, late), turn * period.duration_us))
        events = replace(events, x=events.y, y=side - 1 - events.x)
    try:
        return errors(calibrate(BatchRecording(rig.sensor, lambda: played))[0], rig)
    except UndeterminedError:
        return ["declined", "", ""]


def quality(videos: tuple[Path, ...]) -> None:
    rows = []
    for video in videos:
        perfect = filmed(video, SMALL, 5 * SECOND + 100_000)
        perfect_db = psnr_db(perfect, perfect.rig_file)
        for name, simulation in CASES.items():
            pair = filmed(video, simulation, 5 * SECOND + 100_000)
            found, _ = calibrate(for_calibration(open_source(str(pair.events)), str(pair.frames)))
            write_rig(rig_file := pair.rig_file.with_name("found.json"), found)
            lost_db = perfect_db - psnr_db(pair, rig_file)
            rows.append(
                [f"{video.stem}, {name}", *errors(found, pair.rig), f"{perfect_db:.1f}", f"{lost_db:.1f}"]
            )
    rows += [[name, *real_events(turns), "", ""] for name, turns in (("road", 1), ("road, four ways up", 4))]
    click.echo("The goals: 0.5 pixels and 3 ms; 1 dB, or 2 dB with parallax and a webcam's faults.")
    print_table(["Pair", "Error, px", "Stated", "Error, ms", "True rig, dB", "dB lost"], rows)


def looped(video: Path, turns: int, whole_every_s: int = 2) -> tuple[PairFiles, Path, Path]:
    """Return the pair, its events several times over, and its frames as an IP camera sends them."""
    pair = filmed(video, STREET, LOOP_S * SECOND)
    events = pair.events.with_name(f"looped-{turns}.aedat4")
    stream = pair.events.with_name(f"stream-{whole_every_s}s.mp4")
    if not events.exists():
        source = open_source(str(pair.events))
        batches = (shifted(batch, turn * LOOP_S * SECOND) for turn in range(turns) for batch in source)
        write_aedat4(events, BatchRecording(source.sensor, lambda: batches))
    if not stream.exists():
        write_stream(stream, (image for _, image in read_video(pair.frames)), 30, 30 * whole_every_s)
    return pair, events, stream


def x264_share(stream: Path, *, is_live: bool) -> float:
    """Return the share of a core that the encoding alone takes: as the frames come, or else flat out."""
    with av.open(str(stream)) as container:
        encoder, spent_s = av.CodecContext.create("libx264", "w"), 0.0
        encoder.width, encoder.height, encoder.pix_fmt, encoder.thread_count = 1280, 720, "yuv420p", 1
        encoder.framerate, encoder.options = Fraction(30), {"preset": "veryfast"}
        container.streams.video[0].codec_context.thread_count = 1
        begun_s = time.monotonic()
        for number, frame in enumerate(chain(container.decode(video=0), [None])):
            if frame:
                frame.pts, frame.time_base, frame.pict_type = number, Fraction(1, 30), 0
            time.sleep(is_live * max(begun_s + number / 30 - time.monotonic(), 0))
            started_s = time.thread_time()
            encoder.encode(frame)
            spent_s += time.thread_time() - started_s
    return spent_s / LOOP_S


def capture_share(pair: PairFiles, events: Path, stream: Path, folder: Path) -> float:
    """Return the share of a core that the whole process takes, over two turns after its start."""
    with (
        Server(folder / stream.stem, "--workers=0") as server,
        rtsp_server(folder) as address,
        publishing(stream, address),
    ):
        options = "--frames-from", address, "--rig", pair.rig_file, "--realtime"
        with server.start_capture(events, "bench", *options) as capture:
            wait_until(lambda: server.archive.cameras() and server.archive.cameras()[0].events)
            time.sleep(LOOP_S / 2)
            process, started_s = psutil.Process(capture.process.pid), time.monotonic()
            before_s = sum(process.cpu_times()[:2])
            time.sleep(2 * LOOP_S)
            return (sum(process.cpu_times()[:2]) - before_s) / (time.monotonic() - started_s)


def edge(video: Path, folder: Path) -> None:
    rows = []
    for whole_every_s in 2, 1:
        pair, events, stream = looped(video, 3, whole_every_s)
        share = capture_share(pair, events, stream, folder)
        x264 = (x264_share(stream, is_live=is_live) for is_live in (True, False))
        rows.append([f"{whole_every_s} s", f"{share:.1%}", *(f"{share / it:.2f} of {it:.1%}" for it in x264)])
    click.echo("The share of one core, with a keyframe a second. The goal: a third of x264 veryfast's.")
    print_table(["I-frames every", "Capture, events and all", "x264, live", "x264, flat out"], rows)


def record(video: Path, turns: int, folder: Path) -> list[Clip]:
    """Return the clips that a server makes of the pair, and print how it went."""
    pair, events, stream = looped(video, turns)
    with Server(folder / "data") as server, rtsp_server(folder) as address:
        options = "--frames-from", address, "--realtime", "--spool", folder / "spool"
        with server.start_capture(events, "street", *options) as capture:
            wait_until((folder / "spool").exists)
            with publishing(stream, address):
                server.wait_for(capture.has_finished)
        ended_s, pending = time.monotonic(), server.archive.queue().pending
        (stored,) = wait_until(lambda: stored_rigs(server.archive.folder, "street"))
        server.wait_for(lambda: not server.archive.queue().pending)
        late_s, process = time.monotonic() - ended_s, psutil.Process(server.process.pid)
        cpu_s = sum(sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True)))
    clips = server.archive.clips("street")
    halved = sum("half size" in clip.weights for clip in clips)
    click.echo(f"The goal: to keep up on two cores. The run lasted {turns * LOOP_S} s.")
    print_table(
        ["Rig's error, px", "Clips", "At half size", "Left at the end", "Done after, s", "Server, cores"],
        [
            [
                f"{error_px(stored.rig, pair.rig):.2f}",
                str(len(clips)),
                str(halved),
                str(pending),
                f"{late_s:.0f}",
                f"{cpu_s / turns / LOOP_S:.2f}",
            ]
        ],
    )
    return clips


def picture(folder: Path) -> None:
    """Of a sample of the stored frames between keyframes a second apart, save the one of median error."""
    if not (video := CACHE / "street.mp4").exists():
        write_video(video, street.frames(30), 30)
    clips, truths = record(video, 3, folder), np.stack([small(image) for _, image in read_video(video)])
    keyframes, found = sorted(t_us for clip in clips for t_us in clip.keyframe_times), []
    apart = [TimeRange(a, b) for a, b in pairwise(keyframes) if b - a > 0.9 * SECOND]
    for clip in clips:
        for t_us, (_, image) in islice(
            zip(clip.frame_times, read_video(clip.path), strict=True), 0, None, 11
        ):
            if any(t_us in each for each in apart):
                error = np.square(truths - small(image)).mean(axis=(1, 2, 3)).min()
                found.append((error, image, clip.weights))
    _, image, weights = sorted(found, key=lambda each: each[0])[len(found) // 2]
    PIL.Image.fromarray(image).save(PICTURE, quality=85)
    click.echo(f"Wrote {PICTURE}, the median of {len(found)} frames. Its weights: {weights}.")


def small(image: np.ndarray) -> np.ndarray:
    return np.asarray(PIL.Image.fromarray(image).resize((160, 90)), np.float32)


@click.command(help=__doc__)
@click.argument("parts", type=click.Choice(["quality", "edge", "live", "picture"]), nargs=-1)
@click.option(
    "--video",
    "videos",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="[default: vtest.avi]",
)
def main(parts: tuple[str, ...], videos: tuple[Path, ...]) -> None:
    for part in parts or ["edge", "live"]:
        if part != "quality":
            needs("mediamtx")
        with tempfile.TemporaryDirectory() as scratch:
            if part == "quality":
                quality(videos or (vtest(),))
            elif part == "picture":
                picture(Path(scratch))
            elif part == "edge":
                edge(videos[0] if videos else vtest(), Path(scratch))
            else:
                record(videos[0] if videos else vtest(), 7, Path(scratch))


if __name__ == "__main__":
    main()
