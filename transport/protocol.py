"""What the edge's DEALER socket and the server's ROUTER socket say to each other.

A request is two frames: a ticket of the edge's choosing, and a sealed `Chunk`, `Bundle` or `Hello`. Its
reply is the same ticket and a sealed `Ack`, `Refusal`, `Denial` or `Welcome`. The ticket is what lets
the server refuse a message that it cannot read. Replies may come in any order.
"""

from dataclasses import dataclass

from evreel.transport.bundle import Bundle
from evreel.transport.chunk import Chunk
from evreel.transport.envelope import unseal
from evreel.transport.greeting import Hello, Welcome
from evreel.transport.preview import Preview, Watched

MAX_TICKET_BYTES = 64


@dataclass(frozen=True, slots=True)
class Ack:
    """The chunk is durable, now or since earlier, so the edge may delete it."""


@dataclass(frozen=True, slots=True)
class Refusal:
    """The request will never be accepted, so the edge sets it aside and tells its user.

    A server that cannot store a chunk just now stays silent instead, and the edge sends it again.
    """

    reason: str


@dataclass(frozen=True, slots=True)
class Denial:
    """The edge's key is no longer admitted. Nothing is wrong with its chunks, so it keeps them."""

    reason: str


@dataclass(frozen=True, slots=True)
class Nudge:
    """Sent unasked, to an edge that greets seldom: the server has a request, so it should greet now."""


Request = Bundle | Chunk | Hello | Preview
Reply = Ack | Denial | Nudge | Refusal | Watched | Welcome


def parse_request(message: bytes) -> Request:
    """Read a device's message. Raises MalformedError, whose text is a fit reason for a `Refusal`."""
    kinds: tuple[type[Request], ...] = (Bundle, Chunk, Hello, Preview)
    return unseal(message, *kinds)


def parse_reply(message: bytes) -> Reply:
    """Read a server's message. Raises MalformedError."""
    kinds: tuple[type[Reply], ...] = (Ack, Denial, Nudge, Refusal, Watched, Welcome)
    return unseal(message, *kinds)
