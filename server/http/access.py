"""Decides who is answered, and keeps other web sites from using a visitor's browser against the server."""

import asyncio
import hmac
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import formatdate
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evreel.transport.keys import host_of, is_loopback_host

_SAFETY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none';"
    " form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_PROXY_HEADERS = "forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"
_SESSION_S = 30 * 86_400

router = APIRouter(prefix="/api", tags=["access"])


@dataclass(frozen=True)
class Token:
    text: str = field(repr=False)

    @property
    def cookie_name(self) -> str:
        """Cookies ignore ports, so two servers on one host need different names."""
        return f"evreel-{self._derived('name')[:8]}"

    @property
    def cookie_value(self) -> str:
        """A browser keeps this in place of the token. It is void once the token changes."""
        return self._derived("session")

    def admits(self, bearer: str, cookies: dict[str, str]) -> bool:
        pairs = (bearer, self.text), (cookies.get(self.cookie_name, ""), self.cookie_value)
        return any(hmac.compare_digest(given.encode(), wanted.encode()) for given, wanted in pairs)

    def _derived(self, purpose: str) -> str:
        return hmac.new(self.text.encode(), purpose.encode(), "sha256").hexdigest()


async def require_token(
    request: Request,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> None:
    token: Token | None = request.app.state.token
    if token and not token.admits(bearer.credentials if bearer else _password(request), request.cookies):
        problem = "This server needs its token, in the header `Authorization: Bearer TOKEN`."
        raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})


def _password(request: Request) -> str:
    """Return that of basic authentication, which is all that most viewers of Motion JPEG can send."""
    with suppress(ValueError):
        login = b64decode(request.headers.get("authorization", "").removeprefix("Basic "), validate=True)
        return login.decode().partition(":")[2]
    return ""


@router.post("/session", status_code=204)
async def open_session(request: Request, response: Response) -> None:
    """Exchange the token for a cookie, which a browser then sends for pictures and video."""
    if token := request.app.state.token:
        is_secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            token.cookie_name,
            token.cookie_value,
            _SESSION_S,
            secure=is_secure,
            httponly=True,
            samesite="strict",
        )


@dataclass(frozen=True)
class Guard:
    """Middleware for every request. With no token, being on this machine is all that admits a visitor."""

    app: ASGIApp
    has_token: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        async def send_safely(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun = True
                headers = MutableHeaders(scope=message)
                headers.update(_SAFETY_HEADERS | {"Date": formatdate(usegmt=True)})
                headers.setdefault("Cache-Control", "private, no-cache")
            await send(message)

        problem = self._objection(Request(scope)) if scope["type"] == "http" else None
        app = JSONResponse({"detail": problem}, 403) if problem else self.app
        try:
            await app(scope, receive, send_safely)
        except asyncio.CancelledError:  # to which uvicorn would answer 500
            if has_begun or scope["type"] != "http":
                raise
            stopping = JSONResponse({"detail": "The server is stopping."}, 503, {"Retry-After": "5"})
            await stopping(scope, receive, send_safely)

    def _objection(self, request: Request) -> str | None:
        headers = request.headers
        # A site that points its own name at 127.0.0.1 still has that name in the Host header.
        host = host_of(f"//{headers.get('host', '')}").removesuffix(".")
        is_direct = is_loopback_host(host) and not any(map(headers.get, _PROXY_HEADERS))
        if not self.has_token and not is_direct:
            return "This server answers only at localhost, and no proxy, until EVREEL_TOKEN is set for it."
        return "Other web sites may not use this server." if _is_cross_site(request) else None


def _is_cross_site(request: Request) -> bool:
    """Following a link is allowed: the site that holds the link learns nothing by it."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        follows_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        return site not in ("same-origin", "none") and not follows_link
    # Browsers send the headers above only to localhost and over HTTPS.
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")
