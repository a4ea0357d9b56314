"""Asks a capture device for the originals of thrifty footage, and tells which it still has."""

import sqlite3

from evreel.core.ranges import ALL_TIME, without
from evreel.core.time import SECOND, TimeRange, now_us
from evreel.store.device_requests import Asked, ask, last_hello, requests_of
from evreel.store.files.folder import Folder
from evreel.transport.requests import PULL

_MARGIN_US = SECOND
"""So that a range's first and last frames lie between keyframes that are whole."""


def on_device(db: sqlite3.Connection, camera: str) -> TimeRange | None:
    """Return the time whose originals are in the device's ring, by its last greeting."""
    if not (hello := last_hello(db, camera)):
        return None
    if hello.quality is None:
        return hello.ring
    # The ring has gone on filling since.
    return TimeRange((hello.ring or ALL_TIME).start_us, ALL_TIME.end_us)


def of_range(folder: Folder, camera: str, period: TimeRange) -> list[Asked]:
    """Return the open pulls and the last finished ones that overlap the range, oldest first."""
    pulls = (asked for asked in requests_of(folder, camera) if asked.request.kind == PULL)
    return [asked for asked in pulls if period.overlap(asked.request.period or ALL_TIME)]


def being_pulled(folder: Folder, camera: str) -> dict[int, TimeRange]:
    """Return the range of each unfinished pull, under its id."""
    pulls = (asked.request for asked in of_range(folder, camera, ALL_TIME) if asked.is_open)
    return {pull.id: pull.period or ALL_TIME for pull in pulls}


def pull(db: sqlite3.Connection, folder: Folder, camera: str, period: TimeRange) -> int:
    """Ask for a range, as far as it has been recorded. Return the request's id, or 0 if none is held."""
    if not ((held := on_device(db, camera)) and (wanted := period.overlap(held))):
        return 0
    end_us = min(wanted.end_us, now_us()) if held.end_us == ALL_TIME.end_us else wanted.end_us
    if end_us <= wanted.start_us:
        return 0
    wanted = TimeRange(max(wanted.start_us - _MARGIN_US, 0), end_us + _MARGIN_US)
    covering = (
        number for number, asked in being_pulled(folder, camera).items() if not without(wanted, [asked])
    )
    return next(covering, 0) or ask(folder, camera, PULL, wanted)
