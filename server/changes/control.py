"""How a command changes a data folder: through its running server, or else by taking the lock.

The server listens on a Unix socket in the folder, which only its owner can use. A command sends one change
as JSON, and the server's loop makes it and answers.
"""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import DecodeError, json

from evreel.core.errors import EvreelError, as_flag
from evreel.server.changes.kinds import Change
from evreel.store.control_socket import address_of
from evreel.store.files.folder import Folder
from evreel.store.files.lock import InUseError, require_owner

if TYPE_CHECKING:
    from evreel.store.writer import Store

_PATIENCE_S = 10
"""How long a command waits for a server that has the lock, and is starting or stopping."""


def change(data: Path, what: Change) -> int:
    """Make the change, and return its number: how many things it touched, or the id of what it made."""
    with changing(data, what) as (number, _):
        return number


@contextmanager
def changing(data: Path, what: Change) -> Iterator[tuple[int, "Store | None"]]:
    """Make the change and give its number. With no server, also give the store, which stays locked."""
    require_owner(folder := Folder(data))
    try:
        json.encode(what)
    except UnicodeEncodeError as error:
        raise EvreelError(f"{error.object!r} is not UTF-8 text. Check the terminal's encoding.") from None
    deadline_s = time.monotonic() + _PATIENCE_S
    with ExitStack() as stack:
        while (number := _ask(folder, what)) is None:
            from evreel.formats.video import cut_video
            from evreel.server.changes.applying import apply  # slow to import
            from evreel.store.writer import open_store

            try:
                store = stack.enter_context(open_store(data, cut_video=cut_video))
            except InUseError:
                if time.monotonic() > deadline_s:
                    raise
                time.sleep(0.2)
            else:
                yield apply(store, what), store
                return
        yield number, None


class Control:
    """The server's end. The caller holds the folder's lock."""

    def __init__(self, folder: Folder, apply: Callable[[Change], int]) -> None:
        self._path, self._apply = folder.control, apply
        self._path.unlink(missing_ok=True)
        self._listener = socket.socket(socket.AF_UNIX)
        with address_of(folder) as address:
            self._listener.bind(address)
        self._path.chmod(0o600)
        self._listener.listen()
        self._listener.setblocking(False)

    def fileno(self) -> int:
        """Return a descriptor that can be read while a command is waiting."""
        return self._listener.fileno()

    def step(self) -> None:
        """Answer one command, if one is waiting."""
        with (
            suppress(BlockingIOError, ConnectionError, TimeoutError),
            self._listener.accept()[0] as connection,
        ):
            connection.settimeout(1)
            try:
                reply: int | str = self._apply(json.decode(_read_all(connection), type=Change))
            except DecodeError:
                reply = (
                    "The running server does not know this command. Restart it, so that its release is yours."
                )
            except EvreelError as error:
                reply = error.worded(as_flag)
            connection.sendall(json.encode(reply))

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        self._listener.close()


def _ask(folder: Folder, what: Change) -> int | None:
    """Send a change to the running server, and return its number, or None if no server listens."""
    with socket.socket(socket.AF_UNIX) as connection, address_of(folder) as address:
        try:
            connection.connect(address)
        except (FileNotFoundError, ConnectionRefusedError):
            return None
        try:
            connection.sendall(json.encode(what))
            connection.shutdown(socket.SHUT_WR)
            reply: int | str = json.decode(_read_all(connection), type=int | str)
        except (ConnectionError, DecodeError) as error:
            raise EvreelError("The server did not answer. See its log, and try again.") from error
    if isinstance(reply, str):
        raise EvreelError(reply)
    return reply


def _read_all(connection: socket.socket) -> bytes:
    return b"".join(iter(lambda: connection.recv(2**16), b""))
