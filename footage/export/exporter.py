"""Writes what was found of a camera's footage as the kind of file that was asked for."""

from contextlib import suppress
from datetime import UTC
from pathlib import Path

from evreel.core.errors import EvreelError, NoFootageError
from evreel.core.progress import Progress, counted
from evreel.core.ranges import hull
from evreel.core.time import TimeRange, frame_count
from evreel.footage.export.drawing import shown
from evreel.footage.export.finder import Finder
from evreel.footage.export.movie import Movie
from evreel.footage.export.review import write_review
from evreel.footage.export.shots import Shot, usual_fps
from evreel.footage.output import Kind, Output, provenance
from evreel.footage.service import Exported, When
from evreel.footage.times import format_range, iso_time
from evreel.formats.join import join_videos
from evreel.formats.pngs import write_pngs, write_still
from evreel.store.episodes import eventful_time


def export(finder: Finder, when: When, output: Output, progress: Progress) -> Exported:
    if isinstance(when, int):
        return _write_still(finder, when, output.path)
    write = {Kind.MP4: _write_movie, Kind.PNGS: _write_pngs, Kind.AEDAT4: _write_originals}[output.kind]
    with suppress(FileNotFoundError):  # the server may have replaced a clip since it was listed
        return write(finder, when, output.path, progress)
    try:
        return write(finder, when, output.path, progress)
    except FileNotFoundError as error:
        raise EvreelError(
            f"{error.filename} is missing.", "Run `evreel check --repair`, and the server renders it again."
        ) from error


def _write_movie(finder: Finder, period: TimeRange, path: Path, progress: Progress) -> Exported:
    found, zone = finder.shots(period), finder.options.zone
    shots, covered = found.parts, _extent(found.parts)
    size = max((shot.sensor for shot in shots), key=lambda sensor: sensor.pixels)
    movie = Movie(size, *finder.options.rates(usual_fps(shots)), found.gaps, finder.options)
    tags = _tags(finder, shots) | {"creation_time": iso_time(covered.start_us, UTC)}
    if finder.options.active:
        if not (episodes := eventful_time(finder.archive.folder, finder.camera, covered)):
            raise NoFootageError(f"There are no episodes in the video {format_range(covered, zone)}.")
        frames = write_review(path, shots, episodes, movie, tags, progress)
        return Exported(covered, frames, missing=found.missing)
    frames = join_videos(path, movie.parts(shots, progress), size, movie.playback_fps, tags)
    return Exported(covered, frames, missing=found.missing)


def _write_pngs(finder: Finder, period: TimeRange, path: Path, progress: Progress) -> Exported:
    found = finder.shots(period)
    frames = ((frame.t_us, shown(frame, finder.options)) for shot in found.parts for frame in shot.frames())
    total = sum(frame_count(shot.period, shot.fps) for shot in found.parts)
    count = write_pngs(path, counted(frames, total, progress), _tags(finder, found.parts))
    return Exported(_extent(found.parts), count, missing=found.missing)


def _write_originals(finder: Finder, period: TimeRange, path: Path, progress: Progress) -> Exported:
    from evreel.footage.export.originals import JoinedOriginals  # dv-processing is slow to import

    found = finder.originals(period)
    originals = JoinedOriginals(found.parts, progress)
    originals.write(path, finder.options.zone)
    return Exported(hull(originals.stretches), originals.keyframes, originals.events, found.missing)


def _write_still(finder: Finder, t_us: int, path: Path) -> Exported:
    found = finder.still(t_us)
    (frame,) = found.parts[0].frames()
    write_still(path, frame.t_us, shown(frame, finder.options), _tags(finder, found.parts))
    return Exported(_extent(found.parts), 1, missing=found.missing)


def _tags(finder: Finder, shots: list[Shot]) -> dict[str, str]:
    title = f"{finder.camera} {format_range(_extent(shots), finder.options.zone)}"
    return {"title": title} | provenance((shot.engine, shot.weights) for shot in shots)


def _extent(shots: list[Shot]) -> TimeRange:
    return TimeRange(shots[0].period.start_us, shots[-1].period.end_us)
