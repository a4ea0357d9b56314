"""Asks for a rerender and sees it through: by watching the server, or by doing the work if there is none."""

import time
from collections.abc import Callable
from contextlib import closing
from fractions import Fraction
from pathlib import Path

from evreel.core.errors import EvreelError
from evreel.core.progress import Progress, no_progress
from evreel.core.rig import Rig
from evreel.core.time import SECOND, TimeRange
from evreel.reconstruct.engine import EngineOptions
from evreel.server.changes.control import changing
from evreel.server.changes.kinds import Rerender
from evreel.server.render.placement import LocalPlacement
from evreel.server.render.scheduler import Scheduler
from evreel.server.settings import with_absolute_paths
from evreel.store.archive import Archive
from evreel.store.jobs.plan import Planner
from evreel.store.jobs.queue import Queue
from evreel.store.jobs.rerender import RerenderRequest, requests
from evreel.store.status import unfinished_rerenders
from evreel.store.writer import Store

_POLL_S = 0.1
_LEASE_S = 3600
"""Someone is watching, so this only has to end a job that would never end."""


def rerender(
    data: Path,
    camera: str,
    period: TimeRange,
    engine: EngineOptions,
    fps: Fraction | None = None,
    *,
    rig: Rig | None = None,
    wait: bool = True,
    progress: Progress = no_progress,
) -> RerenderRequest:
    """Render a range again. Raises EvreelError if any clip fails. `progress` counts seconds of footage."""
    archive = Archive(data)
    asked = Rerender(camera, period, with_absolute_paths(engine), str(fps) if fps else None, rig)
    with changing(data, asked) as (request_id, store):
        request = _find(archive, camera, request_id)
        if wait and store:
            _render_here(store, archive, request, progress)
        elif wait:
            _watch(archive, request, progress, lambda: _require_workers(archive))
    _find(archive, camera, request_id)
    return request


def _find(archive: Archive, camera: str, request_id: int) -> RerenderRequest:
    for request in requests(archive.folder, camera):
        if request.id == request_id:
            return request
    raise EvreelError("The rerender was called off, or another took its place.")


def _render_here(store: Store, archive: Archive, request: RerenderRequest, progress: Progress) -> None:
    def step() -> None:
        Planner(store.db).plan_rerender(request.id, store.clock.now_us())
        scheduler.step()

    queue = Queue(store.db, store.folder)
    with closing(Scheduler(store, queue, LocalPlacement(None), [], _LEASE_S)) as scheduler:
        _watch(archive, request, progress, step)


def _require_workers(archive: Archive) -> None:
    time.sleep(4 * _POLL_S)
    server = archive.status().server
    if not server.workers:
        state = "has no workers" if server.running else "has stopped"
        raise EvreelError(f"The server {state}. The rerender stays queued for the next one that renders.")


def _watch(archive: Archive, request: RerenderRequest, progress: Progress, step: Callable[[], None]) -> None:
    total_us = 0
    while True:
        with archive.snapshot() as db:
            left = next((found for found in unfinished_rerenders(db) if found.id == request.id), None)
        if not left:
            return
        if not left.waiting_us:
            raise EvreelError(
                f"{left.failed:,} of its clips failed, and their old video stays:"
                f" {str(left.error).rstrip('.')}."
                " Run it again, or add --cancel."
            )
        total_us = max(total_us, left.waiting_us)
        progress((total_us - left.waiting_us) // SECOND, total_us // SECOND)
        step()
        time.sleep(_POLL_S)
