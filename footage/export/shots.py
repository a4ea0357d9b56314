"""The unbroken pieces of footage that an export is made of, whether stored or rendered for it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction

from evreel.core.events import Sensor
from evreel.core.time import TimeRange, frame_count, frame_times
from evreel.footage.options import SCREEN_FPS
from evreel.formats.join import Excerpt
from evreel.formats.video import video_info
from evreel.reconstruct.engine import Frame
from evreel.store.archive import Archive
from evreel.store.model import Clip


@dataclass(frozen=True)
class Shot:
    """The frames of `period` at `fps`, at least one. `excerpt` holds them, if they are already encoded."""

    period: TimeRange
    sensor: Sensor
    fps: Fraction
    engine: str
    weights: str
    frames: Callable[[], Iterator[Frame]]
    excerpt: Excerpt | None = None


def stored_shots(archive: Archive, camera: str, period: TimeRange) -> list[Shot]:
    clips = [clip for clip in archive.clips(camera, period) if frame_count(clip.shown, clip.fps)]
    if archive.folder.rigs(camera).exists():  # a second camera's video has a size of its own
        clips = [clip._replace(sensor=video_info(clip.path).size) for clip in clips]
    return [_stored(clip) for clip in clips]


def usual_fps(shots: list[Shot]) -> Fraction:
    """The rate that most of the footage has, or a higher one of the rest that a screen can still show."""
    lengths: Counter[Fraction] = Counter()
    for shot in shots:
        lengths[shot.fps] += shot.period.duration_us
    return max([lengths.most_common(1)[0][0], *(fps for fps in lengths if fps <= SCREEN_FPS)])


def _stored(clip: Clip) -> Shot:
    excerpt = Excerpt(clip.path, clip.frames_shown.start, clip.frames_shown.stop)

    def decode() -> Iterator[Frame]:
        for t_us, image in zip(frame_times(clip.shown, clip.fps).tolist(), excerpt.images(), strict=True):
            yield Frame(t_us, image[: clip.sensor.height, : clip.sensor.width])  # video pads odd sizes

    return Shot(clip.shown, clip.sensor, clip.fps, clip.engine, clip.weights, decode, excerpt)
