"""Runs a server and a camera on this machine, as `evreel demo` does."""

import os
import shlex
import sys
import webbrowser
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from threading import Thread

import evreel.footage.export.exporter  # noqa: F401 (so that a missing extra is reported before anything starts)
from evreel.core.errors import EvreelError
from evreel.core.replace import scratch_in
from evreel.core.time import TimeRange
from evreel.footage.local import LocalFootage
from evreel.footage.options import RenderOptions
from evreel.server.subprocesses import ServerSubprocess, Subprocess
from evreel.store.archive import Archive
from evreel.store.files.folder import Folder
from evreel.store.files.rigs import stored_rigs

_SECONDS = 6.01
"""The recording ends on a keyframe, since whatever first appears after the last one has no colour."""

_CAMERA_NAME_LENGTH = 40
_CALIBRATION_S = 300
_PAIR = (
    "--size=240x180 --frames-size=480x360 --fps=10 --duration=12s --rotation=4 --zoom=1.1 --lens=0.05 "
    "--delay-ms=60 --readout-ms=20 --parallax=1 --auto-exposure=0.05"
)


def run_demo(data: Path, source: str, once: bool) -> None:
    """Record `source`, print the path of its video and, unless `once`, serve the page until Ctrl-C."""
    is_live = source.partition(":")[0] in ("sim", "camera")
    camera = Path(source).stem[:_CAMERA_NAME_LENGTH].strip() or "demo"
    data.mkdir(parents=True, exist_ok=True)
    with (
        scratch_in() as scratch,
        ServerSubprocess(data / "serve.log", data) as server,
    ):

        def capture(*options: str) -> Subprocess:
            names = (
                f"--source={source}",
                f"--camera={camera}",
                f"--server={server.endpoint}",
                f"--spool={scratch}/spool",  # the scratch folder itself is locked already
            )
            return Subprocess(data / "capture.log", "capture", *names, *options)

        _say(f"The server listens at {server.endpoint}, and at {server.url}.")
        if source == "pair":
            _record_pair(server, data, scratch, capture)
        else:
            _say(f"Recording {_SECONDS:.0f} s of {source}..." if is_live else f"Sending {source}...")
            with capture(*(["--realtime", f"--duration={_SECONDS}s"] if is_live else [])) as edge:
                server.wait_for(edge.has_finished)
        _say("Rendering...")
        print(_make_video(server, data, camera), flush=True)
        if once:
            return
        # Once Ctrl-C has been named as the way out, nothing is left to start, and it is no failure.
        with suppress(KeyboardInterrupt), capture("--realtime") if is_live else nullcontext() as live:
            _say(f"Still {'recording' if is_live else 'serving'}, until Ctrl-C.")
            _say(f"Watch at {server.url}")
            _open_page(server.url)
            _say(f"Try: evreel query --data {shlex.quote(str(data))}")
            if live:
                server.wait_for(live.has_finished)
            server.wait_for(server.has_finished)


def _record_pair(server: Subprocess, data: Path, scratch: Path, capture: Callable[..., Subprocess]) -> None:
    """Send a simulated pair with no rig, and wait until the server has found one."""
    events, frames = scratch / "pair.aedat4", scratch / "pair.mp4"
    _say("Simulating an event camera that has no frames, and a webcam askew beside it...")
    names = "simulate", "sim", f"--out={events}", f"--frames-to={frames}"
    with Subprocess(data / "simulate.log", *names, *_PAIR.split()) as simulation:
        server.wait_for(simulation.has_finished)
    with capture(f"--source={events}", f"--frames-from={frames}", "--keyframe-every=1s") as edge:
        server.wait_for(edge.has_finished)
    _say("Waiting for the server to calibrate the two...")
    server.wait_for(lambda: bool(stored_rigs(Folder(data), "pair")), _CALIBRATION_S)


def _make_video(server: Subprocess, data: Path, camera: str) -> Path:
    """Export the camera's newest footage, once it is rendered."""
    footage = LocalFootage(data)
    archive = footage.archive
    server.wait_for(lambda: not archive.queue().pending or _engine_problem(archive))
    if problem := _engine_problem(archive):
        raise EvreelError(problem)
    if not (recordings := archive.recordings(camera)):
        raise EvreelError(f"Nothing was recorded. See {data / 'capture.log'}.")
    newest = max(recordings, key=lambda recording: recording.run.id)
    for failure in archive.status().failures:
        if failure.camera == camera and newest.period.overlap(TimeRange(failure.start_us, failure.end_us)):
            raise EvreelError(f"Rendering failed: {failure.error}")
    video = (data / "demo.mp4").absolute()
    footage.export(camera, newest.period, video, RenderOptions())
    _say(f"Made {newest.period.duration_us / 1e6:.1f} s of video from events and keyframes:")
    return video


def _engine_problem(archive: Archive) -> str | None:
    return next((engine.problem for engine in archive.status().server.engines if engine.problem), None)


def _open_page(url: str) -> None:
    """Open the page in a browser, if there is a screen.

    Otherwise Python would start a text browser, which takes the terminal and cannot show video.
    """
    if sys.platform != "linux" or {"BROWSER", "DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        Thread(target=webbrowser.open, args=[url], daemon=True).start()  # some browsers do not return


def _say(message: str) -> None:
    print(message, file=sys.stderr)
