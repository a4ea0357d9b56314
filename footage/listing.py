"""Answers to "what is there in this range?", in the forms that people and programs get."""

from dataclasses import dataclass
from typing import Any, Self

from evreel.core.errors import EvreelError, NoFootageError
from evreel.core.ranges import ALL_TIME
from evreel.core.time import HOUR, SECOND, TimeRange
from evreel.core.units import format_duration
from evreel.footage.motion import MotionRegion, episodes
from evreel.footage.times import Zone, format_range, format_time, iso_time
from evreel.store.archive import Archive
from evreel.store.index.cameras import stored_name
from evreel.store.model import DELETED, DELETED_FOR_ROOM, ERASED, QUEUED, Gap, Span, Thrifty

_REACHES_US = [HOUR * 4**power for power in range(15)]
"""A search that widens by these steps reads only the neighbourhood, however large the archive is."""


class TooLargeError(EvreelError):
    """A request asks for more than the server gives at once."""


@dataclass(frozen=True)
class Listed:
    """A stretch of one camera's time. `start` and `end` are ISO 8601, and the end is not included."""

    camera: str
    start: str
    end: str
    start_us: int
    end_us: int
    duration_s: float

    @classmethod
    def of(cls, camera: str, period: TimeRange, zone: Zone, **own: Any) -> Self:
        start_us, end_us = period.start_us, period.end_us
        texts = {"start": iso_time(start_us, zone), "end": iso_time(end_us, zone)}
        return cls(
            camera, start_us=start_us, end_us=end_us, duration_s=period.duration_us / SECOND, **texts, **own
        )


@dataclass(frozen=True)
class ListedSpan(Listed):
    """Unbroken video. `overlapping` says that some of it hides another run of the same camera.

    `doubtful_clock` says that some of it is timed by an edge that could not check its clock, and `thrift`
    lists the parts that were sent under the thrift profile.
    """

    overlapping: bool
    doubtful_clock: bool
    thrift: tuple[Thrifty, ...]


@dataclass(frozen=True)
class ListedGap(Listed, Gap):
    """A gap, with its times also as text."""


@dataclass(frozen=True)
class Listing:
    """What a query finds.

    `summary` gives the range as it was understood or, if nothing was found, says why.

    A search for motion fills `episodes` alone, and any other fills `spans` and `gaps`. `missing` is a
    sentence on the footage that could not be searched yet, or empty.
    """

    summary: str
    spans: list[ListedSpan]
    gaps: list[ListedGap]
    episodes: list[Listed]
    missing: str = ""


def answer(
    archive: Archive, camera: str | None, period: TimeRange, zone: Zone, motion_in: MotionRegion | None = None
) -> Listing:
    when = format_range(period, zone)
    if motion_in is None:
        with archive.pinned() as archive:
            spans = list_spans(archive, camera := any_camera(archive, camera), period, zone)
            summary = f"Footage {when}:" if spans else why_empty(archive, camera, period, zone)
            return Listing(summary, spans, list_gaps(archive, camera, period, zone), [])
    camera = any_camera(archive, camera)
    # Asked first, so that a chunk which is examined meanwhile is in one answer or both.
    missing = unexamined(archive, camera, period)
    if found := list_motion(archive, camera, period, zone, motion_in):
        summary = f"Motion {when}:"
    elif archive.spans(camera, period) or is_queued(archive, camera, period):
        summary = f"Nothing moved in the footage {when}{', as far as it was examined' * bool(missing)}."
    else:
        summary = why_empty(archive, camera, period, zone)
    return Listing(summary, [], [], found, missing)


def unexamined(archive: Archive, camera: str | None, period: TimeRange, *, for_episodes: bool = False) -> str:
    """Say how much a search for motion or episodes leaves out, if anything."""
    if not (waiting_us := archive.unexamined_us(camera, period, for_episodes=for_episodes)):
        return ""
    return f"{format_duration(waiting_us)} of this range is left out, until `evreel serve` has examined it."


def list_spans(archive: Archive, camera: str | None, period: TimeRange, zone: Zone) -> list[ListedSpan]:
    return [ListedSpan.of(zone=zone, **vars(span)) for span in archive.spans(camera, period)]


def list_gaps(archive: Archive, camera: str | None, period: TimeRange, zone: Zone) -> list[ListedGap]:
    return [ListedGap.of(it.camera, it.period, zone, reason=it.reason) for it in archive.gaps(camera, period)]


def list_motion(
    archive: Archive, camera: str | None, period: TimeRange, zone: Zone, region: MotionRegion
) -> list[Listed]:
    return [
        Listed.of(name, episode, zone)
        for name in camera_names(archive, camera)
        for episode in episodes(archive, name, period, region)
    ]


def is_queued(archive: Archive, camera: str | None, period: TimeRange) -> bool:
    """Whether some of the range is waiting to be rendered."""
    return any(gap.reason == QUEUED for gap in archive.gaps(camera, period))


def camera_names(archive: Archive, camera: str | None) -> list[str]:
    """Return that camera's name as it is stored, or all. Raises NoFootageError if there is no such camera."""
    names = archive.camera_names()
    return names if camera is None else [stored_name(camera, names)]


def any_camera(archive: Archive, camera: str | None) -> str | None:
    """Return the camera named, or None for all."""
    return None if camera is None else camera_names(archive, camera)[0]


def one_camera(archive: Archive, camera: str | None) -> str:
    """Return the camera named, or else the only one."""
    return the_only(camera_names(archive, camera))


def the_only(names: list[str]) -> str:
    """Return the one camera's name. Raises EvreelError if there are none or several."""
    if not names:
        raise NoFootageError("There is no footage: no camera has sent anything yet.")
    if len(names) > 1:
        raise EvreelError(
            f"There are several cameras: {', '.join(map(repr, names))}.", "Choose one with {camera}."
        )
    return names[0]


def next_span(archive: Archive, camera: str, t_us: int, forwards: bool) -> TimeRange | None:
    """The first video after an instant or the last before it, cut at the instant."""
    for reach_us in _REACHES_US:
        within = TimeRange(t_us, t_us + reach_us) if forwards else TimeRange(t_us - reach_us, t_us)
        if found := archive.spans(camera, within):
            return found[0 if forwards else -1].period
    return None


def why_empty(archive: Archive, camera: str | None, period: TimeRange, zone: Zone = None) -> str:
    """Says that a range holds no video, why not, and where the nearest is."""
    when = (
        f"at {format_time(period.start_us, zone)}" if period.duration_us == 1 else format_range(period, zone)
    )
    nothing = "There is no video" + f" of {camera!r}" * bool(camera) + f" {when}" * (period != ALL_TIME)
    reasons = {gap.reason for gap in archive.gaps(camera, period)}
    if QUEUED in reasons:
        return f"{nothing} yet: it is still in the queue, which `evreel serve` renders."
    nothing += f" ({', '.join(sorted(reasons))})." if reasons else "."
    if nearest := _nearest(archive, camera, period):
        state = "is still in the queue" if isinstance(nearest, Gap) else "runs"
        when = format_range(nearest.period, zone)
        return f"{nothing} The nearest footage, of {nearest.camera!r}, {state} {when}."
    if reasons:
        return nothing
    elsewhere = sorted({gap.reason for gap in archive.gaps(camera)} & {DELETED, DELETED_FOR_ROOM, ERASED})
    return (
        f"{nothing} All video was {' or '.join(elsewhere)}."
        if elsewhere
        else f"{nothing} Nothing has been recorded."
    )


def _nearest(archive: Archive, camera: str | None, period: TimeRange) -> Span | Gap | None:
    def distance_us(item: Span | Gap) -> int:
        return max(item.period.start_us - period.end_us, period.start_us - item.period.end_us)

    def around(reach_us: int) -> list[Span | Gap]:
        start_us, end_us = period.start_us - reach_us, period.end_us + reach_us
        within = TimeRange(max(start_us, ALL_TIME.start_us), min(end_us, ALL_TIME.end_us))
        queued = [gap for gap in archive.gaps(camera, within) if gap.reason == QUEUED]
        return [*archive.spans(camera, within), *queued]

    for reach_us in _REACHES_US:
        if found := around(reach_us):
            # The edge of the search may have cut it short.
            return min(around(min(map(distance_us, found)) + HOUR), key=distance_us)
    return None
