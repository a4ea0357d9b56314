"""The socket that cameras connect to, and who may come through it."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass

import zmq
from zmq.auth.thread import ThreadAuthenticator
from zmq.utils import z85

from evreel.core.errors import EvreelError
from evreel.server.ingest.flood_guard import FloodGuard
from evreel.server.ingest.keys import Keyring
from evreel.transport.envelope import MAX_MESSAGE_BYTES, MalformedError, seal
from evreel.transport.keys import is_loopback
from evreel.transport.link import has_message
from evreel.transport.protocol import MAX_TICKET_BYTES, Denial, Reply

logger = logging.getLogger(__name__)

_RECEIVE_QUEUE = 16
"""Messages held for each edge. Beyond that they wait in its spool."""
_ENCRYPTION_BYTES = 64
_LOG_STRANGERS_EVERY_S = 60.0


@dataclass(frozen=True, slots=True)
class Caller:
    route: bytes
    ticket: bytes
    camera: str | None
    """The name that its key was enrolled under. None where there are no keys, and any name will do."""


class Listener:
    """Listens at `endpoint`, which has a real port where `listen` asked for any. Raises EvreelError.

    With keys it admits only enrolled cameras. Without, it listens only where no other machine can reach it.
    """

    def __init__(self, listen: str, keyring: Keyring) -> None:
        self._keyring = keyring
        self._open(listen.replace("//localhost:", "//127.0.0.1:"))

    def close(self) -> None:
        self._guard.close()
        self._socket.close()
        if self._authenticator:
            self._authenticator.stop()
        self._context.term()

    def poll(self, timeout_ms: int, pipes: Sequence[int] = ()) -> bool:
        """Say whether a message has come. The wait also ends once one of the `pipes` can be read."""
        if not self._authenticator and self._keyring.exists:
            logger.info("A camera was enrolled, so from now on every camera needs a key")
            self.close()
            self._open(self.endpoint)
        if timeout_ms:
            zmq.select([self._socket, *pipes], [], [], timeout_ms / 1000)
        return has_message(self._socket)

    def receive(self) -> tuple[Caller, bytes] | None:
        """The message that `poll` found, or None if its key is revoked. Raises MalformedError."""
        route, *frames = self._frames()
        if len(frames) != 2 or len(frames[0]) > MAX_TICKET_BYTES:
            raise MalformedError("a request must be two frames: a short ticket and a message")
        ticket, message = frames
        camera = None
        if self._authenticator:
            camera = self._keyring.camera_of(z85.decode(str(message.get("User-Id"))))
        caller = Caller(route.bytes, ticket.bytes, camera)
        if self._authenticator and camera is None:
            self.reply(caller, Denial("its key was revoked. Enroll it again."))
            return None
        return caller, message.bytes

    def reply(self, caller: Caller, reply: Reply) -> None:
        # A reply to an edge that has gone is dropped, and that edge asks again.
        self._socket.send_multipart([caller.route, caller.ticket, seal(reply)])

    def _frames(self) -> list[zmq.Frame]:
        """Return a message's first few frames. The rest are dropped one by one, as there may be millions."""
        frames = [self._socket.recv(copy=False)]
        while frames[-1].more and len(frames) < 4:
            frames.append(self._socket.recv(copy=False))
        self._guard.note_taken(frames[-1])
        while self._socket.rcvmore:
            self._socket.recv()
        return frames

    def _open(self, listen: str) -> None:
        secret = self._keyring.server_secret() if self._keyring.exists else None
        if secret is None and "://" in listen and not is_loopback(listen):
            raise EvreelError(
                f"Will not listen at {listen} without keys, since anyone could then send footage."
                " Run `evreel enroll NAME` with the same --data first, or listen at tcp://127.0.0.1:5555."
            )
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        self._socket.linger = 1000
        self._socket.maxmsgsize = MAX_MESSAGE_BYTES + _ENCRYPTION_BYTES
        self._socket.rcvhwm = _RECEIVE_QUEUE
        # Not ZeroMQ's heartbeats: with those, libzmq aborts if a connection breaks while its queue is full.
        self._socket.tcp_keepalive, self._socket.tcp_keepalive_intvl = 1, 10
        self._socket.tcp_keepalive_idle = 90  # Longer than a thrifty device sleeps, so as not to wake it.
        self._socket.ipv6 = "[" in listen
        self._authenticator = None if secret is None else self._require_keys(secret)
        self._guard = FloodGuard(self._socket)
        try:
            self._socket.bind(listen)
        except zmq.ZMQError as error:
            self.close()
            raise EvreelError(
                f"Cannot listen at {listen}: {zmq.strerror(error.errno or 0)}."
                " Give --listen a free address of this machine, such as tcp://127.0.0.1:5556."
            ) from error
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def _require_keys(self, secret: bytes) -> ThreadAuthenticator:
        authenticator = ThreadAuthenticator(self._context)
        authenticator.configure_curve_callback("*", _AllowList(self._keyring))
        authenticator.start()
        self._socket.curve_secretkey, self._socket.curve_server = secret, True
        return authenticator


class _AllowList:
    """Asked during each handshake, on the authenticator's thread."""

    def __init__(self, keyring: Keyring) -> None:
        self._keyring, self._next_log_s = keyring, 0.0

    def callback(self, domain: str, key: bytes) -> bool:
        try:
            if self._keyring.camera_of(z85.decode(key)) is not None:
                return True
            reason = "its key is unknown or revoked"
        except OSError as error:  # which would end the thread, and with it every later handshake
            reason = str(error)
        if time.monotonic() >= self._next_log_s:
            self._next_log_s = time.monotonic() + _LOG_STRANGERS_EVERY_S
            logger.warning("Turned a camera away: %s", reason)
        return False
