"""One opening of a camera, from which the driver's packets and frames are polled."""

import logging
import weakref
from collections.abc import Iterator
from datetime import timedelta

import dv_processing as dv

from evreel.capture.sources.camera.controls import Controls
from evreel.capture.sources.camera.device import UNPLUGGED, driver_errors, open_device
from evreel.capture.sources.camera.shutter import Shutter
from evreel.capture.sources.camera.timeline import DRIVER_PACKETS, STALL_US, CameraTimeline
from evreel.capture.sources.keyframes import Spacing
from evreel.core.capture_settings import CameraSettings
from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, Keyframe
from evreel.core.time import MILLISECOND, SECOND, now_us
from evreel.formats.aedat4.layout import as_events
from evreel.transport.steady import steady_us

log = logging.getLogger(__name__)

POLL_US = 50 * MILLISECOND
SILENCE_US = 60 * SECOND
"""Even a still scene makes noise, so a camera that delivers nothing for this long is opened again."""

PACKET_US = 40 * MILLISECOND
"""The driver keeps a fixed number of packets, so with these it outlasts a pause of 10 s."""
_STORM_PACKET_US = 10 * MILLISECOND
_STORM_EVENTS_PER_US = 2
"""Above this rate, 10 s would take too much memory."""
_STORM_SILENT_POLLS = 5

_MAX_EVENTS = 2**17
"""Bounds one poll, and so a batch, when there is a backlog."""


class OpenCamera:
    """Call `configure`, then `poll` and `take` in turn, and at last `close`. Raises EvreelError."""

    def __init__(self, serial: str | None) -> None:
        # The driver closes a camera with its last reference, so no traceback must be able to hold one.
        self._only_reference = open_device(serial)
        self._device = device = weakref.proxy(self._only_reference)
        with driver_errors("Cannot set up the camera"):
            self.serial: str = device.getSerialNumber()
            self.model: str = device.getCameraName()
            self.sensor = Sensor(*device.getEventResolution())
            self._controls = Controls(device)
            self.shutter = Shutter(device, self.sensor) if device.isFrameStreamAvailable() else None
            versions = f"firmware {device.getFirmwareVersion()}, dv-processing {dv.__version__}"
            self._epoch_us = now_us() - steady_us()
            self._outside_count = self._polled_us = self._silent_polls = 0
            self._timeline = CameraTimeline(0)
        self._new_events: list[Events] = []
        self._new_keyframes: list[Keyframe] = []
        log.info("Opened %s (%s, %s)", self.model, self.sensor, versions)

    @property
    def invalid_count(self) -> int:
        return self._outside_count + self._timeline.stray_count

    @property
    def lead_us(self) -> int:
        """The camera's clock minus `steady_us()`."""
        return self._epoch_us + self._timeline.lead_us

    @property
    def newest(self) -> tuple[list[Events], list[Keyframe]]:
        """What the last poll read, which `take` gives only once it is in order."""
        return self._new_events, self._new_keyframes

    def close(self) -> None:
        self._only_reference = None

    def configure(self, settings: CameraSettings, spacing: Spacing) -> None:
        with driver_errors("Cannot set up the camera"):
            self._controls.apply(settings)
            if self.shutter:
                self.shutter.configure(spacing, settings.exposure_us)

    def ask_for_video(self, is_wanted: bool) -> None:
        with driver_errors("Cannot set up the camera"):
            if self.shutter:
                self.shutter.ask_for_video(is_wanted)

    def poll(self) -> float:
        """Read what the driver has waiting, and return the seconds until the next poll is due."""
        self._new_events, self._new_keyframes = [], []
        with driver_errors("The camera failed"):
            if not self._timeline.has_begun and self._host_us() - self._polled_us > STALL_US // 2:
                self._begin()
            # The time is read first, so that a stall cannot close time that was never polled.
            self._polled_us = self._host_us()
            is_running, is_drained = self._device.isRunning(), self._read_events()
            if is_drained and not is_running:
                raise EvreelError(UNPLUGGED)
            idle_us = self._read_frames(self.shutter) if self.shutter and is_running else POLL_US
            if not is_drained:
                return 0
        self._timeline.note_caught_up(self._polled_us)
        self._silent_polls += 1
        if self._silent_polls > SILENCE_US // POLL_US:  # Not by the clock, which also runs during a stall.
            raise EvreelError("The camera fell silent.")
        # In a storm, a whole pause's worth of events at once would overflow capture's buffer.
        is_storm = self._timeline.packet_us == _STORM_PACKET_US
        return min(idle_us, _STORM_PACKET_US if is_storm else POLL_US) / SECOND

    def take(self, *, everything: bool = False) -> Iterator[Batch]:
        return self._timeline.take(self._polled_us, everything=everything)

    def _host_us(self) -> int:
        return self._epoch_us + steady_us()

    def _begin(self) -> None:
        """Start the footage now. What came since the opening is stale, or was taken with other settings."""
        for _ in range(DRIVER_PACKETS):
            self._device.getNextEventBatch()
        while self.shutter and self._device.getNextFrame() is not None:
            self.shutter.ask_for_keyframe()
        self._timeline = CameraTimeline(self._host_us())
        self._set_packet_time(PACKET_US)

    def _read_events(self) -> bool:
        """Return whether the driver has no more."""
        count = 0
        while count < _MAX_EVENTS:
            if (store := self._device.getNextEventBatch()) is None:
                if self._silent_polls > _STORM_SILENT_POLLS:
                    self._set_packet_time(PACKET_US)
                return True
            records = store.numpy()
            events = as_events(records).within(self.sensor)
            self._outside_count += len(records) - len(events)
            self._timeline.add_events(events, self._host_us())
            self._new_events.append(events)
            if self.shutter:
                self.shutter.watch(events)
            if (per_us := len(records) / self._timeline.packet_us) > _STORM_EVENTS_PER_US:
                self._set_packet_time(_STORM_PACKET_US)
            elif per_us < _STORM_EVENTS_PER_US / 8:
                self._set_packet_time(PACKET_US)
            count, self._silent_polls = count + len(records), 0
        return False

    def _read_frames(self, shutter: Shutter) -> int:
        """Return how long the shutter can go without a poll."""
        now_us = self._host_us() + self._timeline.lead_us
        for keyframe in shutter.poll(now_us):
            self._timeline.add_keyframe(keyframe, self._host_us())
            self._new_keyframes.append(keyframe)
            self._silent_polls = 0
        self._timeline.exposure_us = shutter.exposure_us
        return shutter.idle_us(now_us)

    def _set_packet_time(self, packet_us: int) -> None:
        if packet_us != self._timeline.packet_us:
            self._device.setTimeInterval(timedelta(microseconds=packet_us))
            self._timeline.packet_us = packet_us
