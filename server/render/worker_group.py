"""The workers of one model: keeps them loaded and supplied with jobs, without ever waiting for one."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from evreel.core.engine_options import EngineOptions
from evreel.core.time import SECOND, now_us
from evreel.core.units import format_duration, quantity
from evreel.footage.times import format_range
from evreel.server.render.job import LoadError, Order, Rendered
from evreel.server.render.lag_judge import LagJudge
from evreel.server.render.worker import NotBegunError, Worker
from evreel.store.archive import Archive
from evreel.store.files.clips import ClipFacts
from evreel.store.jobs.queue import Job, Queue
from evreel.store.model import MAX_FAILURES
from evreel.store.originals import PackedRecording, StoredRecording
from evreel.store.status import EngineStatus
from evreel.store.writer import Store

logger = logging.getLogger(__name__)

_MAX_PSNR_DB = 100.0
"""A perfect prediction scores infinity, which JSON cannot hold."""

_RELOAD_S = 30


@dataclass
class _Slot:
    """A worker and what it is doing: `job`, or else loading its engine."""

    worker: Worker
    doing: Future[Any] | None = None
    job: Job | None = None
    since_s: float = 0.0
    load_error: LoadError | None = None


class WorkerGroup:
    """The workers of one model.

    Each worker is attended by a thread that only reads. All writing happens in `step`.

    A worker holds its job on a lease of `lease_s`, which each frame renews. If that runs out, it is killed.
    """

    def __init__(
        self,
        store: Store,
        queue: Queue,
        model: EngineOptions,
        workers: Sequence[Worker],
        lease_s: float,
        on_done: Callable[[], None],
    ) -> None:
        self.model = model
        self.has_loaded = False
        self.worked_s = time.monotonic()
        """When a worker was last seen loading or rendering."""
        self._store, self._queue, self._lease_s = store, queue, lease_s
        self._on_done = on_done
        self._archive = Archive(store.folder.root)
        self._threads = ThreadPoolExecutor(len(workers) or 1, "worker")
        self._slots = [_Slot(worker) for worker in workers]
        self._lag_judge = LagJudge(len(workers))
        self._profiled_us: dict[str, int] = {}

    @property
    def load_error(self) -> LoadError | None:
        """Why the model cannot be loaded, if no worker can load it."""
        errors = [slot.load_error for slot in self._slots]
        return errors[0] if errors and all(errors) else None

    def status(self) -> EngineStatus:
        ready = [slot for slot in self._slots if slot.job or (not slot.doing and slot.worker.is_alive)]
        problem = next((str(slot.load_error) for slot in self._slots if slot.load_error), None)
        return EngineStatus(
            self.model.name, len(self._slots), len(ready), sum(bool(slot.job) for slot in ready), problem
        )

    def speed_of(self, camera: str) -> float | None:
        return self._lag_judge.speed_of(camera)

    def step(self) -> None:
        """Store finished clips, and hand out jobs.

        If the disk fails it raises, and the next step files the same result.
        """
        has_jobs = True
        for slot in self._slots:
            if slot.doing and slot.doing.done():
                if slot.job:
                    self._collect(slot.job, slot.doing, time.monotonic() - slot.since_s)
                else:
                    self._note_load(slot, slot.doing)
                slot.doing = slot.job = None
            if slot.doing:
                self.worked_s = time.monotonic()
                if slot.job and self.worked_s - slot.worker.renewed_s > self._lease_s:
                    slot.worker.kill(
                        f"made no frame for {format_duration(round(self._lease_s * SECOND))}, and was stopped"
                    )
            elif not slot.worker.is_alive:
                if not slot.load_error or time.monotonic() - slot.since_s > _RELOAD_S:
                    slot.doing = self._begin(slot.worker.load)
            elif has_jobs and (job := self._queue.claim(self.model)):
                self.worked_s = slot.since_s = slot.worker.renewed_s = time.monotonic()
                is_hurried = self._lag_judge.begin(job, now_us())
                slot.job, slot.doing = job, self._begin(self._render, slot.worker, job, is_hurried)
            else:
                has_jobs = False

    def close(self) -> None:
        """Jobs in progress are dropped. They stay in the queue, and the next server resumes them."""
        for slot in self._slots:
            slot.worker.close()
        self._threads.shutdown()

    def _begin(self, work: Callable[..., object], *arguments: object) -> Future[Any]:
        doing = self._threads.submit(work, *arguments)
        doing.add_done_callback(lambda _: self._on_done())
        return doing

    def _note_load(self, slot: _Slot, outcome: Future[None]) -> None:
        try:
            outcome.result()
        except LoadError as error:
            slot.load_error, slot.since_s = error, time.monotonic()
        else:
            slot.load_error, self.has_loaded = None, True

    def _render(self, worker: Worker, job: Job, is_hurried: bool) -> Rendered:
        with self._archive.pinned() as archive:
            originals = PackedRecording.of(StoredRecording(archive, job.run, job.period).within(job.context))
        profile = self._archive.profile(job.run.camera, job.run.sensor)
        return worker.render(Order(originals, job.period, job.engine, job.fps, profile, is_hurried))

    def _collect(self, job: Job, outcome: Future[Rendered], cost_s: float) -> None:
        clip = f"{job.run.camera!r}, {format_range(job.period)}"
        try:
            rendered = outcome.result()
        except NotBegunError:
            self._queue.release(job)
            return
        except Exception as error:  # or a server that restarts would meet the same job again, for ever
            failures = self._queue.fail(job, str(error))
            if failures == MAX_FAILURES:
                logger.error("Failed to render %s, and will try ever less often: %s", clip, error)
            elif 0 < failures < MAX_FAILURES:
                logger.warning("Will try again to render %s: %s", clip, error)
        else:
            if self._queue.finish(job, _facts(job, rendered), rendered.video):
                logger.debug("Rendered %s: %s", clip, quantity(rendered.frames, "frame"))
                self._learn(job, rendered, cost_s)
        self._queue.fair_queue.note_cost(self.model, job.run.camera_id, cost_s)

    def _learn(self, job: Job, rendered: Rendered, cost_s: float) -> None:
        camera = job.run.camera
        self._lag_judge.finish(job, cost_s)
        # What a backlog or a rerender teaches must not replace what newer footage has taught.
        if not job.is_rerender and job.period.end_us >= self._profiled_us.get(camera, 0):
            self._profiled_us[camera] = job.period.end_us
            with suppress(OSError):  # it can be learnt again
                self._store.keep_profile(job.run, rendered.profile)


def _facts(job: Job, rendered: Rendered) -> ClipFacts:
    return ClipFacts(
        camera=job.run.camera,
        run=job.run.name,
        period=job.period,
        context=job.context,
        frames=rendered.frames,
        fps=str(job.fps),
        engine=job.engine,
        weights=rendered.weights,
        keyframe_times=rendered.keyframe_times,
        checks=tuple(
            (
                int(check.period.start_us),
                int(check.period.end_us),
                round(min(_MAX_PSNR_DB, float(check.psnr_db)), 2),
            )
            for check in rendered.checks
        ),
        queued_us=job.queued_us,
        thrift=rendered.thrift,
    )
