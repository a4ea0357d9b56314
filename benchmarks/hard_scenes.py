"""Scores `fusion` on simulated scenes of the kinds that it finds hard, which have guided no choice.

Their backdrops are first frames of recordings that it was never trained on.
"""

import json
import subprocess
from dataclasses import replace

import cv2
import numpy as np
from inputs import CACHE, recordings, take_of
from meter import EVREEL, run_parts

from evreel.capture.simulator.camera import FrameModel, SimulatedCamera
from evreel.capture.simulator.pixels import PixelModel
from evreel.cli.tables import print_table
from evreel.core.colour import as_rgb, luma
from evreel.core.events import Sensor
from evreel.core.recording import Batch, BatchRecording, Image
from evreel.core.time import TimeRange
from evreel.formats.aedat4 import write_aedat4
from evreel.train.data.take import Take

SENSOR = Sensor(346, 260)
FRAMES = 33


def movers(rng: np.random.Generator, backdrop: Image) -> Take:
    """Small coloured things on curved paths, before a fixed camera."""
    return _filmed(rng, _scene(rng, backdrop, things=4, sizes=(7, 18), speed=45, shake=0), 33_333)


def dim(rng: np.random.Generator, backdrop: Image) -> Take:
    """A shaking camera whose keyframes are exposed for 50 ms, scored against sharp frames."""
    scene = _scene(rng, backdrop, things=1, sizes=(20, 40), speed=40, shake=9)
    shutter = dict.fromkeys(range(FRAMES + 2), 0) | {1: 50_000, FRAMES: 50_000}
    frames, pixels = FrameModel(exposure_us=50_000, noise=2), PixelModel(bandwidth_hz=300, shot_hz=1)
    return _filmed(rng, lambda t_us: 0.5 * scene(t_us), 50_000, frames=frames, pixels=pixels, shutter=shutter)


def drifting(rng: np.random.Generator, backdrop: Image) -> Take:
    """Fast things before a grey camera whose ON and OFF events do not cancel."""
    scene = _scene(rng, backdrop, things=3, sizes=(15, 40), speed=90, shake=0)
    pixels = PixelModel(refractory_us=4_000, refractory_ratio=rng.choice([0.3, 2.5]), bandwidth_hz=150)
    return _filmed(rng, lambda t_us: luma(scene(t_us)), 33_333, pixels=replace(pixels, threshold_tilt=0.1))


def scores() -> None:
    backdrops = [take_of(path).frames[0].image for path in sorted(recordings().glob("sim-*.aedat4"))]
    rows = []
    for kind in movers, dim, drifting:
        paths = [CACHE / "hard" / f"{kind.__name__}-{index}.aedat4" for index in range(len(backdrops))]
        for seed, (path, backdrop) in enumerate(zip(paths, backdrops, strict=True), 1_000):
            if not path.exists():
                take = kind(np.random.default_rng(seed), backdrop)
                batch = Batch(TimeRange(0, int(take.events.t[-1]) + 1), take.events, take.frames)
                write_aedat4(path, BatchRecording(SENSOR, [batch].__iter__))
        report = subprocess.run([*EVREEL, "evaluate", *paths, "--json"], stdout=subprocess.PIPE, check=True)
        mean = next(row for row in json.loads(report.stdout)["means"] if row["method"] == "fusion")
        rows.append((kind.__name__, f"{mean['psnr']:.2f}", f"{mean['lpips']:.3f}"))
    print_table(("Scenes", "PSNR", "LPIPS"), rows)


def _filmed(rng: np.random.Generator, scene, interval_us: int, **camera) -> Take:
    duration_us, seed = interval_us * (FRAMES + 1), int(rng.integers(2**32))
    camera = SimulatedCamera(scene, SENSOR, interval_us, duration_us, 0, 7_000, seed=seed, **camera)
    take = Take.of(SENSOR, camera)
    return replace(take, frames=take.frames[1 : FRAMES + 1])


def _scene(
    rng: np.random.Generator, backdrop: Image, things: int, sizes: tuple[int, int], speed: int, shake: int
):
    size = np.array([SENSOR.width, SENSOR.height])
    backdrop = cv2.resize(as_rgb(backdrop), size, interpolation=cv2.INTER_AREA)
    sprites = [_sprite(rng, int(rng.integers(*sizes))) for _ in range(things)]
    homes = size * rng.uniform(0.15, 0.8, (things, 2))
    swings = speed * rng.uniform(0.5, 1.3, (things + 1, 2))
    rates, phases = rng.uniform(1.5, 4, (things + 1, 2)), rng.uniform(0, 7, (things + 1, 2))
    swings[-1], rates[-1] = shake, 4 * rates[-1]

    def moved(picture, shift, border=cv2.BORDER_CONSTANT):
        return cv2.warpAffine(picture, np.c_[np.eye(2), shift], size, None, cv2.INTER_LINEAR, border)

    def scene(t_us: int):
        *offsets, jolt = swings * np.sin(rates * t_us / 1e6 + phases)
        picture = backdrop.astype(np.float32)
        for sprite, home, offset in zip(sprites, homes, offsets, strict=True):
            paint = moved(sprite, home + offset)
            picture = paint[..., :3] + (1 - paint[..., 3:] / 255) * picture
        return moved(picture, jolt, cv2.BORDER_REFLECT) if shake else picture

    return scene


def _sprite(rng: np.random.Generator, radius: int):
    """A disc or a box with a spot on it, in red, green, blue and cover."""
    canvas, middle = np.zeros((8 * radius + 16, 8 * radius + 16, 4), np.uint8), 4 * radius + 8
    body, spot = ([*(rng.beta(0.6, 0.6, 3) * 255).tolist(), 255] for _ in range(2))
    if rng.random() < 0.5:
        cv2.circle(canvas, (middle, middle), 4 * radius, body, cv2.FILLED)
    else:
        cv2.rectangle(canvas, (8, 8 + radius), (2 * middle - 8, 2 * middle - 8 - radius), body, cv2.FILLED)
    cv2.circle(canvas, (middle - radius, middle - radius), radius, spot, cv2.FILLED)
    return cv2.resize(canvas, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA).astype(np.float32)


if __name__ == "__main__":
    run_parts(__doc__, scores)
