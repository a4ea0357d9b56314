"""Short simulated happenings before a fixed camera, from which tests and benchmarks script longer footage."""

from functools import cache

import numpy as np

from evreel.capture.simulator.camera import Flicker, SimulatedCamera
from evreel.core.colour import quantise
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, Keyframe
from evreel.core.time import SECOND, TimeRange
from evreel.transport.chunk import Chunk, Run
from evreel.transport.codec import pack

SMALL = Sensor(128, 96)


@cache
def wall(sensor):
    y, x = np.mgrid[: sensor.height, : sensor.width].astype(np.float32)
    return 110 + 45 * np.sin(x / 5) * np.cos(y / 7) + 40 * ((x // 23 + y // 17) % 2)


def _filmed(scene, sensor, seconds, step_us=20_000, **more):
    camera = SimulatedCamera(
        scene, sensor, SECOND, round(seconds * SECOND), longest_step_us=step_us, has_frames=False, **more
    )
    return Events.join([batch.events for batch in camera])


def with_disc(sensor, travel, radius, level=25, row=0.5):
    """The wall, with a disc that has come so many pixels from near its left."""
    y, x = (axis.astype(np.float32) for axis in np.ogrid[: sensor.height, : sensor.width])
    distance = np.hypot(x - 20 - travel, y - sensor.height * row)
    return wall(sensor) + (radius - distance).clip(0, 1) * (level - wall(sensor))


@cache
def crossing(sensor=SMALL, seconds=2, speed=40, radius=10, level=25, row=0.5):
    """A disc of brightness `level` that moves to the right at `speed` pixels a second."""
    return _filmed(lambda t_us: with_disc(sensor, speed * t_us / SECOND, radius, level, row), sensor, seconds)


@cache
def light_change(sensor=SMALL, factor=3.0, seconds=0.05, is_spot=False):
    """The light grows by `factor` over so many seconds, everywhere or in a sharp-edged spot."""
    y, x = np.mgrid[: sensor.height, : sensor.width]
    lit = np.hypot(x - sensor.width / 2, y - sensor.height / 2) < (sensor.height / 3 if is_spot else np.inf)

    def scene(t_us):
        return np.float32(wall(sensor) * np.where(lit, factor ** min(t_us / SECOND / seconds, 1), 1))

    return _filmed(scene, sensor, seconds + 0.3)


@cache
def flicker(sensor=SMALL, seconds=1, depth=0.4, hz=100):
    depths = np.float32(depth * np.linspace(0.2, 1, sensor.width))
    return _filmed(lambda _: wall(sensor), sensor, seconds, 1250, flicker=Flicker(depths, hz))


def noise(sensor, seconds, hz=2.0, seed=0):
    """Background events at `hz` a pixel, and a dozen hot pixels in clusters."""
    random = np.random.default_rng(seed)
    pixels = random.integers(0, sensor.pixels, round(hz * seconds * sensor.pixels))
    hot = np.repeat(
        [500, 501, 502, 503, 500 + sensor.width, 510, 511, 512, 513, 900, 901, 902], 300 * seconds
    )
    order = random.permutation(len(pixels) + len(hot))
    polarities = np.concatenate([random.random(len(pixels)) < 0.6, hot < 505])[order]
    y, x = np.divmod(np.concatenate([pixels, hot])[order], sensor.width)
    return Events.of(np.sort(random.integers(0, seconds * SECOND, len(order))), x, y, polarities)


def batches(script, seconds, start_us, sensor=SMALL):
    """A batch for each second, with a keyframe. `script` pairs a time in seconds with events timed from 0."""
    placed = [(start_us + round(at * SECOND), events) for at, events in script]
    image = quantise(wall(sensor))
    for t_us in range(start_us, start_us + seconds * SECOND, SECOND):
        parts = [
            (at_us, each.during(TimeRange(t_us - at_us, t_us - at_us + SECOND))) for at_us, each in placed
        ]
        events = Events.join([Events(each.t + at_us, each.x, each.y, each.p) for at_us, each in parts])
        yield Batch(TimeRange(t_us, t_us + SECOND), events.in_time_order(), (Keyframe(t_us, 1000, image),))


def chunks(script, seconds, start_us, camera="gate", run=1, clock="recorded", sensor=SMALL):
    """The chunks of a run that plays the script, and one that ends it."""
    described = Run(camera, f"{run:032x}", "test", sensor, True, clock, 1000)
    packed = [pack(described, *each) for each in enumerate(batches(script, seconds, start_us, sensor))]
    end_us = start_us + seconds * SECOND
    return [*packed, Chunk(described, seconds, TimeRange(end_us, end_us), end="finished")]
