"""The event pixel: a logarithmic photoreceptor, a low-pass filter and two comparators, all imperfect."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture
from evreel.core.events import Events, Sensor
from evreel.core.time import SECOND

_MID_GREY = np.float32(np.log(100))

_Firings = tuple[NDArray[np.intp], NDArray[np.floating], NDArray[np.bool_]]
"""Events as pixel addresses, shares of the step elapsed, and polarities."""


@dataclass(frozen=True)
class PixelModel:
    """The defaults resemble a DAVIS346 in good light. Thresholds are steps of log(luma + `dark_level`)."""

    threshold_on: float = 0.24
    threshold_off: float = 0.26
    threshold_spread: float = 0.08
    """Relative deviation of each pixel's two thresholds."""
    threshold_jitter: float = 0.04
    """Relative deviation from one event to the next."""
    threshold_tilt: float = 0.0
    """ON thresholds rise, and OFF thresholds fall, with this power of the light."""
    dark_level: float = 10.0
    bandwidth_hz: float = 600.0
    """The photoreceptor's cut-off at white. It falls in proportion to the light."""
    refractory_us: float = 300.0
    refractory_ratio: float = 1.0
    """How many times as long a pixel is blind after an OFF event as after an ON event."""
    leak_hz: float = 0.05
    shot_hz: float = 0.1
    """Noise events of a black pixel. A white one has a quarter as many."""
    hot_share: float = 5e-5
    hot_hz: float = 100.0
    lost_share: float = 0.0
    stall_hz: float = 0.0
    """How often the readout stalls, and loses every event of one step."""


class EventPixels:
    """A sensor's worth of pixels, which starts out settled on `light` at `t_us`."""

    def __init__(
        self, model: PixelModel, sensor: Sensor, t_us: int, light: Picture, rng: np.random.Generator
    ) -> None:
        self._model, self._sensor, self._t_us, self._rng = model, sensor, t_us, rng
        shared, on, off = rng.lognormal(0, model.threshold_spread / np.sqrt(2), (3, sensor.pixels))
        self._on = (model.threshold_on * shared * on).astype(np.float32)
        self._off = (model.threshold_off * shared * off).astype(np.float32)
        self._leak = (model.leak_hz * self._on * rng.lognormal(0, 0.4, sensor.pixels)).astype(np.float32)
        self._hot = rng.choice(sensor.pixels, rng.poisson(model.hot_share * sensor.pixels))
        self._hot_hz = model.hot_hz * rng.lognormal(0, 0.7, len(self._hot))
        self._hot_on_share = rng.choice([0.0, 0.5, 1.0, 1.0], len(self._hot))
        self._level = np.log(light.ravel() + np.float32(model.dark_level))
        # A running pixel is already part of the way to its next event.
        phase = rng.triangular(-1, 0, 1, sensor.pixels) * np.minimum(self._on, self._off)
        self._reference = self._level + phase.astype(np.float32)

    def watch(self, t_us: int, light: Picture) -> Events:
        """The events from the last call up to `t_us`, as the light changes evenly to `light`."""
        model, step_us = self._model, t_us - self._t_us
        step_s = step_us / SECOND
        current = light.ravel() + np.float32(model.dark_level)
        speed = current * np.float32(2 * np.pi * model.bandwidth_hz * step_s / 255)
        change = (np.log(current) - self._level) * (speed / (1 + speed))
        self._level += change
        self._reference -= self._leak * np.float32(step_s)

        sources = self._crossings(change, step_us), self._shot_noise(current, step_s), self._hot_noise(step_s)
        address, elapsed, polarity = map(np.concatenate, zip(*sources, strict=True))
        lost_share = 1 if self._rng.random() < model.stall_hz * step_s else model.lost_share
        kept = np.flatnonzero(self._rng.random(len(address)) >= lost_share)
        kept = kept[elapsed[kept].argsort()]
        t = self._t_us + (elapsed[kept] * step_us).astype(np.int64).clip(0, step_us - 1)
        y, x = np.divmod(address[kept], self._sensor.width)
        self._t_us = t_us
        return Events.of(t, x, y, polarity[kept])

    def _crossings(self, change: Picture, step_us: int) -> _Firings:
        excess = self._level - self._reference
        tilt = np.exp(self._model.threshold_tilt * (self._level - _MID_GREY))
        up, down = self._on * tilt, self._off / tilt
        address = np.flatnonzero((excess >= up) | (excess <= -down))
        on = excess[address] > 0
        distance, rise = np.abs(excess[address]), np.abs(change[address]) + 1e-6
        threshold = np.where(on, up[address], down[address])
        # After an event a pixel is blind for a while, and misses what changes in that time.
        blind_share = self._model.refractory_us / step_us
        stride = threshold + rise * np.where(on, blind_share, blind_share * self._model.refractory_ratio)
        counts = ((distance - threshold) / stride).astype(np.intp) + 1
        jitter = self._model.threshold_jitter * threshold * self._rng.standard_normal(len(address))
        self._reference[address] += np.where(on, 1, -1) * (np.minimum(counts * stride, distance) + jitter)

        source = np.repeat(np.arange(len(address)), counts)
        rank = np.arange(len(source)) - (counts.cumsum() - counts)[source]
        remaining = (distance - threshold)[source] - rank * stride[source]
        return address[source], 1 - remaining / np.maximum(rise[source], remaining), on[source]

    def _shot_noise(self, current: Picture, step_s: float) -> _Firings:
        rng, pixels = self._rng, self._sensor.pixels
        address = rng.integers(pixels, size=rng.poisson(self._model.shot_hz * step_s * pixels))
        address = address[rng.random(len(address)) > 0.75 * np.minimum(current[address] / 255, 1)]
        return address, rng.random(len(address)), rng.random(len(address)) < 0.5

    def _hot_noise(self, step_s: float) -> _Firings:
        source = np.repeat(np.arange(len(self._hot)), self._rng.poisson(self._hot_hz * step_s))
        elapsed, chance = self._rng.random((2, len(source)))
        return self._hot[source], elapsed, chance < self._hot_on_share[source]
