"""Lists stored clips for a player to string together."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from evreel.core.errors import NoFootageError
from evreel.core.ranges import any_within
from evreel.core.time import TimeRange, first_frame_us, frame_count
from evreel.store.archive import Archive
from evreel.store.index import activity
from evreel.store.index.cameras import camera_id_of
from evreel.store.model import MAX_CLIP_US, Clip


@dataclass(frozen=True)
class ListedClip:
    """A stored MP4, of which `start_us` to `end_us`, or `first_frame` to `last_frame`, is to be shown.

    Frame n of the file is at `origin_us` plus n / `fps` seconds. Real frames were taken at
    `keyframes_us`. It is `doubtful` if the engine predicted one of them badly.
    """

    url: str
    start_us: int
    end_us: int
    origin_us: int
    fps: float
    first_frame: int
    last_frame: int
    engine: str
    keyframes_us: tuple[int, ...]
    doubtful: bool


def playlist(archive: Archive, camera: str, period: TimeRange) -> list[ListedClip]:
    with archive.pinned() as archive, archive.snapshot() as db:
        doubts = activity.doubtful(db, camera_id_of(db, camera), period)
        # Widened, so that no clip is cut short by the range itself.
        clips = archive.clips(camera, TimeRange(period.start_us - MAX_CLIP_US, period.end_us + MAX_CLIP_US))
    route = "api/stored.mp4?" + urlencode({"camera": camera} | ({"run": archive.run} if archive.run else {}))
    return [
        _listed(clip, doubts, route)
        for clip in clips
        if clip.shown.overlap(period) and frame_count(clip.shown, clip.fps)
    ]


def clip_file(archive: Archive, camera: str, t_us: int, name: str) -> Path:
    """Return the file of a clip that was listed. Raises NoFootageError if it has gone since."""
    for clip in archive.clips(camera, TimeRange(t_us, t_us + 1)):
        if clip.path.stem == name and clip.path.is_file():
            return clip.path
    raise NoFootageError("This clip has been replaced or deleted.", "List the clips again.")


def _listed(clip: Clip, doubts: list[TimeRange], route: str) -> ListedClip:
    # The name changes whenever a clip is replaced, so a browser may keep what it has fetched.
    name, shown = clip.relative_path.rpartition("/")[2].partition(".")[0], clip.frames_shown
    return ListedClip(
        url=f"{route}&at_us={clip.shown.start_us}&name={name}",
        start_us=clip.shown.start_us,
        end_us=clip.shown.end_us,
        origin_us=first_frame_us(clip.period, clip.fps),
        fps=float(clip.fps),
        first_frame=shown.start,
        last_frame=shown.stop - 1,
        engine=clip.engine,
        keyframes_us=clip.keyframe_times,
        doubtful=any_within(doubts, clip.shown),
    )
