"""What the routes are given: the server's parts, and the parameters that many of them share."""

from typing import Annotated

from fastapi import Depends, Query, Request, Response

from evreel.core.errors import EvreelError
from evreel.core.time import TimeRange
from evreel.footage.client import MISSING_HEADER
from evreel.footage.listing import one_camera
from evreel.footage.local import LocalFootage
from evreel.footage.motion import MotionRegion
from evreel.footage.times import Zone, parse_zone
from evreel.server.health import Health

_MAX_TEXT = 200

STREAM_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
"""For an answer that never ends, which no proxy may hold back."""


class BusyError(EvreelError):
    """The server cannot answer now, but may a little later."""


def text(description: str, alias: str | None = None) -> object:
    """Declare a parameter that is a short text."""
    return Query(description=description, alias=alias, max_length=_MAX_TEXT)


def note_missing(response: Response, missing: str) -> None:
    """Say in a header what a list leaves out, if anything."""
    if missing:
        response.headers[MISSING_HEADER] = missing.replace("µ", "u")


Run = Annotated[str | None, text("One run alone, by its id from /api/runs.")]


def _of_run(request: Request, run: str | None) -> LocalFootage:
    """Return the footage. This is no dependency, since FastAPI solves one again wherever it is nested."""
    footage: LocalFootage = request.app.state.footage
    return footage.of_run(run or None)


# Those that do not touch the disk are async, which spares each request a trip to a thread for them.


async def _footage(request: Request) -> LocalFootage:
    return _of_run(request, None)


async def _chosen_footage(request: Request, run: Run = None) -> LocalFootage:
    return _of_run(request, run)


async def _health(request: Request) -> Health:
    health: Health = request.app.state.health
    return health


async def _zone(
    tz: Annotated[str, text("The zone of times that name none, and of those in the answer.")] = "local",
) -> Zone:
    return parse_zone(tz or "local")


async def _camera(
    camera: Annotated[str | None, text("A camera. The default is all in a listing, or the only one.")] = None,
) -> str | None:
    return camera or None


AllFootage = Annotated[LocalFootage, Depends(_footage)]
TheFootage = Annotated[LocalFootage, Depends(_chosen_footage)]
TheHealth = Annotated[Health, Depends(_health)]
TheZone = Annotated[Zone, Depends(_zone)]
Camera = Annotated[str | None, Depends(_camera)]


def _period(
    request: Request,
    camera: Camera,
    zone: TheZone,
    start: Annotated[str | None, text("Such as 2020-05-11T02:12:28Z or 10 minutes ago.", "from")] = None,
    end: Annotated[str | None, text("The first instant after the range.", "to")] = None,
    last: Annotated[str | None, text("In place of `from`: a duration such as 2h.")] = None,
    run: Run = None,
) -> TimeRange:
    return _of_run(request, run).period(camera, start or None, end or None, last or None, zone)


def _instant(
    request: Request,
    camera: Camera,
    zone: TheZone,
    at: Annotated[str, text("A time, in any form that `from` takes.")],
    run: Run = None,
) -> int:
    return _of_run(request, run).instant(camera, at, zone)


async def _region(
    region: Annotated[str | None, text("LEFT,TOP,WIDTH,HEIGHT in pixels, or such as 0,50%,100%,50%.")] = None,
) -> MotionRegion | None:
    return MotionRegion.parse(region) if region else None


def _one_camera(request: Request, camera: Camera, run: Run = None) -> str:
    return one_camera(_of_run(request, run).archive, camera)


Period = Annotated[TimeRange, Depends(_period)]
Instant = Annotated[int, Depends(_instant)]
AnyRegion = Annotated[MotionRegion | None, Depends(_region)]
OneCamera = Annotated[str, Depends(_one_camera)]
