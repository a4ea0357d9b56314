"""What the index holds, as the rest of evreel sees it."""

import sqlite3
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, Self

from evreel.core.engine_options import EngineOptions
from evreel.core.sensor import Sensor
from evreel.core.time import SECOND, TimeRange, Times, frame_count, frame_times

MAX_CLIP_US = 30 * SECOND
"""The schema holds clips to this length."""


MAX_FAILURES = 3

IS_FAILED = f"failures >= {MAX_FAILURES}"
"""The SQL condition on a job that counts as failed. It is still tried again, ever less often."""

UNPLANNED_OF_RERENDER = (
    "SELECT run_id, max(u.start_us, r.start_us) AS start_us, min(u.end_us, r.end_us) AS end_us"
    " FROM rerenders r JOIN unplanned u ON u.end_us > r.start_us AND u.start_us < r.end_us"
    " JOIN runs ON runs.id = run_id AND runs.camera_id = r.camera_id WHERE r.id = ?1"
)
"""A query for the parts of one rerender that have yet to be cut into jobs."""

Second = tuple[int, int, int, int, int, int | None, int | None]
"""A row of the table `activity`, from `start_s` onwards."""


def period_of(row: sqlite3.Row) -> TimeRange:
    return TimeRange(row["start_us"], row["end_us"])


@dataclass(frozen=True, slots=True)
class Rendering:
    """How clips are to be made."""

    engine: EngineOptions
    fps: Fraction
    warm_up_us: int


@dataclass(frozen=True, slots=True)
class Camera:
    """`period` runs from its first stored instant to its last. `received_us` is by `ArrivalClock`."""

    name: str
    events: int
    original_bytes: int
    video_bytes: int
    invalid_events: int
    dropped_events: int
    received_us: int
    period: TimeRange | None


@dataclass(frozen=True, slots=True)
class StoredRun:
    """One uninterrupted opening of a camera. Adding `offset_us` to its own times gives the archive's."""

    id: int
    camera_id: int
    camera: str
    name: str
    sensor: Sensor
    has_frames: bool
    offset_us: int
    end_us: int | None

    @classmethod
    def newest(cls, db: sqlite3.Connection, camera_id: int) -> Self | None:
        (run_id,) = db.execute("SELECT max(id) FROM runs WHERE camera_id = ?", [camera_id]).fetchone()
        return cls.load(db, run_id) if run_id else None

    @classmethod
    def load(cls, db: sqlite3.Connection, run_id: int) -> Self:
        row = db.execute(
            "SELECT runs.*, cameras.name AS camera FROM runs JOIN cameras ON cameras.id = camera_id"
            " WHERE runs.id = ?",
            [run_id],
        ).fetchone()
        return cls(
            id=run_id,
            camera_id=row["camera_id"],
            camera=row["camera"],
            name=row["name"],
            sensor=Sensor(row["width"], row["height"]),
            has_frames=bool(row["has_frames"]),
            offset_us=row["offset_us"],
            end_us=row["end_us"],
        )


@dataclass(frozen=True, slots=True)
class RunSummary:
    """A run's first and last stored instants in a range, and how much of it another run hides there."""

    camera: str
    id: str
    start_us: int
    end_us: int
    width: int
    height: int
    is_live: bool
    hidden_us: int


class Clip(NamedTuple):
    """One MP4, whose frames are those of `period`.

    `shown` is the part to use: what lies in the range that was asked for, and that no other clip hides.
    It is a tuple because a listing makes hundreds, and a frozen dataclass takes four times as long to make.
    """

    camera: str
    root: Path
    relative_path: str
    period: TimeRange
    shown: TimeRange
    sensor: Sensor
    fps: Fraction
    engine: str
    weights: str
    keyframe_times: tuple[int, ...]

    @property
    def path(self) -> Path:
        """Joined only when asked for, since that costs more than all the rest of listing a clip."""
        return self.root / self.relative_path

    @property
    def frames_shown(self) -> range:
        """The numbers of the file's frames that lie in `shown`."""
        start = frame_count(TimeRange(self.period.start_us, self.shown.start_us), self.fps)
        return range(start, start + frame_count(self.shown, self.fps))

    @property
    def frame_times(self) -> Times:
        """The time of each frame in the file."""
        return frame_times(self.period, self.fps)


@dataclass(frozen=True, slots=True)
class Thrifty:
    """Footage that was sent in bins of `bin_us`, without its noise, and with coarser keyframes."""

    start_us: int
    end_us: int
    bin_us: int


@dataclass(frozen=True)
class Span:
    """Clips that touch. `overlapping` says that some of it hides another run of the same camera.

    `doubtful_clock` says that some of it is timed by an edge that could not check its clock.
    """

    camera: str
    period: TimeRange
    overlapping: bool
    doubtful_clock: bool = False
    thrift: tuple[Thrifty, ...] = ()


@dataclass(frozen=True, slots=True)
class Gap:
    """Time without video. `reason` is one of those below, or the edge's own words for a loss."""

    camera: str
    start_us: int
    end_us: int
    reason: str

    @property
    def period(self) -> TimeRange:
        return TimeRange(self.start_us, self.end_us)


QUEUED = "queued"
FAILED = "rendering failed"
NOT_RECEIVED = "nothing received"
INTERRUPTED = "capture was interrupted"
DELETED = "deleted by retention"
DELETED_FOR_ROOM = "deleted for room"
ERASED = "erased"


@dataclass(frozen=True, slots=True)
class Failure:
    """A clip that could not be rendered."""

    camera: str
    start_us: int
    end_us: int
    error: str


@dataclass(frozen=True, slots=True)
class QueueStatus:
    """The number of jobs. `pending` is 0 only when everything received has been rendered or has failed."""

    pending: int
    failed: int
