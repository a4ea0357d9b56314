"""Finds a rig from ordinary motion, with no target, and declines when the motion does not determine it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from evreel.core.errors import EvreelError
from evreel.core.events import Events
from evreel.core.progress import Progress, no_progress
from evreel.core.recording import Keyframe, Recording, size_of
from evreel.core.rig import Rig
from evreel.core.time import MILLISECOND, SECOND, TimeRange
from evreel.reconstruct.rig.changes import Sample, small_grey
from evreel.reconstruct.rig.refine import Fit, Level
from evreel.reconstruct.rig.search import ANY_WAY_UP, UPRIGHT, Search

WALK = "Walk across the whole view, near and far and in both directions, or sway the two cameras together."

_SAMPLE_US = 15 * SECOND
_MOST_EVENTS = 8_000_000
_FRAME_SPACING_US = 60 * MILLISECOND
_FEWEST_FRAMES = 6

_ROUGH, _MIDDLE, _FINE = 27, 54, 108
_CONVINCING, _PLAUSIBLE = 0.7, 0.4
"""The agreement at which the search ends, and that below which a rig is not believed."""
_MOST_DOUBT_PX = 0.35
"""On a sensor 346 pixels wide. A street whose top third is still has 0.28, and cars along one road 1.2."""
_PARALLAX_RATIO = 4
"""An error this many times the doubt comes of parallax. Without any it is under 3, and with it over 5."""
_MOST_DELAY_ERROR_US = 10 * MILLISECOND
_DELAYS_TRIED = 3
_PIXEL_LAG_US = 2 * MILLISECOND
"""Event pixels answer late, which no footage can tell from a delay, and which the engines expect.

Against their own frames, two real DAVIS346s were 2.2 and 4.4 ms late. Ideal pixels are not late at all.
"""


class UndeterminedError(EvreelError):
    """The footage does not determine a rig. The message says what to do about it."""


def calibrate(recording: Recording, progress: Progress = no_progress) -> tuple[Rig, Sample]:
    """Return the rig from the first stretch of the recording that determines one, and that stretch.

    The keyframes are the frame camera's, several a second. Raises UndeterminedError.
    """
    refusal = UndeterminedError("Calibration needs half a second in which both cameras record.")
    for sample in _samples(recording):
        try:
            return _fit(sample, progress), sample
        except UndeterminedError as error:
            refusal = error
    raise refusal


def _samples(recording: Recording) -> Iterator[Sample]:
    """Cut the recording into stretches that fit in memory."""
    parts: list[Events] = []
    frames: list[Keyframe] = []
    period, size, count = None, recording.sensor, 0
    for batch in recording:
        period = TimeRange((period or batch.period).start_us, batch.period.end_us)
        parts.append(batch.events)
        count += len(batch.events)
        for frame in batch.keyframes:
            if not frames or frame.t_us - frames[-1].t_us >= _FRAME_SPACING_US:
                size = size_of(frame.image)
                frames.append(replace(frame, image=small_grey(frame.image)))
        if period.duration_us >= _SAMPLE_US or count >= _MOST_EVENTS:
            if len(frames) >= _FEWEST_FRAMES:
                yield Sample.of(recording.sensor, period, Events.join(parts), size, frames)
            parts, frames, period, count = [], [], None, 0
    if period and len(frames) >= _FEWEST_FRAMES:
        yield Sample.of(recording.sensor, period, Events.join(parts), size, frames)


def _fit(sample: Sample, progress: Progress) -> Rig:
    search = Search(sample)
    delays_us = [*search.delays(_DELAYS_TRIED), 0]
    # The usual rigs go first, which is quicker, and settles motion that repeats itself.
    trials = list(
        dict.fromkeys([(delays_us[0], UPRIGHT), (0, UPRIGHT), *product(delays_us, (UPRIGHT, ANY_WAY_UP))])
    )
    steps, fits = len(trials) + 2, list[Fit]()
    for done, (delay_us, poses) in enumerate(trials):
        progress(done, steps)
        fits += [
            Level(sample, rig, _ROUGH).refine(rig, 12, is_rough=True)
            for rig in search.rigs(delay_us, poses, 2)
        ]
        if any(fit.agreement > _CONVINCING for fit in fits):
            break
    fit = max(fits, key=lambda fit: fit.agreement, default=None)
    if fit is None or fit.agreement < _PLAUSIBLE:
        raise UndeterminedError(
            "The two cameras show no motion in common. Check that they look at the same scene, "
            f"and that their recordings start within 5 s of each other. {WALK}"
        )
    for done, radius in enumerate((_MIDDLE, _FINE), len(trials)):
        progress(done, steps)
        fit = (level := Level(sample, fit.rig, radius)).refine(fit.rig, 10)
    if fit.doubt_px > _MOST_DOUBT_PX * max(sample.sensor.width / 346, 1) or fit.agreement < _PLAUSIBLE / 2:
        raise UndeterminedError(f"The motion covers too little of the view to align the rest of it. {WALK}")
    if (fit.rig.delay_error_us or 0) > _MOST_DELAY_ERROR_US:
        raise UndeterminedError(f"The motion is too slow or too steady to tell a delay from a shift. {WALK}")
    rig, error_us = fit.rig, round(math.hypot(fit.rig.delay_error_us or 0, _PIXEL_LAG_US))
    if (rig.error_px or 0) > _PARALLAX_RATIO * fit.doubt_px:
        # A compromise between near and far things bends the lenses and the shutter to fit both.
        rig = replace(level.refine(rig, 12, is_choosy=True).rig, error_px=rig.error_px)
    progress(steps, steps)
    return replace(rig, delay_us=rig.delay_us - _PIXEL_LAG_US, delay_error_us=error_us)
