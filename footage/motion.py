"""Searches a camera's footage for motion, in all of its picture or in a part."""

import re
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, floor
from sqlite3 import Connection
from typing import Self

from evreel.core.errors import EvreelError
from evreel.core.ranges import ALL_TIME
from evreel.core.sensor import GRID, Sensor
from evreel.core.time import HOUR, TimeRange
from evreel.store.archive import Archive
from evreel.store.files.zones import Box
from evreel.store.index import activity
from evreel.store.model import StoredRun

_LENGTH = re.compile(r"(\d{1,5}(?:\.\d{1,20})?)(%?)")


@dataclass(frozen=True)
class MotionRegion:
    """A rectangle. Each length is text: a number of pixels, or a share of the picture such as `50%`."""

    left: str = "0"
    top: str = "0"
    width: str = "100%"
    height: str = "100%"

    @classmethod
    def parse(cls, text: str) -> Self:
        lengths = re.split(r"\s*,\s*|\s+", text.strip(" ()[]"))
        if len(lengths) != 4 or not all(map(_LENGTH.fullmatch, lengths)):
            raise EvreelError(
                f"{text!r} is not a region. Give LEFT,TOP,WIDTH,HEIGHT in pixels or as shares of the picture,"
                " such as 0,130,346,130 or 0,50%,100%,50%."
            )
        pixels = [Fraction(length) for length in lengths if not length.endswith("%")]
        if (len(pixels) == 4 and max(pixels) <= 1) or any(0 < length < 1 for length in pixels):
            raise EvreelError(f"{text!r} is read as pixels. Write shares with %, such as 0,50%,100%,50%.")
        return cls(*lengths)

    def __str__(self) -> str:
        return f"{self.left},{self.top},{self.width},{self.height}"

    def box(self, sensor: Sensor) -> Box:
        """Return the part of it that lies on the sensor, as shares."""
        left, width = (_share(text, sensor.width) for text in (self.left, self.width))
        top, height = (_share(text, sensor.height) for text in (self.top, self.height))
        return Box(*(min(float(share), 1.0) for share in (left, top, left + width, top + height)))

    def cells(self, db: Connection, camera_id: int) -> int:
        """The cells of the motion grid that it touches, on the camera's newest sensor."""
        if self == MotionRegion() or not (run := StoredRun.newest(db, camera_id)):
            return activity.ALL_CELLS
        width, height = run.sensor.width, run.sensor.height
        columns, rows = _touched(self.left, self.width, width), _touched(self.top, self.height, height)
        if not columns or not rows:
            raise EvreelError(f"The region {self} holds none of the picture, which is {width} × {height}.")
        return sum(1 << (GRID * row + column) for row in rows for column in columns)


def episodes(archive: Archive, camera: str, within: TimeRange, region: MotionRegion) -> list[TimeRange]:
    """The times at which something moved, whether or not they have been rendered."""
    with archive.shown_activity(camera, within) as (db, camera_id):
        return activity.episodes(db, camera_id, within, region.cells(db, camera_id))


def moving_time_us(archive: Archive, camera: str, within: TimeRange, region: MotionRegion) -> int:
    """About how much of the range has motion, to which the cost of `episodes` is proportional."""
    with archive.shown_activity(camera, within) as (db, camera_id):
        return activity.moving_time_us(db, camera_id, within, region.cells(db, camera_id))


def next_episode(
    archive: Archive, camera: str, t_us: int, region: MotionRegion, forwards: bool
) -> TimeRange | None:
    """The first motion after an instant or the last before it, cut at the instant and to about an hour."""
    side = TimeRange(t_us, ALL_TIME.end_us) if forwards else TimeRange(ALL_TIME.start_us, t_us)
    with archive.shown_activity(camera, side) as (db, camera_id):
        cells = region.cells(db, camera_id)
        nearest = next(activity.moving_seconds(db, camera_id, side, cells, forwards), None)
        within = nearest and TimeRange.around(nearest.start_us, 2 * HOUR).overlap(side)
        return activity.episodes(db, camera_id, within, cells)[0 if forwards else -1] if within else None


def _share(length: str, side: int) -> Fraction:
    return Fraction(length.rstrip("%")) / (100 if "%" in length else side)


def _touched(start: str, length: str, side: int) -> range:
    first, size = _share(start, side), _share(length, side)
    return range(floor(first * GRID), min(GRID, ceil((first + size) * GRID)) if size else 0)
