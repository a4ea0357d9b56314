"""The routes for episodes, and for the zones in which they are looked for."""

from typing import Annotated

from fastapi import APIRouter, Depends, Response

from evreel.footage import episodes
from evreel.footage.episodes import ListedEpisode, find_episode, listed
from evreel.footage.export.thumbnails import thumbnail
from evreel.footage.listing import unexamined
from evreel.server.changes.control import change
from evreel.server.changes.kinds import SetWatch
from evreel.server.http.dependencies import Camera, OneCamera, Period, TheFootage, TheZone, note_missing, text
from evreel.store.episodes import Episode
from evreel.store.files.zones import Watch, watch_of

router = APIRouter(prefix="/api", tags=["episodes"])


def _episode(footage: TheFootage, episode_id: Annotated[str, text("An episode's id.", "id")]) -> object:
    return find_episode(footage.archive, episode_id)


OneEpisode = Annotated[tuple[str, Episode], Depends(_episode)]


@router.get("/episodes")
def list_episodes(
    footage: TheFootage,
    camera: Camera,
    period: Period,
    zone: TheZone,
    response: Response,
    in_zone: Annotated[str | None, text("Only those with motion in this saved zone.", "zone")] = None,
) -> list[ListedEpisode]:
    """The episodes that overlap the range, whole and by their start."""
    note_missing(response, unexamined(footage.archive, camera, period, for_episodes=True))
    return episodes.list_episodes(footage.archive, camera, period, zone, in_zone or None)


@router.get("/episode")
def one_episode(found: OneEpisode, zone: TheZone) -> ListedEpisode:
    """One episode, as it now stands."""
    return listed(*found, zone)


@router.get("/episode.jpg", response_class=Response)
def episode_thumbnail(footage: TheFootage, found: OneEpisode) -> Response:
    """The picture of an episode's best moment."""
    camera, episode = found
    return Response(thumbnail(footage.archive, camera, episode.whole.best_us), media_type="image/jpeg")


@router.get("/zones")
def read_zones(footage: TheFootage, camera: OneCamera) -> Watch:
    """A camera's zones and sensitivity."""
    return watch_of(footage.archive.folder, camera)


@router.put("/zones", status_code=204)
def save_zones(footage: TheFootage, camera: OneCamera, watch: Watch) -> None:
    """Replace a camera's zones and sensitivity, with JSON as GET gives it."""
    watch.check()
    change(footage.archive.folder.root, SetWatch(camera, watch))
