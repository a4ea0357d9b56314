"""Cuts off a connection that sends a message without end.

ZeroMQ bounds the size of a frame, but holds any number of them in memory until their message is whole.
"""

import logging
import os
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import zmq
from zmq.utils.monitor import recv_monitor_message

from evreel.core.tuning import release_freed_memory
from evreel.transport.envelope import MAX_MESSAGE_BYTES

logger = logging.getLogger(__name__)

_LOOK_EVERY_S, _IDLE_LOOK_EVERY_S = 0.02, 2
"""The guard looks when bytes come, and also now and then, since ZeroMQ may take them before it has woken."""

_RELEASE_FOR_S = 2
"""How long ZeroMQ may take to free a message. Memory that malloc kept would let the next one grow further."""

_WINDOW_BYTES = 16 * 2**20
_MOST_BYTES = MAX_MESSAGE_BYTES + _WINDOW_BYTES
"""What a connection may send between two messages that are taken: the largest, and a window behind it."""

_MOST_GROWTH_BYTES = 128 * 2**20
_SUSPECT_BYTES = 2**20
"""An empty frame takes 2 bytes on the wire and 64 in memory, so from here on the memory is watched too."""

_BYTES_RECEIVED = struct.Struct("128xQ")  # in Linux's struct tcp_info
_RESET_ON_CLOSING = struct.pack("ii", 1, 0)  # or a sender whose window is full would never hear of it
_STATM = Path("/proc/self/statm")


@dataclass(slots=True)
class _Connection:
    socket: socket.socket
    taken_at_bytes: int = 0
    memory_bytes: int | None = None
    is_cut: bool = False

    def received_bytes(self) -> int:
        info = self.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_RECEIVED.size)
        return int(_BYTES_RECEIVED.unpack(info)[0])

    def cut(self) -> None:
        if not self.is_cut:
            self.is_cut = True
            logger.warning("Cut off %s, whose message had too many frames", self.socket.getpeername()[0])
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSING)
            self.socket.shutdown(socket.SHUT_RDWR)


class FloodGuard:
    """Watches a listening socket's TCP connections from a thread. It does so only on Linux."""

    def __init__(self, listening: "zmq.Socket[bytes]") -> None:
        self._listening = listening
        self._connections: dict[int, _Connection] = {}
        self._release_s = self._looked_s = 0.0
        self._is_wary = False
        events = zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED | zmq.EVENT_MONITOR_STOPPED
        self._monitor = listening.get_monitor_socket(events)
        self._thread = threading.Thread(target=self._watch, name="flood guard", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._listening.disable_monitor()
        self._thread.join()

    def note_taken(self, frame: zmq.Frame) -> None:
        """Note that the message which holds this frame has been taken."""
        with suppress(OSError, KeyError, zmq.ZMQError):
            connection = self._connections[int(frame.get(zmq.SRCFD))]
            connection.taken_at_bytes, connection.memory_bytes = connection.received_bytes(), None

    def _watch(self) -> None:
        with self._monitor:
            while self._follow_connections():
                if time.monotonic() < self._release_s:
                    release_freed_memory()
                self._is_wary = False
                for connection in self._connections.values():
                    with suppress(OSError):
                        self._judge(connection)
        for connection in self._connections.values():
            connection.socket.close()

    def _follow_connections(self) -> bool:
        """Wait for connections to come, go or send. Returns False once the guard is closed."""
        if not self._wait():
            self._looked_s = time.monotonic()
            return True
        event = recv_monitor_message(self._monitor)
        if gone := self._connections.pop(descriptor := event["value"], None):
            gone.socket.close()
            self._release_s = time.monotonic() + _RELEASE_FOR_S if gone.is_cut else self._release_s
        if event["event"] == zmq.EVENT_ACCEPTED and sys.platform == "linux":
            with suppress(OSError):  # A copy, so that the number cannot come to mean another socket.
                copy = socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM)
                self._connections[descriptor] = _Connection(copy)
        return event["event"] != zmq.EVENT_MONITOR_STOPPED

    def _wait(self) -> bool:
        """Wait until a look is due, and say whether the monitor has news."""
        if not self._is_wary and time.monotonic() >= self._release_s:
            descriptors = [each.socket.fileno() for each in self._connections.values()]
            zmq.select([self._monitor, *descriptors], [], [], _IDLE_LOOK_EVERY_S if descriptors else None)
        return bool(
            self._monitor.poll(max(0, ceil(1000 * (self._looked_s + _LOOK_EVERY_S - time.monotonic()))))
        )

    def _judge(self, connection: _Connection) -> None:
        if (waiting_bytes := connection.received_bytes() - connection.taken_at_bytes) < _SUSPECT_BYTES:
            return
        self._is_wary = True
        memory_bytes = int(_STATM.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        connection.memory_bytes = before_bytes = connection.memory_bytes or memory_bytes
        # Each of the others may rightly have filled its window meanwhile.
        others = (each for each in self._connections.values() if each is not connection and not each.is_cut)
        allowed_bytes = _MOST_GROWTH_BYTES + sum(min(each.received_bytes(), _WINDOW_BYTES) for each in others)
        if waiting_bytes > _MOST_BYTES or memory_bytes - before_bytes > allowed_bytes:
            connection.cut()
