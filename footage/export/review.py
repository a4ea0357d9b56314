"""Joins a range's episodes into one video with the clock on it, with a time-lapse of the rest."""

import os
import threading
from bisect import bisect_left
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate, chain, groupby, islice, takewhile
from math import ceil
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from evreel.core.events import Sensor
from evreel.core.progress import Progress
from evreel.core.ranges import intersection
from evreel.core.recording import Image
from evreel.core.replace import NoFramesError, scratch_in
from evreel.core.time import SECOND, TimeRange, frame_count, frame_times
from evreel.footage.export.drawing import fitted, with_caption
from evreel.footage.export.movie import Movie, at_rate
from evreel.footage.export.shots import Shot
from evreel.footage.times import Zone, to_datetime
from evreel.formats.h264 import Pictures
from evreel.formats.join import Excerpt, join_videos
from evreel.formats.video import UNPROBED, Tags, open_video, write_video

_LAPSE_PICTURES = 10
_LAPSE_PICTURE_S = Fraction(1, 10)
_REEL_FRAMES = 500
"""About this many frames are encoded together, each such reel on a thread."""
_MOST_THREADS = 8
_GREY = 128


@dataclass(frozen=True)
class _Cut:
    """A part of a stored shot, which plays in full, or of which a time-lapse shows the first frame."""

    shot: Shot
    period: TimeRange
    is_lapse: bool = False


def write_review(
    path: Path, shots: list[Shot], episodes: list[TimeRange], movie: Movie, tags: Tags, progress: Progress
) -> int:
    """Write the shots, in which `episodes` are in order and apart. Returns the number of frames."""
    size, fps, zone = movie.size, movie.fps, movie.options.zone
    cuts = [cut for cut in _cuts(shots, episodes) if frame_count(cut.period, fps)]
    held, is_over = ceil(_LAPSE_PICTURE_S * fps), threading.Event()
    if not cuts:
        raise NoFramesError
    ends = list(accumulate(held if cut.is_lapse else frame_count(cut.period, fps) for cut in cuts))
    reels = groupby(zip(cuts, ends, strict=True), lambda pair: pair[1] // _REEL_FRAMES)

    def pictures(cut: _Cut) -> Pictures:
        stamped = _stamped(cut, size, fps, zone)
        return list(islice(stamped, 1)) * held if cut.is_lapse else stamped

    def encode(file: Path, reel: list[_Cut]) -> Excerpt:
        wanted = takewhile(lambda _: not is_over.is_set(), chain.from_iterable(map(pictures, reel)))
        return Excerpt(file, 0, write_video(file, wanted, fps, effort="quickest"))

    def in_turn(jobs: list[Future[Excerpt]]) -> Iterator[Excerpt]:
        done = 0
        for job in jobs:
            yield (excerpt := job.result())
            excerpt.path.unlink()
            progress(done := done + excerpt.stop, ends[-1])

    # What is not stored is rendered as it is asked for, and an engine serves one thread.
    threads = min(os.cpu_count() or 1, _MOST_THREADS) if all(cut.shot.excerpt for cut in cuts) else 1
    with scratch_in(path.parent) as scratch, ThreadPoolExecutor(threads) as pool:
        jobs = [pool.submit(encode, scratch / f"{n}.mp4", [cut for cut, _ in reel]) for n, reel in reels]
        try:
            return join_videos(path, in_turn(jobs), size, fps, tags, effort="quickest")
        finally:
            is_over.set()
            pool.shutdown(cancel_futures=True)


def _cuts(shots: list[Shot], episodes: list[TimeRange]) -> Iterator[_Cut]:
    quiet: list[_Cut] = []
    for shot in shots:
        passed = bisect_left(episodes, shot.period.start_us, key=lambda each: each.end_us)
        near = episodes[passed : bisect_left(episodes, shot.period.end_us, key=lambda each: each.start_us)]
        if not (near and (parts := intersection([shot.period], near))):
            quiet.append(_Cut(shot, shot.period, is_lapse=True))
            continue
        yield from _thinned(quiet)
        yield from (_Cut(shot, part) for part in parts)
        quiet = []
    yield from _thinned(quiet)


def _thinned(cuts: list[_Cut]) -> list[_Cut]:
    return cuts[:: max(1, ceil(len(cuts) / _LAPSE_PICTURES))]


def _stamped(cut: _Cut, size: Sensor, fps: Fraction, zone: Zone) -> Iterator[av.VideoFrame | Image]:
    shot, excerpt = cut.shot, cut.shot.excerpt
    if not excerpt or (shot.sensor, shot.fps) != (size, fps):
        frames = (frame for frame in at_rate(shot, fps) if frame.t_us in cut.period)
        for each in frames:
            yield with_caption(fitted(each.image, size), _caption(each.t_us, cut.is_lapse, zone))
        return
    # A trip through RGB would take longer than decoding and encoding together.
    first = excerpt.start + frame_count(TimeRange(shot.period.start_us, cut.period.start_us), fps)
    with open_video(excerpt.path, UNPROBED) as container:
        container.streams.video[0].codec_context.thread_count = 1
        decoded = islice(container.decode(video=0), first, None)
        for t_us, frame in zip(frame_times(cut.period, fps).tolist(), decoded, strict=False):
            frame.make_writable()
            brightness = np.asarray(plane := frame.planes[0]).reshape(-1, plane.line_size)
            levels, is_inked = _ink(t_us // SECOND * SECOND, cut.is_lapse, zone, size)
            bottom = brightness[size.height - len(levels) : size.height, : size.width]
            np.copyto(bottom, levels, where=is_inked)
            yield frame


def _caption(t_us: int, is_lapse: bool, zone: Zone) -> str:
    return to_datetime(t_us, zone).isoformat(" ", "seconds") + "  >>" * is_lapse


@lru_cache(2 * _MOST_THREADS)
def _ink(t_us: int, is_lapse: bool, zone: Zone, size: Sensor) -> tuple[Image, NDArray[np.bool_]]:
    """Return the brightness of the rows from a caption down, in video's range, and the pixels it covers."""
    drawn = with_caption(np.full(size.shape, _GREY, np.uint8), _caption(t_us, is_lapse, zone))
    drawn = drawn[(drawn != _GREY).any(axis=1).argmax() :]
    return (16 + drawn * (219 / 255)).astype(np.uint8), drawn != _GREY
