"""Links that open one clip or one picture for a while, without the server's token."""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import dataclass

import msgspec

from evreel.core.errors import NoFootageError
from evreel.core.time import TimeRange, now_us


@dataclass(frozen=True)
class Share:
    """What a link opens: a camera's `period`, or an `episode`'s thumbnail. The link itself holds this."""

    expires_us: int
    camera: str = ""
    period: TimeRange | None = None
    episode: str = ""

    def path(self, token: str | None) -> str:
        """Return the link, from the server's root. It is signed by the token, and void once that changes."""
        fields = self.expires_us, self.camera, self.period, self.episode
        claim = urlsafe_b64encode(msgspec.msgpack.encode(fields)).decode().rstrip("=")
        return f"shared/{claim}.{_signature(claim, token)}/{'clip.mp4' if self.period else 'picture.jpg'}"

    @classmethod
    def open(cls, key: str, token: str | None) -> "Share":
        """Read the middle part of a link. Raises NoFootageError unless it is genuine and in date."""
        claim, _, signature = key.partition(".")
        if not hmac.compare_digest(signature.encode(), _signature(claim, token).encode()):
            raise NoFootageError("This link is incomplete, or no longer valid.")
        packed = urlsafe_b64decode(claim + "==")
        share = cls(*msgspec.msgpack.decode(packed, type=tuple[int, str, TimeRange | None, str]))
        if now_us() >= share.expires_us:
            raise NoFootageError("This link has expired.")
        return share


def _signature(claim: str, token: str | None) -> str:
    return hmac.new((token or "").strip().encode(), f"share {claim}".encode(), "sha256").hexdigest()[:32]
