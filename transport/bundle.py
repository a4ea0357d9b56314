"""Several small chunks in one message. What they repeat of one another then costs next to nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import msgspec
import zstandard

from evreel.transport.envelope import MalformedError, require

MAX_BUNDLED = 64
MAX_BUNDLED_BYTES = 2**16


@dataclass(frozen=True, slots=True)
class Bundle:
    """Several chunks in one message.

    It is acknowledged once all of its chunks are durable, and refused if any of them is.
    """

    packed: bytes
    version: ClassVar = 2

    @classmethod
    def of(cls, messages: Sequence[bytes]) -> Self:
        return cls(zstandard.compress(msgspec.msgpack.encode(messages), 9))

    def messages(self) -> list[bytes]:
        """Unpack the chunks. Raises MalformedError. Never decompresses more than the limit."""
        plain = inflate(self.packed, MAX_BUNDLED_BYTES + 4 * MAX_BUNDLED, "the bundle")
        try:
            messages = msgspec.msgpack.decode(plain, type=list[bytes])
        except msgspec.DecodeError as error:
            raise MalformedError(f"the bundle cannot be read: {error}") from error
        require(0 < len(messages) <= MAX_BUNDLED, f"a bundle must hold 1 to {MAX_BUNDLED} chunks")
        return messages


def inflate(packed: bytes, most_bytes: int, name: str) -> bytes:
    """Decompress a Zstandard frame, if it states a size within the limit. Raises MalformedError."""
    try:
        require(0 < zstandard.frame_content_size(packed) <= most_bytes, f"{name} is too large")
        return zstandard.decompress(packed)
    except zstandard.ZstdError as error:
        raise MalformedError(f"{name} cannot be read: {error}") from error
