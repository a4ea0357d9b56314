"""Random cameras. The ranges reach beyond what DAVIS346 recordings show, on both sides.

Those have thresholds of 0.14 to 0.38, OFF about a tenth above ON, at least 0.3 to 1.4 ms between one
pixel's events, exposures from 0.5 ms to most of the frame interval, and frames that clip at both ends
and have a fixed pattern of 2 to 3 levels.
"""

from dataclasses import replace

import cv2
import numpy as np

from evreel.capture.simulator.camera import Flicker, FrameModel, Scene, SimulatedCamera
from evreel.capture.simulator.pixels import PixelModel
from evreel.core.events import Sensor

STEP_US = 7_000
HARSH_SHARE = 0.35


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sometimes(rng: np.random.Generator, chance: float, low: float, high: float) -> float:
    return rng.uniform(low, high) * (rng.random() < chance)


def random_pixels(rng: np.random.Generator) -> PixelModel:
    threshold = log_uniform(rng, 0.12, 0.45)
    return PixelModel(
        threshold_on=threshold,
        threshold_off=threshold * rng.lognormal(0.03, 0.12),
        threshold_spread=log_uniform(rng, 0.04, 0.2),
        threshold_jitter=log_uniform(rng, 0.02, 0.2),
        dark_level=log_uniform(rng, 3, 30),
        bandwidth_hz=log_uniform(rng, 80, 2500),
        refractory_us=log_uniform(rng, 50, 2500),
        leak_hz=log_uniform(rng, 0.01, 0.6),
        shot_hz=log_uniform(rng, 0.02, 3),
        hot_share=log_uniform(rng, 2e-5, 1e-3),
        hot_hz=log_uniform(rng, 5, 200),
        lost_share=sometimes(rng, 0.5, 0, 0.15),
        stall_hz=sometimes(rng, 0.1, 0, 8),
    )


def random_frames(rng: np.random.Generator, interval_us: float) -> FrameModel:
    return FrameModel(
        exposure_us=round(sometimes(rng, 0.45, 0, interval_us)),
        gain=1 + sometimes(rng, 0.2, 0, 0.5),
        black_level=sometimes(rng, 0.3, 0, 12),
        gamma=1 + sometimes(rng, 0.3, -0.3, 0.25),
        noise=sometimes(rng, 0.6, 0.3, 2),
        gain_step_hz=sometimes(rng, 0.06, 0.5, 2),
    )


def random_flicker(rng: np.random.Generator, sensor: Sensor) -> Flicker | None:
    """Mostly none. Otherwise the whole room's light flickers a little, and a lamp in view a lot."""
    if rng.random() > 0.1:
        return None
    lamp = np.zeros(sensor.shape, np.float32)
    centre = int(rng.integers(sensor.width)), int(rng.integers(sensor.height))
    cv2.circle(lamp, centre, int(rng.integers(3, 14)), [rng.uniform(0.2, 0.6)], cv2.FILLED)
    depth = cv2.blur(lamp, (5, 5)) + log_uniform(rng, 0.02, 0.16)
    # The simulator's steps are too long for 100 Hz. A slower swing leaves the same trail of events.
    return Flicker(depth.astype(np.float32), rng.uniform(30, 55))


def random_camera(
    rng: np.random.Generator, scene: Scene, sensor: Sensor, interval_us: int, duration_us: int, harsh: bool
) -> SimulatedCamera:
    """A `harsh` one has sluggish, lopsided event pixels and patterned frames, as a DAVIS has by default."""
    camera = SimulatedCamera(
        scene,
        sensor,
        interval_us,
        duration_us,
        longest_step_us=STEP_US,
        pixels=random_pixels(rng),
        frames=random_frames(rng, interval_us),
        flicker=random_flicker(rng, sensor),
        seed=int(rng.integers(2**32)),
    )
    if not harsh:
        return camera
    pixels = replace(
        camera.pixels,
        bandwidth_hz=log_uniform(rng, 25, 600),
        refractory_us=log_uniform(rng, 500, 8000),
        refractory_ratio=rng.lognormal(0, 0.6),
        threshold_tilt=rng.normal(0, 0.12),
        dark_level=log_uniform(rng, 3, 60),
    )
    frames = replace(
        camera.frames,
        black_level=rng.uniform(0, 12),
        noise=rng.uniform(0.6, 2),
        pattern=log_uniform(rng, 1, 3.5),
    )
    return replace(camera, pixels=pixels, frames=frames)
