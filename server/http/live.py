"""The routes that show a camera as it is now."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from evreel.core.errors import EvreelError, NoFootageError
from evreel.server.http.dependencies import STREAM_HEADERS, OneCamera
from evreel.server.ingest.live import Live, View

router = APIRouter(prefix="/api", tags=["fetch"], default_response_class=Response)

TIME_HEADER = "Evreel-Time-Us"

_PATIENCE_S = 5.0
_POLL_S = 0.008

TheView = Annotated[View, Query(description="The picture, or else its keyframe or its newest events alone.")]


@router.get("/live.jpg")
async def live_still(
    request: Request,
    camera: OneCamera,
    view: TheView = "picture",
    after_us: Annotated[
        int, Query(description=f"Wait for another than the one with this {TIME_HEADER}.")
    ] = 0,
) -> Response:
    """What the camera sees now."""
    t_us, jpeg = await _next_picture(request.app.state.live, camera, view, after_us)
    return Response(jpeg, headers={TIME_HEADER: str(t_us), **STREAM_HEADERS}, media_type="image/jpeg")


@router.get("/live.mjpeg")
async def live_stream(request: Request, camera: OneCamera, view: TheView = "picture") -> Response:
    """What the camera sees, as Motion JPEG. A slow viewer gets fewer frames. It ends if the camera stops."""
    live: Live = request.app.state.live
    first = await _next_picture(live, camera, view, 0)

    async def parts() -> AsyncIterator[bytes]:
        t_us, jpeg = first
        with suppress(EvreelError):
            while True:
                headers = f"Content-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n{TIME_HEADER}: {t_us}"
                yield f"--frame\r\n{headers}\r\n\r\n".encode() + jpeg + b"\r\n"
                t_us, jpeg = await _next_picture(live, camera, view, t_us)

    return StreamingResponse(
        parts(), headers=STREAM_HEADERS, media_type="multipart/x-mixed-replace; boundary=frame"
    )


async def _next_picture(live: Live, camera: str, view: View, last_us: int) -> tuple[int, bytes]:
    deadline_s = time.monotonic() + _PATIENCE_S
    while (feed := live.watch(camera)) and time.monotonic() < deadline_s:
        if (glimpse := feed.newest) and glimpse.preview.t_us != last_us:
            return glimpse.preview.t_us, await run_in_threadpool(feed.jpeg, glimpse, view)
        await asyncio.sleep(_POLL_S)
    why = "its link has no room for one" if feed else "it is not recording, or runs evreel 0.1"
    raise NoFootageError(f"{camera!r} sends no live picture: {why}.")
