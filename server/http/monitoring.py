"""The routes that say how the cameras and the server are faring."""

from dataclasses import dataclass

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse

from evreel.core.errors import EvreelError
from evreel.core.time import SECOND, now_us
from evreel.server.http import metrics
from evreel.server.http.dependencies import AllFootage, TheHealth
from evreel.store.files.rigs import frame_camera_at
from evreel.store.index import activity
from evreel.store.index.cameras import camera_id_of
from evreel.store.model import StoredRun
from evreel.store.status import CameraStatus, Status

router = APIRouter(tags=["monitor"])
public_router = APIRouter(tags=["monitor"])


@dataclass(frozen=True)
class ListedCamera:
    """A camera as the page shows it.

    Its footage lies from `start_us` to `end_us`. The sensor and the event rate are its newest.

    `newest_us` is the end of its newest footage that does not claim to be in the future.
    """

    name: str
    health: str
    problem: str | None
    warnings: list[str]
    silent_s: float | None
    start_us: int | None
    end_us: int | None
    newest_us: int | None
    width: int | None
    height: int | None
    has_frames: bool
    has_second_camera: bool
    events_per_second: float


@router.get("/api/cameras")
def list_cameras(footage: AllFootage) -> list[ListedCamera]:
    """Each camera's health, sensor, extent and event rate."""

    def listed(camera: CameraStatus) -> ListedCamera:
        newest_us = archive.newest_us(camera.name)
        with archive.snapshot() as db:
            camera_id = camera_id_of(db, camera.name)
            run, rate = StoredRun.newest(db, camera_id), activity.latest_rate(db, camera_id, newest_us or 0)
        return ListedCamera(
            name=camera.name,
            health=camera.health,
            problem=camera.problem,
            warnings=camera.warnings,
            silent_s=max(0, now_us() - camera.contact_us) / SECOND if camera.contact_us else None,
            start_us=camera.start_us,
            end_us=camera.end_us,
            newest_us=newest_us,
            width=run.sensor.width if run else None,
            height=run.sensor.height if run else None,
            has_frames=bool(run and run.has_frames),
            has_second_camera=bool(run and frame_camera_at(archive.folder, run, 0)),
            events_per_second=rate,
        )

    archive = footage.archive
    return [listed(camera) for camera in footage.status().cameras if camera.health != "never connected"]


@router.get("/api/status")
def read_status(footage: AllFootage) -> Status:
    """All that `evreel status --json` prints."""
    return footage.status()


@router.get("/metrics", response_class=Response)
def read_metrics(footage: AllFootage, health: TheHealth) -> Response:
    """The status, in Prometheus's text format."""
    text = metrics.as_text(footage.status(), is_healthy=health.problem() is None)
    return Response(text, media_type=metrics.MEDIA_TYPE)


@public_router.get("/healthz")
def check_health(footage: AllFootage, health: TheHealth) -> JSONResponse:
    """200 while the server can store chunks and read its index, and otherwise 503 with the cause."""
    problem = health.problem()
    try:
        footage.archive.refused_messages()
    except EvreelError:
        problem = "Cannot read the index."
    return JSONResponse({"ok": problem is None, "problem": problem}, 503 if problem else 200)
