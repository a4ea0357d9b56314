"""The routes that answer from the index alone."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from evreel.core.time import HOUR, TimeRange
from evreel.footage import listing, motion
from evreel.footage.listing import Listed, ListedGap, ListedSpan, Listing, TooLargeError
from evreel.footage.motion import MotionRegion
from evreel.footage.playlist import ListedClip, playlist
from evreel.footage.thrift import PullStatus, pull_status
from evreel.footage.timeline import Timeline, timeline
from evreel.footage.times import iso_time
from evreel.server.changes import pulling
from evreel.server.http.dependencies import (
    AnyRegion,
    Camera,
    Instant,
    OneCamera,
    Period,
    TheFootage,
    TheZone,
    note_missing,
)
from evreel.store import control_socket
from evreel.store.archive import Archive
from evreel.store.model import RunSummary

router = APIRouter(prefix="/api", tags=["find"])

_MAX_CLIPS_US = HOUR
_MAX_MOTION_HOURS = 48


@dataclass(frozen=True)
class Moment:
    time: str
    time_us: int


@router.get("/footage")
def list_footage(footage: TheFootage, camera: Camera, period: Period, zone: TheZone) -> list[ListedSpan]:
    """The spans of unbroken video, cut to the range."""
    return listing.list_spans(footage.archive, camera, period, zone)


@router.get("/gaps")
def list_gaps(footage: TheFootage, camera: Camera, period: Period, zone: TheZone) -> list[ListedGap]:
    """The time without video between the spans, with its reasons."""
    return listing.list_gaps(footage.archive, camera, period, zone)


@router.get("/runs")
def list_runs(footage: TheFootage, camera: Camera, period: Period) -> list[RunSummary]:
    """Every run that is stored in the range, and how much of it another hides."""
    return footage.runs(camera, period)


@router.get("/activity")
def list_activity(
    footage: TheFootage, camera: Camera, period: Period, zone: TheZone, region: AnyRegion, response: Response
) -> list[Listed]:
    """The times at which something moved, in the picture or in a region of it."""
    _bound_search(footage.archive, camera, period, region or MotionRegion())
    note_missing(response, listing.unexamined(footage.archive, camera, period))
    return listing.list_motion(footage.archive, camera, period, zone, region or MotionRegion())


@router.get("/query")
def query(footage: TheFootage, camera: Camera, period: Period, zone: TheZone, region: AnyRegion) -> Listing:
    """All that `evreel query` prints: spans and gaps or, given a region, the motion in it."""
    if region:
        _bound_search(footage.archive, camera, period, region)
    return footage.query(camera, period, zone, region)


@router.get("/timeline")
def summarise(
    footage: TheFootage,
    camera: Camera,
    period: Period,
    region: AnyRegion,
    bins: Annotated[int, Query(ge=1, le=2000, description="The most bins to divide the range into.")] = 500,
) -> Timeline:
    """Spans, gaps, doubtful footage, event rates and motion, summarised for any length of range."""
    return timeline(footage.archive, camera, period, bins, region or MotionRegion())


@router.get("/clips")
def list_clips(footage: TheFootage, camera: OneCamera, period: Period) -> list[ListedClip]:
    """The stored clips that overlap a range of up to an hour, for a player to string together."""
    if period.duration_us > _MAX_CLIPS_US:
        raise TooLargeError("Clips are listed for at most an hour at a time.", "Give {from} and {to}.")
    return playlist(footage.archive, camera, period)


@router.get("/neighbour")
def find_neighbour(
    footage: TheFootage,
    camera: OneCamera,
    t_us: Instant,
    region: AnyRegion,
    what: Literal["video", "motion"] = "video",
    direction: Literal["after", "before"] = "after",
) -> TimeRange | None:
    """The nearest video or motion on one side of an instant, cut at the instant, or null."""
    if what == "motion":
        return motion.next_episode(
            footage.archive, camera, t_us, region or MotionRegion(), direction == "after"
        )
    return listing.next_span(footage.archive, camera, t_us, direction == "after")


@router.get("/time")
async def read_time(t_us: Instant, zone: TheZone) -> Moment:
    """How the server understands a time."""
    return Moment(iso_time(t_us, zone), t_us)


@router.get("/range")
async def read_range(period: Period) -> TimeRange:
    """How the server understands a range."""
    return period


@router.post("/hurry", status_code=204)
def hurry(footage: TheFootage, camera: OneCamera, period: Period) -> None:
    """Render the queued footage in a range before any other."""
    control_socket.hurry(footage.archive.folder, camera, period)


@router.post("/pull", status_code=202)
def pull(footage: TheFootage, camera: OneCamera, period: Period) -> PullStatus:
    """Ask the capture device for the originals of thrifty footage, which are then rendered in its place."""
    return pulling.ask(footage.archive, camera, period)


@router.get("/pull")
def pulled(footage: TheFootage, camera: OneCamera, period: Period) -> PullStatus:
    """Say how far the pull of a range has got."""
    return pull_status(footage.archive, camera, period)


def _bound_search(archive: Archive, camera: str | None, period: TimeRange, region: MotionRegion) -> None:
    names = listing.camera_names(archive, camera)
    if sum(motion.moving_time_us(archive, name, period, region) for name in names) > _MAX_MOTION_HOURS * HOUR:
        raise TooLargeError(
            f"This range has more than {_MAX_MOTION_HOURS} hours with motion.",
            "Ask for less at a time, or run `evreel query --data` on the server, which has no limit.",
        )
