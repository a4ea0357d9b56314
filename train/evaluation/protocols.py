"""The ways to evaluate: evreel's own, and each paper's."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.core.recording import Batch, BatchRecording, Recording
from evreel.core.units import quantity
from evreel.reconstruct.engine import Engine
from evreel.train.data.resizing import Resizing
from evreel.train.evaluation import papers
from evreel.train.evaluation.baselines import Rehearsal, rehearse
from evreel.train.evaluation.comparison import ComparedFrame, compare
from evreel.train.evaluation.made_frames import MadeFrames
from evreel.train.evaluation.pictures import write_side_by_side
from evreel.train.evaluation.report import Report, Row
from evreel.train.evaluation.scoring import Perceptual, Scorecard, mean_of
from evreel.train.evaluation.trial import Trial, by_frame

if TYPE_CHECKING:
    from evreel.train.evaluation.frechet import Frechet

IE2VIDEO_SIZE = Sensor(256, 256)
IE2VIDEO_LENGTHS = 32, 64, 128
_IE2VIDEO_STRIDE = 16
_EVDIFF_MULTIPLE = 16
_SMALLEST_SIDE = 16

View = Callable[[Iterator[ComparedFrame]], Iterable[ComparedFrame]]
"""What is done to the pictures before they are scored."""


@dataclass(frozen=True)
class Subject:
    """A recording that plays the same each time. Those of one `group` follow each other, and share a mean."""

    name: str
    recording: Recording
    group: str = "mean"
    made: Mapping[str, Path] = field(default_factory=dict)
    """Folders of frames that were made elsewhere, by their labels, to score beside the engines'."""

    def __post_init__(self) -> None:
        if not self.recording.has_frames:
            raise EvreelError(f"{self.name} has no frames to score against. Use a recording that has.")
        if min((sensor := self.recording.sensor).shape) < _SMALLEST_SIDE:
            raise EvreelError(f"{self.name} is {sensor}. Scoring needs {_SMALLEST_SIDE} pixels each way.")


@dataclass
class Evaluation:
    """Side-by-side videos go in `videos`, if it is given. `notes` gathers what the reader should know."""

    engines: Mapping[str, Engine]
    lpips: Perceptual | None = None
    videos: Path | None = None
    progress: Callable[[int, int | None], None] = lambda done, total: None
    notes: list[str] = field(default_factory=list)
    guard: Callable[[str], AbstractContextManager[object]] = nullcontext
    """Is put around the work on each subject, by its name, and may swallow an error so the rest go on."""
    _done: int = 0
    _stems: list[str] = field(default_factory=list)

    def withhold(self, subjects: Sequence[Subject], trials: Sequence[Trial]) -> Report:
        """evreel's own protocol: whole recordings, at full size. Raises EvreelError."""
        rows, means = [], []
        for trial in trials:
            view: View = (
                (lambda moments: map(ComparedFrame.matched, moments)) if trial.keyframes == "none" else iter
            )
            for _, group in groupby(subjects, lambda subject: subject.group):
                members = list(group)
                scored = self._score_each(members, trial, view)
                rows += [row for part in scored for row in part]
                means += _means(members[0].group, scored)
        return self._report(("psnr", "ssim", "lpips", "flicker"), rows, means, [])

    def ie2video(self, subjects: Sequence[Subject], lengths: Sequence[int] = IE2VIDEO_LENGTHS) -> Report:
        """Section 6.3 of IE2Video. A set's score is the mean of its clips'. Raises EvreelError."""
        rows, means = [], []
        for length in lengths:
            for name, group in groupby(subjects, lambda subject: subject.group):
                clips = []
                for subject in group:
                    with self.guard(subject.name):
                        clips += (own := list(self._score_clips(subject, length)))
                        rows += _means(subject.name, own)
                means += _means(name, clips)
        if not rows:
            raise EvreelError(f"No recording has the {min(lengths)} frames of one clip. Use a longer one.")
        published = [row for row in papers.IE2VIDEO_ROWS if row.gap in lengths] or papers.IE2VIDEO_ROWS
        return self._report(papers.IE2VIDEO_MEASURES, rows, means, published)

    def evdiff(self, subjects: Sequence[Subject], frechets: Sequence["Frechet"] = ()) -> Report:
        """Section 4.1 of EvDiff: events alone, and grey for all but FID and FVD. Raises EvreelError."""

        def view(moments: Iterator[ComparedFrame]) -> Iterator[ComparedFrame]:
            moments = map(_cropped, moments)
            for frechet in frechets:
                moments = frechet.watch(moments)
            return map(ComparedFrame.in_grey, moments)

        rows, means = [], []
        for name, group in groupby(subjects, lambda subject: subject.group):
            scored = self._score_each(group, Trial("none", lpips_every=1), view)
            rows += [row for part in scored for row in part]
            means += (own := _means(name, scored))
            for frechet in frechets:
                if not (distances := frechet.finish()):
                    self.notes.append(
                        f"{frechet.measure.upper()} needs two samples of {frechet.length} frames."
                    )
                for row in own if distances else ():
                    row.scores[frechet.measure] = distances[row.method]
        return self._report(papers.EVDIFF_MEASURES, rows, means, papers.EVDIFF_ROWS)

    def _report(self, measures: Sequence[str], rows: list[Row], means: list[Row], paper: list[Row]) -> Report:
        return Report(measures, self.lpips.trunk if self.lpips else None, rows, means, paper)

    def _score_each(self, subjects: Iterable[Subject], trial: Trial, view: View) -> list[list[Row]]:
        scored = []
        for subject in subjects:
            with self.guard(subject.name):
                scored.append(self._score(subject, trial, view))
        return scored

    def _score_clips(self, subject: Subject, length: int) -> Iterator[list[Row]]:
        """Score a recording clip by clip. Only its first clip gets a video."""
        resizing = Resizing.centred(subject.recording.sensor, IE2VIDEO_SIZE)
        window: deque[Batch] = deque(maxlen=length)
        count = 0
        for count, (batch, _) in enumerate(by_frame(map(resizing.batch, subject.recording)), 1):
            window.append(batch)
            if count >= length and (count - length) % _IE2VIDEO_STRIDE == 0:
                clip = replace(subject, recording=BatchRecording(IE2VIDEO_SIZE, window.copy))
                yield self._score(clip, Trial("first", lpips_every=1), iter, length, filmed=count == length)
        if count < length:
            self.notes.append(
                f"{subject.name} has {quantity(count, 'frame')}, too few for a clip of {length}."
            )

    def _score(
        self, subject: Subject, trial: Trial, view: View, length: int | None = None, filmed: bool = True
    ) -> list[Row]:
        rehearsal, gap = self._rehearse(subject, trial), length or trial.gap
        made = {label: MadeFrames(folder, rehearsal.times) for label, folder in subject.made.items()}
        self.notes += [each.remark for each in made.values() if each.remark not in ("", *self.notes)]
        card, engines = Scorecard(self.lpips), {**self.engines, **made}
        moments = map(card.add, view(self._counted(compare(subject.recording, engines, trial, rehearsal))))
        if self.videos and filmed:
            path = self.videos / self._video_name(subject.name, trial.keyframes, gap)
            write_side_by_side(path, moments, rehearsal.times)
        else:
            deque(moments, maxlen=0)
        contrasts, curves = {"integrate": rehearsal.contrast}, card.curves
        return [
            Row(
                subject.name,
                trial.keyframes,
                gap,
                name,
                scores,
                card.frames,
                contrasts.get(name),
                curves[name],
            )
            for name, scores in card.scores.items()
        ]

    def _rehearse(self, subject: Subject, trial: Trial) -> Rehearsal:
        rehearsal = rehearse(subject.recording, trial)
        count = len(rehearsal.times)
        if not trial.withheld(count).any():
            raise EvreelError(
                f"{subject.name} has too few frames ({count}) to withhold any. "
                "Use a recording made at the camera's full frame rate."
            )
        if trial.gap and count <= trial.gap:
            note = f"{subject.name} has {count} frames, so its keyframes are at most {count - 1} apart."
            self.notes += [note] * (note not in self.notes)
        return rehearsal

    def _counted(self, moments: Iterable[ComparedFrame]) -> Iterator[ComparedFrame]:
        for moment in moments:
            yield moment
            self._done += 1
            self.progress(self._done, None)

    def _video_name(self, name: str, keyframes: str, gap: int | None) -> str:
        stem = re.sub(r"[^\w.]+", "-", f"{name} {keyframes} {gap or ''}").strip("-.")
        self._stems.append(stem)
        return f"{stem}.mp4" if (count := self._stems.count(stem)) == 1 else f"{stem}-{count}.mp4"


def _cropped(moment: ComparedFrame) -> ComparedFrame:
    height, width = (side - side % _EVDIFF_MULTIPLE for side in moment.truth.shape[:2])
    return moment.changed(lambda image: image[:height, :width])


def _means(name: str, parts: Sequence[Sequence[Row]]) -> list[Row]:
    """Average each method's scores over the parts, each of which counts the same."""
    scores = mean_of({row.method: row.scores for row in part} for part in parts)
    curves = mean_of({row.method: row.error_by_distance for row in part} for part in parts)
    frames = sum(part[0].frames or 0 for part in parts)
    return [
        Row(name, row.keyframes, row.gap, row.method, scores[row.method], frames, None, curves[row.method])
        for row in (parts[0] if parts else ())
    ]
