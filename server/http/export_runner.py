"""Makes exports in other processes, a few at a time, so that ingest keeps the server's own."""

import asyncio
import shutil
import tempfile
from collections.abc import Hashable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple

from evreel.core.errors import EvreelError
from evreel.core.replace import scratch_in
from evreel.footage.listing import TooLargeError
from evreel.footage.service import Exported
from evreel.server.children import fork_server, start_child
from evreel.server.http.dependencies import BusyError
from evreel.server.http.export_request import ADVICE, MAX_BYTES, ExportRequest, serve_exports
from evreel.store.files.folder import Folder

_AT_ONCE = 2
_MAX_WAITING = 16
_TIMEOUT_S = 300
_KEPT_S, _IDLE_S = 600, 60
_MAX_KEPT = 64
_WATCH_S = 0.1


@dataclass(frozen=True)
class Product:
    path: Path
    size: int
    exported: Exported


class _Child(NamedTuple):
    process: BaseProcess
    connection: Connection


class ExportRunner:
    """Keeps what it makes for a while, since a player fetches one file in many ranges.

    A process that has only copied video is kept too, since starting one takes as long as a short export.
    """

    def __init__(self, folder: Folder) -> None:
        self._erased, self._erased_at = folder.erased, 0
        self._places = asyncio.Semaphore(_AT_ONCE)
        self._unfinished = 0
        self._stack = ExitStack()
        self._kept: dict[Hashable, Product] = {}
        self._last_for_url: dict[str, Hashable] = {}
        self._idle: dict[_Child, asyncio.TimerHandle] = {}

    def close(self) -> None:
        for child in list(self._idle):
            self._end(child)
        self._stack.close()

    def last_made_for(self, url: str) -> Product | None:
        self._heed_erasures()
        return self._kept.get(self._last_for_url.get(url))

    async def get(self, request: ExportRequest, identity: Hashable, url: str) -> Product:
        """Make the export unless it is kept. Raises BusyError or its own error. Cancelling stops the work."""
        erased_at = self._heed_erasures()
        if identity not in self._kept:
            product = await self._in_turn(request)
            if self._heed_erasures() != erased_at:
                shutil.rmtree(product.path.parent)
                raise BusyError("Footage was erased while this export was being made.", "Try again.")
            if not self._kept:
                asyncio.get_running_loop().call_soon(self._watch_erasures)
            if self._kept.setdefault(identity, product) is not product:
                shutil.rmtree(product.path.parent)  # another request has made the same meanwhile
            asyncio.get_running_loop().call_later(_KEPT_S, self._discard, identity, product)
        product = self._kept[identity] = self._kept.pop(identity)  # the newest comes last
        self._last_for_url.pop(url, None)
        self._last_for_url[url] = identity
        self._make_room()
        return product

    @cached_property
    def _scratch(self) -> Path:
        return self._stack.enter_context(scratch_in())

    async def _in_turn(self, request: ExportRequest) -> Product:
        if self._unfinished >= _AT_ONCE + _MAX_WAITING:
            raise BusyError("The server is busy with other exports. Try again shortly.")
        self._unfinished += 1
        try:
            async with asyncio.timeout(_TIMEOUT_S), self._places:
                return await self._make(request)
        except TimeoutError:
            raise TooLargeError(f"This export was not done after {_TIMEOUT_S} s.", ADVICE) from None
        finally:
            self._unfinished -= 1

    async def _make(self, request: ExportRequest) -> Product:
        if not self._scratch.exists():  # systems clear away old, empty folders
            del self._scratch
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        try:
            exported = await self._in_process(request, folder)
            return Product(request.file(folder), request.file(folder).stat().st_size, exported)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise

    async def _in_process(self, request: ExportRequest, folder: Path) -> Exported:
        child, is_kept = await self._take_child(), False
        try:
            child.connection.send((request, folder))
            outcome = await _received(child.connection)
            is_kept = (
                isinstance(outcome, Exported) and request.suffix == ".mp4" and not request.options.renders
            )
        except (EOFError, ConnectionError):
            raise BusyError(
                "The process that was making this export died.", "See the server's log."
            ) from None
        finally:
            if is_kept:
                self._idle[child] = asyncio.get_running_loop().call_later(_IDLE_S, self._end, child)
            else:
                self._end(child)
        if isinstance(outcome, EvreelError):
            raise outcome
        assert isinstance(outcome, Exported)
        return outcome

    async def _take_child(self) -> _Child:
        while self._idle:
            child, ending = self._idle.popitem()
            ending.cancel()
            if child.process.is_alive():
                return child
            self._end(child)
        forks = fork_server("evreel.cli", "evreel.server.http.export_host")
        # The first start waits for the imports.
        starting = asyncio.create_task(asyncio.to_thread(start_child, forks, serve_exports))
        try:
            return _Child(*await asyncio.shield(starting))
        except asyncio.CancelledError:
            self._end(_Child(*await starting))
            raise

    def _end(self, child: _Child) -> None:
        self._idle.pop(child, None)
        child.process.kill()
        child.process.join()
        child.connection.close()

    def _heed_erasures(self) -> int:
        """Discard all that is kept if footage has been erased since. Returns when that last happened."""
        if (erased_at := self._erased.stat().st_mtime_ns if self._erased.exists() else 0) != self._erased_at:
            self._erased_at = erased_at
            for identity, product in list(self._kept.items()):
                self._discard(identity, product)
        return erased_at

    def _watch_erasures(self) -> None:
        self._heed_erasures()
        if self._kept:
            asyncio.get_running_loop().call_later(_WATCH_S, self._watch_erasures)

    def _make_room(self) -> None:
        while len(self._kept) > 1 and (
            len(self._kept) > _MAX_KEPT or sum(product.size for product in self._kept.values()) > MAX_BYTES
        ):
            self._discard(*next(iter(self._kept.items())))
        if len(self._last_for_url) > _MAX_KEPT:
            del self._last_for_url[next(iter(self._last_for_url))]

    def _discard(self, identity: Hashable, product: Product) -> None:
        """A download in progress has the file open, and is not disturbed."""
        if self._kept.get(identity) is product:
            shutil.rmtree(self._kept.pop(identity).path.parent, ignore_errors=True)


async def _received(connection: Connection) -> object:
    loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, is_readable.set)
    try:
        await is_readable.wait()
    finally:
        loop.remove_reader(connection)
    return connection.recv()
