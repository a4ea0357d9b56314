"""Simulated takes that are as unkind as what users record."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import cv2
import numpy as np
from numpy.random import Generator

from evreel.core.coarse import Coarsener, spread
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, Image, Keyframe
from evreel.core.time import SECOND, TimeRange
from evreel.train.data.cameras import HARSH_SHARE, STEP_US, log_uniform, random_camera, sometimes
from evreel.train.data.reel import Reel
from evreel.train.data.scenes import RandomScene
from evreel.train.data.take import Take

_GREY_SHARE = 0.3
_DIM_SHARE = 0.12
_THRIFT_SHARE = 0.05


@dataclass(frozen=True)
class UnkindTakes:
    """Frames come unevenly, those at the ends may be more blurred than the rest, and events go astray."""

    reels: Sequence[Reel] = ()

    def draw(self, rng: Generator, sensor: Sensor, frames: int) -> Take:
        harsh, dim = rng.random() < HARSH_SHARE, rng.random() < _DIM_SHARE
        blur_us = round(rng.uniform(30_000, 110_000) if dim else sometimes(rng, 0.3, 0, 33_000))
        wanted_us = round(blur_us * rng.choice([1, rng.random(), 0], p=[0.5, 0.15, 0.35]))
        gaps = rng.integers(1, 8, frames) if rng.random() < 0.3 else np.full(frames, rng.integers(4, 7))
        # Before the first frame, the pixels settle and its exposure passes.
        lead = 3 + blur_us // STEP_US // 2
        numbers = (lead + gaps.cumsum() - gaps[0]).tolist()
        duration_us = (numbers[-1] + lead) * STEP_US

        grey = rng.random() < _GREY_SHARE * (1.6 if harsh else 0.7)
        scene = RandomScene(rng, self.reels, sensor, duration_us, grey, harsh)
        camera = random_camera(rng, scene, sensor, STEP_US, duration_us, harsh)
        noise = camera.frames.noise + dim * sometimes(rng, 0.6, 0, 4)
        camera = replace(
            camera,
            frames=replace(camera.frames, exposure_us=blur_us, noise=noise),
            shutter=dict.fromkeys(numbers, wanted_us) | {numbers[0]: blur_us, numbers[-1]: blur_us},
        )
        take = Take.of(sensor, camera)
        for share, fault in _FAULTS:
            if rng.random() < share * (2 if harsh else 0.35) and len(take.events):
                take = replace(take, events=fault(take.events, sensor, rng))
        if rng.random() < _THRIFT_SHARE:
            return _coarsened(take, rng)
        return _compressed(take, 92) if rng.random() < 0.25 else take


def _compressed(take: Take, quality: int) -> Take:
    def sent(keyframe: Keyframe) -> Keyframe:
        encoded = cv2.imencode(".jpg", keyframe.image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        return replace(keyframe, image=cast(Image, cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)))

    return replace(take, frames=(sent(take.frames[0]), *take.frames[1:-1], sent(take.frames[-1])))


def _saturated(events: Events, sensor: Sensor, rng: Generator) -> Events:
    """The readout loses what is beyond its rate."""
    slots = events.t // 5_000
    rates = np.bincount(slots)[slots]
    return events[rng.random(len(events)) * rates < np.quantile(rates, rng.uniform(0.05, 0.6))]


def _interrupted(events: Events, sensor: Sensor, rng: Generator) -> Events:
    """Events are lost while each frame is read out."""
    return events[events.t / rng.uniform(20_000, 50_000) % 1 > rng.uniform(0.1, 0.5)]


def _lopsided(events: Events, sensor: Sensor, rng: Generator) -> Events:
    """One polarity is lost in part, to a degree that varies across the picture and with time."""
    shares = cv2.resize(rng.random((3, 3)), (sensor.width, sensor.height))[events.y, events.x]
    swing = 1 + rng.random() * np.sin(events.t / rng.uniform(50_000, 300_000) + rng.uniform(0, 7))
    lost = rng.random(len(events)) < shares * swing * rng.uniform(0.1, 0.7)
    return events[~(lost & (events.p == (rng.random() < 0.5)))]


def _binned(events: Events, sensor: Sensor, rng: Generator) -> Events:
    """Times are rounded."""
    bin_us = round(log_uniform(rng, 4_000, 45_000))
    return replace(events, t=events.t // bin_us * bin_us + round(bin_us * rng.random()))


def _misaligned(events: Events, sensor: Sensor, rng: Generator) -> Events:
    """The frames are another camera's, whose place and clock are not quite known."""
    x, y = (
        (place + rng.normal(0, 0.7) + rng.normal(0, 0.006) * (place - side / 2)).round().clip(0, side - 1)
        for place, side in ((events.x, sensor.width), (events.y, sensor.height))
    )
    return Events.of(events.t + round(rng.normal(0, 3_000)), x, y, events.p)


_FAULTS = (0.08, _saturated), (0.06, _interrupted), (0.12, _lopsided), (0.05, _binned), (0.06, _misaligned)


def _coarsened(take: Take, rng: Generator) -> Take:
    """Return the take as the thrift profile would deliver it."""
    coarsener, quality, parts = Coarsener(take.sensor), int(rng.integers(2, 10)), []
    for start_us in range(0, take.frames[-1].t_us, SECOND):
        period = TimeRange(start_us, start_us + SECOND)
        levels, grid = coarsener.coarsen(Batch(period, take.events.during(period)), quality)
        parts.append(spread(levels, grid, take.sensor, period))
    return _compressed(replace(take, events=Events.join(parts)), int(rng.integers(35, 85)))
