"""`evreel capture`."""

import logging
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from evreel.cli.camera_options import camera_options
from evreel.cli.options import DURATION, FOLDER, Parsed
from evreel.cli.read_options import frames_option, read_options, rig_option
from evreel.cli.signals import stop_on_signals
from evreel.core.capture_settings import AUTO, parse_spacing
from evreel.core.tuning import tune_numpy_for_capture
from evreel.core.units import parse_bytes

if TYPE_CHECKING:
    from evreel.capture.sources.keyframes import Spacing
    from evreel.formats.options import ReadOptions
    from evreel.transport.uplink import UplinkLimit

log = logging.getLogger(__name__)

_KEY = Parsed("key", "evreel.transport.keys:parse_key")


def _parse_spacing(text: str) -> "Spacing":
    from evreel.capture.sources.keyframe_trigger import Auto

    return Auto() if (spacing := parse_spacing(text)) == AUTO else spacing


class _TunedCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        tune_numpy_for_capture()  # first, since reading an option may load numpy
        return super().parse_args(ctx, args)


@click.command(cls=_TunedCommand)
@click.option("--source", metavar="SRC", default="camera", help="camera, camera:SERIAL, a recording or sim.")
@frames_option
@rig_option
@click.option(
    "--frames-size", metavar="WxH", show_default="1280x720", help="The size to ask of a V4L2 device."
)
@click.option("--camera", metavar="NAME", required=True, help="The name that the footage is filed under.")
@click.option(
    "--server",
    metavar="ADDRESS",
    default="tcp://127.0.0.1:5555",
    help="Where to send it. Another machine needs the file from `evreel enroll`, as --config.",
)
@click.option(
    "--key",
    type=_KEY,
    help="The camera's secret key. Leave it in --config: other users can see a command line.",
)
@click.option("--server-key", type=_KEY, help="The server's public key.")
@click.option(
    "--spool",
    type=FOLDER,
    show_default="~/.local/state/evreel/spool/NAME",
    help="Where chunks wait until the server has them.",
)
@click.option(
    "--spool-quota",
    type=Parsed("size", parse_bytes),
    show_default="half the free disk",
    help="For the spool and thrift's originals. Beyond it the oldest are dropped, and a file waits.",
)
@click.option(
    "--keyframe-every",
    type=Parsed("duration|auto", _parse_spacing),
    show_default="1s, or all of a file's frames",
    help="The time between keyframes, or auto to take one whenever the picture has changed.",
)
@click.option(
    "--bin",
    "bin_us",
    type=DURATION,
    default="1ms",
    help="The events' time step; 1us is lossless.",
)
@click.option(
    "--profile",
    type=click.Choice(["default", "thrift"]),
    default="default",
    help="default sends every event. thrift sends a small version, and keeps the originals on the device.",
)
@click.option(
    "--quality",
    type=click.IntRange(1, 9),
    default=5,
    help="Thrift's. Each step takes about a quarter more bytes.",
)
@click.option(
    "--max-uplink",
    type=Parsed("rate|budget", "evreel.transport.uplink:parse_limit"),
    help="A rate such as 500kbit/s, or a budget such as 5GB/month or 200MB/day. Thrift keeps to it.",
)
@click.option("--lossless-keyframes", is_flag=True, help="Send keyframes as PNG in place of JPEG.")
@click.option("--realtime", is_flag=True, help="Send a file at the speed at which it was recorded.")
@click.option("--wait-for-camera", is_flag=True, help="If no camera can be opened at the start, keep trying.")
@click.option("--duration", type=DURATION, help="Stop after this much footage.")
@camera_options
@read_options
def command(
    source: str,
    frames_from: str | None,
    rig: Path | None,
    frames_size: str | None,
    camera: str,
    server: str,
    key: bytes | None,
    server_key: bytes | None,
    spool: Path | None,
    spool_quota: int | None,
    keyframe_every: "Spacing | None",
    bin_us: int,
    profile: Literal["default", "thrift"],
    quality: int,
    max_uplink: "UplinkLimit | None",
    lossless_keyframes: bool,
    realtime: bool,
    wait_for_camera: bool,
    duration: int | None,
    reading: "ReadOptions",
    **settings: Any,
) -> None:
    """Record a camera, or send a file, to a server.

    Capture goes on while the server is away, and catches up afterwards. With a file or --duration, it
    ends once the server has everything.
    """
    from evreel.capture.daemon import Capture
    from evreel.capture.encoder import CaptureOptions
    from evreel.capture.sources.opening import open_source
    from evreel.capture.summary import summarise
    from evreel.core.capture_settings import CameraSettings
    from evreel.core.notify import Notifier
    from evreel.transport.keys import CameraKeys
    from evreel.transport.link import Link
    from evreel.transport.spool import Spool, default_folder

    stop = stop_on_signals()
    options = CaptureOptions(camera, bin_us, lossless_keyframes, realtime, profile, max_uplink, quality)
    keys = CameraKeys.of(key, server_key)
    opened = open_source(
        source,
        keyframe_every_us=keyframe_every,
        duration_us=duration,
        endless=True,
        wait=wait_for_camera,
        settings=CameraSettings(**settings),
        reading=reading,
    )
    if frames_from or rig:
        from evreel.capture.sources.frames.opening import for_capture  # needs PyAV

        opened = for_capture(opened, frames_from, rig, keyframe_every, frames_size, realtime=realtime)
    options = options.for_source(opened.live, is_spaced=bool(keyframe_every))
    notifier = Notifier()
    with (
        closing(Link(server, keys)) as link,
        closing(Spool(spool or default_folder(camera), spool_quota)) as queue,
    ):
        capture = Capture(opened, options, queue, link, stop)

        def on_progress() -> None:
            notifier.progress()
            notifier.status(capture.summary)

        notifier.ready()
        capture.run(on_progress)
    notifier.stopping()
    for line in summarise(capture.totals, opened, options):
        log.info("%s", line)
