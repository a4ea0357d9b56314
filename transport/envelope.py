"""The wrapper that gives every message a version, a kind and a checksum. See docs/wire-format.md."""

import operator
import zlib
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import msgpack
import msgspec

from evreel.core.errors import EvreelError

VERSION = 3
"""The newest that this release reads. A message bears the lowest version whose readers understand it."""
MAX_MESSAGE_BYTES = 64 * 2**20
MAX_NAME_LENGTH = 64
MAX_TEXT_LENGTH = 500
MAX_COUNT = 2**48

T = TypeVar("T")


class MalformedError(EvreelError):
    """A message, or something inside one, breaks the wire format."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise MalformedError(problem)


def seal(record: Any) -> bytes:
    """Return the message that holds a record, such as a `Chunk`. Its kind is the name of its class."""
    body, version = msgpack.packb(record, default=_packable), getattr(record, "version", 1)
    message: bytes = msgpack.packb([version, type(record).__name__, zlib.crc32(body), body])
    require(len(message) <= MAX_MESSAGE_BYTES, f"a message may take at most {MAX_MESSAGE_BYTES} bytes")
    return message


def unseal(message: bytes, *kinds: type[T]) -> T:
    """The validated record in a message, which must be of one of `kinds`. Raises MalformedError."""
    require(len(message) <= MAX_MESSAGE_BYTES, f"a message may take at most {MAX_MESSAGE_BYTES} bytes")
    try:
        version, name, checksum, body = msgspec.convert(
            _unpack(message), tuple[int, str, int, bytes], builtin_types=[bytes]
        )
        require(
            1 <= version <= VERSION,
            f"the message is of format {version}, and this evreel reads 1 to {VERSION}",
        )
        require(zlib.crc32(body) == checksum, "the message's checksum is wrong")
        kind = {kind.__name__: kind for kind in kinds}.get(name)
        if kind is None:
            raise MalformedError(f"a message of kind {name[:40]!r} is not expected here")
        return msgspec.convert(_unpack(body), kind, builtin_types=[bytes])
    except (ValueError, msgspec.ValidationError) as error:
        raise MalformedError(f"not an evreel message: {str(error) or 'it is not msgpack'}") from error


def _packable(value: Any) -> dict[str, Any] | int:
    """Turn a record into a map, without the fields that are at their defaults, and numpy's ints into ints.

    A record with a shorter way to say some of its fields gives that from its method `shortened`.
    """
    if not is_dataclass(value):
        return operator.index(value)
    items = ((field, getattr(value, field.name)) for field in fields(value))
    found = {field.name: item for field, item in items if item != field.default}
    return found | value.shortened() if hasattr(value, "shortened") else found


def _unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, max_array_len=4096, max_map_len=64, max_str_len=4096)


def check_camera_name(name: str) -> None:
    require(
        0 < len(name) <= MAX_NAME_LENGTH and name.isprintable() and name == name.strip(),
        f"a camera's name must be 1 to {MAX_NAME_LENGTH} printable characters, with no space at either end",
    )


def check_text(*texts: str) -> None:
    for text in texts:
        require(
            len(text) <= MAX_TEXT_LENGTH and text.isprintable(),
            f"a text must be at most {MAX_TEXT_LENGTH} printable characters",
        )


def as_text(text: str) -> str:
    """Text from elsewhere, such as a driver's error, as one line that a message can hold."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())[:MAX_TEXT_LENGTH]


def check_counts(*counts: int) -> None:
    require(all(0 <= count < MAX_COUNT for count in counts), "a count is negative or impossibly large")
