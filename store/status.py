"""How the cameras, the queue and the disk stand: the one source of `status`, HTTP and the metrics."""

import json
import math
import sqlite3
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

import msgspec

from evreel.core.errors import EvreelError
from evreel.core.time import SECOND, TimeRange, now_us
from evreel.store.device_requests import last_hello
from evreel.store.device_settings import SettingStatus, settings_of
from evreel.store.files.clock import lag_us
from evreel.store.files.folder import Folder
from evreel.store.files.protection import Protection, protections
from evreel.store.files.space import room_bytes
from evreel.store.index.overlaps import Stack
from evreel.store.index.ranges import extent_of
from evreel.store.index.reading import counter, failures_of, queue_of
from evreel.store.model import DAY_US, IS_FAILED, UNPLANNED_OF_RERENDER, Failure, QueueStatus
from evreel.transport.greeting import Uplink

SILENCE_US = 30 * SECOND
"""A camera or a server that has said nothing for this long is taken to be gone."""

_FAILURES_SHOWN = 10
_WARNING_DAYS = 7

Kind = Literal["originals", "video"]
KINDS: tuple[Kind, ...] = ("originals", "video")


@dataclass(frozen=True, slots=True)
class Limit:
    max_age_us: int | None = None
    max_bytes: int | None = None


@dataclass(frozen=True, slots=True)
class CameraLimits:
    originals: Limit = Limit()
    video: Limit = Limit()

    def of(self, kind: Kind) -> Limit:
        return self.originals if kind == "originals" else self.video


@dataclass(frozen=True, slots=True)
class Limits(CameraLimits):
    """What retention keeps to. A camera's own age replaces the common one, and its own sizes hold as well."""

    keep_free_bytes: int | None = None
    by_camera: dict[str, CameraLimits] = field(default_factory=dict)
    episodes_max_age_us: int | None = None

    def check(self) -> None:
        """Raise EvreelError if the episodes' age could never spare anything."""
        ages = filter(None, (own.video.max_age_us for own in (self, *self.by_camera.values())))
        if self.episodes_max_age_us and not any(age_us < self.episodes_max_age_us for age_us in ages):
            raise EvreelError(
                "Episodes are to be kept longer than other video, but that has no shorter limit.",
                "Give one, such as --video-max-age 2d.",
            )

    def of_camera(self, camera: str) -> CameraLimits:
        return self.by_camera.get(camera, CameraLimits())

    def max_age_us(self, camera: str, kind: Kind) -> int | None:
        return self.of_camera(camera).of(kind).max_age_us or self.of(kind).max_age_us

    @property
    def spare_video(self) -> bool:
        """Whether no limit deletes video, so that any that is missing went only for want of room."""
        videos = [self.video, *(own.video for own in self.by_camera.values())]
        return not self.keep_free_bytes and set(videos) == {Limit()}


@dataclass(frozen=True, slots=True)
class EngineStatus:
    """One model. `load` is the share of its workers that live cameras need: above 1 it falls behind."""

    name: str
    workers: int
    ready: int
    busy: int
    problem: str | None = None
    load: float | None = None


@dataclass(frozen=True, slots=True)
class Pace:
    """How a camera is rendered. `render_speed` is one worker's, as a multiple of real time."""

    engine: str | None = None
    fps: str | None = None
    render_speed: float | None = None


@dataclass(frozen=True, slots=True)
class ServerReport:
    """What a server writes in the index about itself."""

    problem: str | None = None
    engines: list[EngineStatus] = field(default_factory=list)
    paces: dict[str, Pace] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    renders_on_request: bool = False
    enrolled: list[str] = field(default_factory=list)
    rig_warnings: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class CameraStatus:
    """How one camera stands. docs/status.md explains each field."""

    name: str
    health: Literal["recording", "connected", "trouble", "offline", "never connected"]
    problem: str | None = None
    warnings: list[str]
    events_per_second: int = 0
    contact_us: int | None = None
    backlog_chunks: int = 0
    backlog_bytes: int = 0
    refused_chunks: int = 0
    offset_us: int | None = None
    events: int = 0
    original_bytes: int = 0
    video_bytes: int = 0
    invalid_events: int = 0
    dropped_events: int = 0
    start_us: int | None = None
    end_us: int | None = None
    received_us: int = 0
    engine: str | None = None
    fps: str | None = None
    render_speed: float | None = None
    pending: int = 0
    waiting_us: int = 0
    bytes_per_day: int = 0
    hidden_us: int = 0
    settings: list[SettingStatus] = field(default_factory=list)
    uplink: Uplink | None = None
    quality: int | None = None
    ring: TimeRange | None = None


@dataclass(frozen=True, slots=True)
class DiskStatus:
    """The disk's room.

    `days_until_full` is None if nothing is arriving, or if retention will stop the growth in time.

    The two lengths are how far back each kind will reach under the limits, or None if no limit ends it.
    """

    free_bytes: int
    bytes_per_day: int
    days_until_full: float | None
    limits: Limits
    originals_kept_us: int | None = None
    video_kept_us: int | None = None


@dataclass(frozen=True, slots=True)
class ServerStatus:
    running: bool
    workers: int
    problem: str | None
    engines: list[EngineStatus]


@dataclass(frozen=True, slots=True)
class RerenderStatus:
    id: int
    camera: str
    start_us: int
    end_us: int
    engine: str
    fps: str
    waiting_us: int
    failed: int
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Status:
    """How a data folder stands.

    `dataclasses.asdict` makes its JSON, and `msgspec.convert` reads that back.
    """

    cameras: list[CameraStatus]
    queue: QueueStatus
    disk: DiskStatus
    server: ServerStatus
    failures: list[Failure]
    rerenders: list[RerenderStatus]
    protected: list[Protection]
    refused_messages: int
    warnings: list[str] = field(default_factory=list)


def write_report(db: sqlite3.Connection, report: ServerReport, *, running: bool) -> None:
    text = msgspec.json.encode(report).decode()
    db.execute("REPLACE INTO server VALUES (1, ?, ?)", [now_us() if running else None, text])


def read_status(db: sqlite3.Connection, folder: Folder, overlaps: dict[str, list[Stack]]) -> Status:
    row = db.execute("SELECT * FROM server").fetchone()
    report = msgspec.json.decode(row["report"], type=ServerReport) if row else ServerReport()
    running = bool(row) and _is_recent(row["alive_us"])
    lag, rows = lag_us(folder), db.execute("SELECT * FROM cameras ORDER BY name")
    cameras = [_camera(db, row, report, lag, overlaps[row["name"]]) for row in rows]
    disk = _disk(db, folder, report.limits, cameras)
    engines = [_with_load(engine, cameras) for engine in report.engines] if running else []
    problem = report.problem if running else None
    try:
        protected = protections(folder)
    except EvreelError as error:
        protected, problem = [], str(error)
    cameras = sorted([*cameras, *_never_connected(folder, report, cameras)], key=lambda it: it.name)
    return Status(
        cameras=[_with_settings(db, folder, camera) for camera in cameras],
        queue=queue_of(db),
        disk=disk,
        server=ServerStatus(running, sum(engine.workers for engine in engines), problem, engines),
        failures=failures_of(db, _FAILURES_SHOWN),
        rerenders=unfinished_rerenders(db),
        protected=protected,
        refused_messages=counter(db, "refused_messages"),
        warnings=_warnings(disk),
    )


def _warnings(disk: DiskStatus) -> list[str]:
    if disk.days_until_full is None or disk.days_until_full >= _WARNING_DAYS:
        return []
    return [
        f"The disk will be full in {disk.days_until_full:.1f} days. Video that can be rendered again is then"
        " deleted, and after that recording stops. Make room, or give `evreel serve` --keep-free."
    ]


def _never_connected(folder: Folder, report: ServerReport, known: list[CameraStatus]) -> list[CameraStatus]:
    try:
        enrolled = set(folder.enrolled().values())
    except OSError:  # The keys are private to the owner, so others go by the server's word.
        enrolled = set(report.enrolled)
    names = enrolled - {camera.name for camera in known}
    return [CameraStatus(name=name, health="never connected", warnings=[]) for name in names]


def unfinished_rerenders(db: sqlite3.Connection) -> list[RerenderStatus]:
    jobs = db.execute(
        f"SELECT rerender_id, sum(iif({IS_FAILED}, 0, end_us - start_us)), sum({IS_FAILED}), max(error)"
        " FROM jobs WHERE rerender_id IS NOT NULL GROUP BY 1"
    )
    left = {rerender_id: rest for rerender_id, *rest in jobs}
    found = []
    for row in db.execute(
        "SELECT rerenders.id, name AS camera, start_us, end_us, engine, fps"
        " FROM rerenders JOIN cameras ON cameras.id = camera_id ORDER BY 1"
    ):
        waiting_us, failed, error = left.get(row["id"], (0, 0, None))
        waiting_us += sum(
            part["end_us"] - part["start_us"] for part in db.execute(UNPLANNED_OF_RERENDER, [row["id"]])
        )
        if waiting_us or failed:
            found.append(RerenderStatus(**row, waiting_us=waiting_us, failed=failed, error=error))
    return found


def _is_recent(t_us: int | None, within_us: int = SILENCE_US) -> bool:
    return t_us is not None and abs(now_us() - t_us) < within_us


def _camera(
    db: sqlite3.Connection, row: sqlite3.Row, report: ServerReport, lag: int, overlaps: list[Stack]
) -> CameraStatus:
    fields = dict(row)
    fields["received_us"] = row["received_us"] and row["received_us"] + lag
    fields["hidden_us"] = sum(stack.period.duration_us for stack in overlaps if stack.hidden)
    camera_id = fields.pop("id")
    fields |= db.execute("SELECT * FROM contacts WHERE camera_id = ?", [camera_id]).fetchone() or {}
    fields.pop("camera_id", None)
    fields.pop("hello", None)
    if hello := last_hello(db, row["name"]):
        fields |= {"uplink": hello.uplink, "quality": hello.quality, "ring": hello.ring}
    fields["warnings"] = json.loads(fields.get("warnings", "[]"))
    fields["warnings"] += filter(None, [report.rig_warnings.get(row["name"])])
    fields["contact_us"] = max(fields.get("contact_us", 0), fields["received_us"]) or None
    fields["health"] = "recording" if fields.pop("is_recording", False) else "connected"
    if not _is_recent(fields["contact_us"], SILENCE_US + (hello.next_us if hello else 0)):
        fields["health"] = "offline"
    elif fields.get("problem"):
        fields["health"] = "trouble"
    if extent := extent_of(db, camera_id):
        fields |= asdict(extent)
    pending, waiting_us = db.execute(
        "SELECT count(*), total(end_us - start_us) FROM ("
        f"  SELECT start_us, end_us FROM jobs WHERE camera_id = ?1 AND NOT {IS_FAILED} UNION ALL"
        "  SELECT u.start_us, u.end_us FROM unplanned u CROSS JOIN runs ON runs.id = run_id"
        "  WHERE camera_id = ?1)",
        [camera_id],
    ).fetchone()
    (per_day,) = db.execute(
        "SELECT total(bytes / days) FROM rates WHERE camera_id = ?", [camera_id]
    ).fetchone()
    pace = asdict(report.paces.get(row["name"], Pace()))
    return CameraStatus(
        **fields, **pace, pending=pending, waiting_us=int(waiting_us), bytes_per_day=round(per_day)
    )


def _with_settings(db: sqlite3.Connection, folder: Folder, camera: CameraStatus) -> CameraStatus:
    try:
        return replace(camera, settings=settings_of(folder, camera.name, last_hello(db, camera.name)))
    except EvreelError as error:
        return replace(camera, warnings=[*camera.warnings, str(error)])


def _with_load(engine: EngineStatus, cameras: list[CameraStatus]) -> EngineStatus:
    live = (camera for camera in cameras if camera.engine == engine.name and camera.health == "recording")
    needed = sum(1 / camera.render_speed for camera in live if camera.render_speed)
    return replace(engine, load=round(needed / engine.workers, 2)) if needed and engine.workers else engine


def _disk(db: sqlite3.Connection, folder: Folder, limits: Limits, cameras: list[CameraStatus]) -> DiskStatus:
    """Forecast as if each live camera that has sent footage within a day went on recording all the time."""
    # A first chunk may be a keyframe and a few milliseconds, so it counts as a second.
    rows = db.execute(
        "SELECT kind, name, bytes / max(days, ?) FROM rates JOIN cameras ON cameras.id = camera_id"
        " WHERE received_us > ? AND days AND cameras.id IN (SELECT camera_id FROM runs WHERE is_live)",
        [SECOND / DAY_US, now_us() - lag_us(folder) - DAY_US],
    ).fetchall()
    rates, most = dict.fromkeys(KINDS, 0.0), dict.fromkeys(KINDS, 0.0)
    for kind, name, per_day in rows:
        rates[kind] += per_day
        by_age = per_day * (limits.max_age_us(name, kind) or math.inf) / DAY_US
        most[kind] += min(by_age, limits.of_camera(name).of(kind).max_bytes or math.inf)
    days = {
        kind: min(most[kind], limits.of(kind).max_bytes or math.inf) / rates[kind]
        for kind in KINDS
        if rates[kind]
    }
    sizes = {
        "originals": sum(camera.original_bytes for camera in cameras),
        "video": sum(camera.video_bytes for camera in cameras),
    }
    free = max(0, room_bytes(folder))
    growth = [(rates[kind], max(0, days[kind] - sizes[kind] / rates[kind])) for kind in days]
    until_full = None if limits.keep_free_bytes and free else days_until_full(free, growth)
    if limits.keep_free_bytes:
        capacity = sum(sizes.values()) + free
        capacity -= limits.keep_free_bytes * (capacity > limits.keep_free_bytes)
        held = days_until_full(capacity, [(rates[kind], days[kind]) for kind in days], digits=6)
        days = {kind: min(days[kind], math.inf if held is None else held) for kind in days}
    kept_us = (round(days[kind] * DAY_US) if days.get(kind, math.inf) < math.inf else None for kind in KINDS)
    return DiskStatus(free, round(sum(rates.values())), until_full, limits, *kept_us)


def days_until_full(free_bytes: float, growth: list[tuple[float, float]], digits: int = 2) -> float | None:
    """Forecast when the disk fills, if each kind of footage grows by so many bytes a day for so many days."""
    for _, until in sorted(growth, key=lambda kind: kind[1]):
        growing = sum(per_day for per_day, days in growth if days >= until)
        stopped = sum(per_day * days for per_day, days in growth if days < until)
        if growing and (free_bytes - stopped) / growing < until:
            return round((free_bytes - stopped) / growing, digits)
    return None
