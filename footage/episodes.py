"""Lists and finds episodes."""

import re
from dataclasses import dataclass
from itertools import islice

from evreel.core.errors import NoFootageError
from evreel.core.time import TimeRange
from evreel.footage.listing import Listed, TooLargeError, camera_names
from evreel.footage.times import Zone
from evreel.store.archive import Archive
from evreel.store.episodes import MAX_EPISODE_US, Episode, episodes_in, first_start_us
from evreel.store.files.zones import Box

MAX_EPISODES = 20_000
_EVERYWHERE = Box(0, 0, 1, 1)


@dataclass(frozen=True)
class ListedEpisode(Listed):
    """A stretch of motion, whole. Its `id` never changes, and its end moves for as long as it is `ongoing`.

    At `best_us` it changed the most: `strength`, as a share of the picture. `region` holds all that moved.
    """

    id: str
    ongoing: bool
    best_us: int
    strength: float
    region: Box
    zones: tuple[str, ...]


def listed(camera: str, episode: Episode, zone: Zone) -> ListedEpisode:
    whole = episode.whole
    own = {"id": episode.id, "ongoing": episode.ongoing, "region": whole.region or _EVERYWHERE}
    best = {"best_us": whole.best_us, "strength": whole.strength, "zones": whole.zones}
    return ListedEpisode.of(camera, whole.period, zone, **own, **best)


def list_episodes(
    archive: Archive, camera: str | None, period: TimeRange, zone: Zone, in_zone: str | None = None
) -> list[ListedEpisode]:
    """Return the episodes that overlap the range, by their start. Raises TooLargeError."""
    found = (
        listed(name, episode, zone)
        for name in camera_names(archive, camera)
        for episode in episodes_in(archive.folder, name, period)
        if in_zone is None or in_zone in episode.whole.zones
    )
    if len(episodes := list(islice(found, MAX_EPISODES + 1))) > MAX_EPISODES:
        raise TooLargeError(f"This range has more than {MAX_EPISODES:,} episodes.", "Ask for less at a time.")
    return sorted(episodes, key=lambda episode: episode.start_us)


def find_episode(archive: Archive, episode_id: str) -> tuple[str, Episode]:
    """Return an episode with its camera. Raises NoFootageError."""
    if re.fullmatch(r"[0-9]{1,18}-[0-9a-f]+", episode_id):
        within = TimeRange(start_us := first_start_us(episode_id), start_us + MAX_EPISODE_US)
        for camera in archive.camera_names():
            for episode in episodes_in(archive.folder, camera, within):
                if episode.id == episode_id:
                    return camera, episode
    raise NoFootageError(f"There is no episode {episode_id!r}. Its footage may have been deleted.")
