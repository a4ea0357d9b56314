"""Asks for an erasure and sees it through, with the video beside it that has to be made again."""

import logging
import time
from pathlib import Path

from evreel.core.engine_options import EngineOptions
from evreel.core.errors import EvreelError
from evreel.core.ranges import any_within, merged
from evreel.core.time import TimeRange
from evreel.footage.engines import camera_engine
from evreel.footage.times import Zone, format_range
from evreel.server.changes.control import change
from evreel.server.changes.kinds import Erase, FinishErasing
from evreel.server.changes.rerendering import rerender
from evreel.store.archive import Archive
from evreel.store.files.erased import erasures
from evreel.store.index.chunks import OLDEST_KEYFRAME_US
from evreel.store.model import QUEUED, Clip

logger = logging.getLogger(__name__)


def erase(data: Path, camera: str, period: TimeRange, run: str | None = None, zone: Zone = None) -> None:
    """Erase footage, and return once no file holds it or anything that was drawn from it."""
    archive = Archive(data)
    ends = (TimeRange.around(t_us, 2 * OLDEST_KEYFRAME_US) for t_us in (period.start_us, period.end_us))
    beside = sorted({clip for end in ends for clip in archive.clips(camera, end)}, key=lambda it: it.shown)
    change(data, Erase(camera, period, run))
    while not all(each.is_done for each in erasures(archive.folder)):
        time.sleep(0.2)
        change(data, FinishErasing())
    if camera in archive.camera_names():
        _render_again(archive, camera, beside, zone)


def _render_again(archive: Archive, camera: str, clips: list[Clip], zone: Zone) -> None:
    """Bring back those of the clips that were cut, unless that would change their engine."""
    queued = [gap.period for gap in archive.gaps(camera) if gap.reason == QUEUED]
    cut = ((clip.shown, (clip.engine, clip.fps)) for clip in clips if any_within(queued, clip.shown))
    for period, (engine, fps) in merged(cut):
        try:
            if engine != camera_engine(archive.folder, camera, EngineOptions("")).name:
                raise EvreelError(f"`evreel serve` renders it, since it was made by {engine}.")
            rerender(archive.folder.root, camera, period, EngineOptions(""), fps)
        except EvreelError as error:
            logger.warning("Some video %s is queued. %s", format_range(period, zone), error)
