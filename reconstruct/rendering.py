"""Renders a range of a recording. The server, exports, stills and `reconstruct` all do so here."""

import logging
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial

import numpy as np

from evreel.core.colour import as_rgb
from evreel.core.errors import EvreelError
from evreel.core.ranges import hull, without
from evreel.core.recording import Image, Recording
from evreel.core.rig import frame_camera_of
from evreel.core.segment import segments
from evreel.core.stretches import apart, stretches_of
from evreel.core.time import TimeRange, Times
from evreel.core.units import format_duration
from evreel.reconstruct.engine import Engine, Frame, Stream
from evreel.reconstruct.holding import Draw, holding
from evreel.reconstruct.rig.rendering import render_paired
from evreel.reconstruct.schedule import at_rate, at_times

logger = logging.getLogger(__name__)


def render(
    engine: Engine,
    recording: Recording,
    wanted: Fraction | Times,
    *,
    within: TimeRange | None = None,
    stream: Stream | None = None,
) -> Iterator[Frame]:
    """Yield frames at a steady rate, or one for each of the ascending times.

    At a steady rate, what lies before `within` is only warm-up, and the frames of a still scene share one
    read-only image. Pass a `stream` to give the engine a camera's profile or an exposure, or to see
    afterwards what it has learnt. With a second camera the frames have its view and size.
    """

    def play(source: Recording, draw: Draw, view: Callable[[Image], Image]) -> Iterator[Frame]:
        if not isinstance(wanted, Fraction):
            return draw(at_times(segments(source), wanted))
        requests = at_rate(segments(source), wanted, within)
        if engine.draws_still_scenes:
            return draw(requests)
        return holding(draw, requests, source, engine.warm_up_us, view)

    stream = stream or Stream(recording.sensor, recording.has_frames)
    if len(stretches_of(recording)) > 1:
        _heed_gaps(recording, wanted, within)
        return _render_apart(engine, recording, wanted, within, stream)
    if camera := frame_camera_of(recording):
        return render_paired(engine, stream, recording, camera, play)
    return play(recording, partial(engine.render, stream), as_rgb)


def _render_apart(
    engine: Engine, recording: Recording, wanted: Fraction | Times, within: TimeRange | None, stream: Stream
) -> Iterator[Frame]:
    last = stretches_of(recording)[-1]
    for stretch in apart(recording):
        if not isinstance(wanted, Fraction):
            count = len(wanted) if stretch.period == last else wanted.searchsorted(stretch.period.end_us)
            yield from render(engine, stretch, wanted[:count], stream=stream) if count else ()
            wanted = wanted[count:]
        elif not within or within.overlap(stretch.period):
            yield from render(engine, stretch, wanted, within=within, stream=stream)


def _heed_gaps(recording: Recording, wanted: Fraction | Times, within: TimeRange | None) -> None:
    """Warn of the gaps that a steady rate passes over, and refuse chosen times that lie in one."""
    stretches = stretches_of(recording)
    gaps = without(within or hull(stretches), stretches)
    if not isinstance(wanted, Fraction):
        for gap in gaps:
            if np.any((gap.start_us <= wanted) & (wanted < gap.end_us)):
                cause = f"Nothing was recorded from {gap.start_us} to {gap.end_us} in microseconds."
                raise EvreelError(cause, "Leave the times in that gap out of {at}.")
    elif gaps:
        length = format_duration(sum(gap.duration_us for gap in gaps))
        logger.warning("Nothing was recorded for %s of this, which is left out.", length)
