"""Shares the stored chunks among examiners' processes by camera, and starts only as many as are needed."""

import logging
import multiprocessing
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from evreel.core.time import SECOND, TimeRange
from evreel.core.tuning import usable_cores
from evreel.server.children import fate_of, start_child
from evreel.server.episodes.tracker import Tracker
from evreel.server.ingest.examiner import Examined, Examiner, Task, serve_tasks
from evreel.server.ingest.findings import enter_findings
from evreel.store.index import unexamined
from evreel.store.index.chunks import headers
from evreel.store.index.unexamined import Waiting
from evreel.store.model import StoredRun
from evreel.store.writer import Store

logger = logging.getLogger(__name__)

_BATCH_EVENTS = 2**20
"""An examiner is given about this much at a time, which bounds how long a live camera waits for it."""
_MOST_CHUNKS = 32
_BEHIND_CHUNKS = 4
_GLANCE_EVENTS = 2**15
"""A lone chunk of less work is first looked at in the server's loop, since waking a process costs more."""

_LEAD_US = 2 * SECOND
"""What a detector must have seen, to find the same as one that has followed the whole run."""
_MOST_LEAD_EVENTS = 4 * _BATCH_EVENTS

_MOST_DEATHS = 3
_PATIENCE_S = 120
_REVIEW_EVERY_S = 60


@dataclass(eq=False)
class _Process:
    process: BaseProcess
    connection: Connection
    tasks: list[Task] = field(default_factory=list)
    given_s: float = 0


@dataclass
class _Camera:
    """Who examines a camera, and the run and the time that its detector there has reached."""

    home: _Process
    reached: tuple[int, int] | None = None
    served_s: float = 0


class ExaminerPool:
    """Runs in the server's loop, which alone writes the index. It has up to one process for each core."""

    def __init__(self, store: Store, tracker: Tracker, most: int | None = None) -> None:
        self._store, self._tracker, self._most = store, tracker, most or usable_cores()
        self._processes: list[_Process] = []
        self._cameras: dict[int, _Camera] = {}
        self._deaths: dict[int, int] = {}
        self._may_have_work = True
        self._reviewed_s, self._worked_s = time.monotonic(), 0.0
        unexamined.search_again(store.db)

    @property
    def pipes(self) -> list[int]:
        """The file descriptors on which findings will come."""
        return [each.connection.fileno() for each in self._processes if each.tasks]

    def wake(self) -> None:
        """Note that chunks have been stored."""
        self._may_have_work = True

    def step(self) -> None:
        """Enter the findings that have come, and hand out more. Raises EvreelError to report a trouble."""
        try:
            for each in [each for each in self._processes if each.tasks]:
                if each.connection.poll():
                    self._collect(each)
                elif time.monotonic() > each.given_s + _PATIENCE_S:
                    each.process.kill()
        finally:
            if self._may_have_work:
                self._hand_out()
        self._review()

    def close(self) -> None:
        for each in list(self._processes):
            self._end(each)

    def _collect(self, examiner: _Process) -> None:
        tasks, examiner.tasks, self._may_have_work = examiner.tasks, [], True
        self._worked_s += time.monotonic() - examiner.given_s
        try:
            findings = examiner.connection.recv()
        except (EOFError, OSError):
            fate = self._end(examiner)
            logger.warning("An examiner %s. Another will do its work.", fate)
            for camera_id in {task.chunk.run.camera_id for task in tasks}:
                self._deaths[camera_id] = self._deaths.get(camera_id, 0) + 1
            if self._deaths[tasks[0].chunk.run.camera_id] < _MOST_DEATHS:
                return
            # It is passed and not set aside, since a shortage of memory would then hide sound footage.
            findings = [Examined(trouble=f"its examiner {fate}, {_MOST_DEATHS} times in a row")]
        for task in tasks:
            self._deaths.pop(task.chunk.run.camera_id, None)
        enter_findings(self._store, self._tracker, zip((task.chunk for task in tasks), findings, strict=True))

    def _hand_out(self) -> None:
        backlogs = unexamined.backlogs(self._store.db, _BEHIND_CHUNKS)
        if backlogs:
            first = self._processes[0] if self._processes else self._start()
            self._cameras |= {key: _Camera(first) for key in backlogs.keys() - self._cameras.keys()}
            self._spread(backlogs)
        self._may_have_work = False
        taken = {task.chunk.run.camera_id for each in self._processes for task in each.tasks}
        turns = sorted(backlogs.keys() - taken, key=lambda key: (backlogs[key], self._cameras[key].served_s))
        for each in self._processes:
            if not each.tasks and (own := self._cameras_of(each, turns)):
                self._give(each, self._batch(own))

    def _cameras_of(self, examiner: _Process, camera_ids: Iterable[int]) -> list[int]:
        return [key for key in camera_ids if self._cameras[key].home is examiner]

    def _spread(self, backlogs: dict[int, int]) -> None:
        """If one examiner is behind with several cameras, give half of them to one that has nothing to do."""
        loads = {each: self._cameras_of(each, backlogs) for each in self._processes}
        crowded = max(loads.values(), key=len)
        if len(crowded) < 2 or not (behind := [key for key in crowded if backlogs[key] >= _BEHIND_CHUNKS]):
            return
        idle = next((each for each, load in loads.items() if not load), None)
        if idle or len(self._processes) < self._most:
            idle = idle or self._start()
            self._cameras |= {key: _Camera(idle) for key in behind[: len(crowded) // 2]}

    def _batch(self, camera_ids: list[int]) -> list[Waiting]:
        """Return some chunks of each camera in turn. One that an examiner has died with goes alone."""
        db = self._store.db
        if suspects := [key for key in camera_ids if key in self._deaths]:
            return list(unexamined.waiting(db, suspects[0], 1))
        batch, room = [], _BATCH_EVENTS
        for place, camera_id in enumerate(camera_ids):
            for_others = room - room // (len(camera_ids) - place)
            for chunk in unexamined.waiting(db, camera_id, _MOST_CHUNKS):
                batch.append(chunk)
                if (room := room - _cost(chunk.events, chunk.run)) <= for_others:
                    break
            if room <= 0:
                break
        return batch

    def _give(self, examiner: _Process, chunks: list[Waiting]) -> None:
        tasks = [self._task(chunk) for chunk in chunks]
        if len(tasks) == 1 and (finding := self._glance(tasks[0])):
            had_work, self._may_have_work = self._may_have_work, True  # in case it cannot be entered
            enter_findings(self._store, self._tracker, [(chunks[0], finding)])
            self._may_have_work = had_work
            return
        examiner.tasks, examiner.given_s = tasks, time.monotonic()
        self._may_have_work |= not chunks  # They had been deleted, and others may lie behind them.
        with suppress(OSError):  # It has died, which reading from it will show.
            if chunks:
                examiner.connection.send(examiner.tasks)

    def _glance(self, task: Task) -> Examined | None:
        chunk = task.chunk
        is_slight = task.lead is None and not self._deaths and _cost(chunk.events, chunk.run) < _GLANCE_EVENTS
        return Examiner(self._store.folder).glance(chunk) if is_slight else None

    def _task(self, chunk: Waiting) -> Task:
        camera, run, start_us = self._cameras[chunk.run.camera_id], chunk.run, chunk.period.start_us
        follows = camera.reached == (run.id, start_us)
        camera.reached, camera.served_s = (run.id, chunk.period.end_us), time.monotonic()
        if follows:
            return Task(chunk)
        before = headers(self._store.db, run.id, TimeRange(start_us - _LEAD_US, start_us), backwards=True)
        lead = list(islice(before, _MOST_CHUNKS))
        while sum(_cost(each.events, run) for each in lead) > _MOST_LEAD_EVENTS:
            lead.pop()
        return Task(chunk, tuple(reversed(lead)))

    def _review(self) -> None:
        """End the last examiner if the others could have done the work of late in half their time."""
        last, spent_s = self._processes[-1:], time.monotonic() - self._reviewed_s
        if spent_s >= _REVIEW_EVERY_S and not any(each.tasks for each in last):
            if self._worked_s < spent_s * (len(self._processes) - 1) / 2:
                self._end(last[0])
                self._may_have_work = True
            self._reviewed_s, self._worked_s = time.monotonic(), 0.0

    def _start(self) -> _Process:
        work = partial(serve_tasks, self._store.folder)
        self._processes.append(_Process(*start_child(multiprocessing.get_context("spawn"), work)))
        logger.debug("Examiner %s has started", self._processes[-1].process.pid)
        return self._processes[-1]

    def _end(self, examiner: _Process) -> str:
        self._processes.remove(examiner)
        self._cameras = {key: each for key, each in self._cameras.items() if each.home is not examiner}
        examiner.process.kill()
        examiner.connection.close()
        return fate_of(examiner.process)


def _cost(events: int, run: StoredRun) -> int:
    """Return the work of examining a chunk, in events. Some of it is done to whole pictures."""
    return events + run.sensor.pixels // 4
