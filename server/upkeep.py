"""The server's care of its folder: retention, erasures, the clock, and the alarms that they raise."""

import logging
import time
from collections.abc import Iterator

from evreel.core.time import TimeRange
from evreel.formats.video import cut_video
from evreel.server.settings import ServerSettings
from evreel.store.edits import erase
from evreel.store.jobs import rerender
from evreel.store.jobs.queue import Queue
from evreel.store.upkeep.retention import Retention
from evreel.store.writer import Store

logger = logging.getLogger(__name__)

_WARN_EVERY_S = 6 * 3600


class Upkeep:
    """Deletes and erases footage. Each step does a little, and returns True if there is more to do."""

    def __init__(self, store: Store, queue: Queue, settings: ServerSettings) -> None:
        self._store, self._queue, self._settings = store, queue, settings
        self._retention = Retention(store, settings.limits, renders=settings.workers != 0)
        self._erasing: Iterator[None] | None = None
        self._retained_s = self._warned_s = -float("inf")
        self._alarms: list[str] = []

    @property
    def renders_on_request(self) -> bool:
        return self._settings.limits.spare_video and self._settings.workers != 0

    def close(self) -> None:
        self._retention.close()

    def follow(self, settings: ServerSettings) -> None:
        """Take the settings as they stand after a rename, which also makes stale an erasure's progress."""
        self._settings, self._retention.limits, self._erasing = settings, settings.limits, None

    def delete_old_footage(self) -> bool:
        if time.monotonic() - self._retained_s < self._retention.rest_s():
            return False
        self._retained_s = time.monotonic()
        if has_deleted := self._retention.step(self._store.clock.now_us()):
            self._retained_s = -float("inf")
        return has_deleted

    def erase(self) -> bool:
        erasing, self._erasing = self._erasing, None  # so that it starts afresh after an error
        erasing = erasing or erase.carry_out(self._store.db, self._store.folder, cut_video)
        for _ in erasing:
            self._erasing = erasing
            break
        return self._erasing is not None

    def restore_video(self, camera: str | None, period: TimeRange) -> None:
        """Render again what someone has asked for, if its video was deleted only for want of room."""
        store = self._store
        for name in store.archive.camera_names() if self.renders_on_request else ():
            if camera in (None, name):
                for part in rerender.restore(
                    store.db, store.folder, name, period, self._settings.rendering_of(name)
                ):
                    self._retention.spare_video(name, part)

    def alarms(self) -> list[str]:
        """Return what is wrong, and log each as it begins."""
        alarms = self._retention.alarms
        if self._queue.has_failed_footage():
            alarms.append(
                "Some clips cannot be rendered, and are being tried again. `evreel status` says why."
            )
        for alarm in set(alarms) - set(self._alarms):
            logger.error("%s", alarm)
        self._alarms = alarms
        return alarms

    def warn(self) -> None:
        """Log the status's warnings, a few times a day."""
        if time.monotonic() - self._warned_s > _WARN_EVERY_S:
            for warning in self._store.archive.status().warnings:
                logger.warning("%s", warning)
                self._warned_s = time.monotonic()
