"""An ordinary camera beside the event camera, and how the two lie to each other."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evreel.core.events import Sensor
from evreel.core.recording import Recording
from evreel.core.time import DAY, SECOND

Points = NDArray[np.float64]
"""Any shape, with x and y on the last axis. A pixel's centre is at whole numbers."""

BURST_US = 8 * SECOND
"""For so long, a capture device sends about ten keyframes a second for a server to calibrate from."""

LARGEST_VIDEO = Sensor(1920, 1080)
MAX_DELAY_US = DAY
MAX_READOUT_US = SECOND // 10

AGREEMENTS = "rig_agreements"
"""In a camera's profile: the latest segments' starts, and how well their keyframes matched their events."""

_RADII = np.linspace(0, 3, 3001)


@dataclass(frozen=True, slots=True)
class Rig:
    """Where each pixel of the event camera lies in the frame camera's pictures, and when those were taken.

    Each camera's points are measured from its picture's centre, in half diagonals. An event's point is
    scaled by `1 + event_lens · r²`, goes through `homography` (3 × 3, row by row), and is scaled by
    `1 + frame_lens[0] · r² + frame_lens[1] · r⁴`. Raises ValueError if the numbers describe no rig.
    """

    sensor: Sensor
    frame_size: Sensor
    homography: tuple[float, ...]
    event_lens: float = 0.0
    frame_lens: tuple[float, float] = (0.0, 0.0)
    delay_us: int = 0
    """What to add to a frame's time, to get the middle of its exposure on the events' clock."""
    readout_us: int = 0
    """How much later a rolling shutter exposes a frame's last row than its first."""
    error_px: float | None = None
    """The mean error that calibration expects over the shared view, in the event camera's pixels."""
    delay_error_us: int | None = None

    def __post_init__(self) -> None:
        numbers = (*self.homography, self.event_lens, *self.frame_lens, self.error_px or 0)
        if len(self.homography) != 9 or not all(abs(number) < 1e6 for number in numbers):
            raise ValueError("a rig's homography must be 9 numbers, and all its numbers finite")
        if abs(np.linalg.det(self._matrix)) < 1e-6:
            raise ValueError("a rig's homography must have an inverse")
        if min(*self.sensor.shape, *self.frame_size.shape) < 1:
            raise ValueError("a rig's sizes must be positive")
        if abs(self.delay_us) > MAX_DELAY_US or abs(self.readout_us) > MAX_READOUT_US:
            raise ValueError("a rig's delay may be a day at most, and its readout 0.1 s")

    @classmethod
    def centred(cls, sensor: Sensor, frame_size: Sensor) -> Self:
        """Return the rig in which the events see the largest central part of the frames that fits."""
        fit = min(frame_size.width / sensor.width, frame_size.height / sensor.height)
        scale = fit * half_diagonal(sensor) / half_diagonal(frame_size)
        return cls(sensor, frame_size, (scale, 0, 0, 0, scale, 0, 0, 0, 1))

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.det(self._matrix[:2, :2]) < 0)

    @property
    def turn_degrees(self) -> float:
        return math.degrees(math.atan2(-self._matrix[0, 1], self._matrix[1, 1]))

    def fits(self, sensor: Sensor, frame_size: Sensor) -> bool:
        """Return whether it holds for these cameras. Frames of the same shape may have any size."""
        aspects = (size.width / size.height for size in (frame_size, self.frame_size))
        return sensor == self.sensor and math.isclose(*aspects, rel_tol=0.005)

    def to_frame(self, points: Points) -> Points:
        """Return where the event camera's points lie in a frame."""
        straight = _bend(_from_pixels(points, self.sensor), self.event_lens, 0)
        return _to_pixels(_bend(_project(straight, self._matrix), *self.frame_lens), self.frame_size)

    def to_events(self, points: Points) -> Points:
        """Return where a frame's points lie on the event camera's sensor."""
        straight = _unbend(_from_pixels(points, self.frame_size), *self.frame_lens)
        seen = _project(straight, np.linalg.inv(self._matrix).astype(np.float64))
        return _to_pixels(_unbend(seen, self.event_lens, 0), self.sensor)

    @property
    def _matrix(self) -> NDArray[np.float64]:
        return np.reshape(np.asarray(self.homography, np.float64), (3, 3))


@dataclass(frozen=True, slots=True)
class FrameCamera:
    """The camera that a recording's keyframes come from, when that is not the event camera itself."""

    size: Sensor
    model: str = ""
    rig: Rig | None = None
    delayed_us: int = 0
    """What has been added to the keyframes' times already, towards a rig's delay."""
    is_backdrop: bool = False
    """Whether every keyframe is the same old picture, which shows the surroundings and not the moment."""

    @property
    def shift_us(self) -> int:
        """What has yet to be added to the keyframes' times."""
        return self.rig.delay_us - self.delayed_us if self.rig and not self.is_backdrop else 0


def frame_camera_of(recording: Recording) -> FrameCamera | None:
    """Return the recording's `frame_camera`, which only those that can have a second camera declare."""
    return getattr(recording, "frame_camera", None)


def half_diagonal(size: Sensor) -> float:
    return math.hypot(size.width, size.height) / 2


def pixel_grid(size: Sensor, step: float = 1) -> Points:
    """Return the centres of the cells, `step` pixels wide, that tile a picture: rows × columns × 2."""
    x, y = ((np.arange(round(side / step)) + 0.5) * step - 0.5 for side in (size.width, size.height))
    return np.stack(np.meshgrid(x, y), axis=-1)


def is_inside(points: Points, size: Sensor) -> NDArray[np.bool_]:
    x, y = points[..., 0], points[..., 1]
    return (x >= -0.5) & (x <= size.width - 0.5) & (y >= -0.5) & (y <= size.height - 0.5)


def _centre(size: Sensor) -> Points:
    return np.array([(size.width - 1) / 2, (size.height - 1) / 2])


def _from_pixels(points: Points, size: Sensor) -> Points:
    return np.asarray((points - _centre(size)) / half_diagonal(size))


def _to_pixels(points: Points, size: Sensor) -> Points:
    return np.asarray(points * half_diagonal(size) + _centre(size))


def _project(points: Points, matrix: NDArray[np.float64]) -> Points:
    mapped = points @ matrix[:, :2].T + matrix[:, 2]
    return mapped[..., :2] / np.maximum(mapped[..., 2:], 1e-6)


def _lens_curve(k1: float, k2: float) -> Points:
    """Return what a lens makes of `_RADII`. Far out, where the polynomial would fold back, it goes on."""
    slopes = np.maximum(1 + 3 * k1 * _RADII**2 + 5 * k2 * _RADII**4, 0.2)
    return np.concatenate([[0], np.cumsum((slopes[1:] + slopes[:-1]) / 2 * np.diff(_RADII))])


def _bend(points: Points, k1: float, k2: float) -> Points:
    return _rescale(points, _RADII, _lens_curve(k1, k2))


def _unbend(points: Points, k1: float, k2: float) -> Points:
    return _rescale(points, _lens_curve(k1, k2), _RADII)


def _rescale(points: Points, radii: Points, new_radii: Points) -> Points:
    factors = np.interp(np.hypot(points[..., 0], points[..., 1]), radii[1:], new_radii[1:] / radii[1:])
    return np.asarray(points * factors[..., None])
