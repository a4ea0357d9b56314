"""`evreel simulate`."""

from dataclasses import fields
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evreel.cli.options import DURATION, DURATION_OR_ZERO, FILE, FPS, Function, Parsed
from evreel.core.errors import EvreelError
from evreel.core.progress import Progress, counted, progress_bar

if TYPE_CHECKING:
    from collections.abc import Iterator

    from evreel.capture.sources.source import Source
    from evreel.capture.sources.video import Filmed
    from evreel.core.recording import Batch

_MAX_FPS = 10_000

_FAULTS = {
    "threshold-on": (0.02, 2, "The rise of log brightness that makes an event."),
    "threshold-off": (0.02, 2, "The fall of log brightness that makes an event."),
    "threshold-spread": (0, 0.5, "The thresholds' relative deviation from pixel to pixel."),
    "threshold-jitter": (0, 0.5, "Their relative deviation from event to event."),
    "dark-level": (0.1, 255, "The level below which a pixel grows numb."),
    "bandwidth-hz": (1, 1_000_000, "A white pixel's cut-off. It falls with the light."),
    "leak-hz": (0, 100, "Each pixel's rate of leak events."),
    "shot-hz": (0, 100, "A black pixel's rate of noise events."),
    "hot-share": (0, 0.1, "The share of pixels that are hot."),
    "hot-hz": (0, 10_000, "A hot pixel's usual rate."),
    "lost-share": (0, 1, "The share of events that are lost."),
    "stall-hz": (0, 1000, "How often the readout stalls, and loses a few milliseconds."),
    "flicker": (0, 0.95, "The relative swing of the lamps."),
    "flicker-hz": (1, 1000, "Its frequency."),
    "gain": (0.05, 20, "Frames: their brightness."),
    "black-level": (0, 254, "Frames: the level that becomes black."),
    "gamma": (0.2, 5, "Frames: the tone curve's exponent."),
    "noise": (0, 64, "Frames: the deviation at mid-grey, in levels."),
    "pattern": (0, 64, "Frames: the deviation of the pixels' fixed offsets, in levels."),
    "gain-step-hz": (0, 100, "Frames: how often auto-exposure changes the gain."),
    "rotation": (-180, 180, "Webcam: the degrees by which it is turned."),
    "zoom": (0.5, 2, "Webcam: how much more of the scene it sees."),
    "tilt": (-0.2, 0.2, "Webcam: its perspective."),
    "lens": (-0.2, 0.3, "Webcam: the event camera's barrel distortion beside it."),
    "delay-ms": (-5000, 5000, "Webcam: how long after its time each frame is taken."),
    "readout-ms": (0, 100, "Webcam: the time that its rolling shutter takes."),
    "parallax": (0, 50, "Webcam: add two near things, the nearer displaced by this many event pixels."),
    "auto-exposure": (0, 0.5, "Webcam: the relative swing of its gain."),
    "white-balance": (0, 0.5, "Webcam: the relative swing of its red against its blue."),
}


def _between(low: float, high: float) -> Parsed:
    def parse(text: str) -> float:
        try:
            if low <= float(text) <= high:  # which NaN is not
                return float(text)
        except ValueError:
            pass
        raise EvreelError(f"{text!r} is not a number from {low} to {high}.")

    return Parsed("number", parse)


def _size(text: str) -> tuple[int, int]:
    from evreel.formats.options import parse_size

    size = parse_size(text, shortest=16)
    return size.width, size.height


def _fault_options(function: Function) -> Function:
    for flag, (low, high, text) in reversed(_FAULTS.items()):
        function = click.option(f"--{flag}", type=_between(low, high), help=f"{text}  [{low} to {high}]")(
            function
        )
    return function


@click.command()
@click.argument("video")
@click.option("-o", "--out", type=click.Path(path_type=Path), required=True, help="The .aedat4 to write.")
@click.option(
    "--size",
    type=Parsed("WxH", _size),
    show_default="the video's, within 1280x720",
    help="The sensor's size. It sees the largest central part of that shape.",
)
@click.option("--fps", type=FPS, show_default="the video's, or 30", help="The rate of the frames.")
@click.option("--keyframe-every", type=DURATION, show_default="all", help="Keep frames only this often.")
@click.option("--duration", type=DURATION, show_default="all of a video, or 4s", help="Stop after this long.")
@click.option("--grey", is_flag=True, help="Make grey frames.")
@click.option("--no-frames", is_flag=True, help="Make events only.")
@click.option(
    "--frames-to",
    type=FILE,
    help="Film with a webcam beside the event camera, into this .mp4. The true rig is written beside it.",
)
@click.option(
    "--frames-size",
    type=Parsed("WxH", _size),
    show_default="the video's, within 1280x720",
    help="The webcam's size.",
)
@click.option("--mirror", is_flag=True, help="Webcam: mirror its picture.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Seeds the sensor's faults.")
@click.option("--exposure", "exposure_us", type=DURATION_OR_ZERO, help="Blur the frames over this long.")
@click.option(
    "--refractory", "refractory_us", type=DURATION_OR_ZERO, help="How long a pixel is blind after an event."
)
@_fault_options
def command(
    video: str,
    out: Path,
    size: tuple[int, int] | None,
    fps: Fraction | None,
    keyframe_every: int | None,
    duration: int | None,
    grey: bool,
    no_frames: bool,
    frames_to: Path | None,
    frames_size: tuple[int, int] | None,
    mirror: bool,
    seed: int,
    **faults: float | None,
) -> None:
    """Record a video with a simulated event camera.

    VIDEO is a video file, or sim for the built-in scene. Unless told otherwise, the events are like those of
    a DAVIS346 in good light, and the frames have no faults.
    """
    from evreel.capture.simulator.camera import Flicker, FrameModel
    from evreel.capture.simulator.pair import Mount
    from evreel.capture.simulator.pixels import PixelModel
    from evreel.capture.sources.video import BuiltinSource, Filmed, Simulation, VideoSource
    from evreel.core.events import Sensor
    from evreel.footage.output import Kind, Output
    from evreel.formats.aedat4 import write_aedat4

    if out.suffix.lower() != ".aedat4":
        raise EvreelError(f"Cannot write events to {out}. Name an .aedat4.")
    Output(out, Kind.AEDAT4).spare_others()
    if fps and fps > _MAX_FPS:
        raise EvreelError(f"The simulator makes {_MAX_FPS:,} frames a second at most. Lower --fps.")
    given = {name: value for name, value in faults.items() if value is not None}
    if "flicker_hz" in given and "flicker" not in given:
        raise EvreelError("--flicker-hz does nothing alone. Give the swing too, such as --flicker 0.2.")
    flicker = Flicker(given["flicker"], given.get("flicker_hz", Flicker.hz)) if given.get("flicker") else None
    pixels, frames = PixelModel(**_fields(PixelModel, given)), FrameModel(**_fields(FrameModel, given))
    webcam = _fields(Mount, given) | ({"mirror": True} if mirror else {})
    webcam |= {
        f"{name}_us": round(1000 * given[f"{name}_ms"])
        for name in ("delay", "readout")
        if f"{name}_ms" in given
    }
    if (webcam or frames_size) and not frames_to:
        raise EvreelError("The webcam's options do nothing alone. Give --frames-to too.")
    if frames_to:
        _check_webcam(frames_to, frames_size, Path(video).expanduser())
    simulation = Simulation(
        Sensor(*size) if size else None,
        fps,
        pixels,
        frames,
        flicker,
        not (no_frames or frames_to),
        grey,
        seed,
        Mount(**webcam) if frames_to else None,
        Sensor(*frames_size) if frames_size else None,
    )
    if video == "sim":
        source: Filmed = BuiltinSource(keyframe_every, duration, simulation)
    else:
        source = VideoSource(Path(video).expanduser(), keyframe_every, duration, simulation)
    with progress_bar("ms") as progress:
        write_aedat4(out, played := _Counted(source, progress), source.model)
    click.echo(f"Wrote {played.events:,} events and {played.frames:,} frames of {source.sensor} to {out}.")
    if frames_to:
        _write_webcam(frames_to, source)


def _check_webcam(out: Path, size: tuple[int, int] | None, video: Path) -> None:
    if out.suffix.lower() != ".mp4":
        raise EvreelError(f"Cannot write the webcam's frames to {out}. Name an .mp4.")
    if out.exists() and video.exists() and out.samefile(video):
        raise EvreelError(f"{out} is also the input, and would be overwritten. Choose another name.")
    if size and (size[0] % 2 or size[1] % 2):
        raise EvreelError("The sides of --frames-size must be even.")


def _write_webcam(out: Path, source: "Filmed") -> None:
    from evreel.formats.rig import write_rig
    from evreel.formats.video import write_video

    assert source.pair
    with progress_bar("frames") as progress:
        count = write_video(out, counted(source.webcam_frames(), None, progress), source.fps)
    write_rig(rig_path := out.with_suffix(".rig.json"), source.pair.rig)
    click.echo(
        f"Wrote {count:,} frames of {source.pair.rig.frame_size} to {out}, and their rig to {rig_path}."
    )


def _fields(model: Any, given: dict[str, float]) -> dict[str, Any]:
    return {field.name: given[field.name] for field in fields(model) if field.name in given}


class _Counted:
    """A `Recording` that counts what it plays."""

    def __init__(self, source: "Source", progress: Progress) -> None:
        self.sensor, self.has_frames = source.sensor, source.has_frames
        self.events = self.frames = 0
        self._source, self._progress = source, progress

    def __iter__(self) -> "Iterator[Batch]":
        period = self._source.period
        assert period
        for batch in self._source:
            self.events += len(batch.events)
            self.frames += len(batch.keyframes)
            self._progress((batch.period.end_us - period.start_us) // 1000, period.duration_us // 1000)
            yield batch
