"""Measures what the thrift profile puts on the link, beside x264 veryfast on all the frames.

python benchmarks/thrift.py curves vtest.avi -o curves.png
python benchmarks/thrift.py quiet
python benchmarks/thrift.py cost
python benchmarks/thrift.py sizes
python benchmarks/thrift.py keyframes one-by-one-person-detection.mp4

With no part, it gives the `cost` of a camera's default.

A video is simulated once, and kept in build/benchmarks/. Thrift's bytes are all that capture counts for its
link: messages, replies, greetings and their headers. x264's are its bare stream. PSNR is in RGB, of the same
frames and after the same conversion of colours.
"""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice, product
from pathlib import Path

import av
import click
import numpy as np
from inputs import DAVIS, recordings, recordings_option, simulated, take_of, tiled, to_and_fro, vtest
from meter import EVREEL, PYTHON, Cost, cost_of, needs

from evreel.capture.chunker import Chunker
from evreel.capture.encoder import CaptureOptions, Encoder
from evreel.capture.sources.file import FileSource
from evreel.capture.sources.keyframe_trigger import Auto
from evreel.capture.thrift.pacing import Pacing
from evreel.cli.tables import print_table
from evreel.core.colour import as_rgb
from evreel.core.events import Sensor
from evreel.core.ranges import ALL_TIME
from evreel.core.recording import Batch, Image, Keyframe
from evreel.core.time import SECOND, TimeRange, now_us
from evreel.footage.options import RenderOptions
from evreel.footage.reconstruction import reconstruct_frames
from evreel.formats.aedat4 import write_aedat4
from evreel.server.episodes.detector import Detector
from evreel.store.files.zones import Watch
from evreel.store.originals import batches
from evreel.train.data.take import Take
from evreel.transport.bundle import Bundle
from evreel.transport.chunk import Chunk, Run, parse_chunk
from evreel.transport.codec import decode_events
from evreel.transport.envelope import seal
from evreel.transport.greeting import ClockOffset, Hello, Uplink
from evreel.transport.keyframes import KeyframeDecoder
from evreel.transport.sender import SELDOM_S
from evreel.transport.uplink import DAY_S, link_bytes
from evreel.transport.video import as_image, as_yuv420
from support.edge import Played, Router

CRFS = 15, 19, 23, 27, 31, 35, 39, 44
STILL_HALF = slice(0, 130), slice(0, 346)


@dataclass(frozen=True)
class Point:
    kbit_s: float
    db: float


def emptied(road: Take) -> Take:
    """Return the road's first frame with, all over it, the real noise of the half where nothing moves."""
    frames = tuple(replace(frame, image=frame.image[STILL_HALF]) for frame in road.frames)
    half = Take(Sensor(*frames[0].image.shape[::-1]), road.events.inside(STILL_HALF), frames)
    noise = tiled(half, DAVIS)
    picture = road.frames[0].image.astype(int) - noise.frames[0].image
    frames = (
        replace(each, image=(picture + each.image).clip(0, 255).astype(np.uint8)) for each in noise.frames
    )
    return replace(noise, frames=tuple(frames))


def cuts_of(recording: Iterable[Batch], sensor: Sensor) -> Iterator[Batch]:
    chunker = None
    for batch in recording:
        chunker = chunker or Chunker(sensor, CaptureOptions("bench").bin_us, batch.period.start_us)
        yield from chunker.add(batch)
    yield chunker.finish()


def chunks_of(cuts: list[Batch], sensor: Sensor, profile: str = "thrift", quality: int = 5) -> list[Chunk]:
    """Pack them as `evreel capture` does a live camera's."""
    options = CaptureOptions("bench", profile=profile, quality=quality)
    run = Run(
        "bench", "0123456789abcdef" * 2, "DAVIS346_00000002", sensor, True, "live", 1000, "fedcba98" * 2
    )
    encoder = Encoder(run, options)
    packed = (encoder.pack(n, cut, end="done" if cut is cuts[-1] else None) for n, cut in enumerate(cuts))
    return [chunk for each in packed for chunk in each.chunks]


def sparse(cuts: list[Batch]) -> list[Batch]:
    """Return the footage with only the first frame of each second, and the very last."""
    frames = frames_in(cuts)
    kept = {frames[-1], *{frame.t_us // SECOND: frame for frame in reversed(frames)}.values()}
    return [replace(cut, keyframes=tuple(filter(kept.__contains__, cut.keyframes))) for cut in cuts]


FORMS = {"all frames": list, "a frame a second": sparse}
"""What the camera gives thrift."""


def kbit_s_of(chunks: list[Chunk]) -> float:
    """Return their rate on the link, as the sender paces, bundles and greets."""
    run, period = chunks[0].run, TimeRange(chunks[0].period.start_us, chunks[-1].period.end_us)
    hello = Hello(
        run.camera, now_us(), 64, 9999, 0, None, run.id, 9999, (ClockOffset(run.clock_id, 9999, True),)
    )
    hello = replace(hello, next_us=SECOND, quality=5, ring=period, uplink=Uplink(*[10**9] * 3))
    sizes, waiting, pacing, greeted_us = [], [], Pacing(), 0
    for chunk in chunks:
        waiting.append(seal(chunk))
        if pacing.is_due(chunk) or chunk is chunks[-1]:
            sizes.append(len(seal(Bundle.of(waiting)) if waiting[1:] else waiting[0]))
            waiting = []
            if chunk.period.end_us - greeted_us > SELDOM_S / 2 * SECOND:
                sizes.append(len(seal(hello)))
                greeted_us = chunk.period.end_us
    return sum(map(link_bytes, sizes)) * 8e3 / period.duration_us


def psnr(images: Iterable[Image], truths: list[Keyframe]) -> float:
    pairs = zip(images, truths, strict=True)
    errors = [np.mean((image - as_rgb(truth.image).astype(np.float32)) ** 2) for image, truth in pairs]
    return float(np.mean(10 * np.log10(255**2 / np.array(errors))))


def psnr_of(chunks: list[Chunk], truths: list[Keyframe]) -> float:
    decoder = KeyframeDecoder(sensor := chunks[0].run.sensor)
    played = Played(list(batches(map(parse_chunk, map(seal, chunks)), 0, ALL_TIME, decoder)), sensor)
    frames = reconstruct_frames(played, RenderOptions(), [truth.t_us for truth in truths])
    return psnr((frame.image for frame in frames), truths)


def fps_of(frames: list[Keyframe]) -> int:
    return round((len(frames) - 1) * SECOND / (frames[-1].t_us - frames[0].t_us))


def x264(frames: list[Keyframe], crf: int, score_every: int = 0) -> Point:
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.height, encoder.width = frames[0].image.shape[:2]
    encoder.pix_fmt, encoder.framerate, encoder.thread_count = "yuv420p", fps_of(frames), 1
    encoder.time_base, encoder.options = (
        1 / Fraction(encoder.framerate),
        {"preset": "veryfast", "crf": str(crf)},
    )
    pictures = (as_yuv420(as_rgb(frame.image)) for frame in frames)
    packets = [packet for picture in pictures for packet in encoder.encode(picture)] + encoder.encode(None)
    db = 0.0
    if score_every:
        decoded = (frame for packet in [*packets, None] for frame in decoder.decode(packet))
        scored = (as_image(frame, is_grey=False) for frame in islice(decoded, 0, None, score_every))
        db = psnr(scored, frames[::score_every])
    return Point(sum(p.size for p in packets) * 8e-3 * fps_of(frames) / len(frames), db)


def frames_in(cuts: Iterable[Batch]) -> list[Keyframe]:
    return [frame for batch in cuts for frame in batch.keyframes]


@click.group(help=__doc__, context_settings={"show_default": True}, invoke_without_command=True)
@click.pass_context
def main(context: click.Context) -> None:
    if not context.invoked_subcommand:
        context.invoke(cost, recordings=recordings(), forms=("a camera's default",))


@main.command()
@click.argument("videos", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@recordings_option
@click.option("--road/--no-road", default=True, help="Include the real recording `road`, played to and fro.")
@click.option("--seconds", default=60)
@click.option("--quality", "qualities", multiple=True, type=int, default=range(1, 9))
@click.option(
    "--score-every", default=13, help="Score one frame in so many. It must not divide the frame rate."
)
@click.option("--form", "forms", multiple=True, type=click.Choice(FORMS), default=tuple(FORMS))
@click.option("-o", "--out", type=click.Path(dir_okay=False), help="Draw the curves in this picture.")
def curves(videos, recordings, road, seconds, qualities, score_every, forms, out) -> None:
    """Bytes against PSNR, for thrift with `fusion` and for x264. With no video, it takes vtest."""
    scenes = {video.stem: FileSource(simulated(video, "346x260", seconds)) for video in videos or [vtest()]}
    if road:
        scenes["road"] = to_and_fro(take_of(recordings / "road.aedat4"), seconds * SECOND, 0)
    drawn = {}
    for name, recording in scenes.items():
        frames = frames_in(cuts := list(cuts_of(recording, DAVIS)))
        peer, rows = [x264(frames, crf, score_every) for crf in reversed(CRFS)], []
        drawn[name] = {"x264 veryfast": peer}
        for form, quality in product(forms, qualities):
            chunks = chunks_of(FORMS[form](cuts), DAVIS, quality=quality)
            point = Point(kbit_s_of(chunks), psnr_of(chunks, frames[::score_every]))
            drawn[name].setdefault(f"thrift, {form}", []).append(point)
            rates = np.log([each.kbit_s for each in peer])
            equal = np.exp(np.interp(point.db, [each.db for each in peer], rates, np.nan, np.nan))
            events = sum(len(chunk.events) for chunk in chunks) * 8e-3 * fps_of(frames) / len(frames)
            figures = (f"{figure:.1f}" for figure in (point.db, point.kbit_s, events, equal))
            rows.append((form, quality, *figures, f"{point.kbit_s / equal:.2f}"))
        print_table((name, "Quality", "dB", "kbit/s", "Of them events", "x264 at that PSNR", "Ratio"), rows)
    if out:
        draw(drawn, out)


def draw(scenes: dict[str, dict[str, list[Point]]], out: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure((4.5 * len(scenes), 3.4), layout="constrained")
    for axes, (name, lines) in zip(
        figure.subplots(1, len(scenes), squeeze=False)[0], scenes.items(), strict=True
    ):
        for label, points in lines.items():
            axes.semilogx(
                [point.kbit_s for point in points], [point.db for point in points], "o-", label=label
            )
        axes.set(title=name, xlabel="kbit/s", ylabel="PSNR in dB")
        axes.set_xticks(ticks := [10, 20, 50, 100, 200], ticks)
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(out, dpi=90)


@main.command()
@recordings_option
@click.option("--minutes", default=60)
def quiet(recordings: Path, minutes: int) -> None:
    """Bytes for an empty road, and for one on which cars pass for 9 s in every three minutes."""
    road, rows = take_of(recordings / "road.aedat4"), []
    for name, busy_s in ("empty", 0), ("now and then", 9):
        cuts = list(alternating(road, minutes, busy_s))
        peer = x264(frames_in(cuts[:180]), 23).kbit_s  # The rest repeats these.
        for form, thinned in FORMS.items():
            chunks = chunks_of(thinned(cuts), DAVIS)
            sent = (Batch(chunk.period, decode_events(chunk)) for chunk in chunks if chunk.events)
            detector, start_us = Detector(DAVIS), cuts[0].period.start_us
            moves_us = (each.period.start_us for batch in sent for each in detector.add(batch, Watch()))
            found = len({(t_us - start_us) // (180 * SECOND) for t_us in moves_us})
            figures = f"{(kbit_s := kbit_s_of(chunks)):.2f}", f"{peer:.1f}", f"{kbit_s / peer:.3f}"
            rows.append((name, form, *figures, f"{found} of {minutes // 3 * bool(busy_s)}"))
    print_table(("Scene", "Camera gives", "kbit/s", "x264, CRF 23", "Ratio", "Episodes found"), rows)


CAPTURES = {
    "a camera's default": ((PYTHON, Path(__file__).with_name("as_camera.py")), list),
    "every frame kept": (EVREEL, list),
    "a frame a second": (EVREEL, sparse),
}
"""The command that captures a scene, and the frames that it is given."""


@main.command()
@recordings_option
@click.option("--minutes", default=3)
@click.option("--form", "forms", multiple=True, type=click.Choice(CAPTURES), default=tuple(CAPTURES))
def cost(recordings: Path, minutes: int, forms: tuple[str, ...]) -> None:
    """CPU and memory of a real `evreel capture` on those scenes, start-up included, beside ffmpeg's x264."""
    needs("ffmpeg")
    road, rows = take_of(recordings / "road.aedat4"), []
    for name, busy_s in ("empty", 0), ("now and then", 9):
        cuts = list(alternating(road, minutes, busy_s))
        peer = x264_cost(frames_in(cuts))
        for form in forms:
            command, thinned = CAPTURES[form]
            with tempfile.TemporaryDirectory() as folder, Router() as router:
                write_aedat4(file := Path(folder, "scene.aedat4"), Played(thinned(cuts), DAVIS))
                where = "--camera=bench", f"--server={router.address}", f"--spool={folder}/spool"
                ours = cost_of(*command, "capture", f"--source={file}", "--profile=thrift", *where)
            kbit_s = sum(link_bytes(len(seal(message))) for message in router.messages) * 8e-3 / 60 / minutes
            figures = kbit_s, ours.cpu_s, peer.cpu_s, ours.cpu_s / peer.cpu_s, ours.peak_mb
            rows.append((name, form, *(f"{figure:.2f}" for figure in figures)))
    print_table(("Scene", "Frames", "kbit/s", "CPU s", "x264's", "Ratio", "Peak MB"), rows)


def x264_cost(frames: list[Keyframe]) -> Cost:
    with tempfile.NamedTemporaryFile() as raw:
        raw.writelines(frame.image.tobytes() for frame in frames)
        raw.flush()
        source = "-f rawvideo -pix_fmt gray -s 346x260 -r 25 -i"
        encode = "-c:v libx264 -preset veryfast -pix_fmt yuv420p -threads 1 -f null -"
        return cost_of("ffmpeg", *source.split(), raw.name, *encode.split())


@main.command()
@recordings_option
@click.option("--seconds", default=540)
def sizes(recordings: Path, seconds: int) -> None:
    """Each profile's uplink, for planning. A larger sensor has the scene repeated side by side."""
    road, rows = take_of(recordings / "road.aedat4"), []
    for (name, take), sensor in product(
        {"empty": emptied(road), "road": road}.items(), (DAVIS, Sensor(640, 480))
    ):
        cuts = list(cuts_of(to_and_fro(tiled(take, sensor), seconds * SECOND), sensor))
        rates = [kbit_s_of(chunks_of(cuts, sensor, profile)) for profile in ("default", "thrift")]
        figures = (f"{rate:.1f} kbit/s, {rate * DAY_S / 8e6:.3f} GB a day" for rate in rates)
        rows.append((name, str(sensor), sum(len(cut.events) for cut in cuts) // seconds, *figures))
    print_table(("Scene", "Sensor", "Events a second", "Default", "Thrift"), rows)


def alternating(road: Take, minutes: int, busy_s: int) -> Iterator[Batch]:
    """Yield each second, with all its frames, of a road that is busy for so long in every three minutes."""
    takes = (emptied(road), road) if busy_s else (emptied(road),)
    plays = (cuts_of(to_and_fro(take, minutes * 60 * SECOND, 0), DAVIS) for take in takes)
    for second, cuts in enumerate(zip(*plays, strict=True)):
        yield cuts[0 <= second % 180 - 90 < busy_s]


@main.command()
@click.argument("video", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--size", default="240x180", help="The sensor's.")
@click.option("--seconds", default=48)
def keyframes(video: Path, size: str, seconds: int) -> None:
    """The default profile's PSNR against the number of keyframes, evenly spaced and with `auto`."""
    truths, rows = frames_in(FileSource(path := simulated(video, size, seconds)))[::7], []
    spacings = {f"{s:g}s": round(s * SECOND) for s in (4, 2, 1, 0.5)} | {"auto": Auto()}
    for name, spacing in spacings.items():
        source = FileSource(path, keyframe_every_us=spacing)
        chunks = chunks_of(list(cuts_of(source, source.sensor)), source.sensor, "default")
        rows.append((name, sum(len(chunk.keyframes) for chunk in chunks), f"{psnr_of(chunks, truths):.1f}"))
    print_table(("Keyframes", "Count", "PSNR"), rows)


if __name__ == "__main__":
    main()
