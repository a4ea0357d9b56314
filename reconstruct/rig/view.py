"""Moves pictures between the frame camera's view and the event camera's sensor."""

import math
from functools import cached_property, lru_cache
from typing import cast

import cv2
import numpy as np

from evreel.core.colour import Picture
from evreel.core.errors import EvreelError
from evreel.core.events import Area, Events, Sensor
from evreel.core.recording import Image
from evreel.core.rig import LARGEST_VIDEO, Rig, is_inside, pixel_grid
from evreel.reconstruct.filters import blur, resize
from evreel.reconstruct.rig.changes import magnification, remap, sample_at, shrink

_SLACK_PX = 2
"""The video may reach this many event pixels beyond the sensor, so that nearly equal views are not cut."""
_CUT_CELLS = 160
_SOFTENING = 0.35


class View:
    """The video's picture: the largest upright rectangle of the frames that the events also cover.

    `size` is the video's. `sensor` is the part of the event camera's that holds all that the frames cover.
    If `halved`, it has only every other row and column of that part.
    """

    def __init__(self, rig: Rig, frame_size: Sensor, halved: bool = False) -> None:
        self.rig, self.frame_size, self.halved = rig, frame_size, halved
        left, top, right, bottom = _shared_rectangle(rig, frame_size)
        self._area = slice(top, bottom), slice(left, right)
        cut = Sensor(right - left, bottom - top)
        self.size = fitted(cut)
        to_rig = np.array(
            [rig.frame_size.width / frame_size.width, rig.frame_size.height / frame_size.height]
        )
        points = (pixel_grid(self.size) + 0.5) * (cut.width / self.size.width, cut.height / self.size.height)
        in_frame = rig.to_frame(pixel_grid(rig.sensor))
        seen = is_inside(in_frame, rig.frame_size)
        x, y, width, height = cv2.boundingRect(seen.astype(np.uint8))
        self._sensor_area, step = (slice(y, y + height), slice(x, x + width)), 1 + halved
        kept = np.s_[y : y + height : step, x : x + width : step]
        self._in_frame, self._seen = in_frame[kept].astype(np.float32), seen[kept].copy()
        self.sensor = Sensor(*self._seen.shape[::-1])
        on_sensor = rig.to_events((points + np.array([left, top])) * to_rig - 0.5) - (x, y)
        self.sensor_points: Picture = (on_sensor / step).astype(np.float32)
        """Where each of the video's pixels lies on the sensor."""
        self.rows: Picture = (self._in_frame[..., 1] / rig.frame_size.height - 0.5).clip(-0.5, 0.5)
        """How far down the frames each event pixel lies, from −0.5 to 0.5."""
        self._to_video = (
            np.array([self.size.width / cut.width, self.size.height / cut.height]) / to_rig
        ).astype(np.float32)
        self._magnification = magnification(rig) / to_rig[0]

    def events(self, events: Events) -> Events:
        """Return those that the frames cover, on the pixels of `sensor`."""
        events = events.inside(self._sensor_area)
        if self.halved:
            events = Events.of(events.t, events.x >> 1, events.y >> 1, events.p)[
                (events.x | events.y) & 1 == 0
            ]
        return events[np.flatnonzero(self._seen.ravel()[events.addresses(self.sensor)])]

    def seen_area(self) -> Area:
        """Return a large rectangle of event pixels that the frames cover."""
        ends = np.array([0, self._seen.shape[0], 0, self._seen.shape[1]])
        while not (part := self._seen[ends[0] : ends[1], ends[2] : ends[3]]).all():
            side = np.argmin([edge.mean() for edge in (part[0], part[-1], part[:, 0], part[:, -1])])
            ends[side] += 1 - 2 * (side % 2)
        top, bottom, left, right = ends.tolist()
        return slice(top, bottom), slice(left, right)

    def cut(self, frame: Image) -> Image:
        """Return the video's part of a frame."""
        return scaled(frame[self._area], self.size)

    def to_sensor(self, frame: Image, shifts: Picture | None = None) -> Image:
        """Return a frame as the event camera would see it, if things lay `shifts` from where the rig says."""
        factor = max(math.floor(self._magnification / 1.5), 1)
        frame, magnified = shrink(frame, factor), self._magnification / factor
        if magnified > 1.2:
            frame = blur(frame, _SOFTENING * magnified)
        points = self._in_frame
        if shifts is not None:
            points = points - np.einsum("yxab,yxb->yxa", self._slopes, resize(shifts, *self.sensor.shape))
        return sample_at(frame, points, self.rig.frame_size, cv2.INTER_CUBIC)

    def video_points(self, points: Picture) -> Picture:
        """Return where points of the sensor lie in the video, but for an offset that is the same for all."""
        return np.asarray(remap(self._in_frame, points) * self._to_video)

    @cached_property
    def _slopes(self) -> Picture:
        return np.stack([np.gradient(self._in_frame, axis=axis) for axis in (1, 0)], axis=-1)


@lru_cache(maxsize=4)
def view_of(rig: Rig, frame_size: Sensor, halved: bool = False) -> View:
    """Return the view, which is kept because each clip of a camera needs the same one."""
    return View(rig, frame_size, halved)


def fitted(size: Sensor) -> Sensor:
    """Return the size at which a picture becomes video: within `LARGEST_VIDEO` either way up, and even."""
    scale = min(LARGEST_VIDEO.width / max(size.shape), LARGEST_VIDEO.height / min(size.shape), 1)
    return Sensor(*(max(round(side * scale) // 2 * 2, 2) for side in (size.width, size.height)))


def scaled(image: Image, size: Sensor) -> Image:
    if max(image.shape[0] - size.height, image.shape[1] - size.width) <= 1:
        return np.ascontiguousarray(image[: size.height, : size.width])
    return cast(Image, cv2.resize(image, (size.width, size.height), interpolation=cv2.INTER_AREA))


def _shared_rectangle(rig: Rig, size: Sensor) -> tuple[int, int, int, int]:
    """Return its left, top, right and bottom. Raises EvreelError if the cameras share next to nothing."""
    step = 2 * math.ceil(max(size.shape) / _CUT_CELLS / 2)
    xs, ys = (np.append(np.arange(0, side, step), side) for side in (size.width, size.height))
    corners = np.stack(np.meshgrid(xs / size.width, ys / size.height), axis=-1)
    points = rig.to_events(corners * (rig.frame_size.width, rig.frame_size.height) - 0.5) + _SLACK_PX
    covered = is_inside(points, Sensor(rig.sensor.width + 2 * _SLACK_PX, rig.sensor.height + 2 * _SLACK_PX))
    # The shared part is convex, or nearly, so each row of corners is covered from one column to another.
    lefts = np.where(covered, xs, size.width).min(axis=1)
    rights = np.where(covered, xs, 0).max(axis=1)
    best, largest = (0, 0, 0, 0), 0
    for top in range(len(ys)):
        left, right = np.maximum.accumulate(lefts[top:]), np.minimum.accumulate(rights[top:])
        areas = (right - left) * (ys[top:] - ys[top])
        if areas[row := areas.argmax()] > largest:
            best, largest = (int(left[row]), int(ys[top]), int(right[row]), int(ys[top + row])), areas[row]
    if min(best[2] - best[0], best[3] - best[1]) < 16:
        raise EvreelError("By this rig, the two cameras see nothing in common. Calibrate them again.")
    return best
