"""`evreel rerender`."""

from fractions import Fraction
from pathlib import Path

import click

from evreel.cli.config import OwnOption
from evreel.cli.options import FILE, FPS, camera_option, data_option, engine_options, range_options
from evreel.core.engine_options import EngineOptions
from evreel.core.errors import EvreelError
from evreel.core.progress import progress_bar
from evreel.core.time import TimeRange
from evreel.core.units import quantity
from evreel.footage.times import Zone, format_range


@click.command()
@data_option
@camera_option
@range_options
@click.option("--fps", cls=OwnOption, type=FPS, show_default="as it is", help="The new frame rate.")
@click.option(
    "--rig",
    cls=OwnOption,
    type=FILE,
    help="A better rig for the second camera, which is kept. With no --to it holds from now on too.",
)
@engine_options(stored=True)
@click.option("--no-wait", is_flag=True, help="Only queue it, for the server to render.")
@click.option("--cancel", is_flag=True, help="Call off the rerenders that overlap the range.")
def command(
    data: Path,
    camera: str | None,
    period: TimeRange,
    zone: Zone,
    fps: Fraction | None,
    rig: Path | None,
    engine: EngineOptions,
    no_wait: bool,
    cancel: bool,
) -> None:
    """Render a range of the archive again from its originals, with another engine, frame rate or rig.

    Each old clip stays until its new one is whole. The running server does the work, or else this command.
    If either is stopped, the next server carries on.
    """
    from evreel.footage.listing import one_camera
    from evreel.formats.rig import read_rig
    from evreel.server.changes.control import change
    from evreel.server.changes.kinds import CancelRerender
    from evreel.server.changes.rerendering import rerender
    from evreel.store.archive import Archive

    camera = one_camera(Archive(data), camera)
    if cancel:
        if not (count := change(data, CancelRerender(camera, period))):
            raise EvreelError(f"No rerender of {camera!r} was asked for {format_range(period, zone)}.")
        click.echo(f"Called off {quantity(count, 'rerender')}. The clips that were finished stay.")
        return
    with progress_bar("seconds") as progress:
        done = rerender(
            data,
            camera,
            period,
            engine,
            fps,
            rig=read_rig(rig) if rig else None,
            wait=not no_wait,
            progress=progress,
        )
    verb = "Queued" if no_wait else "Rendered"
    click.echo(f"{verb} {camera!r} {format_range(done.period, zone)}, with {done.engine} at {done.fps} fps.")
