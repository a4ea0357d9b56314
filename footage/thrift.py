"""Tells which video was made from a small version, and whether its originals can still be had."""

from dataclasses import dataclass, field, replace
from typing import Literal

from evreel.core.errors import NoFootageError
from evreel.core.ranges import bridged, intersection, union, without
from evreel.core.time import TimeRange
from evreel.footage.listing import is_queued, why_empty
from evreel.store import pulls
from evreel.store.archive import Archive
from evreel.store.index import thrift
from evreel.store.index.cameras import camera_id_of

_STAYS = "The request stays, and is carried out once it can be."


@dataclass(frozen=True)
class ThriftyTime:
    """`pullable` is the part of `thrifty` that the device still has, and `requested` is on its way."""

    thrifty: list[TimeRange] = field(default_factory=list)
    pullable: list[TimeRange] = field(default_factory=list)
    requested: list[TimeRange] = field(default_factory=list)

    @property
    def unrequested(self) -> list[TimeRange]:
        return [part for period in self.thrifty for part in without(period, self.requested)]


@dataclass(frozen=True)
class PullStatus(ThriftyTime):
    """How far the pull of a range has got. `note` says why it waits, or why it was refused."""

    camera: str = ""
    state: Literal["done", "coming", "no_server", "refused"] = "done"
    note: str = ""
    was_needed: bool = False
    """In answer to a request: whether the server lacked anything."""


def thrifty_time(archive: Archive, camera: str, within: TimeRange, grain_us: int = 0) -> ThriftyTime:
    """Return the thrifty video in a range. Parts that are no more than `grain_us` apart are merged."""
    with archive.snapshot() as db:
        camera_id = camera_id_of(db, camera)
        if not thrift.has_any(db, camera_id, within):
            return ThriftyTime()
        held, arrived = pulls.on_device(db, camera), thrift.originals_unrendered(db, camera_id, within)
    parts = (part for span in archive.spans(camera, within) for part in span.thrift)
    thrifty = bridged((TimeRange(part.start_us, part.end_us) for part in parts), grain_us)
    coming = union([*pulls.being_pulled(archive.folder, camera).values(), *arrived])
    pullable = intersection(thrifty, [held] if held else [])
    return ThriftyTime(thrifty, pullable, intersection(thrifty, coming))


def lacks_originals(archive: Archive, camera: str, period: TimeRange) -> bool:
    """Say whether the range has thrifty video, or a gap that no finished pull has had the chance to fill."""
    spans, asked = archive.spans(camera, period), pulls.of_range(archive.folder, camera, period)
    tried = [each.request.period or period for each in asked if each.answer and each.answer.state == "done"]
    gaps = without(period, [*tried, *(span.period for span in spans)])
    return bool(gaps) or any(span.thrift for span in spans)


def pull_status(archive: Archive, camera: str, period: TimeRange) -> PullStatus:
    """Raises NoFootageError if the range has no footage, and none is coming."""
    # In the order in which the originals pass, so that they cannot slip between two looks.
    asked = pulls.of_range(archive.folder, camera, period)
    found = thrifty_time(archive, camera, period)
    status = PullStatus(found.thrifty, found.pullable, found.requested, camera)
    if not lacks_originals(archive, camera, period) and archive.spans(camera, period):
        return status
    now, is_open = archive.status(), any(each.is_open for each in asked)
    answer = asked[-1].answer if asked else None
    if answer and answer.state == "refused":
        return replace(status, state="refused", note=f"The device of {camera!r} refused: {answer.text}")
    if not (is_open or (found.requested and now.server.workers)):
        if not (archive.spans(camera, period) or is_queued(archive, camera, period)):
            raise NoFootageError(why_empty(archive, camera, period))
        return status
    if not now.server.running:
        return replace(status, state="no_server", note=f"No server is running. {_STAYS}")
    if is_open and any(each.name == camera and each.health == "offline" for each in now.cameras):
        return replace(status, state="coming", note=f"{camera!r} is offline. {_STAYS}")
    return replace(status, state="coming", note=answer.text if answer else "")
