"""The server's one loop: store what has arrived, plan clips, attend to the workers, and keep house."""

import gc
import logging
import sqlite3
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from threading import Event

from evreel.core.errors import EvreelError
from evreel.core.notify import Notifier
from evreel.core.replace import sweep
from evreel.footage.engines import note_engines
from evreel.footage.local import LocalFootage
from evreel.formats.video import cut_video
from evreel.server.alerts.dispatcher import Dispatcher
from evreel.server.changes.applying import apply
from evreel.server.changes.control import Control
from evreel.server.changes.kinds import Change, FinishErasing, Hurry, Rename
from evreel.server.episodes.tracker import Tracker
from evreel.server.health import Health
from evreel.server.http.serving import serving_http
from evreel.server.ingest.examiner_pool import ExaminerPool
from evreel.server.ingest.receiver import Ingest
from evreel.server.render.job import LoadError
from evreel.server.render.placement import LocalPlacement, Placement
from evreel.server.render.rig_keeper import RigKeeper
from evreel.server.render.scheduler import Scheduler
from evreel.server.settings import ServerSettings
from evreel.server.upkeep import Upkeep
from evreel.server.waker import Waker
from evreel.store.files.lock import set_read_group
from evreel.store.files.renamed import present_names
from evreel.store.files.space import require_room
from evreel.store.index.reading import index_error, kept_open
from evreel.store.jobs.plan import Planner
from evreel.store.jobs.queue import Queue
from evreel.store.status import Pace, ServerReport, write_report
from evreel.store.writer import Store, open_store

logger = logging.getLogger(__name__)

_IDLE_MS, _BUSY_MS = 1250, 50
"""How long the loop waits if nothing wakes it, and how long while a task has more to do.

The first outlasts a chunk, so that a live camera's chunks are all that wakes the loop.
"""

_HEARTBEAT_S = 10
_LOG_TROUBLE_EVERY_S = 600


@dataclass
class _PeriodicTask:
    """A part of the loop. It is done every `every_s`, and again at once if it returns True."""

    name: str
    step: Callable[[], bool | None]
    every_s: float = 0
    due_s: float = 0
    log_due_s: float = 0


@dataclass(frozen=True)
class Addresses:
    """Where a server answers HTTP, and where it listens for cameras."""

    http: str
    listen: str


def serve(settings: ServerSettings, stop: Event, on_ready: Callable[[Addresses], None]) -> None:
    """Run until `stop` is set. Raises EvreelError if the folder, an address or the engine cannot be had."""
    notifier = Notifier()
    with open_store(settings.data, notifier.progress, cut_video) as store, ExitStack() as stack:
        sweep()
        stack.callback(sweep)  # after the workers, which are killed at whatever they are doing
        try:
            server = _Server(settings, store, stack)
            server.waker.wake_at(stop)
            gc.freeze()  # or each full collection would search all the libraries
            notifier.ready()
            on_ready(server.addresses)
            while not stop.is_set():
                server.step()
                notifier.progress()
                notifier.status(server.health.problem() or "Serving")
        except sqlite3.DatabaseError as error:
            raise index_error(store.folder.index, error) from error
        notifier.stopping()
    logger.info("Stopped")


class _Server:
    def __init__(self, settings: ServerSettings, store: Store, stack: ExitStack) -> None:
        self._given, self._store = settings, store
        self._settings = settings = settings.following(present_names(store.folder))
        self._index_inode = store.folder.index.stat().st_ino
        self._reported: tuple[float, ServerReport] = 0, ServerReport()
        if settings.read_group:
            set_read_group(store.folder, settings.read_group)
        self.waker = waker = stack.enter_context(closing(Waker()))
        self._wait_ms = _BUSY_MS
        self._queue = queue = Queue(store.db, store.folder)
        queue.adopt(settings.rendering_of)
        footage = LocalFootage(settings.data)
        stack.enter_context(kept_open(store.folder))
        alerts = stack.enter_context(closing(Dispatcher(settings.alerts, footage.archive, settings.token)))
        self._tracker = Tracker(store, alerts.announce)
        examiners = stack.enter_context(closing(ExaminerPool(store, self._tracker)))
        ingest = stack.enter_context(closing(Ingest(store, settings.listen, examiners.wake, waker.wake)))
        control = stack.enter_context(closing(Control(store.folder, self._apply)))
        self._scheduler = Scheduler(
            store, queue, _placement(settings), settings.models, settings.lease_s, waker.wake
        )
        stack.callback(self._scheduler.close)
        self._upkeep = upkeep = stack.enter_context(closing(Upkeep(store, queue, settings)))
        self._rigs = RigKeeper(store, lambda camera: self._settings.rendering_of(camera))
        self.health = Health()
        http = serving_http(settings.http, footage, self.health, settings.token, alerts, ingest.live)
        url = stack.enter_context(http)
        alerts.url = alerts.url or url
        stack.callback(self._sign_off)
        planner = Planner(
            store.db, lambda camera: self._settings.rendering_of(camera), settings.still_clip_us
        )

        def receive() -> None:
            wait_ms, self._wait_ms = self._wait_ms, _IDLE_MS
            try:
                ingest.step(wait_ms, [waker.fileno(), control.fileno(), *examiners.pipes])
            finally:
                waker.clear()

        self._periodic_tasks = [
            _PeriodicTask("store chunks", receive),
            _PeriodicTask("examine chunks", examiners.step),
            _PeriodicTask("end episodes", self._tracker.step, 0.5),
            _PeriodicTask("look for trouble", alerts.look_for_trouble, 2),
            _PeriodicTask("note contacts", store.flush_notes, 0.5),
            _PeriodicTask("obey a command", control.step),
            _PeriodicTask("plan clips", lambda: planner.step(store.clock.now_us())),
            _PeriodicTask("store clips", self._scheduler.step),
            _PeriodicTask("calibrate a second camera", self._rigs.step, 0.5),
            _PeriodicTask("delete old footage", upkeep.delete_old_footage),
            _PeriodicTask("erase footage", upkeep.erase, 10),
            _PeriodicTask("forecast the disk", upkeep.warn, 20),
            _PeriodicTask("store chunks", lambda: require_room(store.folder, 0), 2),
            _PeriodicTask("render", self._require_engines, 2),
            _PeriodicTask("keep the time", store.clock.keep, 2),
            _PeriodicTask("note the engines", lambda: note_engines(store.folder, self._settings.engines), 10),
            _PeriodicTask("report", self._report, 2),
        ]
        for task in self._periodic_tasks[-3:]:  # before anyone asks
            self._attempt(task)
        self.addresses = Addresses(url, ingest.endpoint)
        logger.info("Storing in %s", settings.data)
        logger.info("HTTP at %s", url)
        logger.info("Listening for cameras at %s", ingest.endpoint)

    def step(self) -> None:
        self._require_index()
        for task in self._periodic_tasks:
            if time.monotonic() >= task.due_s:
                self._attempt(task)
        self.health.note_step()

    def _attempt(self, task: _PeriodicTask) -> None:
        """A failing disk stops no more than the part that needs it, and only for as long as it fails."""
        try:
            if task.step():
                self._wait_ms = _BUSY_MS
                return
        except LoadError:
            raise
        except (OSError, sqlite3.OperationalError, EvreelError) as error:
            cause = str(getattr(error, "strerror", None) or error).rstrip(".")
            self.health.note_trouble(f"Cannot {task.name}: {cause}.")
            if time.monotonic() >= task.log_due_s:
                task.log_due_s = time.monotonic() + _LOG_TROUBLE_EVERY_S
                place = getattr(error, "filename", None) or self._settings.data
                logger.error("Cannot %s in %s: %s. Will keep trying.", task.name, place, cause)
            if not task.every_s:
                time.sleep(_BUSY_MS / 1000)
        task.due_s = time.monotonic() + task.every_s

    def _apply(self, change: Change) -> int:
        for task in self._periodic_tasks:
            task.due_s = 0
        if isinstance(change, Hurry):
            self._queue.fair_queue.hurry(change.camera, change.period)
            self._upkeep.restore_video(change.camera, change.period)
        if isinstance(change, FinishErasing):  # so that the command hears of a failure
            self._upkeep.erase()
        if isinstance(change, Rename):
            self._tracker.save()
        try:
            return apply(self._store, change)
        finally:
            if isinstance(change, Rename):
                self._settings = self._given.following(present_names(self._store.folder))
                self._upkeep.follow(self._settings)
                self._tracker.resume()

    def _require_index(self) -> None:
        """SQLite would go on writing to a file that no reader can find."""
        index = self._store.folder.index
        with suppress(FileNotFoundError):
            if index.stat().st_ino == self._index_inode:
                return
        raise EvreelError(
            f"{index} was deleted or replaced. No footage is lost: start again, and it is rebuilt."
        )

    def _require_engines(self) -> None:
        for group in self._scheduler.groups:
            if problem := group.status().problem:
                raise EvreelError(problem)

    def _report(self) -> None:
        settings, paces = self._settings, {}
        for camera in self._store.archive.camera_names():
            how = settings.rendering_of(camera)
            paces[camera] = Pace(how.engine.name, str(how.fps), self._scheduler.speed_of(camera, how.engine))
        self.health.alarms = self._upkeep.alarms()
        report = ServerReport(
            self.health.problem(),
            [group.status() for group in self._scheduler.groups],
            paces,
            settings.limits,
            self._upkeep.renders_on_request,
            sorted(self._store.folder.enrolled().values()),
            self._rigs.notices,
        )
        due_s, last = self._reported
        if report != last or time.monotonic() >= due_s:
            write_report(self._store.db, report, running=True)
            self._reported = time.monotonic() + _HEARTBEAT_S, report

    def _sign_off(self) -> None:
        with suppress(sqlite3.Error):
            self._store.flush_notes()
            write_report(self._store.db, self._reported[1], running=False)


def _placement(settings: ServerSettings) -> Placement:
    if not settings.ray:
        return LocalPlacement(settings.workers)
    from evreel.server.render.cluster import RayPlacement

    return RayPlacement(settings.ray, settings.workers, settings.models)
