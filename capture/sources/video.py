"""Video, or the built-in scene, as a simulated camera of the user's choosing would record it."""

import math
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import Any

import cv2
from numpy.typing import NDArray

from evreel.capture.simulator.builtin import SENSOR, builtin_scene
from evreel.capture.simulator.camera import Flicker, FrameModel, Scene, SimulatedCamera
from evreel.capture.simulator.interpolation import Interpolated
from evreel.capture.simulator.pair import Mount, Pair
from evreel.capture.simulator.pixels import PixelModel
from evreel.capture.sources.file import digest_of
from evreel.capture.sources.keyframe_trigger import Auto, KeyframeTrigger
from evreel.capture.sources.keyframes import Spacing, is_due, when_changed
from evreel.capture.sources.sim import RECORDED_DURATION_US, RECORDED_START_US
from evreel.capture.sources.source import Source
from evreel.core.colour import luma
from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.core.recording import Batch, Image, size_of
from evreel.core.segment import MARGIN_US
from evreel.core.time import DEFAULT_FPS, SECOND, TimeRange
from evreel.formats.video import frame_extent, read_video

_LARGEST_SENSOR = Sensor(1280, 720)
_LONGEST_STEP_US = 4_000
_STEPS_PER_FLICKER = 5

_Framing = Callable[[NDArray[Any]], NDArray[Any]]


@dataclass(frozen=True)
class Simulation:
    """The camera to simulate.

    Without `sensor` and `fps`, they are the footage's own, with the size reduced to fit 1280 × 720.
    """

    sensor: Sensor | None = None
    fps: Fraction | None = None
    pixels: PixelModel = field(default_factory=PixelModel)
    frames: FrameModel = field(default_factory=FrameModel)
    flicker: Flicker | None = None
    has_frames: bool = True
    grey: bool = False
    seed: int = 0
    mount: Mount | None = None
    """With this, the frames are those of a webcam beside the event camera, of `frame_size`."""
    frame_size: Sensor | None = None


class Filmed(Source):
    """Starts at the same fixed time as `sim`. Without `keyframe_every_us`, every frame is a keyframe."""

    model = "simulated"

    def __init__(
        self,
        simulation: Simulation,
        size: Sensor,
        count: int,
        length_us: int,
        keyframe_every_us: Spacing | None,
        duration_us: int | None,
    ) -> None:
        """The footage has `count` frames of `size`, and `length_us` from the first to the last."""
        super().__init__(duration_us)
        self._simulation, self._every_us = simulation, keyframe_every_us or 0
        self.sensor, self.has_frames = simulation.sensor or _fitted(size), simulation.has_frames
        frame_size = simulation.frame_size or Sensor(*(side + side % 2 for side in _fitted(size).shape[::-1]))
        self.pair = Pair(simulation.mount, self.sensor, frame_size) if simulation.mount else None
        self._interval_us = float(SECOND / simulation.fps) if simulation.fps else length_us / (count - 1)
        self._length_us = round(math.floor((length_us + 1) / self._interval_us) * self._interval_us)
        if not self._length_us:
            raise EvreelError("The footage is shorter than one frame at this rate. Raise --fps.")
        if simulation.frames.exposure_us > min(self._interval_us, 2 * MARGIN_US):
            longest_ms = min(self._interval_us, 2 * MARGIN_US) // 100 / 10
            raise EvreelError(f"At this frame rate the exposure can be {longest_ms:g}ms at most. Shorten it.")

    @property
    def period(self) -> TimeRange:
        whole_us = self._length_us + 1
        return TimeRange(RECORDED_START_US, RECORDED_START_US + min(whole_us, self.duration_us or whole_us))

    @abstractmethod
    def _scene(self, framed: _Framing) -> Scene:
        """Return the footage, with each of its pictures passed through `framed`."""

    @property
    def fps(self) -> Fraction:
        return Fraction(SECOND / self._interval_us).limit_denominator(1001)

    def webcam_frames(self) -> Iterator[Image]:
        """Yield the frames of the pair's second camera, at `fps`."""
        assert self.pair
        size, simulation = self.pair.rig.frame_size, self._simulation
        times_us = [
            round(n * SECOND / self.fps)
            for n in range(math.ceil(self.period.duration_us * self.fps / SECOND))
        ]
        scene = self._scene(lambda picture: self._framed(picture, size))
        return self.pair.frames(scene, times_us, simulation.frames, simulation.seed)

    def _event_scene(self) -> Scene:
        if not (pair := self.pair):
            return self._scene(lambda picture: self._framed(picture, self.sensor))
        return pair.event_scene(
            self._scene(lambda each: pair.for_events(luma(self._framed(each, pair.rig.frame_size))))
        )

    def _batches(self, stop: threading.Event) -> Iterator[Batch]:
        last_us, due_us = RECORDED_START_US + self._length_us, RECORDED_START_US
        batches = (
            replace(each, keyframes=tuple(map(self._offer, each.keyframes))) for each in self._camera()
        )
        if isinstance(self._every_us, Auto):
            change, step_us = KeyframeTrigger(self.sensor, self._every_us), math.ceil(self._interval_us)
            yield from when_changed(batches, change, lambda t: t + step_us if t < last_us else None)
            return
        for batch in batches:
            for frame in batch.keyframes:
                if frame.t_us == last_us or is_due(frame.t_us, frame.t_us + self._interval_us, due_us):
                    due_us = frame.t_us + self._every_us
                else:
                    batch = replace(batch, keyframes=())
            yield batch

    def _camera(self) -> SimulatedCamera:
        simulation, step_us = self._simulation, _LONGEST_STEP_US
        if simulation.flicker:
            step_us = min(step_us, round(SECOND / simulation.flicker.hz / _STEPS_PER_FLICKER))
        return SimulatedCamera(
            self._event_scene(),
            self.sensor,
            self._interval_us,
            self._length_us,
            RECORDED_START_US,
            longest_step_us=step_us,
            pixels=simulation.pixels,
            frames=simulation.frames,
            flicker=simulation.flicker,
            has_frames=simulation.has_frames,
            seed=simulation.seed,
        )

    def _framed(self, picture: NDArray[Any], size: Sensor) -> NDArray[Any]:
        """Return the largest central part that has the shape of `size`, at that size."""
        height, width = picture.shape[:2]
        scale = min(width / size.width, height / size.height)
        top, left = int(height - scale * size.height) // 2, int(width - scale * size.width) // 2
        part = picture[top : height - top, left : width - left]
        framed = cv2.resize(
            part, (size.width, size.height), interpolation=cv2.INTER_AREA if scale > 1 else cv2.INTER_LINEAR
        )
        return cv2.cvtColor(framed, cv2.COLOR_RGB2GRAY) if self._simulation.grey else framed


class VideoSource(Filmed):
    def __init__(
        self,
        path: Path,
        keyframe_every_us: Spacing | None = None,
        duration_us: int | None = None,
        simulation: Simulation | None = None,
    ) -> None:
        count, length_us = frame_extent(path)
        opening = [image for _, image in islice(read_video(path), 2)]
        if len(opening) < 2 or not length_us:
            raise EvreelError(f"{path} has no motion to simulate: it needs at least two timed frames.")
        size = size_of(opening[0])
        super().__init__(simulation or Simulation(), size, count, length_us, keyframe_every_us, duration_us)
        self._path, self.size_bytes = path, path.stat().st_size

    def fingerprint(self) -> str:
        return f"{digest_of(self._path)} {self._simulation} {self._every_us} {self.duration_us}"

    def _scene(self, framed: _Framing) -> Scene:
        frames = read_video(self._path)
        first = next(frames)
        return Interpolated((t_us - first[0], framed(image)) for t_us, image in chain([first], frames))


class BuiltinSource(Filmed):
    """The scene called `sim`, at 30 frames a second unless the simulation says otherwise."""

    def __init__(
        self, keyframe_every_us: Spacing | None, duration_us: int | None, simulation: Simulation
    ) -> None:
        simulation = replace(simulation, fps=simulation.fps or DEFAULT_FPS)
        super().__init__(simulation, SENSOR, 0, duration_us or RECORDED_DURATION_US, keyframe_every_us, None)

    def _scene(self, framed: _Framing) -> Scene:
        scene = builtin_scene(0, SECOND).scene
        return lambda t_us: framed(scene(t_us))


def _fitted(size: Sensor) -> Sensor:
    scale = min(_LARGEST_SENSOR.width / size.width, _LARGEST_SENSOR.height / size.height, 1)
    return Sensor(max(round(size.width * scale), 1), max(round(size.height * scale), 1))
