"""The routes that make links to share, and that answer them."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool

from evreel.core.errors import EvreelError, NoFootageError
from evreel.core.ranges import ALL_TIME, hull
from evreel.core.time import DAY, now_us
from evreel.core.units import parse_age
from evreel.footage.episodes import find_episode
from evreel.footage.export.thumbnails import thumbnail
from evreel.footage.listing import why_empty
from evreel.footage.options import RenderOptions
from evreel.footage.times import iso_time
from evreel.server.http.dependencies import BusyError, OneCamera, Period, TheFootage, TheZone, text
from evreel.server.http.export_request import ExportRequest
from evreel.server.http.media import exported_file
from evreel.server.share import Share
from evreel.store.files.renamed import present_names

router = APIRouter(prefix="/api", tags=["access"])
public_router = APIRouter(prefix="/shared", include_in_schema=False)

_LONGEST_DAYS = 90
_GONE = "This footage is not available."
"""The usual errors name cameras and other footage, of which a guest is to learn nothing."""


@dataclass(frozen=True)
class SharedLink:
    """A link, as its `path` from the server's root."""

    path: str
    expires: str


def _token(request: Request) -> str | None:
    token = request.app.state.token
    return token.text if token else None


@router.post("/share")
def share_clip(
    request: Request,
    footage: TheFootage,
    camera: OneCamera,
    period: Period,
    zone: TheZone,
    expires: Annotated[str, text("How long the link works, up to 90d.")] = "7d",
) -> SharedLink:
    """Make a link that plays a range's video without the token, and gives access to nothing else."""
    if period == ALL_TIME:
        raise EvreelError("A link is to one range.", "Give {from} and {to}, or {last}.")
    if (lasts_us := parse_age(expires)) > _LONGEST_DAYS * DAY:
        raise EvreelError(f"A link works for {_LONGEST_DAYS} days at most.", "Give a shorter {expires}.")
    if not (spans := footage.spans(camera, period)):
        raise NoFootageError(why_empty(footage.archive, camera, period, zone))
    # Cut to what there is, so that the link never shows footage that is yet to be recorded.
    period = hull([span.period for span in spans])
    ExportRequest(footage, camera, period, RenderOptions(), ".mp4").identity()  # refuses what is too long
    share = Share(now_us() + lasts_us, camera, period)
    return SharedLink(share.path(_token(request)), iso_time(share.expires_us, zone))


async def _share(request: Request, key: str) -> Share:
    return Share.open(key, _token(request))


TheShare = Annotated[Share, Depends(_share)]


@public_router.get("/{key}/clip.mp4")
async def shared_clip(request: Request, footage: TheFootage, share: TheShare) -> Response:
    if not share.period:
        raise NoFootageError(_GONE)
    try:
        names = await run_in_threadpool(present_names, footage.archive.folder)
        camera = names.get(share.camera, share.camera)
        return await exported_file(
            request, ExportRequest(footage, camera, share.period, RenderOptions(), ".mp4")
        )
    except BusyError:
        raise
    except EvreelError:
        raise NoFootageError(_GONE) from None


@public_router.get("/{key}/picture.jpg")
def shared_picture(footage: TheFootage, share: TheShare) -> Response:
    try:
        camera, episode = find_episode(footage.archive, share.episode)
        return Response(thumbnail(footage.archive, camera, episode.whole.best_us), media_type="image/jpeg")
    except EvreelError:
        raise NoFootageError(_GONE) from None
