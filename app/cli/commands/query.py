from typing import TYPE_CHECKING

import click

from evreel.cli.http_options import place_options, run_option
from evreel.cli.options import json_option, range_options
from evreel.cli.tables import print_json, print_table
from evreel.core.time import TimeRange
from evreel.core.units import format_duration
from evreel.footage.times import Zone, format_time

if TYPE_CHECKING:
    from evreel.footage.listing import Listed
    from evreel.footage.service import FootageService
    from evreel.store.model import RunSummary, Thrifty


@click.command()
@place_options
@run_option
@click.option("--camera", metavar="NAME", help="One camera.  [default: all]")
@range_options
@click.option("--active", is_flag=True, help="List the times at which something moved.")
@click.option(
    "--region",
    metavar="LEFT,TOP,WIDTH,HEIGHT",
    help="Like --active, in this part of the picture. In pixels, or such as 0,50%,100%,50%.",
)
@click.option("--runs", "lists_runs", is_flag=True, help="List each stored run, even one that another hides.")
@json_option
def command(
    footage: "FootageService",
    camera: str | None,
    period: TimeRange,
    zone: Zone,
    active: bool,
    region: str | None,
    lists_runs: bool,
    as_json: bool,
) -> None:
    """List the footage in a time range, or the motion in it.

    The table also shows the gaps between spans, each with its reason.
    """
    from evreel.footage.motion import MotionRegion

    if lists_runs:
        if active or region is not None:
            raise click.UsageError("Give either --runs or a search for motion, not both.")
        _print_runs(footage.runs(camera, period), zone, as_json)
        return
    motion_in = MotionRegion.parse(region) if region is not None else MotionRegion() if active else None
    found = footage.query(camera, period, zone, motion_in)
    items = [*found.spans, *found.episodes]
    click.echo(found.summary, err=as_json)
    if as_json:
        print_json(items)
    elif items:
        rows = [
            (
                item.camera,
                format_time(item.start_us, zone),
                format_time(item.end_us, zone),
                format_duration(item.end_us - item.start_us),
                _content(item),
            )
            for item in sorted([*items, *found.gaps], key=lambda item: (item.camera, item.start_us))
        ]
        print_table(["camera", "start", "end", "length", "content"], rows)
    if found.missing:
        click.echo(found.missing, err=True)


def _print_runs(runs: "list[RunSummary]", zone: Zone, as_json: bool) -> None:
    if as_json:
        print_json(runs)
        return
    rows = [
        (
            run.camera,
            run.id,
            format_time(run.start_us, zone),
            format_time(run.end_us, zone),
            f"{run.width} × {run.height}",
            format_duration(run.hidden_us) if run.hidden_us else "nothing",
        )
        for run in runs
    ]
    print_table(["camera", "run", "start", "end", "sensor", "hidden"], rows)


def _content(item: "Listed") -> str:
    from evreel.footage.listing import ListedGap, ListedSpan

    if isinstance(item, ListedGap):
        return f"gap: {item.reason}"
    if isinstance(item, ListedSpan):
        notes = (
            item.overlapping * ", overlapping another run (see --runs)"
            + item.doubtful_clock * ", clock unchecked"
        )
        return f"video{notes}{_given_up(item.thrift)}"
    return "motion"


def _given_up(parts: "tuple[Thrifty, ...]") -> str:
    if not parts:
        return ""
    length = format_duration(sum(part.end_us - part.start_us for part in parts))
    coarsest = format_duration(max(part.bin_us for part in parts))
    return f", {length} of it thrift (bins up to {coarsest}, noise left out, coarser keyframes)"
