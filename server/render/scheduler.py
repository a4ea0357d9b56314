"""Keeps a worker group for each model in the settings, and one more while a rerender needs it."""

import logging
import time
from collections.abc import Callable, Sequence

from evreel.core.engine_options import EngineOptions
from evreel.core.errors import EvreelError
from evreel.server.render.job import WrongOptionError
from evreel.server.render.placement import Placement
from evreel.server.render.worker_group import WorkerGroup
from evreel.store.jobs.queue import Queue
from evreel.store.writer import Store

logger = logging.getLogger(__name__)

_LINGER_S = 30
"""How long a model that was loaded for a rerender keeps its memory, in case another follows."""


class Scheduler:
    """The first of the `standing` models is the server's default. `on_done` says that a `step` is due."""

    def __init__(
        self,
        store: Store,
        queue: Queue,
        placement: Placement,
        standing: Sequence[EngineOptions],
        lease_s: float,
        on_done: Callable[[], None] = lambda: None,
    ) -> None:
        self._store, self._queue, self._placement, self._lease_s = store, queue, placement, lease_s
        self._on_done = on_done
        self._standing = {model: self._start_group(model, on_demand=False) for model in standing}
        self._on_demand: WorkerGroup | None = None

    @property
    def groups(self) -> list[WorkerGroup]:
        return [*self._standing.values(), *filter(None, [self._on_demand])]

    def step(self) -> None:
        """Attend to every group of workers.

        Raises WrongOptionError if the default model refuses its options. Otherwise a model's jobs just wait.
        """
        for group in self.groups:
            group.step()
        default = next(iter(self._standing.values()), None)
        if default and isinstance(default.load_error, WrongOptionError) and not default.has_loaded:
            raise default.load_error
        self._attend_to_rerenders()

    def speed_of(self, camera: str, model: EngineOptions) -> float | None:
        return self._standing[model].speed_of(camera)

    def close(self) -> None:
        for group in self.groups:
            group.close()

    def _attend_to_rerenders(self) -> None:
        wanted = [model for model in self._queue.rerender_models() if model not in self._standing]
        if extra := self._on_demand:
            if extra.status().busy:
                return
            if extra.load_error:
                self._give_up(extra.model, extra.load_error)
            elif extra.model in wanted or not (wanted or time.monotonic() - extra.worked_s > _LINGER_S):
                return
            extra.close()
            self._on_demand = None
        elif wanted:
            try:
                self._on_demand = self._start_group(wanted[0], on_demand=True)
            except EvreelError as error:
                self._give_up(wanted[0], error)

    def _give_up(self, model: EngineOptions, error: EvreelError) -> None:
        logger.error("A rerender has failed: %s", error)
        self._queue.fail_all(model, str(error))

    def _start_group(self, model: EngineOptions, *, on_demand: bool) -> WorkerGroup:
        workers = self._placement.workers(model, on_demand=on_demand)
        return WorkerGroup(self._store, self._queue, model, workers, self._lease_s, self._on_done)
