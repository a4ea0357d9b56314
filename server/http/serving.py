"""Runs the HTTP server beside the server's own loop."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import uvicorn

from evreel.core.errors import EvreelError
from evreel.footage.client import checked_token
from evreel.footage.local import LocalFootage
from evreel.server.alerts.dispatcher import Dispatcher
from evreel.server.health import Health
from evreel.server.http.access import Token
from evreel.server.http.app import create_app
from evreel.server.ingest.live import Live
from evreel.transport.keys import is_loopback_host

_MIN_TOKEN_LENGTH = 16
_MAX_CONNECTIONS = 256
"""Beyond this many the answer is 503, so that ingest never runs short of file descriptors."""

_HOW_TO_SET_A_TOKEN = (
    "Set EVREEL_TOKEN, or `token` in the config file, to the output of `openssl rand -hex 16`."
)


class _SleepingServer(uvicorn.Server):
    """Sleeps until `stop` is set, where uvicorn would wake ten times a second to look."""

    stop: threading.Event

    async def main_loop(self) -> None:
        await asyncio.to_thread(self.stop.wait)


@contextmanager
def serving_http(
    address: str, footage: LocalFootage, health: Health, token: str | None, alerts: Dispatcher, live: Live
) -> Iterator[str]:
    """Serve at HOST:PORT from another thread, and give the URL. Raises EvreelError if it may not."""
    if token and len(token := checked_token(token)) < _MIN_TOKEN_LENGTH:
        raise EvreelError(f"A token needs {_MIN_TOKEN_LENGTH} characters or more. {_HOW_TO_SET_A_TOKEN}")
    config = uvicorn.Config(
        create_app(footage, health, Token(token) if token else None, alerts, live),
        log_config=None,
        access_log=False,
        ws="none",
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=2,
    )
    server = _SleepingServer(config)
    server.stop = threading.Event()
    logging.getLogger("uvicorn.error").addFilter(lambda _: not server.stop.is_set())  # stopping is no error
    with _listen(address, has_token=bool(token)) as listener:
        host, port = listener.getsockname()[:2]
        thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
        thread.start()
        try:
            yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        finally:
            server.stop.set()
            thread.join()


def _listen(address: str, has_token: bool) -> socket.socket:
    cure = "Give --http a free HOST:PORT of this machine, such as 127.0.0.1:8081."
    try:
        parts = urlsplit("//" + address.removeprefix("http://"))
        if parts.port is None:
            raise ValueError("it names no port")
        host = parts.hostname or "127.0.0.1"
        if not has_token and not is_loopback_host(host.removesuffix(".")):
            raise EvreelError(
                f"HTTP at {address} would show the footage to other machines. {_HOW_TO_SET_A_TOKEN}"
            )
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, parts.port), family=family)
        # Connections inherit this. Without it, an answer's body waits 40 ms for its headers' acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    except (OSError, ValueError) as error:
        raise EvreelError(
            f"Cannot serve HTTP at {address}: {getattr(error, 'strerror', error)}. {cure}"
        ) from error
