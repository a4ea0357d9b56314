"""How the cameras, the queue and the disk stand: the one source of `status`, HTTP and the metrics."""

import json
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
from evreel.store.forecast import DiskStatus, disk_warnings, forecast
from evreel.store.index.overlaps import Stack
from evreel.store.index.ranges import extent_of
from evreel.store.index.reading import counter, failures_of, queue_of
from evreel.store.limits import Limits
from evreel.store.model import IS_FAILED, UNPLANNED_OF_RERENDER, Failure, QueueStatus
from evreel.transport.greeting import Uplink

SILENCE_US = 30 * SECOND
"""A camera or a server that has said nothing for this long is taken to be gone."""

_FAILURES_SHOWN = 10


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
    disk = forecast(db, folder, report.limits)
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
        warnings=disk_warnings(disk),
    )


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
