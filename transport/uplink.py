"""Counts what a device puts on its link, and holds that to a rate or a budget."""

import logging
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from evreel.core.errors import EvreelError
from evreel.core.time import SECOND
from evreel.core.units import parse_bytes
from evreel.transport.greeting import Uplink
from evreel.transport.spool import read_saved, write_whole

log = logging.getLogger(__name__)

_HOUR_S = 3600
DAY_S = 24 * _HOUR_S
MONTH_S = 31 * DAY_S

_SAVINGS_S = {1: 0.2, DAY_S: 8 * _HOUR_S, MONTH_S: 3 * DAY_S}
"""How much unused time can be made up for. A rate allows only enough that the sender's waits waste none."""
_LEAST_BYTES = {1: 10_000 // 8, DAY_S: 10**7, MONTH_S: 3 * 10**8}
_FORECAST_S = 7 * DAY_S
_SAVE_EVERY_US = 60 * SECOND
_UNSAVED_SHARE = 1e-3
"""Of a budget. It is the most that a kill can leave uncounted."""


def link_bytes(size_bytes: int) -> int:
    """Return about what a message and its reply take, with the headers of ZeroMQ, CURVE, TCP and IP."""
    return round(1.06 * size_bytes) + 330


@dataclass(frozen=True, slots=True)
class UplinkLimit:
    """`size_bytes` in any `period_s`, which is a second for a rate, and a day or a month for a budget."""

    size_bytes: int
    period_s: int = 1

    def __post_init__(self) -> None:
        if self.size_bytes < _LEAST_BYTES[self.period_s]:
            raise EvreelError("--max-uplink must be at least 10kbit/s, 10MB/day or 300MB/month.")

    @property
    def is_budget(self) -> bool:
        return self.period_s > 1

    @property
    def bytes_per_s(self) -> float:
        return self.size_bytes / self.period_s

    @property
    def savings_s(self) -> float:
        return _SAVINGS_S[self.period_s]


def parse_limit(text: str) -> UplinkLimit:
    """Read a rate or a budget. `kb/s` is refused with the rest, since people mean either unit by it."""
    amount, size_bytes, period_s = r"([0-9.]+\s*(?i:[kmgt]i?)?)", 0, 1
    with suppress(EvreelError):
        if rate := re.fullmatch(amount + r"(?:((?i:bits?(?:/s)?)|bps)|B(?:/s|ps)?)", text.strip()):
            size_bytes = parse_bytes(rate[1]) // (8 if rate[2] else 1)
            if re.search(
                r"(?i:[mgt]i?)B$", text.strip()
            ):  # A data plan, which as a rate would limit nothing.
                size_bytes = 0
        elif budget := re.fullmatch(amount + r"(?i:b\s*(?:/|per)\s*(?:(d|day)|mo|month))", text.strip()):
            size_bytes, period_s = parse_bytes(budget[1]), DAY_S if budget[2] else MONTH_S
    if not size_bytes:
        raise EvreelError(
            f"{text!r} is not a rate or a budget. Give one such as 500kbit/s, 60kB/s, 200MB/day or 5GB/month."
        )
    return UplinkLimit(size_bytes, period_s)


@dataclass(slots=True)
class _Tally:
    """The bytes of each of the last month's hours."""

    hours: dict[int, int] = field(default_factory=dict)

    def add(self, size_bytes: int, now_us: int) -> None:
        if (hour := now_us // SECOND // _HOUR_S) not in self.hours:
            self.hours = {h: size for h, size in self.hours.items() if abs(hour - h) <= MONTH_S // _HOUR_S}
        self.hours[hour] = self.hours.get(hour, 0) + size_bytes

    def in_last(self, seconds: float, now_us: int) -> int:
        """Return the bytes of every hour that reaches into that time."""
        first = (now_us / SECOND - seconds) // _HOUR_S
        return sum(size for hour, size in self.hours.items() if hour >= first)


@dataclass(slots=True)
class _Allowance:
    """What has been sent under one limit. A new limit starts afresh, or an old habit would use it all up."""

    limit: UplinkLimit
    sent: _Tally = field(default_factory=_Tally)
    at_us: int = 0
    owed_bytes: float = 0
    """What had been sent at `at_us`, less what time had paid off."""

    def charge(self, size_bytes: int, now_us: int) -> None:
        self.owed_bytes, self.at_us = self._owed_at(now_us) + size_bytes, now_us
        self.sent.add(size_bytes, now_us)

    def spare_s(self, now_us: int) -> float:
        limit = self.limit
        spare_bytes = limit.savings_s * limit.bytes_per_s - self._owed_at(now_us)
        if limit.is_budget:
            # Savings on top of a whole period's allowance would overdraw it, whichever day it starts on.
            spare_bytes = min(spare_bytes, limit.size_bytes - self.sent.in_last(limit.period_s, now_us))
        return spare_bytes / limit.bytes_per_s

    def _owed_at(self, now_us: int) -> float:
        return max(self.owed_bytes - max(now_us - self.at_us, 0) / SECOND * self.limit.bytes_per_s, 0)


@dataclass(slots=True)
class _Account:
    since_us: int
    sent: _Tally = field(default_factory=_Tally)
    allowance: _Allowance | None = None


class UplinkMeter:
    """Each message goes whole, and the next waits until there is allowance again. `limit` may be changed.

    Allowance comes evenly, and can be saved up for a while. The account is kept in the spool's folder.
    """

    def __init__(self, folder: Path, now_us: Callable[[], int], limit: UplinkLimit | None = None) -> None:
        self._path, self._now_us, self.limit = folder / "uplink.json", now_us, limit
        self._saved_us, self._unsaved_bytes = now_us(), 0
        saved = read_saved(self._path, _Account, "the uplink is counted from nothing")
        self._account = saved or _Account(now_us())

    @property
    def spare_s(self) -> float:
        """The allowance in hand, as the time that it takes to earn. It is infinite without a limit."""
        return self._allowance(self.limit).spare_s(self._now_us()) if self.limit else math.inf

    def charge(self, size_bytes: int) -> None:
        now_us, cost = self._now_us(), link_bytes(size_bytes)
        self._account.sent.add(cost, now_us)
        if self.limit:
            self._allowance(self.limit).charge(cost, now_us)
        self._unsaved_bytes += cost
        budget = self.limit.size_bytes if self.limit and self.limit.is_budget else math.inf
        if abs(now_us - self._saved_us) > _SAVE_EVERY_US or self._unsaved_bytes > _UNSAVED_SHARE * budget:
            self.save()

    def save(self) -> None:
        self._saved_us, self._unsaved_bytes = self._now_us(), 0
        with suppress(OSError):  # A failing disk is reported by the spool.
            write_whole(self._path, msgspec.json.encode(self._account))

    def report(self) -> Uplink:
        """Return what has been sent lately, and what a month will take at the last week's rate."""
        account, now_us = self._account, self._now_us()
        # The first hour counted is the bound if the clock has been set since the account was opened.
        since_s = max(account.since_us / SECOND, min(account.sent.hours, default=0) * _HOUR_S)
        known_s = min(max(now_us / SECOND - since_s, 60), _FORECAST_S)
        forecast = account.sent.in_last(known_s, now_us) * MONTH_S / known_s
        allowed = round(self.limit.bytes_per_s * MONTH_S) if self.limit else None
        day, month = (account.sent.in_last(seconds, now_us) for seconds in (DAY_S, MONTH_S))
        return Uplink(day, month, round(min(forecast, allowed or forecast)), allowed)

    def _allowance(self, limit: UplinkLimit) -> _Allowance:
        if not self._account.allowance or self._account.allowance.limit != limit:
            self._account.allowance = _Allowance(limit)
        return self._account.allowance
