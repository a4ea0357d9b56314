"""What every SRC has in common."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from evreel.capture.sources.keyframes import Spacing
from evreel.capture.sources.read_ahead import read_ahead, until_a_gap
from evreel.core.capture_settings import CameraSettings
from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.core.recording import Batch, Keyframe
from evreel.core.rig import FrameCamera
from evreel.core.time import SECOND, TimeRange
from evreel.transport.steady import steady_us

if TYPE_CHECKING:  # reading a file needs none of the wire format
    from evreel.capture.previewer import Previewer

STALLED = "the capture device stalled, and did not read the camera in time"


class Source(ABC):
    """A `Recording` that can describe itself and be stopped. Each playing starts a new run."""

    sensor: Sensor
    has_frames: bool
    model: str

    frame_camera: FrameCamera | None = None
    """If its keyframes come from a second camera. A live source's may change from one batch to the next."""

    live = False
    """Whether it follows the wall clock and cannot be kept waiting."""

    lead_us: int | None = None
    """While a live source plays: its own clock, at this moment, minus `steady_us()`."""

    stalled_us = 0
    """The time that a live source lost just before its latest batch, because it was not read in time."""

    holds_back = False
    """Whether its batches lag the present. It then also gives what it reads to `previewer`, at once."""

    previewer: "Previewer | None" = None

    size_bytes: int | None = None

    settings = CameraSettings()
    spacing: Spacing = SECOND
    """Of a live source's keyframes."""

    def __init__(self, duration_us: int | None) -> None:
        self.duration_us = duration_us
        self.skipped_frames = 0
        """The frames of a file that the latest playing has not made keyframes."""
        self._offered_us: deque[int] = deque()

    @property
    def period(self) -> TimeRange | None:
        """The time that it covers, if that is known beforehand."""
        return None

    @property
    def streams(self) -> list[str]:
        """Their names, including any that evreel does not read."""
        return ["events", "frames"] if self.has_frames else ["events"]

    @property
    def invalid_count(self) -> int:
        """The events that the latest playing has left out for an impossible time or place."""
        return 0

    @property
    def notes(self) -> list[str]:
        """What has been inferred about a file, or left out of it."""
        return []

    @property
    def warnings(self) -> tuple[str, ...]:
        """What is wrong with a live source that still plays."""
        return ()

    def seek(self, t_us: int) -> None:  # noqa: B027
        """Let later playings skip, if they can, what comes before the last keyframe ahead of this time."""

    def fingerprint(self) -> str | None:
        """Equal for sources that play the same. None if no two playings are the same."""
        return None

    def open(self) -> None:  # noqa: B027
        """Get ready to play, if that takes anything. Raises EvreelError."""

    def adjust(self, settings: CameraSettings, spacing: Spacing) -> None:
        """Change a live source, on the thread that plays it. Raises EvreelError for what it cannot take."""
        if (settings, spacing) != (self.settings, self.spacing):
            raise EvreelError(f"{self.model} has no such setting.")

    def ask_for_keyframe(self) -> None:  # noqa: B027
        """Take one soon, out of turn, if this source can. Call it on the thread that plays."""

    def ask_for_video(self, is_wanted: bool) -> None:  # noqa: B027
        """Take extra frames between the keyframes, if this source can. Call it on the thread that plays."""

    def ask_for_burst(self) -> None:
        """Take many keyframes for a while, to calibrate from. Raises EvreelError if this source cannot."""
        raise EvreelError(f"{self.model} has no live second camera.")

    def is_in_burst(self, period: TimeRange) -> bool:
        return False

    def __iter__(self) -> Iterator[Batch]:
        return until_a_gap(read_ahead(self.play)) if self.live else self.play(threading.Event())

    def play(self, stop: threading.Event) -> Iterator[Batch]:
        """Yield the batches.

        Once `stop` is set, a live source gives what it holds and ends. Raises EvreelError.

        A batch starts where the one before it ends, unless the source has stalled or its clock has jumped.
        """
        self.skipped_frames, self._offered_us = 0, deque()
        for batch in self._within_duration(self._batches(stop)):
            passed = 0
            while self._offered_us and self._offered_us[0] < batch.period.end_us:
                self._offered_us.popleft()
                passed += 1
            self.skipped_frames += max(passed - len(batch.keyframes), 0)
            yield batch

    def _offer(self, frame: Keyframe) -> Keyframe:
        """Note a frame that may be skipped, and return it."""
        self._offered_us.append(frame.t_us)
        return frame

    def _within_duration(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        left_us = self.duration_us
        for batch in batches:
            if left_us is not None:
                if batch.period.duration_us >= left_us:
                    yield part_of(batch, TimeRange(batch.period.start_us, batch.period.start_us + left_us))
                    return
                left_us -= batch.period.duration_us
            yield batch

    @abstractmethod
    def _batches(self, stop: threading.Event) -> Iterator[Batch]: ...


def part_of(batch: Batch, period: TimeRange) -> Batch:
    keyframes = tuple(keyframe for keyframe in batch.keyframes if keyframe.t_us in period)
    return Batch(period, batch.events.during(period), keyframes)


class Pacer:
    """Holds a recording back to the speed at which it happened."""

    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._lead_us: int | None = None

    def wait_out(self, period: TimeRange) -> None:
        if self._lead_us is None:
            self._lead_us = period.start_us - steady_us()
        self._stop.wait((period.end_us - self._lead_us - steady_us()) / SECOND)
