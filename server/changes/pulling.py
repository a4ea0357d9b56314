"""Asks for a range's originals, and watches them come."""

import logging
import time
from dataclasses import replace

from evreel.core.errors import EvreelError
from evreel.core.progress import Progress, no_progress
from evreel.core.ranges import ALL_TIME
from evreel.core.time import SECOND, TimeRange
from evreel.footage.listing import one_camera
from evreel.footage.local import LocalFootage
from evreel.footage.remote import RemoteFootage
from evreel.footage.service import FootageService
from evreel.footage.thrift import PullStatus, lacks_originals, pull_status
from evreel.server.changes.control import change
from evreel.server.changes.kinds import Pull
from evreel.store.archive import Archive
from evreel.store.control_socket import hurry

logger = logging.getLogger(__name__)

_POLL_S = 0.25


def pull(
    footage: FootageService,
    camera: str | None,
    period: TimeRange,
    wait: bool = True,
    progress: Progress = no_progress,
) -> PullStatus:
    """Ask for the originals and, with `wait`, return once they are rendered. `progress` counts seconds.

    Raises EvreelError if there is no footage, or if the device refuses or has none of what is thrifty.
    """
    first = status = _status(footage, camera, period, asks=True)
    total_us, told = 0, ""
    while wait and status.state in ("coming", "no_server"):
        if status.state == "no_server":
            raise EvreelError(status.note)
        if status.note not in ("", told):
            logger.warning("%s", told := status.note)
        left_us = sum(part.duration_us for part in status.requested)
        total_us = max(total_us, left_us)
        progress((total_us - left_us) // SECOND, total_us // SECOND)
        time.sleep(_POLL_S)
        status = _status(footage, status.camera, period, asks=False)
    if status.state == "refused":
        raise EvreelError(status.note)
    return replace(status, was_needed=first.was_needed)


def _status(footage: FootageService, camera: str | None, period: TimeRange, asks: bool) -> PullStatus:
    if isinstance(footage, RemoteFootage):
        return footage.pull_status(camera, period, asks)
    assert isinstance(footage, LocalFootage)
    return (ask if asks else pull_status)(footage.archive, one_camera(footage.archive, camera), period)


def ask(archive: Archive, camera: str, period: TimeRange) -> PullStatus:
    """Ask the camera's device, unless the server has all that it could send. Raises EvreelError."""
    if period == ALL_TIME:
        raise EvreelError("A pull needs a range.", "Give {from} and {to}, or {last}.")
    is_asked = lacks_originals(archive, camera, period) and change(archive.folder.root, Pull(camera, period))
    if is_asked:
        hurry(archive.folder, camera, period)
    status = pull_status(archive, camera, period)
    if not is_asked and status.thrifty and not status.requested:
        raise EvreelError(f"The device of {camera!r} no longer has the originals of this range.")
    return replace(status, was_needed=bool(is_asked or status.requested))
