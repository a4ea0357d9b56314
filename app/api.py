"""What `import evreel` offers. docs/python.md has examples."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from evreel.arguments import (
    Duration,
    EngineChoice,
    FileName,
    Rate,
    ReadArguments,
    Start,
    Time,
    Zone,
    any_time,
    duration_text,
    loaded_engine,
    render_options,
    size_text,
    source_of,
    time_lines,
    time_of,
    unix_us,
    zone_of,
)
from evreel.core.errors import EvreelError as EvreelError
from evreel.core.time import TimeRange
from evreel.footage import times
from evreel.footage.episodes import ListedEpisode
from evreel.footage.local import LocalFootage
from evreel.footage.motion import MotionRegion
from evreel.footage.output import spare_inputs
from evreel.footage.service import Exported, FootageService
from evreel.store.model import Gap, RunSummary, Span

if TYPE_CHECKING:  # a listing loads no numpy
    from numpy.typing import ArrayLike

    from evreel.core.events import Events
    from evreel.core.recording import Keyframe
    from evreel.footage.thrift import PullStatus
    from evreel.formats.arrays.memory import ArrayRecording
    from evreel.reconstruct.engine import Engine, Frame


def open(path: FileName, tz: Zone = None, *, token: str | None = None) -> Footage:
    """Open a data folder for reading, or a server by its http:// or https:// address.

    `tz` is the zone of times that name none; the default is local. `token` defaults to EVREEL_TOKEN.
    """
    if isinstance(path, str) and path.lower().startswith(("http://", "https://")):
        from evreel.footage.remote import RemoteFootage

        return Footage(RemoteFootage(path, token or os.environ.get("EVREEL_TOKEN")), zone_of(tz))
    return Footage(LocalFootage(Path(path).expanduser()), zone_of(tz))


class Footage:
    """A data folder or a server. It holds nothing open, and threads may share it.

    A range is `start` and `end`, either of which may be left out, or the duration `last`. `camera` may be
    left out where there is only one. Every method raises EvreelError, which names the cause and cure.
    """

    def __init__(self, service: FootageService, zone: times.Zone = None) -> None:
        self._service = service
        self._zone = zone

    def cameras(self) -> list[str]:
        return self._service.cameras()

    def spans(
        self,
        camera: str | None = None,
        start: Start = None,
        end: Time | None = None,
        *,
        last: Duration | None = None,
    ) -> list[Span]:
        """List the unbroken stretches of video of one camera, or of all, cut to the range."""
        return self._service.spans(camera, self._range(camera, start, end, last))

    def runs(
        self,
        camera: str | None = None,
        start: Start = None,
        end: Time | None = None,
        *,
        last: Duration | None = None,
    ) -> list[RunSummary]:
        """List every run that is stored in the range, even one that another hides."""
        return self._service.runs(camera, self._range(camera, start, end, last))

    def of_run(self, run: str) -> Footage:
        """Return the footage of one run alone, by its id or the start of that."""
        return Footage(self._service.of_run(run), self._zone)

    def gaps(
        self,
        camera: str | None = None,
        start: Start = None,
        end: Time | None = None,
        *,
        last: Duration | None = None,
    ) -> list[Gap]:
        """List the time without video between the spans, each with its reason."""
        return self._service.gaps(camera, self._range(camera, start, end, last))

    def episodes(
        self,
        camera: str | None = None,
        start: Start = None,
        end: Time | None = None,
        *,
        last: Duration | None = None,
        in_zone: str | None = None,
    ) -> list[ListedEpisode]:
        """List the episodes that overlap the range, whole and by their start, each with a lasting id."""
        return self._service.episodes(camera, self._range(camera, start, end, last), self._zone, in_zone)

    def active(
        self,
        camera: str | None = None,
        start: Start = None,
        end: Time | None = None,
        *,
        last: Duration | None = None,
        region: str | tuple[int, int, int, int] | None = None,
    ) -> list[TimeRange]:
        """List when something moved. `region` is left, top, width and height, or text as for --region."""
        text = region if isinstance(region, str) else " ".join(map(str, region or ()))
        area = MotionRegion() if region is None else MotionRegion.parse(text)
        return self._service.motion(camera, self._range(camera, start, end, last), area)

    def frames(
        self,
        camera: str | None = None,
        start: Start = None,
        end: Time | None = None,
        *,
        last: Duration | None = None,
        fps: Rate | None = None,
        engine: EngineChoice | None = None,
        exposure: Duration | None = None,
    ) -> Iterator[Frame]:
        """Yield the frames in the range. `fps`, `engine` or `exposure` has them made from the originals."""
        options = render_options(fps, engine, exposure, self._zone)
        frames = self._service.frames(camera, self._range(camera, start, end, last), options)
        return (frame.writable() for frame in frames)

    def still(
        self,
        camera: str | None,
        at: Time,
        *,
        engine: EngineChoice | None = None,
        exposure: Duration | None = None,
    ) -> Frame:
        """Make the picture at exactly this instant, from the originals."""
        t_us = self._service.instant(camera, time_of(at), self._zone)
        return self._service.still(camera, t_us, render_options(None, engine, exposure, self._zone))

    def events(
        self,
        camera: str | None = None,
        start: Start = None,
        end: Time | None = None,
        *,
        last: Duration | None = None,
    ) -> Iterator[Events]:
        """Yield the stored events, some at a time. `Events.join(list(...))` makes them one."""
        return self._service.events(camera, self._range(camera, start, end, last), self._zone)

    def keyframes(
        self,
        camera: str | None = None,
        start: Start = None,
        end: Time | None = None,
        *,
        last: Duration | None = None,
    ) -> Iterator[Keyframe]:
        """Yield the real frames that the camera took."""
        return self._service.keyframes(camera, self._range(camera, start, end, last), self._zone)

    def pull(
        self,
        camera: str | None = None,
        start: Start = None,
        end: Time | None = None,
        *,
        last: Duration | None = None,
        wait: bool = True,
    ) -> PullStatus:
        """Fetch thrifty footage's originals from its device and, with `wait`, see them rendered."""
        from evreel.server.changes.pulling import pull

        return pull(self._service, camera, self._range(camera, start, end, last), wait)

    def export(
        self,
        camera: str | None = None,
        start: Start = None,
        end: Time | None = None,
        *,
        out: FileName,
        last: Duration | None = None,
        at: Time | None = None,
        fps: Rate | None = None,
        engine: EngineChoice | None = None,
        exposure: Duration | None = None,
        slow: Rate = 1,
        clock: bool = False,
        doubt: bool = False,
        active: bool = False,
    ) -> Exported:
        """Write an .mp4, a folder of PNGs, an .aedat4 or, with `at`, a still, as `evreel export` does."""
        when = self._service.when(camera, self._range(camera, start, end, last), any_time(at), self._zone)
        options = render_options(fps, engine, exposure, self._zone, slow, clock, doubt)
        return self._service.export(camera, when, os.fspath(out), replace(options, active=active))

    def _range(self, camera: str | None, start: Start, end: Time | None, last: Duration | None) -> TimeRange:
        if isinstance(start, Span | Gap):
            start = start.period
        if not isinstance(start, TimeRange):
            return self._service.period(
                camera, any_time(start), any_time(end), duration_text(last), self._zone
            )
        if end is not None or last is not None:
            raise EvreelError("A TimeRange has both its ends.", "Leave out {to} and {last}.")
        return start


def recording(
    events: ArrayLike | None = None,
    *,
    t: ArrayLike | None = None,
    x: ArrayLike | None = None,
    y: ArrayLike | None = None,
    p: ArrayLike | None = None,
    size: tuple[int, int] | str | None = None,
    frames: ArrayLike | None = None,
    frame_times: ArrayLike | None = None,
    time_unit: str | None = None,
    columns: str | None = None,
) -> ArrayRecording:
    """Make a recording of arrays, for `reconstruct_frames` and `reconstruct_file`.

    Give `t`, `x`, `y` and `p`, or else `events`: a structured array, as dv-processing, tonic and faery have,
    or N × 4 numbers. Integer times are microseconds. `size` is (width, height). `frames` are grey or RGB.
    """
    from evreel.formats.arrays.memory import ArrayRecording
    from evreel.formats.options import ReadOptions

    if (frames is None) != (frame_times is None):
        raise EvreelError("Give both `frames` and `frame_times`, or neither.")
    given = {"events": events, "t": t, "x": x, "y": y, "p": p, "frames": frames, "frame_times": frame_times}
    options = ReadOptions.parse(size_text(size), time_unit, columns, None, True)
    return ArrayRecording({name: array for name, array in given.items() if array is not None}, options)


def reconstruct_frames(
    source: FileName | ArrayRecording,
    *,
    start: Time | None = None,
    end: Time | None = None,
    at: Time | Iterable[Time] | None = None,
    tz: Zone = None,
    keyframe_every: Duration | None = None,
    fps: Rate | None = None,
    engine: EngineChoice | Engine | None = None,
    exposure: Duration | None = None,
    **reading: Unpack[ReadArguments],
) -> Iterator[Frame]:
    """Yield the frames of a recording, with no server: `fps` a second, or one for each time in `at`."""
    from evreel.footage import reconstruction
    from evreel.footage.time_list import choose

    opened, options = (
        source_of(source, keyframe_every, reading, tz),
        render_options(fps, engine, exposure, zone_of(tz)),
    )
    chosen = choose(opened.period, any_time(start), any_time(end), time_lines(at), options.zone)
    frames = reconstruction.reconstruct_frames(opened, options, chosen, loaded_engine(engine))
    return (frame.writable() for frame in frames)


def reconstruct_file(
    source: FileName | ArrayRecording,
    out: FileName,
    *,
    start: Time | None = None,
    end: Time | None = None,
    at: Time | Iterable[Time] | None = None,
    tz: Zone = None,
    keyframe_every: Duration | None = None,
    fps: Rate | None = None,
    engine: EngineChoice | Engine | None = None,
    exposure: Duration | None = None,
    slow: Rate = 1,
    clock: bool = False,
    doubt: bool = False,
    **reading: Unpack[ReadArguments],
) -> int:
    """Write a recording as an .mp4 or a folder of PNGs, as `evreel reconstruct` does. Counts the frames."""
    from evreel.footage import reconstruction
    from evreel.footage.time_list import choose

    spare_inputs(os.fspath(out), os.fspath(source) if isinstance(source, str | os.PathLike) else None)
    opened = source_of(source, keyframe_every, reading, tz)
    options = render_options(fps, engine, exposure, zone_of(tz), slow, clock, doubt)
    chosen = choose(opened.period, any_time(start), any_time(end), time_lines(at), options.zone)
    return reconstruction.reconstruct_to(
        os.fspath(out), opened, options, chosen, engine=loaded_engine(engine)
    ).frames


def to_us(time: Time, tz: Zone = None) -> int:
    """Return a time as Unix microseconds. `tz` applies if it names no zone."""
    return unix_us(time, tz)


def to_datetime(t_us: int, tz: Zone = None) -> datetime:
    """Return an aware datetime, in the local zone unless `tz` names another."""
    return times.to_datetime(int(t_us), zone_of(tz))
