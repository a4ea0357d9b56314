"""Puts the routes together. None of them writes to the data folder."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from difflib import get_close_matches
from pathlib import Path

import anyio.to_thread
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from evreel.core import VERSION
from evreel.core.errors import EvreelError, NoFootageError, as_parameter
from evreel.footage.listing import TooLargeError
from evreel.footage.local import LocalFootage
from evreel.server.alerts.dispatcher import Dispatcher
from evreel.server.health import Health
from evreel.server.http import access, alerts, episodes, listings, live, media, monitoring, sharing
from evreel.server.http.access import Guard, Token, require_token
from evreel.server.http.dependencies import BusyError
from evreel.server.http.export_runner import ExportRunner
from evreel.server.ingest.live import Live

_STATIC = Path(__file__).with_name("static")
_STATUSES = {NoFootageError: 404, TooLargeError: 413, BusyError: 503}

_THREADS = 4
"""Each thread that runs Python takes turns with ingest, so a flood of requests must wait instead."""


def create_app(
    footage: LocalFootage, health: Health, token: Token | None, dispatcher: Dispatcher, feeds: Live
) -> FastAPI:
    # FastAPI's own documentation pages load scripts from other hosts, so /docs is ours.
    app = FastAPI(
        title="evreel",
        summary="Times are Unix microseconds, and a range includes its start but not its end.",
        version=VERSION,
        docs_url=None,
        redoc_url=None,
        lifespan=_lifespan,
        exception_handlers={EvreelError: _explain, RequestValidationError: _explain_parameter},
    )
    app.state.footage, app.state.health, app.state.token = footage, health, token
    app.state.alerts, app.state.live = dispatcher, feeds
    app.add_middleware(Guard, has_token=token is not None)
    for routes in listings, episodes, alerts, live, media, access, sharing, monitoring:
        app.include_router(
            routes.router, dependencies=[Depends(require_token), Depends(_refuse_unknown_parameters)]
        )
    app.include_router(monitoring.public_router)
    app.include_router(sharing.public_router)

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def reference() -> FileResponse:
        return FileResponse(_STATIC / "reference.html")

    app.mount("/static", StaticFiles(directory=_STATIC))
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS
    with closing(ExportRunner(app.state.footage.archive.folder)) as app.state.export_runner:
        yield


async def _refuse_unknown_parameters(request: Request) -> None:
    """Refuse what the route does not take, since a misspelt `from` would otherwise mean all time."""
    if not (given := request.query_params):
        return
    operations = request.app.openapi()["paths"].get(request.scope["route"].path, {}).values()
    known = {"tz"} | {parameter["name"] for each in operations for parameter in each.get("parameters", ())}
    for name in given:
        if name not in known:
            close = get_close_matches(name.lower(), known, n=1)
            cure = f"Did you mean {{{close[0]}}}?" if close else "/docs lists those that it has."
            raise EvreelError(f"This route has no parameter called {name!r}.", cure)
        if len(set(given.getlist(name))) > 1:
            raise EvreelError(f"The parameter {name!r} is given twice.", "Choose one.")


async def _explain(_request: Request, error: EvreelError) -> JSONResponse:
    status = _STATUSES.get(type(error), 400)
    body = {"detail": error.worded(as_parameter), "cause": error.cause, "cure": error.cure}
    return JSONResponse(body, status, {"Retry-After": "5"} if status == 503 else None)


async def _explain_parameter(_request: Request, error: RequestValidationError) -> JSONResponse:
    problems = (f"`{problem['loc'][-1]}`: {problem['msg']}." for problem in error.errors())
    return JSONResponse({"detail": " ".join(problems)}, 422)
