"""What a device does with the originals in its ring: keeps them in bounds, and pulls or erases them."""

import logging
from contextlib import suppress
from itertools import islice

from evreel.capture.thrift.held import HeldFootage
from evreel.capture.thrift.ring import Ring
from evreel.core.errors import EvreelError
from evreel.core.ranges import ALL_TIME, shifted, without
from evreel.core.time import SECOND, TimeRange
from evreel.transport.chunk import Chunk
from evreel.transport.clock import Clock
from evreel.transport.requests import ERASE, PULL, Answer, DeviceRequest, Handler
from evreel.transport.sender import Sender
from evreel.transport.spool import Spool

log = logging.getLogger(__name__)

_AHEAD_BYTES = 2**18
"""How much of a pull may wait in the spool, ahead of new footage. It is at most 1 s of a rate."""
_KEPT_SAVINGS = 0.25
"""The share of a budget's savings that a pull leaves for new footage."""
_RECORDING_US = 3 * SECOND
"""How long a moment may take to reach the ring."""
_ERASED_AT_ONCE = 2048


class Originals:
    """A pull moves each chunk's file from the ring to the spool, so a kill neither loses nor repeats one."""

    def __init__(self, spool: Spool, clock: Clock, sender: Sender) -> None:
        self._spool, self._clock, self._sender = spool, clock, sender
        self.ring = Ring(spool.folder / "ring", clock.offset_of)
        self.held = HeldFootage(spool, self.ring)
        self.handlers: dict[str, Handler] = {PULL: _reporting(self._pull), ERASE: _reporting(self._erase)}
        self._moved_before: dict[int, int] = {}
        """For a pull with nothing left in the ring: the number that its chunks in the spool are below."""
        self._erased: set[tuple[TimeRange, str | None]] = set()
        """What the server has had erased, of one run or of all. A file may have yet to reach that time."""
        self._is_failing = False

    def keep(self, original: Chunk | None) -> None:
        """Add a chunk, if there is one, and leave the spool all the room that it needs."""
        if original and (erased := [each for each, run in self._erased if run in (None, original.run.id)]):
            original = self.ring.without(original, erased)
        try:
            if original and original.period.duration_us:
                self.ring.add(original)
                self._is_failing = False
        except OSError as error:
            if not self._is_failing:
                log.warning("Cannot keep originals in %s: %s", self._spool.folder, error.strerror)
            self._is_failing = True
        if self.ring.size_bytes and self.ring.size_bytes > (
            room := self._spool.room_beside(self.ring.size_bytes)
        ):
            # A little more than is needed, or the oldest would be looked for every second.
            with suppress(OSError):
                any(self.ring.size_bytes <= 0.99 * room for _ in self.ring.take(ALL_TIME))

    def _pull(self, request: DeviceRequest) -> Answer:
        working, period, meter = Answer(request.id, "working"), request.period or ALL_TIME, self._sender.meter
        if request.id not in self._moved_before:
            if (
                meter.limit
                and meter.limit.is_budget
                and meter.spare_s < _KEPT_SAVINGS * meter.limit.savings_s
            ):
                return Answer(request.id, "working", "It waits for the uplink's budget to allow more.")
            self._sender.release()
            # An original replaces its small version only if that reaches the server first.
            held = (
                shifted(each.period, self._clock.offset_of(each.run.clock_id)) for each in self.held.chunks
            )
            ready = without(period, list(held))
            moves = (move for part in ready for move in self.ring.take(part, self._spool.adopt))
            has_more = self._is_busy() or any(self._is_busy() for _ in moves) or ready != [period]
            if has_more or abs(self._clock.server_us() - period.end_us) < _RECORDING_US:
                return working
            self._moved_before[request.id] = self._spool.next_number
        oldest = self._spool.first()
        return working if oldest and oldest[0] < self._moved_before[request.id] else Answer(request.id)

    def _is_busy(self) -> bool:
        limit, ahead_bytes = self._sender.meter.limit, _AHEAD_BYTES
        if limit and not limit.is_budget:
            ahead_bytes = min(ahead_bytes, limit.size_bytes)
        return self._spool.size_bytes >= ahead_bytes or bool(self._spool.shortfall(ahead_bytes))

    def _erase(self, request: DeviceRequest) -> Answer:
        period, run_id = request.period or ALL_TIME, request.values.get("run")
        if request.period:
            self._erased.add((period, run_id))
        erased = sum(1 for _ in islice(self.ring.erase(period, run_id), _ERASED_AT_ONCE))
        return Answer(request.id, "working" if erased == _ERASED_AT_ONCE else "done")


def _reporting(handler: Handler) -> Handler:
    """Make a failure of the disk the request's answer."""

    def handle(request: DeviceRequest) -> Answer:
        try:
            return handler(request)
        except OSError as error:
            raise EvreelError(f"The capture device's disk failed: {error.strerror}.") from error

    return handle
