"""Tells which video was made from a small version, and whether its originals can still be had."""

from dataclasses import dataclass, field

from evreel.core.ranges import bridged, intersection, union, without
from evreel.core.time import TimeRange
from evreel.store import pulls
from evreel.store.archive import Archive
from evreel.store.index import thrift
from evreel.store.index.cameras import camera_id_of


@dataclass(frozen=True)
class ThriftyTime:
    """`pullable` is the part of `thrifty` that the device still has, and `requested` is on its way."""

    thrifty: list[TimeRange] = field(default_factory=list)
    pullable: list[TimeRange] = field(default_factory=list)
    requested: list[TimeRange] = field(default_factory=list)

    @property
    def unrequested(self) -> list[TimeRange]:
        return [part for period in self.thrifty for part in without(period, self.requested)]


def thrifty_time(archive: Archive, camera: str, within: TimeRange, grain_us: int = 0) -> ThriftyTime:
    """Return the thrifty video in a range. Parts that are no more than `grain_us` apart are merged."""
    with archive.snapshot() as db:
        camera_id = camera_id_of(db, camera)
        if not thrift.any_within(db, camera_id, within):
            return ThriftyTime()
        held, arrived = pulls.on_device(db, camera), thrift.originals_unrendered(db, camera_id, within)
    parts = (part for span in archive.spans(camera, within) for part in span.thrift)
    thrifty = bridged((TimeRange(part.start_us, part.end_us) for part in parts), grain_us)
    coming = union([*pulls.being_pulled(archive.folder, camera).values(), *arrived])
    pullable = intersection(thrifty, [held] if held else [])
    return ThriftyTime(thrifty, pullable, intersection(thrifty, coming))
