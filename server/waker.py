"""Lets other threads end the wait of the server's loop, so that an idle server seldom has to look."""

import socket
from contextlib import suppress
from threading import Event, Thread


class Waker:
    """`fileno` can be read from the first `wake` until the next `clear`."""

    def __init__(self) -> None:
        self._heard, self._told = socket.socketpair()
        self._heard.setblocking(False)
        self._told.setblocking(False)

    def fileno(self) -> int:
        return self._heard.fileno()

    def wake(self) -> None:
        with suppress(OSError):  # It is full, or the server has stopped.
            self._told.send(b"!")

    def wake_at(self, event: Event) -> None:
        def wait() -> None:
            event.wait()
            self.wake()

        Thread(target=wait, name="waker", daemon=True).start()

    def clear(self) -> None:
        with suppress(BlockingIOError):
            self._heard.recv(4096)

    def close(self) -> None:
        self._told.close()
        self._heard.close()
