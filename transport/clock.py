"""The clock that live footage is timed by. See "Clocks" in docs/capture.md.

A device's wall clock may be stale, say 1970 or be set at any moment, so it only gives a first guess. From
there the clock runs on the device's crystal, for one boot. The first exchange with the server fixes the
clock's offset for good, which places all that it has timed so far. Later exchanges correct the clock
itself, and teach it the crystal's drift for when the server is away.
"""

import logging
import secrets
from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import msgspec

from evreel.core.time import HOUR, MILLISECOND, SECOND
from evreel.transport.greeting import MAX_CLOCKS, ClockOffset
from evreel.transport.spool import read_saved, write_whole
from evreel.transport.steady import Host, this_host

log = logging.getLogger(__name__)

SAVE_EVERY_US = 10 * SECOND

_PPM = 1e-6
_MAX_DRIFT = 500 * _PPM
_WANDER = 5 * _PPM
"""How fast a reading goes stale, as the crystal warms and cools."""
_DRIFT_PRECISION = 2 * _PPM
_DRIFT_SPAN_US = 6 * HOUR
_GOOD_DOUBT_US = 10 * MILLISECOND
_MAX_DOUBT_US = 100 * MILLISECOND
"""A slower exchange has probably queued one way only, so its middle means nothing."""
_FIRST_TRIES = 5


@dataclass(frozen=True, slots=True)
class _Reading:
    """One comparison of two clocks.

    At the steady time `at_us`, a clock was `lead_us` ahead of it, give or take `doubt_us`.
    """

    at_us: int
    lead_us: int
    doubt_us: int

    def nearest_to(self, lead_us: int) -> int:
        return min(max(lead_us, self.lead_us - self.doubt_us), self.lead_us + self.doubt_us)


@dataclass(frozen=True, slots=True)
class _State:
    boot: str
    offsets: tuple[ClockOffset, ...]
    """This boot's comes last."""
    reading: _Reading
    drift: float = 0.0
    drift_span_us: int = 0
    """How long the drift was measured for."""
    saved_us: int = 0
    """On the server's clock, as far as that is known."""
    format: Literal[1] = 1


class Clock:
    """The device's clock and its offset from the server's. Any thread may read it, and one changes it."""

    def __init__(self, folder: Path, host: Host | None = None) -> None:
        self._path, self._host = folder / "clock.json", host or this_host()
        self.steady_us = self._host.steady_us
        earlier = self._load()
        self._state = earlier if earlier and earlier.boot == self._host.boot else self._begin(earlier)
        self._first_readings: list[_Reading] = []
        self._drift_base: _Reading | None = None
        self._save_due_us = 0

    @property
    def offsets(self) -> tuple[ClockOffset, ...]:
        """Of earlier boots' clocks, and then of this one."""
        return self._state.offsets

    @property
    def current(self) -> ClockOffset:
        return self.offsets[-1]

    @property
    def lead_us(self) -> int:
        """This clock minus the steady one."""
        state = self._state
        return state.reading.lead_us + round(state.drift * (self.steady_us() - state.reading.at_us))

    @property
    def wall_offset_us(self) -> int:
        """The server's clock minus the device's wall clock."""
        return self.server_us() - self._host.wall_us()

    def shift_from(self, clock_id: str) -> int:
        """What to add to a time on an earlier boot's clock, to put it on this one."""
        return self.offset_of(clock_id) - self.current.offset_us

    def offset_of(self, clock_id: str) -> int:
        """Return what the server adds to the times of that clock's runs."""
        return next((offset.offset_us for offset in self.offsets if offset.id == clock_id), 0)

    def observe(self, sent_us: int, server_us: int) -> None:
        """Learn from an exchange that began at the steady time `sent_us` and has just ended."""
        at_us = self.steady_us()
        if (doubt_us := (at_us - sent_us) // 2) < 0:
            return
        reading = _Reading(at_us, server_us - self.current.offset_us - at_us + doubt_us, doubt_us)
        if self.current.measured:
            self._correct(reading)
            return
        self._first_readings.append(reading)
        if doubt_us <= _GOOD_DOUBT_US or len(self._first_readings) >= _FIRST_TRIES:
            self._fix_offset(min(self._first_readings, key=lambda reading: reading.doubt_us))

    def forget_earlier_boots(self, but: Container[str] = ()) -> None:
        kept = (offset for offset in self.offsets[:-1] if offset.id in but)
        self._state = replace(self._state, offsets=(*kept, self.current))

    def keep(self) -> None:
        """Save the clock if that is due. A failure costs little, since the next try is soon."""
        if self.steady_us() < self._save_due_us:
            return
        self._save_due_us = self.steady_us() + SAVE_EVERY_US
        # A wall clock that has leapt ahead has probably been set, and is the best guess without a server.
        if not self.current.measured and self.wall_offset_us < -SECOND:
            self._set_offset(self.current.offset_us - self.wall_offset_us, measured=False)
        try:
            write_whole(self._path, msgspec.json.encode(replace(self._state, saved_us=self.server_us())))
        except OSError as error:
            log.debug("Cannot save %s: %s", self._path, error)

    def server_us(self) -> int:
        return self.steady_us() + self.lead_us + self.current.offset_us

    def _load(self) -> _State | None:
        state = read_saved(self._path, _State, "waiting footage will have doubtful times")
        return state if state and state.offsets else None

    def _begin(self, earlier: _State | None) -> _State:
        at_us, guess_us = self.steady_us(), self._host.wall_us()
        if earlier and guess_us < earlier.saved_us:
            log.warning("This device's clock is behind its own footage. Counting on from the end of that.")
            guess_us = earlier.saved_us + SAVE_EVERY_US
        reading, offset = _Reading(at_us, guess_us - at_us, 0), ClockOffset(secrets.token_hex(8))
        if earlier is None:
            return _State(self._host.boot, (offset,), reading)
        offsets = (*earlier.offsets, offset)[-MAX_CLOCKS:]
        return replace(earlier, boot=self._host.boot, offsets=offsets, reading=reading)

    def _set_offset(self, offset_us: int, *, measured: bool) -> None:
        offset = ClockOffset(self.current.id, offset_us, measured)
        self._state = replace(self._state, offsets=(*self.offsets[:-1], offset))

    def _fix_offset(self, reading: _Reading) -> None:
        lead_us = self.lead_us
        error_us = 0 if reading.nearest_to(lead_us) == lead_us else reading.lead_us - lead_us
        self._set_offset(self.current.offset_us + error_us, measured=True)
        self._state = replace(self._state, reading=_Reading(reading.at_us, lead_us, 2 * reading.doubt_us))
        self._save_due_us = 0

    def _correct(self, reading: _Reading) -> None:
        last, lead_us = self._state.reading, self.lead_us
        age_us, miss_us = reading.at_us - last.at_us, abs(reading.nearest_to(lead_us) - lead_us)
        doubt_us = last.doubt_us + round(_WANDER * age_us) + miss_us
        if miss_us > _MAX_DOUBT_US + _MAX_DRIFT * age_us:  # The server's clock was set, and that is no drift.
            self._drift_base = None
        if reading.doubt_us <= min(doubt_us, _MAX_DOUBT_US):
            self._state = replace(self._state, reading=reading)
            self._learn_drift(reading)
        elif miss_us:
            moved = _Reading(reading.at_us, reading.nearest_to(lead_us), doubt_us)
            self._state = replace(self._state, reading=moved)

    def _learn_drift(self, reading: _Reading) -> None:
        base = self._drift_base
        if base is None or 2 * reading.doubt_us < base.doubt_us:
            self._drift_base = reading
            return
        span_us = reading.at_us - base.at_us
        is_precise = base.doubt_us + reading.doubt_us < _DRIFT_PRECISION * span_us
        if not is_precise or span_us < min(self._state.drift_span_us, _DRIFT_SPAN_US):
            return
        if abs(drift := (reading.lead_us - base.lead_us) / span_us) < _MAX_DRIFT:
            self._state = replace(self._state, drift=drift, drift_span_us=span_us)
        if span_us >= _DRIFT_SPAN_US:
            self._drift_base = reading
