"""Takes filmed by random simulated cameras."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evreel.core.events import Sensor
from evreel.train.data.cameras import HARSH_SHARE, log_uniform, random_camera
from evreel.train.data.reel import Reel
from evreel.train.data.scenes import RandomScene
from evreel.train.data.take import Take


@dataclass(frozen=True)
class SimulatedTakes:
    """Scenes are made of `reels`, or wholly generated if there are none. Frames are 25 to 45 ms apart."""

    reels: Sequence[Reel] = ()

    def draw(self, rng: np.random.Generator, sensor: Sensor, frames: int) -> Take:
        interval_us = round(log_uniform(rng, 25_000, 45_000))
        # The frames at both ends are dropped: the pixels have yet to settle, and the exposure is cut short.
        duration_us = interval_us * (frames + 1)
        harsh = rng.random() < HARSH_SHARE
        scene = RandomScene(rng, self.reels, sensor, duration_us, grey=False, harsh=harsh)
        take = Take.of(sensor, random_camera(rng, scene, sensor, interval_us, duration_us, harsh))
        return Take(sensor, take.events, take.frames[1:-1])
