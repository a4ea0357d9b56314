"""A process that loads an engine once and then renders one clip at a time."""

import logging
import multiprocessing
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Protocol

from evreel.core.errors import EvreelError
from evreel.core.tuning import reuse_freed_memory, share_freed_memory
from evreel.reconstruct.engine import EngineOptions
from evreel.server.children import fate_of, start_child
from evreel.server.render.job import LoadError, Order, Rendered, Renderer, RenderError

logger = logging.getLogger(__name__)

_LOAD_ATTEMPTS = 3
_RENEW_EVERY_S = 0.1
_IDLE_CHECK_S = 1
"""How often an idle worker asks whether a backend in another process is still there."""


class Backend(Protocol):
    """What renders for a worker: an engine in its own process, or an actor on a cluster."""

    place: str

    def render(self, order: Order, on_frame: Callable[[], None]) -> Rendered: ...

    def is_alive(self) -> bool: ...


class NotBegunError(RenderError):
    """The worker had gone before it took the job, which is therefore not to blame."""


@dataclass(frozen=True, slots=True)
class _Ready:
    place: str


@dataclass(frozen=True, slots=True)
class _Renewal:
    """The job has been begun, or has got further."""


class Worker:
    """The server's handle on one worker. `load` and `render` block, so the server calls them from a thread.

    `renewed_s` is when its job last got further, by `time.monotonic`. `place` is where it last loaded.
    """

    def __init__(
        self, options: EngineOptions, backend: Callable[[EngineOptions], Backend] = Renderer
    ) -> None:
        self._options = options
        self._backend = backend
        self._process: BaseProcess | None = None
        self._connection: Connection | None = None
        self._lock = threading.Lock()
        self._closed = False
        self._killed_because: str | None = None
        self.renewed_s, self.place = 0.0, ""

    @property
    def is_alive(self) -> bool:
        with self._lock:
            return bool(self._process and not self._killed_because and self._process.is_alive())

    def load(self) -> None:
        """Start a new process, and have it load the engine. Raises LoadError."""
        name = self._options.name
        for _ in range(_LOAD_ATTEMPTS):
            process, connection = self._spawn()
            with suppress(EOFError, OSError):
                reply = connection.recv()
                if isinstance(reply, _Ready):
                    logger.info("Worker %s has loaded %s on %s", process.pid, name, reply.place)
                    self.place = reply.place
                    return
                self.kill("could not load")
                raise reply
        raise LoadError(f"A worker {self._fate()} while loading {name}, {_LOAD_ATTEMPTS} times in a row.")

    def render(self, order: Order) -> Rendered:
        """Have the worker make one clip, and wait for it. Raises RenderError."""
        assert self._connection
        failure: type[RenderError] = NotBegunError
        try:
            self._connection.send(order)
            while isinstance(reply := self._connection.recv(), _Renewal):
                self.renewed_s, failure = time.monotonic(), RenderError
        except (EOFError, OSError):
            raise failure(f"its worker {self._fate()}") from None
        if isinstance(reply, EvreelError):
            raise reply
        assert isinstance(reply, Rendered)
        return reply

    def kill(self, because: str) -> None:
        """A call in progress then fails, and says that the worker did `because`."""
        with self._lock:
            if self._process:
                self._killed_because = because
                self._process.kill()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self.kill("was stopped")

    def _spawn(self) -> tuple[BaseProcess, Connection]:
        with self._lock:
            if self._closed:
                raise LoadError("The server is stopping.")
            work = partial(_work, self._backend, self._options)
            try:
                self._process, self._connection = start_child(multiprocessing.get_context("spawn"), work)
            except OSError as error:
                raise LoadError(f"Cannot start a worker: {error.strerror}.") from error
            self._killed_because = None
            return self._process, self._connection

    def _fate(self) -> str:
        assert self._process
        fate = fate_of(self._process)
        return self._killed_because or fate


def _work(make: Callable[[EngineOptions], Backend], options: EngineOptions, connection: Connection) -> None:
    reuse_freed_memory()
    share_freed_memory()
    try:
        backend = make(options)
    except LoadError as error:
        connection.send(error)
        return
    connection.send(_Ready(backend.place))
    while backend.is_alive():
        if isinstance(backend, Renderer) or (connection.poll(_IDLE_CHECK_S) and backend.is_alive()):
            connection.send(_fulfil(backend, connection.recv(), connection))


def _fulfil(backend: Backend, order: Order, connection: Connection) -> Rendered | RenderError:
    due_s = 0.0

    def renew() -> None:
        nonlocal due_s
        if time.monotonic() >= due_s:
            due_s = time.monotonic() + _RENEW_EVERY_S
            connection.send(_Renewal())

    renew()
    try:
        return backend.render(order, renew)
    except RenderError as error:
        return error
