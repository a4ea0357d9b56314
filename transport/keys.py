"""The CURVE keys that encrypt a link and say who is at each end."""

import ipaddress
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from evreel.core.errors import EvreelError

KEY_BYTES = 32


@dataclass(frozen=True, slots=True)
class CameraKeys:
    """What `evreel enroll` gives a camera."""

    secret: bytes = field(repr=False)
    server_public: bytes

    @classmethod
    def of(cls, secret: bytes | None, server_public: bytes | None) -> "CameraKeys | None":
        """Return the pair, or None if neither is given. Raises EvreelError if only one is."""
        if (secret is None) != (server_public is None):
            raise EvreelError(
                "--key and --server-key go together. Use the file from `evreel enroll` as it is."
            )
        return cls(secret, server_public) if secret and server_public else None


def parse_key(text: str) -> bytes:
    """The inverse of `key.hex()`. The error leaves the text out, since it may be most of a secret."""
    try:
        key = bytes.fromhex(text)
    except ValueError:
        key = b""
    if len(key) != KEY_BYTES:
        raise EvreelError(f"A key is {2 * KEY_BYTES} hexadecimal digits. Use the file from `evreel enroll`.")
    return key


def is_loopback(address: str) -> bool:
    """Whether an address leads no further than this machine. No name is looked up."""
    return address.startswith("ipc://") or is_loopback_host(host_of(address))


def is_loopback_host(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def host_of(address: str) -> str:
    """Return the host in a URL, or nothing if that is malformed."""
    with suppress(ValueError):
        return urlsplit(address).hostname or ""
    return ""


def parse_address(text: str) -> str:
    """A server's address as ZeroMQ takes it, from tcp://HOST:PORT, HOST:PORT or ipc://PATH."""
    address = (text if "://" in text else f"tcp://{text}").strip().rstrip("/")
    try:
        parts = urlsplit(address)
        is_tcp = parts.scheme == "tcp" and parts.hostname and parts.port and not parts.path
    except ValueError:
        is_tcp = False
    # ZeroMQ reads what stands before a semicolon as a source address, and the host after it.
    if not (address.startswith("ipc://") or (is_tcp and not set(address) & set(";@"))):
        raise EvreelError(f"{text} is not a server's address. Write it as tcp://HOST:PORT.")
    return address
