"""The routes that give pictures, video and events."""

import asyncio
import json
import re
from collections.abc import Coroutine
from dataclasses import asdict, replace
from pathlib import PurePath
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from evreel.core.time import END_OF_TIME_US
from evreel.footage.engines import refuse_code
from evreel.footage.options import RenderOptions
from evreel.footage.playlist import clip_file
from evreel.footage.remote import EXPORTED_HEADER
from evreel.footage.service import When
from evreel.reconstruct.engine import EngineOptions
from evreel.server.http.dependencies import (
    BusyError,
    OneCamera,
    Period,
    TheFootage,
    TheZone,
    text,
)
from evreel.server.http.export_request import ExportRequest
from evreel.server.http.export_runner import ExportRunner, Product
from evreel.server.http.latest import latest_events, latest_keyframe, latest_overlay

router = APIRouter(prefix="/api", tags=["fetch"], default_response_class=Response)


class _LargeFile(FileResponse):
    chunk_size = 2**20  # each takes a trip to a thread


def _options(
    footage: TheFootage,
    zone: TheZone,
    fps: Annotated[str | None, text("Render again, at this frame rate.")] = None,
    engine: Annotated[str, text("Render again, with this engine.")] = "",
    exposure: Annotated[str | None, text("Render again, with this shorter exposure, such as 1ms.")] = None,
    slow: Annotated[str, text("Play this many times slower. Below 1 it is a time-lapse.")] = "1",
    clock: Annotated[bool, Query(description="Draw each frame's time on it.")] = False,
    doubt: Annotated[bool, Query(description="Render again, and tint the pixels that may be wrong.")] = False,
    active: Annotated[bool, Query(description="Play the episodes, and the rest as a time-lapse.")] = False,
) -> RenderOptions:
    refuse_code(footage.archive.folder, engine)
    chosen = EngineOptions(engine, threads=1)  # the other cores are for ingest and the workers
    options = RenderOptions.parse(fps or None, chosen, exposure or None, slow, clock, zone, doubt)
    return replace(options, active=active)


def _when(
    footage: TheFootage,
    camera: OneCamera,
    period: Period,
    zone: TheZone,
    at: Annotated[str | None, text("In place of a range: the exact instant of a still.")] = None,
) -> When:
    return footage.when(camera, period, at, zone)


@router.get("/clip.mp4", description="A range as one MP4, as `evreel export` makes it.")
@router.get("/frames.zip", description="A range as numbered PNGs.")
@router.get("/originals.aedat4", description="The events and keyframes of a range.")
@router.get("/still.png", description="The picture at the exact instant `at`, made from the originals.")
@router.get("/still.jpg", description="The same picture as /api/still.png, as a JPEG.")
async def export(
    request: Request,
    footage: TheFootage,
    camera: OneCamera,
    when: Annotated[When, Depends(_when)],
    options: Annotated[RenderOptions, Depends(_options)],
) -> Response:
    asked = ExportRequest(footage, camera, when, options, PurePath(request.url.path).suffix)
    return await exported_file(request, asked)


async def exported_file(request: Request, asked: ExportRequest) -> Response:
    """Make an export, or take it from those that are kept, and answer with it."""
    runner: ExportRunner = request.app.state.export_runner
    url = str(request.url)
    # A range such as `last=5m` moves, and a player that seeks must get more of the file that it began.
    continues = not re.match(r"$|bytes=0-", request.headers.get("range", ""))
    if not (continues and (product := runner.last_made_for(url))):
        identity = await run_in_threadpool(asked.identity)
        product = await _unless_abandoned(request, runner.get(asked, identity, url))
    return _LargeFile(
        product.path,
        headers={EXPORTED_HEADER: json.dumps(asdict(product.exported))},
        filename=asked.file_name(product.exported),
        content_disposition_type="inline",
    )


@router.get("/stored.mp4")
def stored_clip(
    footage: TheFootage, camera: OneCamera, at_us: Annotated[int, Query(ge=0, lt=END_OF_TIME_US)], name: str
) -> Response:
    """One stored clip, at the `url` that /api/clips gives for it. Supports range requests."""
    path = clip_file(footage.archive, camera, at_us, name)
    return FileResponse(path, headers={"Cache-Control": "private, max-age=3600, immutable"})


@router.get("/latest.jpg")
def newest_keyframe(footage: TheFootage, camera: OneCamera) -> Response:
    """The camera's newest real frame, as soon as it has arrived."""
    return Response(latest_keyframe(footage.archive, camera), media_type="image/jpeg")


@router.get("/overlay.jpg")
def newest_overlay(footage: TheFootage, camera: OneCamera) -> Response:
    """A second camera's newest keyframe under the events of its time, to check the rig by."""
    return Response(latest_overlay(footage.archive, camera), media_type="image/jpeg")


@router.get("/events.png")
def newest_events(footage: TheFootage, camera: OneCamera) -> Response:
    """The camera's newest tenth of a second of events: amber where it got brighter, and blue where darker."""
    return Response(latest_events(footage.archive, camera), media_type="image/png")


async def _unless_abandoned(request: Request, work: Coroutine[Any, Any, Product]) -> Product:
    async def abandonment() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, watching = asyncio.create_task(work), asyncio.create_task(abandonment())
    try:
        await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise BusyError("The request was abandoned.")
        return working.result()
    finally:
        working.cancel()
        watching.cancel()
        await asyncio.wait([working])  # until its process has gone
