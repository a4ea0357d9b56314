"""Lays shots and the gaps between them on one timeline, as the parts of an MP4."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import repeat
from math import ceil

from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.core.progress import Progress, counted
from evreel.core.recording import Image
from evreel.core.replace import NoFramesError
from evreel.core.time import TimeRange, frame_count, frame_times
from evreel.core.units import format_duration
from evreel.footage.export.drawing import gap_card, shown
from evreel.footage.export.shots import Shot
from evreel.footage.options import RenderOptions
from evreel.footage.times import format_time
from evreel.formats.join import Excerpt, Part
from evreel.reconstruct.engine import Frame
from evreel.store.model import QUEUED, Gap

SHORT_GAP_S = 5
"""A gap that plays for up to this long keeps its real length."""

CARD_S = 2
"""How long any longer gap is shown."""


@dataclass(frozen=True)
class Movie:
    """Frames are taken at `fps` and played at `playback_fps`. `gaps` supplies the reasons on the cards."""

    size: Sensor
    fps: Fraction
    playback_fps: Fraction
    gaps: list[Gap]
    options: RenderOptions

    def parts(self, shots: list[Shot], progress: Progress) -> Iterator[Part]:
        if not (shots := [shot for shot in shots if frame_count(shot.period, self.fps)]):
            if self.options.slow < 1:
                cure = "Choose a longer range, or a {slow} nearer to 1."
                raise EvreelError("At this speed the footage is shorter than one frame.", cure)
            raise NoFramesError
        total = sum(frame_count(shot.period, self.fps) for shot in shots)
        done, end_us = 0, shots[0].period.start_us
        for shot in shots:
            if frame_count(between := TimeRange(end_us, shot.period.start_us), self.fps):
                yield self._card(between)
            yield self._as_stored(shot) or counted(self._images(shot), total, progress, done)
            done, end_us = done + frame_count(shot.period, self.fps), shot.period.end_us
            progress(done, total)

    def _as_stored(self, shot: Shot) -> Excerpt | None:
        unchanged = shot.sensor == self.size and shot.fps == self.fps == self.playback_fps
        return shot.excerpt if unchanged and not self.options.clock else None

    def _images(self, shot: Shot) -> Iterator[Image]:
        for frame in shot.frames() if shot.fps == self.fps else at_rate(shot, self.fps):
            yield shown(frame, self.options, self.size)

    def _card(self, period: TimeRange) -> Iterator[Image]:
        count = frame_count(period, self.fps)
        if count > SHORT_GAP_S * self.playback_fps:
            count = ceil(CARD_S * self.playback_fps)
        reasons = sorted({gap.reason for gap in self.gaps if gap.period.overlap(period)})
        lines = [
            f"No footage for {format_duration(period.duration_us)}",
            *("not rendered yet" if reason == QUEUED else reason[:48] for reason in reasons[:3]),
            f"until {format_time(period.end_us, self.options.zone)}",
        ]
        return repeat(gap_card(self.size, lines), count)


def at_rate(shot: Shot, fps: Fraction) -> Iterator[Frame]:
    """A shot of another rate, each of its frames shown until the next is due."""
    frames = shot.frames()
    held, coming = next(frames), next(frames, None)
    for t_us in frame_times(shot.period, fps):
        while coming and coming.t_us <= t_us:
            held, coming = coming, next(frames, None)
        yield held
