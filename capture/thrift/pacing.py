"""Decides when thrifty chunks are sent, so that a modem can sleep and few bytes go on headers."""

from evreel.core.time import SECOND
from evreel.transport.chunk import Chunk

MOVING_WAIT_US = 3 * SECOND
"""A clip is a second longer, so this hardly delays video."""
QUIET_WAIT_US = 59 * SECOND
_PAUSE_US = 5 * SECOND
"""Motion that comes after this long without any is news."""


class Onsets:
    """Tells the start of motion from its course."""

    def __init__(self) -> None:
        self._moved_us: int | None = None

    def add(self, chunk: Chunk) -> bool:
        """Take a run's next chunk, and say whether motion starts in it."""
        if not _moves(chunk):
            return False
        moved_us, self._moved_us = self._moved_us, chunk.period.end_us
        return moved_us is None or chunk.period.end_us - moved_us > _PAUSE_US


class Pacing:
    """The start of motion goes at once, its course every few seconds, and quiet time every minute."""

    def __init__(self) -> None:
        self._onsets = Onsets()
        self._due_us: int | None = None

    def is_due(self, chunk: Chunk) -> bool:
        """Say whether to send this chunk now, with all that have waited. It goes by the footage's time."""
        now_us, wait_us = chunk.period.end_us, MOVING_WAIT_US if _moves(chunk) else QUIET_WAIT_US
        if self._onsets.add(chunk) or not chunk.thrift or chunk.sequence == 0 or chunk.end is not None:
            wait_us = 0
        due_us = min(now_us + wait_us, self._due_us or now_us + wait_us)
        self._due_us = due_us if now_us < due_us else None
        return self._due_us is None


def _moves(chunk: Chunk) -> bool:
    return bool(chunk.thrift and chunk.thrift.motion and chunk.thrift.motion.cells)
