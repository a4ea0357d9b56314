"""The bounded queue between the thread that reads a source and the one that packs and sends."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from evreel.core.events import Events
from evreel.core.recording import Batch
from evreel.core.time import MILLISECOND, SECOND, TimeRange
from evreel.core.tuning import usable_cores
from evreel.transport.chunk import Loss, Run
from evreel.transport.codec import PackedEvents, keys_of, pack_keys

log = logging.getLogger(__name__)

LIVE_BYTES = 48 * 2**20
STILLS_BYTES = 16 * 2**20
"""Room beyond that, for keyframes alone."""
FILE_BYTES = 8 * 2**20
STILL_US = 100 * MILLISECOND
OVERLOADED = "the capture device could not keep up"

_PACKED_AHEAD_EVENTS = 2**17
"""A live piece with this many is packed on another core while it waits, and so while the disk syncs."""
_MOST_PACKERS = 4

_QUIET_US = 10 * SECOND
"""How long after the last drop an overload counts as over."""
_NO_EXTRAS_US = 60 * SECOND
"""How long thrift goes without video once the device falls behind, since each change costs a keyframe."""


@dataclass(frozen=True, slots=True)
class Piece:
    """A chunk to be, not yet numbered or compressed."""

    run: Run
    batch: Batch
    invalid_count: int = 0
    losses: tuple[Loss, ...] = ()
    end: str | None = None
    packed_events: Future[PackedEvents] | None = None
    """If they are packed ahead. The batch then has them too only if thrift may need them."""


def merge_losses(losses: Iterable[Loss]) -> tuple[Loss, ...]:
    """One record for each reason, which keeps the list short however long the trouble lasts."""
    merged: dict[str, Loss] = {}
    for loss in losses:
        if other := merged.get(loss.reason):
            start_us = min(loss.period.start_us, other.period.start_us)
            period = TimeRange(start_us, max(loss.period.end_us, other.period.end_us))
            loss = Loss(period, loss.reason, loss.event_count + other.event_count)
        merged[loss.reason] = loss
    return tuple(merged.values())


class Buffer:
    """One thread puts and another takes. `may_split` says whether the server reads split events."""

    def __init__(self, may_split: Callable[[], bool] = lambda: False) -> None:
        self._may_split = may_split
        self._changed = threading.Condition()
        self._pieces: deque[Piece] = deque()
        self._held_bytes = self._invalid_count = self._kept_until_us = self._no_extras_us = 0
        self._losses: tuple[Loss, ...] = ()
        self._dropped_us: int | None = None
        self.is_dropping = False
        self._packers = ThreadPoolExecutor(min(usable_cores(), _MOST_PACKERS), "packer")

    def __len__(self) -> int:
        return len(self._pieces)

    @property
    def is_overloaded(self) -> bool:
        """Whether it has dropped anything lately."""
        return self._dropped_us is not None

    @property
    def takes_extras(self) -> bool:
        """Whether the device has kept up for long enough to be given extra frames."""
        return self._no_extras_us <= 0

    def take(self) -> Piece | None:
        """Return the oldest piece, once any packing ahead of it is done."""
        if not self._pieces:
            return None
        packing = self._pieces[0].packed_events
        packed_bytes = len(packing.result()[1]) if packing else 0
        with self._changed:
            self._held_bytes -= self._pieces[0].batch.size_bytes + packed_bytes
            self._changed.notify()
            return self._pieces.popleft()

    def put(self, piece: Piece, stop: threading.Event) -> None:
        """Wait for room, or for `stop`."""
        with self._changed:
            while self._held_bytes >= FILE_BYTES and not stop.is_set():
                self._changed.wait(0.1)
            self._append(piece)

    def offer(self, piece: Piece, *, keeps_events: bool = False) -> None:
        """Never wait. Without room the events go first, then the keyframes, and the loss is recorded.

        Long before that, extra frames go. That loses no footage, since thrift then sends counts.
        """
        period = piece.batch.period
        if self._held_bytes >= LIVE_BYTES // 2:
            self._no_extras_us = _NO_EXTRAS_US
        if not self.takes_extras:
            self._no_extras_us -= period.duration_us
            piece = replace(piece, batch=piece.batch.without_extras())
        with self._changed:
            # Resuming only on a whole second keeps a storm from shredding the footage into slivers.
            if period.start_us % SECOND == 0 and self._held_bytes < LIVE_BYTES // 2:
                self.is_dropping = False
            self.is_dropping |= self._held_bytes >= LIVE_BYTES
        piece = piece if self.is_dropping else self._packed_ahead(piece, keeps_events)
        with self._changed:
            if self.is_dropping:
                self._drop(piece)
            else:
                self._append(piece)
            if piece.end is not None:
                self.is_dropping, self._kept_until_us = False, 0
        if self._dropped_us is not None and abs(period.end_us - self._dropped_us) > _QUIET_US:
            self._dropped_us = None

    def note_loss(self, loss: Loss) -> None:
        """Have the next piece report this loss."""
        self._losses, self._no_extras_us = merge_losses([*self._losses, loss]), _NO_EXTRAS_US

    def _packed_ahead(self, piece: Piece, keeps_events: bool) -> Piece:
        """As keys, events take under a third of the room, and about a tenth once they are packed."""
        run, batch = piece.run, piece.batch
        if len(batch.events) < _PACKED_AHEAD_EVENTS:
            return piece
        keys = keys_of(batch.events, run.sensor, run.bin_us, batch.period)
        with self._changed:
            self._held_bytes += keys.nbytes
        batch = batch if keeps_events else replace(batch, events=Events.empty())
        return replace(piece, batch=batch, packed_events=self._packers.submit(self._pack, keys, run))

    def _pack(self, keys: NDArray[Any], run: Run) -> PackedEvents:
        packed = pack_keys(keys, run.sensor, run.bin_us, self._may_split())
        with self._changed:
            self._held_bytes += len(packed) - keys.nbytes
        return len(keys), packed

    def _drop(self, piece: Piece) -> None:
        batch = piece.batch
        if not self.is_overloaded:
            log.warning("Dropping footage: %s", OVERLOADED)
        self._dropped_us = batch.period.end_us
        self.note_loss(Loss(batch.period, OVERLOADED, len(batch.events)))
        self._invalid_count += piece.invalid_count
        for still in self._stills(batch):
            if self._held_bytes < LIVE_BYTES + STILLS_BYTES:
                self._append(Piece(piece.run, still))
        if piece.end is not None:
            end_us = max(batch.period.end_us, self._kept_until_us)
            self._append(Piece(piece.run, Batch(TimeRange(end_us, end_us), Events.empty()), end=piece.end))

    def _stills(self, batch: Batch) -> Iterator[Batch]:
        """Each keyframe with just enough time around it to be seen. None crosses a whole second."""
        for keyframe in batch.keyframes:
            if keyframe.t_us >= self._kept_until_us:
                start_us = keyframe.t_us - keyframe.t_us % STILL_US
                period = TimeRange(max(start_us, self._kept_until_us), start_us + STILL_US)
                yield Batch(period, Events.empty(), (keyframe,))

    def _append(self, piece: Piece) -> None:
        invalid_count = piece.invalid_count + self._invalid_count
        self._pieces.append(replace(piece, invalid_count=invalid_count, losses=self._losses))
        self._held_bytes += piece.batch.size_bytes
        self._losses, self._invalid_count, self._kept_until_us = (), 0, piece.batch.period.end_us
