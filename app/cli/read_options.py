"""The options that say what a recording's file does not, and that name a second camera."""

import functools

import click

from evreel.cli.config import OwnOption
from evreel.cli.options import FILE, Given, read_by, stacked

FRAMES_HELP = "A device such as /dev/video0, an rtsp:// address, a video"

frames_option = click.option(
    "--frames-from",
    metavar="FRAMES",
    help=f"Take the keyframes from a second camera. {FRAMES_HELP} or one picture. none uses events alone.",
)
rig_option = click.option(
    "--rig",
    type=FILE,
    help="How the second camera lies to the event camera, from `evreel calibrate`.",
)


def _read(given: Given) -> None:
    from evreel.formats.options import NO_FRAMES, ReadOptions

    start_us = None
    if starts_at := given.pop("starts_at"):
        from evreel.footage.time_parsing import parse_time
        from evreel.footage.times import parse_zone

        start_us = parse_time(starts_at, parse_zone(given.get("tz") or "local"))
    if not (has_frames := (given.get("frames_from") or "").lower() != NO_FRAMES):
        given["frames_from"] = None
    size, time_unit, columns = map(given.pop, ("size", "time_unit", "columns"))
    given["reading"] = ReadOptions.parse(size, time_unit, columns, start_us, has_frames)


_option = functools.partial(click.option, cls=OwnOption)
read_options = stacked(
    _option("--size", metavar="WxH", help="The sensor's size, if the file does not state it."),
    _option("--time-unit", metavar="s|ms|us|ns", help="The unit of the times in text or arrays."),
    _option("--columns", metavar="ORDER", help="What the columns hold, such as x,y,p,t. _ skips one."),
    _option("--starts-at", metavar="TIME", help="The real start of a recording that is timed from zero."),
    read_by(_read),
)
"""Passes `reading`, a ReadOptions. That takes in `--frames-from none` too."""
