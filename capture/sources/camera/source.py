"""A camera as a source."""

import logging
import threading
from collections.abc import Iterator

from evreel.capture.previewer import Previewer
from evreel.capture.sources.camera.open_camera import OpenCamera
from evreel.capture.sources.keyframes import Spacing
from evreel.capture.sources.source import STALLED, Source
from evreel.core.capture_settings import CameraSettings
from evreel.core.errors import EvreelError
from evreel.core.events import Events
from evreel.core.recording import Batch
from evreel.core.units import format_duration

log = logging.getLogger(__name__)

_WATCHED_POLL_S = 0.02
"""Often enough to pass on each of the driver's packets by itself."""


class CameraSource(Source):
    """Opens the camera for each playing: for the first at once, unless `wait`, so failures show early."""

    live = holds_back = True

    def __init__(
        self,
        serial: str | None,
        settings: CameraSettings,
        keyframe_every_us: Spacing,
        duration_us: int | None,
        *,
        wait: bool = False,
    ) -> None:
        super().__init__(duration_us)
        self._serial, self.settings, self.spacing = serial, settings, keyframe_every_us
        self._camera: OpenCamera | None = None
        self._invalid_count = 0
        if not wait:
            self.open()

    @property
    def invalid_count(self) -> int:
        return self._invalid_count

    def ask_for_keyframe(self) -> None:
        if self._camera and self._camera.shutter:
            self._camera.shutter.ask_for_keyframe()

    def ask_for_video(self, is_wanted: bool) -> None:
        if self._camera:
            self._camera.ask_for_video(is_wanted)

    def open(self) -> None:
        if self._camera is None:
            camera = OpenCamera(self._serial)
            try:
                camera.configure(self.settings, self.spacing)
            except EvreelError:
                camera.close()
                raise
            self._camera, self._serial, self.model = camera, camera.serial, camera.model
            self.sensor, self.has_frames = camera.sensor, camera.shutter is not None

    def adjust(self, settings: CameraSettings, spacing: Spacing) -> None:
        if self._camera:
            self._camera.configure(settings, spacing)
        self.settings, self.spacing = settings, spacing

    def _batches(self, stop: threading.Event) -> Iterator[Batch]:
        self.open()
        assert self._camera
        camera, end_us = self._camera, None
        try:
            for batch in _poll_until(stop, camera, self.previewer):
                self.lead_us, self._invalid_count = camera.lead_us, camera.invalid_count
                self.stalled_us = 0 if end_us is None else batch.period.start_us - end_us
                if self.stalled_us:
                    log.warning("Lost %s of footage: %s", format_duration(self.stalled_us), STALLED)
                    self.ask_for_keyframe()
                end_us = batch.period.end_us
                yield batch
        finally:
            self._camera = None
            camera.close()


def _poll_until(stop: threading.Event, camera: OpenCamera, previewer: Previewer | None) -> Iterator[Batch]:
    """Yield the camera's footage, with what is held back at the end, even if the camera fails."""
    try:
        while True:
            is_last, idle_s = stop.is_set(), camera.poll()
            if previewer:
                packets, keyframes = camera.newest
                for events in packets or [Events.empty()]:
                    previewer.add(events, keyframes)
                idle_s = min(idle_s, _WATCHED_POLL_S) if previewer.is_wanted else idle_s
            yield from camera.take(everything=is_last)
            if is_last:
                return
            stop.wait(idle_s)
    except EvreelError:
        yield from camera.take(everything=True)
        raise
