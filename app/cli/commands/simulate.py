"""`evreel simulate`."""

from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path

import click

from evreel.cli.options import DURATION, DURATION_OR_ZERO, FILE, FPS, Function, Parsed, stacked
from evreel.core.errors import EvreelError
from evreel.core.progress import progress_bar
from evreel.core.sensor import Sensor, parse_size
from evreel.core.time import DEFAULT_FPS
from evreel.core.units import quantity

_SIZE = Parsed("WxH", lambda text: parse_size(text, shortest=16))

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


def _between(low: float, high: float, text: str) -> float:
    with suppress(ValueError):
        if low <= float(text) <= high:  # which NaN is not
            return float(text)
    raise EvreelError(f"{text!r} is not a number from {low} to {high}.")


def _fault_option(flag: str, low: float, high: float, text: str) -> Function:
    kind = Parsed("number", partial(_between, low, high))
    return click.option(f"--{flag}", type=kind, help=f"{text}  [{low} to {high}]")


@click.command()
@click.argument("video")
@click.option("-o", "--out", type=click.Path(path_type=Path), required=True, help="The .aedat4 to write.")
@click.option(
    "--size",
    type=_SIZE,
    show_default="the video's, within 1280x720",
    help="The sensor's size. It sees the largest central part of that shape.",
)
@click.option(
    "--fps", type=FPS, show_default=f"the video's, or {DEFAULT_FPS}", help="The rate of the frames."
)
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
    type=_SIZE,
    show_default="the video's, within 1280x720",
    help="The webcam's size.",
)
@click.option("--mirror", is_flag=True, help="Webcam: mirror its picture.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Seeds the sensor's faults.")
@click.option("--exposure", "exposure_us", type=DURATION_OR_ZERO, help="Blur the frames over this long.")
@click.option(
    "--refractory", "refractory_us", type=DURATION_OR_ZERO, help="How long a pixel is blind after an event."
)
@stacked(*(_fault_option(flag, *fault) for flag, fault in _FAULTS.items()))
def command(
    video: str,
    out: Path,
    size: Sensor | None,
    fps: Fraction | None,
    keyframe_every: int | None,
    duration: int | None,
    grey: bool,
    no_frames: bool,
    frames_to: Path | None,
    frames_size: Sensor | None,
    mirror: bool,
    seed: int,
    **faults: float | None,
) -> None:
    """Record a video with a simulated event camera.

    VIDEO is a video file, or sim for the built-in scene. Unless told otherwise, the events are like those of
    a DAVIS346 in good light, and the frames have no faults.
    """
    from evreel.capture.simulation import simulation_of, write_events, write_webcam
    from evreel.capture.sources.video import BuiltinSource, VideoSource
    from evreel.footage.output import Kind, Output, spare_inputs

    if out.suffix.lower() != ".aedat4":
        raise EvreelError(f"Cannot write events to {out}. Name an .aedat4.")
    Output(out, Kind.AEDAT4).spare_others()
    given = {name: value for name, value in faults.items() if value is not None}
    simulation = simulation_of(given | ({"mirror": True} if mirror else {}), fps, frames_to, frames_size)
    simulation = replace(
        simulation, sensor=size, has_frames=not (no_frames or frames_to), grey=grey, seed=seed
    )
    if frames_to:
        spare_inputs(frames_to, video)
    source = (
        BuiltinSource(keyframe_every, duration, simulation)
        if video == "sim"
        else VideoSource(Path(video).expanduser(), keyframe_every, duration, simulation)
    )
    with progress_bar("ms") as progress:
        events, frames = write_events(out, source, progress)
    click.echo(
        f"Wrote {quantity(events, 'event')} and {quantity(frames, 'frame')} of {source.sensor} to {out}."
    )
    if frames_to and source.pair:
        with progress_bar("frames") as progress:
            count = quantity(
                write_webcam(frames_to, rig := frames_to.with_suffix(".rig.json"), source, progress), "frame"
            )
        click.echo(f"Wrote {count} of {source.pair.rig.frame_size} to {frames_to}, and their rig to {rig}.")
