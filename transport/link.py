"""The edge's connection to the server, which mends itself."""

import sys
import time
from collections.abc import Iterator
from enum import Enum

import zmq
from zmq.utils import z85

from evreel.core.errors import EvreelError
from evreel.transport.keys import CameraKeys, is_loopback, parse_address

RETRY_S = 10.0
"""How long a camera that was turned away waits before it tries again."""

_OPTIONS = {
    zmq.LINGER: 0,
    zmq.IMMEDIATE: 1,  # The spool is the queue, so nothing is to wait in memory for a connection.
    zmq.SNDHWM: 40,
    zmq.MAXMSGSIZE: 2**16,
    zmq.RECONNECT_IVL_MAX: 2_000,
    zmq.CONNECT_TIMEOUT: 10_000,
    zmq.HANDSHAKE_IVL: 15_000,
    # Not ZeroMQ's heartbeats: answering one on a broken connection can abort a server whose queue is full.
    zmq.TCP_MAXRT: 15_000,
}


class LinkEvent(Enum):
    DISCONNECTED = zmq.EVENT_DISCONNECTED
    UNKNOWN_KEY = zmq.EVENT_HANDSHAKE_FAILED_AUTH
    MISMATCH = zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    """One end has keys and the other has none, or the other end is no evreel server."""
    HUNG_UP = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    """As a server with another key does, and also a tunnel with no server behind it."""


class Link:
    """The socket to the server.

    Raises EvreelError for an address that is malformed, or that footage would reach unencrypted.
    """

    def __init__(self, address: str, keys: CameraKeys | None = None) -> None:
        self.address, self._keys = parse_address(address), keys
        if keys is None and not is_loopback(self.address):
            raise EvreelError(
                f"Footage leaves this machine only encrypted, and there is no key for {address}. "
                "Run `evreel enroll NAME` on the server, and give capture that file with --config."
            )
        self._open()

    @property
    def has_keys(self) -> bool:
        return self._keys is not None

    def close(self) -> None:
        self._socket.disable_monitor()
        self._monitor.close(linger=0)
        self._socket.close()

    def give_up(self) -> None:
        """Have `link_events` make a new connection."""
        self._reopen_due_s = 0.0

    def send(self, ticket: bytes, message: bytes) -> bool:
        """Offer a message, and return whether it was taken, which does not mean that it will arrive."""
        try:
            self._socket.send_multipart([ticket, message], zmq.NOBLOCK)
        except zmq.Again:
            return False
        return True

    def replies(self, wait_s: float) -> Iterator[tuple[bytes, bytes]]:
        """The ticket and message of each reply that has come, waiting this long for the first."""
        if wait_s:
            self._socket.poll(round(wait_s * 1000))
        while has_message(self._socket):
            ticket, *rest = self._socket.recv_multipart()
            yield ticket, b"".join(rest)

    def link_events(self) -> Iterator[LinkEvent]:
        """What has befallen the connection. After any of them, what was sent may be lost."""
        while has_message(self._monitor):
            # Not pyzmq's parser, whose module imports asyncio.
            link_event = LinkEvent(int.from_bytes(self._monitor.recv_multipart()[0][:2], sys.byteorder))
            if link_event in (LinkEvent.UNKNOWN_KEY, LinkEvent.MISMATCH):
                self._reopen_due_s = time.monotonic() + RETRY_S  # ZeroMQ itself gives up after these.
            yield link_event
        if time.monotonic() >= self._reopen_due_s:
            self.close()
            self._open()
            yield LinkEvent.DISCONNECTED

    def _open(self) -> None:
        self._reopen_due_s = float("inf")
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        for option, value in (_OPTIONS | {zmq.IPV6: "[" in self.address}).items():
            self._socket.set(option, value)
        if self._keys:
            self._socket.set(zmq.CURVE_SECRETKEY, secret := z85.encode(self._keys.secret))
            self._socket.set(zmq.CURVE_PUBLICKEY, zmq.curve_public(secret))
            self._socket.set(zmq.CURVE_SERVERKEY, self._keys.server_public)
        events = sum(link_event.value for link_event in LinkEvent)
        # The default address comes from a descriptor's number, which a closing socket may still hold.
        watch = f"inproc://link-{id(self)}-{time.monotonic_ns()}"
        self._monitor: zmq.Socket[bytes] = self._socket.get_monitor_socket(events, watch)
        try:
            self._socket.connect(self.address)
        except zmq.ZMQError as error:
            self.close()
            raise EvreelError(f"Cannot connect to {self.address}: {error.strerror}.") from error


def has_message(socket: zmq.Socket[bytes]) -> bool:
    """Ask as `poll(0)` does, for a fraction of its cost."""
    return bool(int(socket.get(zmq.EVENTS)) & zmq.POLLIN.value)
