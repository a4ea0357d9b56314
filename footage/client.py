"""Talks to a server's HTTP interface, with nothing but the standard library."""

import json
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.message import Message
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import IO, Any
from urllib.parse import urlencode, urlsplit

from evreel.core.errors import EvreelError
from evreel.core.progress import Progress, no_progress
from evreel.footage.service import warn

MISSING_HEADER = "Evreel-Missing"
"""A sentence on what a list leaves out."""

_TIMEOUT_S = 360
"""Longer than a server spends on one request."""

_BLOCK_BYTES = 2**20


class _Response(HTTPResponse):
    def begin(self) -> None:
        if self.fp.peek(1).startswith(b"\xff"):  # ZeroMQ's greeting, after which no line ever ends
            raise HTTPException("that is the port for cameras")
        super().begin()


class _Connection(HTTPConnection):
    response_class = _Response


class _Handler(urllib.request.HTTPHandler):
    def http_open(self, req: urllib.request.Request) -> HTTPResponse:
        return self.do_open(_Connection, req)


@dataclass(frozen=True)
class Client:
    """A running server. Its methods raise EvreelError, in the server's own words where it has any."""

    url: str
    token: str | None = field(default=None, repr=False)

    def get(self, route: str, **parameters: object) -> Any:
        """The JSON at /api/`route`. Parameters that are None are left out."""
        with self._open(route, parameters) as response:
            warn(response.headers.get(MISSING_HEADER, ""))
            return json.load(response)

    def post(self, route: str, **parameters: object) -> Any:
        """Return the JSON that a POST to /api/`route` is answered with."""
        with self._open(route, parameters, "POST") as response:
            return json.load(response)

    def download(
        self, route: str, parameters: dict[str, object], file: IO[bytes], progress: Progress = no_progress
    ) -> Message:
        """Write /api/`route` to `file`, and return the headers."""
        with self._open(route, parameters) as response:
            size = response.length
            while block := response.read(_BLOCK_BYTES):
                file.write(block)
                progress(file.tell() // _BLOCK_BYTES, size and size // _BLOCK_BYTES)
            if response.length:
                raise EvreelError(f"The download from {self.url} broke off. Try again.")
            return response.headers

    @contextmanager
    def _open(self, route: str, parameters: dict[str, object], method: str = "GET") -> Iterator[HTTPResponse]:
        query = urlencode({name: value for name, value in parameters.items() if value is not None})
        try:
            request = urllib.request.Request(f"{self._base()}/api/{route}?{query}", method=method)
            if self.token:
                # Unredirected, so that the token never follows a redirect to another host.
                request.add_unredirected_header("Authorization", f"Bearer {checked_token(self.token)}")
            with urllib.request.build_opener(_Handler).open(request, timeout=_TIMEOUT_S) as response:
                yield response
        except urllib.error.HTTPError as error:
            raise self._refusal(error, route) from error
        except (urllib.error.URLError, HTTPException, ConnectionError, TimeoutError) as error:
            cause = getattr(error, "reason", error)
            raise EvreelError(
                f"Cannot reach {self.url}: {getattr(cause, 'strerror', None) or cause}.",
                "Give the address that `evreel serve` logs as its HTTP.",
            ) from error
        except ValueError as error:
            raise EvreelError(f"{self.url} is not the address of an evreel server.") from error

    def _base(self) -> str:
        parts = urlsplit(self.url if "://" in self.url else f"http://{self.url}")
        if parts.scheme not in ("http", "https") or parts.username:
            raise EvreelError(
                "Give an address as http://HOST:PORT or https://HOST, and a token as EVREEL_TOKEN."
            )
        return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"

    def _refusal(self, error: urllib.error.HTTPError, route: str) -> EvreelError:
        if error.code == 401:
            cause = "refuses this token" if self.token else "needs its token"
            return EvreelError(f"{self.url} {cause}.", "Set EVREEL_TOKEN to the server's.")
        try:
            said = json.load(error)
            if error.code == 404 and "cause" not in said:
                cure = "Give the address of its web page, and check that it runs this evreel."
                return EvreelError(f"{self.url} has no /api/{route}.", cure)
            return EvreelError(str(said.get("cause", said["detail"])), str(said.get("cure", "")))
        except (ValueError, KeyError, AttributeError):
            return EvreelError(f"{self.url} answers {error.code} {error.reason}. Is it an evreel server?")


def checked_token(token: str) -> str:
    """Return a token without the space or line end that a file adds. The error never repeats it."""
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise EvreelError("A token must be printable ASCII. Make one with `openssl rand -hex 16`.")
    return token
