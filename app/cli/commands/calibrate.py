"""`evreel calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from evreel.cli.options import DURATION, FILE
from evreel.cli.read_options import FRAMES_HELP, read_options
from evreel.core.errors import EvreelError
from evreel.core.progress import progress_bar

if TYPE_CHECKING:
    from evreel.core.rig import Rig
    from evreel.formats.options import ReadOptions

_LIVE_US = 60_000_000


@click.command()
@click.argument("src")
@click.option("--frames-from", metavar="FRAMES", required=True, help=f"The second camera. {FRAMES_HELP}.")
@click.option(
    "-o",
    "--out",
    type=FILE,
    required=True,
    help="The .json to write. The overlay goes beside it, as .overlay.png.",
)
@click.option("--duration", type=DURATION, help="Give up after this long.  [default: all of a file, or 60s]")
@click.option(
    "--save",
    type=FILE,
    help="Also write the events, the frames and the rig as one .aedat4, which every command takes.",
)
@read_options
def command(
    src: str,
    frames_from: str | None,
    out: Path,
    duration: int | None,
    save: Path | None,
    reading: "ReadOptions",
) -> None:
    """Find how an ordinary camera lies to the event camera beside it, from ordinary motion.

    SRC is as for `evreel reconstruct`. Five seconds in which something moves all over the view are enough.
    """
    import PIL.Image

    from evreel.capture.sources.frames.opening import aligned, for_calibration
    from evreel.capture.sources.opening import open_source
    from evreel.core.replace import replacing
    from evreel.footage.output import Output, spare_inputs
    from evreel.formats.aedat4 import write_aedat4
    from evreel.formats.rig import write_rig
    from evreel.reconstruct.rig.calibration import WALK, calibrate
    from evreel.reconstruct.rig.overlay import overlay_sheet

    if (out := out.expanduser()).suffix.lower() != ".json":
        raise EvreelError(f"Cannot write a rig to {out}. Name a .json.")
    if not frames_from:
        raise EvreelError("Calibration needs a second camera.", "Give its video or address as {frames-from}.")
    is_live = src.partition(":")[0] in ("camera", "sim")
    events = open_source(
        src, duration_us=duration or (_LIVE_US if is_live else None), endless=True, reading=reading
    )
    if save:
        if events.live or save.suffix.lower() != ".aedat4":
            raise EvreelError(
                "--save takes the name of an .aedat4, and needs recordings rather than live cameras."
            )
        spare_inputs(save, src)
        Output.named(save).spare_others()
    if events.live:
        click.echo(f"Recording. {WALK}", err=True)
    with progress_bar("steps") as progress:
        rig, sample = calibrate(for_calibration(events, frames_from), progress)
    write_rig(out, rig)
    with replacing(sheet := out.with_suffix(".overlay.png")) as partial:
        PIL.Image.fromarray(overlay_sheet(rig, sample)).save(partial)
    click.echo(_describe(rig))
    click.echo(f"Wrote {out}. In {sheet}, the red and blue events should lie on the edges of what moves.")
    if save:
        write_aedat4(save.expanduser(), aligned(events, frames_from, out, None, calibrate), events.model)
        click.echo(f"Wrote {save}.")


def _describe(rig: "Rig") -> str:
    return (
        f"The frames are {'mirrored, ' * rig.is_mirrored}turned by {rig.turn_degrees:.1f}°, "
        f"and have a delay of {rig.delay_us / 1000:.1f} ms.\n"
        f"The error is about {rig.error_px} event pixels and {(rig.delay_error_us or 0) / 1000:.1f} ms."
    )
