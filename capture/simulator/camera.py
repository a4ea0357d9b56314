"""Points event pixels and a frame sensor at one scene."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from evreel.capture.simulator.pixels import EventPixels, PixelModel
from evreel.core.colour import Picture, luma, quantise
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, Image, Keyframe
from evreel.core.time import SECOND, TimeRange

Scene = Callable[[int], Picture]
"""The light at a time since the start, asked for in ascending order. Highlights may exceed 255."""


@dataclass(frozen=True)
class FrameModel:
    """How light becomes a frame. The defaults give the scene back as it is."""

    exposure_us: int = 0
    gain: float = 1.0
    black_level: float = 0.0
    """Light below this level is clipped to black."""
    gamma: float = 1.0
    noise: float = 0.0
    """Deviation at mid-grey, in levels."""
    pattern: float = 0.0
    """Deviation of the fixed offsets of the pixels and their columns, in levels."""
    gain_step_hz: float = 0.0
    """How often auto-exposure changes the gain, by about a tenth. The event pixels do not notice."""

    def offsets(self, shape: tuple[int, ...], rng: np.random.Generator) -> Picture:
        """What is added to every frame: the fixed pattern, less the black level."""
        offsets = np.full(shape, -self.black_level, np.float32)
        if self.pattern:
            # Most pixels are close to the mean, and a few are far from it.
            offsets += self.pattern * (0.6 * rng.standard_t(4, shape) + 0.4 * rng.standard_normal(shape[1:]))
        return offsets

    def develop(self, light: Picture, gain: float, offsets: Picture, rng: np.random.Generator) -> Image:
        picture = np.maximum(light * (self.gain * gain) + offsets, 0)
        if self.gamma != 1:
            picture = 255 * (picture / 255) ** self.gamma
        if self.noise:
            deviation = self.noise * np.sqrt(0.3 + picture * (0.7 / 128))
            picture += deviation * rng.standard_normal(picture.shape, np.float32)
        return quantise(picture)


@dataclass(frozen=True, eq=False)
class Flicker:
    """Mains flicker, which the event pixels see. `depth` is its relative amplitude, overall or per pixel."""

    depth: float | Picture = 0.0
    hz: float = 100.0

    def modulate(self, light: Picture, t_us: int) -> Picture:
        swing = np.float32(np.sin(2 * np.pi * self.hz * t_us / SECOND))
        return np.asarray(light * (1 + self.depth * swing), np.float32)


@dataclass(frozen=True, eq=False)
class SimulatedCamera:
    """A `Recording` of `scene`, endless unless it has a duration. Its first frame is at `start_us`."""

    scene: Scene
    sensor: Sensor
    frame_interval_us: float
    duration_us: int | None = None
    start_us: int = 0
    longest_step_us: int = 4_000
    pixels: PixelModel = field(default_factory=PixelModel)
    frames: FrameModel = field(default_factory=FrameModel)
    flicker: Flicker | None = None
    has_frames: bool = True
    seed: int = 0
    shutter: Mapping[int, int] | None = None
    """If given, only the frames with these numbers are taken, with these exposures of at most the model's."""

    def __iter__(self) -> Iterator[Batch]:
        rng = np.random.default_rng(self.seed)
        steps_per_frame = int(np.ceil(self.frame_interval_us / self.longest_step_us))
        step_us = self.frame_interval_us / steps_per_frame
        reach = round(self.frames.exposure_us / step_us / 2)
        # A step is given out only once the exposure that is centred on it has ended.
        lights = deque([self.scene(0)] * (reach + 1), maxlen=2 * reach + 1)
        waiting: deque[Batch] = deque()
        pixels = EventPixels(self.pixels, self.sensor, self.start_us, luma(lights[0]), rng)
        gain, offsets = 1.0, self.frames.offsets(lights[0].shape, rng)
        for step in count():
            start_us, end_us = round(step * step_us), round((step + 1) * step_us)
            keyframes: tuple[Keyframe, ...] = ()
            number, phase = divmod(step - reach, steps_per_frame)
            if self.has_frames and number >= 0 and not phase:
                if rng.random() < self.frames.gain_step_hz * self.frame_interval_us / SECOND:
                    gain = gain**0.5 * rng.lognormal(0, 0.1)
                exposure_us = self.shutter.get(number) if self.shutter else self.frames.exposure_us
                if exposure_us is not None:
                    unseen = reach - round(exposure_us / step_us / 2)
                    seen = list(lights)[unseen : len(lights) - unseen]
                    image = self.frames.develop(np.mean(seen, axis=0), gain, offsets, rng)
                    t_us = self.start_us + round((step - reach) * step_us)
                    keyframes = (Keyframe(t_us, exposure_us, image),)

            lights.append(self.scene(end_us))
            light = self.flicker.modulate(luma(lights[-1]), end_us) if self.flicker else luma(lights[-1])
            period = TimeRange(self.start_us + start_us, self.start_us + end_us)
            waiting.append(Batch(period, pixels.watch(period.end_us, light)))
            if step < reach:
                continue
            batch = waiting.popleft()
            if self.duration_us is not None and batch.period.start_us >= self.start_us + self.duration_us:
                if keyframes:
                    yield Batch(TimeRange(t_us, t_us + 1), Events.empty(), keyframes)
                return
            yield Batch(batch.period, batch.events, keyframes)
