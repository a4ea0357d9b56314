"""The options that set a camera's exposure, sensitivity and filters."""

from itertools import chain

import click

from evreel.cli.options import Parsed, stacked
from evreel.core.capture_settings import parse_biases, parse_exposure, parse_filter_time, parse_threshold

_FILTER_TIME = Parsed("duration", parse_filter_time)
camera_options = stacked(
    click.option(
        "--exposure",
        "exposure_us",
        type=Parsed("duration|auto", parse_exposure),
        show_default="auto",
        help="DAVIS: the exposure.",
    ),
    click.option(
        "--contrast-threshold",
        type=Parsed("0..17", parse_threshold),
        help="DVXplorer: the sensitivity; lower gives more events.",
    ),
    click.option(
        "--bias",
        "biases",
        type=Parsed("name=coarse,fine", parse_biases),
        multiple=True,
        callback=lambda _context, _option, given: tuple(chain(*given)),
        help="DAVIS: a bias. On, Off and Diff set the sensitivity. May be repeated.",
    ),
    click.option(
        "--noise-filter",
        "noise_filter_us",
        type=_FILTER_TIME,
        help="DAVIS: drop events that have no neighbour within this time.",
    ),
    click.option(
        "--refractory",
        "refractory_us",
        type=_FILTER_TIME,
        help="DAVIS: drop events that follow their pixel's last within this time.",
    ),
)
"""Passes each option by the name of its field in CameraSettings."""
