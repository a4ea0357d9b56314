"""Puts a frame camera's keyframes on the event camera's pixels, so that engines know nothing of rigs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from evreel.core.backlog import Backlog
from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, BatchRecording, Image, Keyframe, Recording
from evreel.core.rig import FrameCamera, frame_camera_of
from evreel.core.segment import Segment
from evreel.core.time import TimeRange
from evreel.reconstruct.rig.exposure import Exposure
from evreel.reconstruct.rig.layers import layered
from evreel.reconstruct.rig.near import NearThings
from evreel.reconstruct.rig.parallax import Matcher, Parallax
from evreel.reconstruct.rig.presenter import Presenter
from evreel.reconstruct.rig.tracks import Tracks
from evreel.reconstruct.rig.view import View, view_of

_IGNORED_READOUT_US = 3_000


@dataclass(frozen=True, eq=False)
class Aligned:
    """A segment as an engine gets it, the way back, and how well its keyframes matched its events."""

    segment: Segment
    presenter: Presenter
    agreement: float | None = None


def align(segment: Segment, view: View, before: Presenter, *, is_shown: bool = True) -> Aligned:
    """Align one segment, with the parallax that its two keyframes show, unless it is only warm-up.

    `before` is the last one's presenter.
    """
    events, ends = _as_frames_see(segment.context, view), (segment.first, segment.last)
    first, last = (_on_sensor(end, view) for end in ends)
    frames, aligned = [end.image for end in ends if end], Segment(segment.period, events, first, last)
    plain, tracks = [end.image for end in (first, last) if end], Tracks(aligned, view.sensor)
    if not frames:
        return Aligned(aligned, before.held())
    if not (first and last):
        return Aligned(aligned, Presenter(view, frames, plain, tracks if first else None))
    exposure = Exposure.between(first.image, last.image, aligned.events)

    def evened(images: list[Image]) -> list[Image]:
        return [exposure.evened(image, end) for end, image in enumerate(images)] if exposure else images

    def shifted(by: Parallax) -> list[Image]:
        return evened([view.to_sensor(frame, by.shifts) for frame in frames])

    given = plain = evened(plain)
    near = agreement = None
    if is_shown:
        matcher = Matcher(view.sensor, aligned)
        found, agreement = matcher.measure(first.image, last.image)
        if found:
            found = matcher.refine(found, *shifted(found))
            given = layered(plain, shifted(found), found.shifts, matcher.net, tracks)
            near = NearThings(plain, given, tracks, found)
    aligned = replace(aligned, first=replace(first, image=given[0]), last=replace(last, image=given[1]))
    return Aligned(aligned, Presenter(view, frames, plain, tracks, near, exposure), agreement)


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
