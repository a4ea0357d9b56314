"""Decides when a camera takes a frame, with what exposure, and which frames become keyframes."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from evreel.capture.sources.camera.controls import Device
from evreel.capture.sources.camera.exposure import FIRST_US, LONGEST_US, SHARP_US, LightWatch, Reading, meter
from evreel.capture.sources.keyframe_trigger import Auto, KeyframeTrigger
from evreel.capture.sources.keyframes import VIDEO_EVERY_US, Spacing
from evreel.core.events import Events, Sensor
from evreel.core.recording import Keyframe
from evreel.core.time import SECOND
from evreel.formats.pictures import fit_to_sensor, swap_red_and_blue

log = logging.getLogger(__name__)

_DENSE_US = SECOND // 4
"""Frames that are closer than this are timed by the sensor, since a snapshot's delay would matter."""
_NEXT_CHANCE_US = SECOND // 4
"""Allows for the wait until the next poll, and for a snapshot's delay."""
_PATIENCE_US = SECOND
"""How long after its exposure a snapshot is given up."""
_RETAKE_POLL_US = SECOND // 100
_MAX_RETAKES = 8
"""Under a strobe no exposure is right twice, and some keyframe is better than none."""
_MOVING_FOR_US = SECOND // 2
_LIGHT_AGAIN_US = VIDEO_EVERY_US * 2 // 3
"""Video stops when an exposure no longer fits between its frames, and starts again at one this short."""


class Shutter:
    """Takes a snapshot for each keyframe, and another at once for as long as it is badly exposed.

    Unless video is asked for, the sensor takes no other frames: reading them all to discard most would save
    no power. Times are on the camera's clock. The methods raise what the driver raises.
    """

    def __init__(self, device: Device, sensor: Sensor) -> None:
        self._device, self._sensor = device, sensor
        self._has_controls = hasattr(device, "snapshot")
        self._light = LightWatch(sensor)
        self._reading = Reading(True, FIRST_US, FIRST_US)
        self.exposure_us = 0
        """Of the frame that is being taken, or else of the last."""
        self._is_owed, self._retakes = True, 0
        self._asked_us: int | None = None
        self._due_us = self._kept_us = 0
        self._said_grey = self._wants_video = self._is_dark = self._takes_video = False
        if self._has_controls:
            device.setAutoExposure(False)
            device.setColorMode(device.ColorMode.DEFAULT)

    def configure(self, spacing: Spacing, fixed_exposure_us: int | None) -> None:
        """Set the keyframes' spacing and exposure. Call it before the first poll, and at any time after."""
        self._every_us = None if isinstance(spacing, Auto) else spacing
        self._trigger = KeyframeTrigger(self._sensor, spacing if isinstance(spacing, Auto) else Auto())
        self._fixed_us, self._due_us = fixed_exposure_us, 0
        self._longest_us = min(self._every_us or LONGEST_US, LONGEST_US)
        self._set_timing()

    def ask_for_video(self, is_wanted: bool) -> None:
        """Take extra frames between the keyframes, whenever there is light enough."""
        self._wants_video = is_wanted
        if self._takes_video != self._should_take_video:
            self._set_timing()

    def ask_for_keyframe(self) -> None:
        self._is_owed = True

    def watch(self, events: Events) -> None:
        self._light.add(events)
        if not self._every_us or (not self._fixed_us and self._reading.still_us > SHARP_US):
            self._trigger.add(events)

    def idle_us(self, now_us: int) -> int:
        """Return how long it can go without a poll."""
        if self._retakes:
            return _RETAKE_POLL_US
        return max(self._due_us - now_us, 0) if self._by_snapshot and self._every_us else SECOND

    def poll(self, now_us: int) -> Iterator[Keyframe]:
        """Yield the keyframes that have arrived, and start the next if it is time."""
        while (frame := self._device.getNextFrame()) is not None:
            self._asked_us = None
            if keyframe := self._as_keyframe(frame):
                if self._keeps(keyframe):
                    self._note_darkness()
                    yield keyframe
                elif self._takes_video and not self._retakes:
                    yield replace(keyframe, is_extra=True)
        if not self._every_us:
            self._is_owed |= self._trigger.claim(now_us, now_us + _NEXT_CHANCE_US)
        elif self._by_snapshot and now_us >= self._due_us:
            is_on_time = now_us - self._due_us < self._every_us // 2
            self._is_owed, self._due_us = True, (self._due_us if is_on_time else now_us) + self._every_us
        is_busy = self._asked_us is not None and now_us < self._asked_us + self.exposure_us + _PATIENCE_US
        needs_metering = self._light.has_changed and not self._fixed_us
        if not self._by_snapshot:
            self._set_exposure(now_us)
        elif not is_busy and (self._is_owed or needs_metering):
            self._set_exposure(now_us)
            self._device.snapshot()
            self._asked_us = now_us

    @property
    def _should_take_video(self) -> bool:
        fits = self._fixed_us <= VIDEO_EVERY_US if self._fixed_us else not self._is_dark
        return self._wants_video and self._has_controls and fits

    def _set_timing(self) -> None:
        self._takes_video = self._should_take_video
        interval_us = VIDEO_EVERY_US if self._takes_video else self._every_us
        self._by_snapshot = self._has_controls and (interval_us or _DENSE_US) >= _DENSE_US
        if self._has_controls:
            if interval_us and not self._by_snapshot:
                self._device.setFrameInterval(timedelta(microseconds=interval_us))
            self._device.setFramesRunning(not self._by_snapshot)

    def _note_darkness(self) -> None:
        self._is_dark = self._reading.still_us > (_LIGHT_AGAIN_US if self._is_dark else VIDEO_EVERY_US)
        self.ask_for_video(self._wants_video)

    def _keeps(self, frame: Keyframe) -> bool:
        since_us = abs(frame.t_us - self._kept_us)
        if self._every_us and not self._by_snapshot:
            early_us = VIDEO_EVERY_US // 2 if self._takes_video else self._every_us // 10
            self._is_owed |= since_us >= self._every_us - early_us
        if not self._has_controls:
            self.exposure_us = frame.exposure_us
        elif not self._is_well_exposed(frame) and self._retakes < _MAX_RETAKES:
            self._is_owed |= not self._takes_video or since_us >= _DENSE_US  # Flicker must not fill the ring.
            self._retakes += 1
            return False
        is_kept, self._is_owed, self._retakes = self._is_owed, False, 0
        self._kept_us = frame.t_us if is_kept else self._kept_us
        return is_kept

    def _is_well_exposed(self, frame: Keyframe) -> bool:
        self._reading = meter(frame, self._longest_us)
        self._light.note_frame(was_well_exposed=self._reading.is_well_exposed)
        if self._fixed_us:
            return abs(frame.exposure_us - self._fixed_us) <= 1 + self._fixed_us // 10
        return self._reading.is_well_exposed

    def _set_exposure(self, now_us: int) -> None:
        is_moving = now_us - self._trigger.moved_us < _MOVING_FOR_US
        metered_us = self._reading.moving_us if is_moving else self._reading.still_us
        exposure_us = self._fixed_us or min(metered_us, self._longest_us)
        # A retake sets it even if it is unchanged, since the driver's own control may have had the last word.
        if self._has_controls and (exposure_us != self.exposure_us or self._retakes):
            self._device.setExposureDuration(timedelta(microseconds=exposure_us))
            self.exposure_us = exposure_us

    def _as_keyframe(self, frame: Device) -> Keyframe | None:
        if (image := frame.image) is None:
            return None
        if image.ndim == 2 and not self._said_grey:
            self._said_grey = True
            log.info("%s has no colour filter, so its video will be grey", self._device.getCameraName())
        exposure_us = frame.exposure // timedelta(microseconds=1)
        image = fit_to_sensor(swap_red_and_blue(image), self._sensor)
        return Keyframe(frame.timestamp + exposure_us // 2, exposure_us, image)
