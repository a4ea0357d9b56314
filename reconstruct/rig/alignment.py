"""Puts a frame camera's keyframes on the event camera's pixels, so that engines know nothing of rigs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from evreel.core.backlog import Backlog
from evreel.core.colour import Picture, as_rgb
from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, BatchRecording, Image, Keyframe, Recording
from evreel.core.rig import FrameCamera, frame_camera_of
from evreel.core.segment import Segment
from evreel.core.time import TimeRange
from evreel.reconstruct.rig import parallax
from evreel.reconstruct.rig.detail import Detail
from evreel.reconstruct.rig.exposure import Exposure
from evreel.reconstruct.rig.near import NearThings
from evreel.reconstruct.rig.view import View, view_of

_IGNORED_READOUT_US = 3_000


@dataclass(frozen=True, eq=False)
class Presenter:
    """Takes an engine's pictures to the frame camera's view, and gives them the detail of some frames."""

    view: View
    frames: list[Image]
    shifts: Picture | None = None
    near: NearThings | None = None
    exposure: Exposure | None = None

    def present(self, image: Image, progress: float) -> Image:
        """`progress` is how far the image lies from the first frame to the last."""
        image = self.near.placed(image, progress) if self.near else image
        image = self._in_view(self.exposure.restored(image, progress) if self.exposure else image)
        return self._detail.add_to(image, progress) if self.frames else image

    def held(self) -> "Presenter":
        """Return the presenter for the time after this one's frames, when no other comes."""
        return self if len(self.frames) < 2 else Presenter(self.view, self.frames[-1:], self.shifts)

    def _in_view(self, image: Image) -> Image:
        return cast(Image, cv2.remap(image, *self._map, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))

    @cached_property
    def _map(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """In fixed point, which is twice as quick to use."""
        points = self.view.sensor_points(self.shifts)
        return cv2.convertMaps(points[..., 0].copy(), points[..., 1].copy(), cv2.CV_16SC2)

    @cached_property
    def _detail(self) -> Detail:
        view, frames = self.view, [as_rgb(frame) for frame in self.frames]
        soft = [self._in_view(view.to_sensor(frame, self.shifts)) for frame in frames]
        return Detail([view.cut(frame) for frame in frames], soft)


@dataclass(frozen=True, eq=False)
class Aligned:
    """A segment as an engine gets it, the way back, and how well its keyframes matched its events."""

    segment: Segment
    presenter: Presenter
    agreement: float | None = None


def align(segment: Segment, view: View, before: Presenter) -> Aligned:
    """Align one segment, with the parallax that its two keyframes show. `before` is the last one's."""
    events, ends = _as_frames_see(segment.context, view), (segment.first, segment.last)
    first, last = (_on_sensor(end, view) for end in ends)
    frames = [end.image for end in ends if end]
    if not (first and last):
        presenter = Presenter(view, frames) if frames else before.held()
        return Aligned(Segment(segment.period, events, first, last), presenter)
    between = events.during(segment.period)
    found = parallax.measure(view.sensor, first.image, last.image, between)
    images = [first.image, last.image]
    if found.shifts is not None:
        images = [view.to_sensor(frame, found.shifts) for frame in frames]
    if exposure := Exposure.between(images[0], images[1], between):
        images = [exposure.evened(image, progress) for progress, image in enumerate(images)]
    aligned = Segment(segment.period, events, replace(first, image=images[0]), replace(last, image=images[1]))
    near = (
        None
        if found.shifts is None or found.trust is None
        else NearThings(aligned, found.shifts, found.trust)
    )
    return Aligned(aligned, Presenter(view, frames, found.shifts, near, exposure), found.agreement)


def retimed(recording: Recording, camera: FrameCamera) -> Recording:
    """Return the recording with its keyframes moved by the rig's delay, less any that then lie outside."""
    shift_us = camera.shift_us

    def batches() -> Iterator[Batch]:
        backlog, held = Backlog(), None
        for batch in recording:
            backlog.add(batch.events, (replace(each, t_us=each.t_us + shift_us) for each in batch.keyframes))
            held = TimeRange((held or batch.period).start_us, batch.period.end_us)
            if (known_us := held.end_us + min(shift_us, 0)) > held.start_us:
                yield backlog.take(TimeRange(held.start_us, known_us))
                held = TimeRange(known_us, held.end_us)
        if held and held.duration_us:
            yield backlog.take(held)

    return BatchRecording(recording.sensor, batches) if shift_us else recording


def as_one_camera(recording: Recording) -> Recording:
    """Return the recording as one camera with frames would give it, for training and evaluation.

    A second camera's frames are put on the event pixels, and both are cut to what both see.
    Raises EvreelError if they have no rig.
    """
    if (camera := frame_camera_of(recording)) is None:
        return recording
    if camera.is_backdrop or not camera.rig:
        raise EvreelError("Its frames are a second camera's, and no rig aligns them with its events.")
    view = view_of(camera.rig, camera.size)
    area = view.seen_area()

    def batches() -> Iterator[Batch]:
        for batch in retimed(recording, camera):
            frames = (
                Keyframe(k.t_us, k.exposure_us, view.to_sensor(k.image)[area].copy()) for k in batch.keyframes
            )
            yield Batch(batch.period, view.events(batch.events).inside(area), tuple(frames))

    return BatchRecording(Sensor(*view.rows[area].shape[::-1]), batches)


def _on_sensor(keyframe: Keyframe | None, view: View) -> Keyframe | None:
    return keyframe and Keyframe(keyframe.t_us, keyframe.exposure_us, view.to_sensor(keyframe.image))


def _as_frames_see(events: Events, view: View) -> Events:
    """Leave out the events beyond the frames, and time each row's as the rolling shutter does."""
    events = view.events(events)
    if abs(view.rig.readout_us) < _IGNORED_READOUT_US:
        return events
    t = events.t - (view.rig.readout_us * view.rows).astype(np.int64).ravel()[events.addresses(view.sensor)]
    return replace(events, t=t)[t.argsort(kind="stable")]
