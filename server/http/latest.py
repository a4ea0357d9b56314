"""The newest things that a camera has sent, as pictures by which to aim and focus it."""

import io
from dataclasses import replace

import numpy as np
import PIL.Image

from evreel.core.errors import NoFootageError
from evreel.core.events import Events
from evreel.core.recording import Image, Keyframe
from evreel.core.time import SECOND, TimeRange
from evreel.reconstruct.rig.overlay import WINDOW_US, overlay
from evreel.server.ingest.live import EVENT_COLOURS
from evreel.store.archive import Archive
from evreel.store.index.chunks import MAX_REACH_US, headers
from evreel.store.originals import StoredRecording
from evreel.transport.keyframes import picture_file

_EVENTS_US = SECOND // 10


def latest_keyframe(archive: Archive, camera: str) -> bytes:
    """Return the newest keyframe as a JPEG. Raises NoFootageError if the camera's last minute has none."""
    return _jpeg(_newest_keyframe(archive, camera)[1].image)


def latest_overlay(archive: Archive, camera: str) -> bytes:
    """Return a JPEG of the newest keyframe under the events of its time. Raises NoFootageError."""
    stored, keyframe = _newest_keyframe(archive, camera)
    second = replace(stored, rig_at_us=keyframe.t_us).frame_camera
    if not (second and second.rig):
        raise NoFootageError(f"{camera!r} has no calibrated second camera.")
    moment = TimeRange.around(keyframe.t_us + second.shift_us, WINDOW_US)
    parts = [
        batch.events
        for each in archive.recordings(camera, moment)
        if each.run == stored.run
        for batch in each
    ]
    return _jpeg(overlay(second.rig, keyframe.image, Events.join(parts)))


def _newest_keyframe(archive: Archive, camera: str) -> tuple[StoredRecording, Keyframe]:
    for stored in reversed(_last(archive, camera, MAX_REACH_US)):
        with archive.snapshot() as db:
            newest_first = headers(db, stored.run.id, stored.period, backwards=True)
            header = next((header for header in newest_first if header.keyframe_times), None)
        if header and (keyframes := list(replace(stored, period=header.period).keyframes())):
            return stored, keyframes[-1]
    raise NoFootageError(f"The last minute that {camera!r} sent has no keyframe.")


def _jpeg(image: Image) -> bytes:
    return picture_file(image, ".jpg", quality=95, subsampling=0)


def latest_events(archive: Archive, camera: str) -> bytes:
    """A PNG of the last tenth of a second. Raises NoFootageError if the camera has no originals."""
    if not (recordings := _last(archive, camera, _EVENTS_US)):
        raise NoFootageError(f"The last moment that {camera!r} sent has no originals.")
    indices = np.zeros(recordings[-1].sensor.shape, np.uint8)
    for batch in recordings[-1]:
        indices[batch.events.y, batch.events.x] = batch.events.p.view(np.uint8) + 1
    picture = PIL.Image.fromarray(indices)
    picture.putpalette(EVENT_COLOURS.tobytes())
    picture.save(file := io.BytesIO(), "png", compress_level=1)
    return file.getvalue()


def _last(archive: Archive, camera: str, length_us: int) -> list[StoredRecording]:
    end_us = archive.newest_us(camera)
    return archive.recordings(camera, TimeRange(end_us - length_us, end_us)) if end_us else []
