"""The built-in scene as a source."""

import threading
from collections.abc import Iterator
from dataclasses import replace

from evreel.capture.simulator.builtin import SENSOR, builtin_scene
from evreel.capture.sources.keyframe_trigger import Auto, KeyframeTrigger
from evreel.capture.sources.keyframes import VIDEO_EVERY_US, Spacing, when_changed
from evreel.capture.sources.source import Pacer, Source
from evreel.core.capture_settings import CameraSettings
from evreel.core.recording import Batch
from evreel.core.time import SECOND, TimeRange, now_us
from evreel.transport.steady import steady_us

RECORDED_START_US = 1_767_225_600 * SECOND  # 2026-01-01T00:00Z
RECORDED_DURATION_US = 4 * SECOND + 1  # The extra tick takes in a closing keyframe.

_AUTO_FRAME_US = SECOND // 10


class _Sim(Source):
    sensor, has_frames, model = SENSOR, True, "sim"

    def __init__(self, keyframe_every_us: Spacing, duration_us: int | None) -> None:
        super().__init__(duration_us)
        self.spacing = keyframe_every_us

    def _scene(self, start_us: int) -> Iterator[Batch]:
        if not isinstance(spacing := self.spacing, Auto):
            return iter(builtin_scene(start_us, spacing))

        def following_us(t_us: int) -> int | None:
            is_last = self.duration_us and t_us + _AUTO_FRAME_US >= start_us + self.duration_us
            return None if is_last else t_us + _AUTO_FRAME_US

        return when_changed(
            builtin_scene(start_us, _AUTO_FRAME_US), KeyframeTrigger(SENSOR, spacing), following_us
        )


class LiveSim(_Sim):
    """Behaves like a camera: paced, on the wall clock, and endless unless it has a duration."""

    live = True
    _takes_video = False

    def ask_for_video(self, is_wanted: bool) -> None:
        self._takes_video = is_wanted

    def _scene(self, start_us: int) -> Iterator[Batch]:
        if not self._takes_video or isinstance(every_us := self.spacing, Auto):
            yield from super()._scene(start_us)
            return
        for batch in builtin_scene(start_us, VIDEO_EVERY_US):
            frames = (replace(f, is_extra=bool((f.t_us - start_us) % every_us)) for f in batch.keyframes)
            yield replace(batch, keyframes=tuple(frames))

    def adjust(self, settings: CameraSettings, spacing: Spacing) -> None:
        """Take another spacing, for which the scene starts again."""
        super().adjust(settings, self.spacing)
        self.spacing = spacing

    def _batches(self, stop: threading.Event) -> Iterator[Batch]:
        pacer, start_us = Pacer(stop), now_us()
        self.lead_us = start_us - steady_us()
        while True:
            timing = self.spacing, self._takes_video
            for batch in self._scene(start_us):
                pacer.wait_out(batch.period)
                yield batch
                if stop.is_set():
                    return
                if (self.spacing, self._takes_video) != timing:
                    start_us = batch.period.end_us
                    break


class RecordedSim(_Sim):
    """Behaves like a file: a few seconds, and the same ones each time."""

    def __init__(self, keyframe_every_us: Spacing, duration_us: int | None) -> None:
        self._period = TimeRange(RECORDED_START_US, RECORDED_START_US + (duration_us or RECORDED_DURATION_US))
        super().__init__(keyframe_every_us, self._period.duration_us)

    @property
    def period(self) -> TimeRange:
        return self._period

    def _batches(self, stop: threading.Event) -> Iterator[Batch]:
        return self._scene(RECORDED_START_US)
