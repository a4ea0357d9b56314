"""The clock by which footage ages. It follows the server's, but does not jump when that is set."""

import logging
from dataclasses import dataclass

import msgspec

from evreel.core.time import DAY, SECOND
from evreel.store.files.durable import write_json
from evreel.store.files.folder import Folder
from evreel.transport.steady import Host, this_host

logger = logging.getLogger(__name__)

_LEAST_JUMP_US = 2 * SECOND
_SAVE_EVERY_US = 60 * SECOND

_LONGEST_BREAK_US = DAY
"""Across a reboot, a long break cannot be told from a clock that was corrected, so only this much counts."""


@dataclass(frozen=True, slots=True)
class _Instant:
    """One instant by three clocks: the time since `boot`, the server's, and the one that ages footage."""

    boot: str
    steady_us: int
    wall_us: int
    arrival_us: int


def lag_us(folder: Folder) -> int:
    """Return what to add to a time of arrival to put it on the server's clock as that now stands."""
    return saved.wall_us - saved.arrival_us if (saved := _load(folder)) else 0


class ArrivalClock:
    """Stamps chunks as they arrive, and tells retention the time. Its owner holds the folder's lock."""

    def __init__(self, folder: Folder, host: Host | None = None) -> None:
        self._folder, self._host = folder, host or this_host()
        self._saved = _load(folder)
        wall_us = self._host.wall_us()
        self._last = self._saved or _Instant(self._host.boot, self._host.steady_us(), wall_us, wall_us)

    def now_us(self) -> int:
        host, last = self._host, self._last
        steady_us, wall_us = host.steady_us(), host.wall_us()
        passed_us = wall_us - last.wall_us
        if host.boot == last.boot:
            true_us = steady_us - last.steady_us
        else:
            true_us = min(passed_us, _LONGEST_BREAK_US) if passed_us >= 0 else _SAVE_EVERY_US
        if abs(passed_us - true_us) > _LEAST_JUMP_US:
            logger.warning(
                "The clock has jumped by %+.0f s. That does not count towards the age of footage.",
                (passed_us - true_us) / SECOND,
            )
            passed_us, self._saved = true_us, None
        self._last = _Instant(host.boot, steady_us, wall_us, last.arrival_us + passed_us)
        return self._last.arrival_us

    def keep(self) -> None:
        """Save the clock if that is due. Raises OSError."""
        now_us = self.now_us()
        if not self._saved or now_us - self._saved.arrival_us > _SAVE_EVERY_US:
            write_json(self._folder.clock, self._last)
            self._saved = self._last


def _load(folder: Folder) -> _Instant | None:
    try:
        return msgspec.json.decode(folder.clock.read_bytes(), type=_Instant)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return None
