"""The capture daemon: from the reader to the spool, and from the spool to the server."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial

from evreel.capture.buffer import Buffer, Piece, merge_losses
from evreel.capture.encoder import OVER_THE_CAP, CaptureOptions, Encoder
from evreel.capture.reader import SourceReader
from evreel.capture.remote_settings import RemoteSettings
from evreel.capture.sources.source import Source
from evreel.capture.thrift.originals import Originals
from evreel.capture.thrift.pacing import Pacing
from evreel.core.errors import EvreelError
from evreel.core.time import SECOND, TimeRange
from evreel.core.units import quantity
from evreel.transport.chunk import Chunk, Loss, parse_chunk
from evreel.transport.clock import Clock
from evreel.transport.envelope import MalformedError, seal
from evreel.transport.link import Link
from evreel.transport.requests import BURST, Answer, DeviceRequest, Responder
from evreel.transport.sender import CaptureStatus, Sender
from evreel.transport.settings import SETTINGS
from evreel.transport.spool import Spool

log = logging.getLogger(__name__)

GRACE_S = 2.0
"""How long a capture that was told to stop goes on sending."""

SPOOL_FULL = "the capture device's spool was full"
SPOOL_FAILED = "the capture device could not write its spool"

_LEAST_PAUSE_S = 0.005
_TROUBLE_S = 10.0
"""How long after the last loss the spool still counts as a problem."""


@dataclass(slots=True)
class Totals:
    chunks: int = 0
    events: int = 0
    keyframes: int = 0
    thrifty_chunks: int = 0
    size_bytes: int = 0
    invalid_events: int = 0
    dropped_events: int = 0


class Capture:
    """Records a source and sends it, until it ends or `stop` is set, from any thread or a signal handler."""

    def __init__(
        self, source: Source, options: CaptureOptions, spool: Spool, link: Link, stop: threading.Event
    ) -> None:
        self._source, self._live = source, source.live
        self._ends_by_itself = not source.live or source.duration_us is not None
        self._spool, self._stop = spool, stop
        self._clock = Clock(spool.folder)
        self._sender = Sender(link, options.camera, spool, self._clock)
        self._originals, self._pacing = Originals(spool, self._clock, self._sender), Pacing()
        self._idle_s = 0.1 if source.live or options.realtime else 0.01
        self._pause_s = 0.02
        self.totals = Totals()
        self._encoder: Encoder | None = None
        self._sequence = 0
        self._warnings: tuple[str, ...] = ()
        self._losses: tuple[Loss, ...] = ()
        self._trouble: str | None = None
        self._trouble_until_s = 0.0
        self._settings = RemoteSettings(spool.folder, source, options)
        self._responder = Responder(
            {**self._originals.handlers, SETTINGS: self._settings.handle, BURST: self._burst}
        )
        for chunk in self._originals.held.recover(options.quality):
            self._store(chunk)
        self._originals.held.update(())
        buffer = Buffer(lambda: self._sender.may_split)
        self._reader = SourceReader(source, options, self._clock, stop, self._settings, buffer)

    @property
    def summary(self) -> str:
        """The state of things, in a line that seldom changes."""
        connection = "connected" if self._sender.is_connected else "waiting for the server"
        return self._problem or self._sender.complaint or f"Recording; {connection}"

    def run(self, on_progress: Callable[[], None] = lambda: None) -> None:
        """Capture until the source has ended and all is acknowledged, or until stopped. Raises EvreelError.

        `on_progress` is called often, for as long as neither this loop nor a live source hangs.
        """
        with closing(self._reader):
            pulse = 0
            while not self._reader.exhausted or (not self._stop.is_set() and self._has_last_work()):
                self.step()
                if self._sender.denial and self._ends_by_itself:
                    raise EvreelError(self._sender.denial)
                if self._reader.pulse > pulse or not self._live or self._reader.exhausted:
                    pulse = self._reader.pulse
                    on_progress()
            deadline_s = time.monotonic() + GRACE_S
            while self._spool.count and time.monotonic() < deadline_s:
                self.step()
        self._sender.sign_off()
        self._report()

    def step(self) -> None:
        self._sender.meter.limit = self._settings.options.max_uplink
        if self._live:
            self._tend_clock()
        has_room = self._live or not self._spool.shortfall(1) or self._stop.is_set()
        if piece := self._reader.take() if has_room else None:
            for chunk in self._pack(piece):
                self._store(chunk)
                if self._pacing.is_due(chunk):
                    self._sender.release()
                else:
                    self._sender.hold()
            self._originals.held.update(self._encoder.held if self._encoder else ())
            # In a storm chunks come far more often, and a long pause would overflow the buffer.
            self._pause_s = min(
                max(piece.batch.period.duration_us / SECOND / 2, _LEAST_PAUSE_S), self._idle_s
            )
        if not has_room or self._reader.exhausted:
            self._sender.release()
        rate = self._reader.monitor.events_per_second if self._reader.live_run_id else 0
        self._responder.step(self._sender.requests)
        status = CaptureStatus(
            self._reader.live_run_id,
            self._problem,
            self._warnings,
            rate,
            self._responder.answers,
            self._quality,
            lambda: self._originals.ring.period,
            self._settings.report,
            previews=bool(self._reader.live_run_id and self._reader.previewer.sensor),
        )
        previewer = self._reader.previewer
        pause_s = _LEAST_PAUSE_S if previewer.is_wanted else self._pause_s
        self._sender.step(status, wait_s=0 if piece else pause_s)
        previewer.is_wanted = self._sender.is_watched
        if previewer.is_wanted and not piece:
            self._sender.send_preview(partial(previewer.make, is_thrifty=self._quality is not None))

    def _has_last_work(self) -> bool:
        """Ask the server once more when all seems done, since what it was sent may have led to a request."""
        if not self._has_work:
            self._sender.sign_off()
        return self._has_work

    @property
    def _has_work(self) -> bool:
        """Whether there is more to send, or to do with the ring, which nobody can reach once capture ends."""
        kinds = {request.kind for request in self._sender.requests}
        return bool(self._spool.count or kinds & self._originals.handlers.keys())

    @property
    def _quality(self) -> int | None:
        """Thrift's, if it is in use, as it is for a metered device that has yet to record anything."""
        if self._encoder:
            return self._encoder.quality if self._encoder.is_thrifty else None
        options = self._settings.options
        return options.quality if options.may_be_thrifty else None

    @property
    def _problem(self) -> str | None:
        return self._reader.problem or (self._trouble if time.monotonic() < self._trouble_until_s else None)

    def _burst(self, request: DeviceRequest) -> Answer:
        self._source.ask_for_burst()
        return Answer(request.id)

    def _tend_clock(self) -> None:
        if len(self._clock.offsets) > 1 and not (self._spool.count or self._spool.refused_count):
            self._clock.forget_earlier_boots(but=self._originals.ring.clock_ids)
        self._clock.keep()

    def _report(self) -> None:
        if self._spool.count:
            log.info(
                "Left %s in %s for the next start", quantity(self._spool.count, "chunk"), self._spool.folder
            )
        if self._sender.refusal_count:
            unkept = self._spool.unkept_count
            refused = quantity(self._sender.refusal_count, "chunk")
            but = f", but for {unkept:,} deleted for want of room" * bool(unkept)
            raise EvreelError(
                f"The server refused {refused}: {self._sender.last_refusal}. "
                f"What it refused is kept in {self._spool.refused_folder}{but}."
            )
        if not self._live and (self._spool.count or not self._reader.complete):
            raise EvreelError("Stopped before the server had the whole file. Send it again to finish.")

    def _pack(self, piece: Piece) -> list[Chunk]:
        """Return the chunks that are finished once this piece is packed. Thrift's video lags by a few."""
        options = self._settings.options
        held: list[Chunk] = []
        if self._encoder is None or piece.run.id != self._encoder.run.id:
            self._encoder, self._sequence = Encoder(piece.run, options), 0
            log.info("Recording %s (%s) as %s", piece.run.model, piece.run.sensor, piece.run.camera)
        elif options != self._encoder.options:
            held, self._encoder = self._encoder.finish(), Encoder(piece.run, options)
        limit = options.max_uplink
        if self._live and limit and limit.is_budget:
            self._encoder.spare_s = self._sender.meter.spare_s - self._spool.size_bytes / limit.bytes_per_s
        is_burst = self._source.is_in_burst(piece.batch.period)
        packed_events = piece.packed_events.result() if piece.packed_events else None
        encoded = self._encoder.pack(
            self._sequence,
            piece.batch,
            piece.invalid_count,
            piece.losses,
            piece.end,
            is_burst=is_burst,
            may_split=self._sender.may_split,
            packed_events=packed_events,
        )
        # A chunk whose write fails may be on the disk all the same, so its number is not used again.
        self._sequence += 1
        self._originals.keep(encoded.original)
        if self._live:
            seen = self._source.warnings + self._reader.monitor.warnings
            self._warn(seen + (OVER_THE_CAP,) * self._encoder.is_far_behind)
        self.totals.events += packed_events[0] if packed_events else len(piece.batch.events)
        for chunk in (chunks := held + encoded.chunks):
            self.totals.keyframes += len(chunk.keyframes)
            self.totals.thrifty_chunks += chunk.thrift is not None
            self.totals.invalid_events += chunk.invalid_count
            self.totals.dropped_events += chunk.dropped_count
        return chunks

    def _warn(self, warnings: tuple[str, ...]) -> None:
        for warning in warnings:
            if warning not in self._warnings:
                log.warning("%s", warning)
        self._warnings = warnings

    def _store(self, chunk: Chunk) -> None:
        message = seal(chunk)
        if self._live:
            self._make_room(len(message))
        if self._losses:
            message = seal(replace(chunk, losses=merge_losses(self._losses + chunk.losses)))
        try:
            self._spool.add(message)
        except OSError as error:
            if not self._live:
                raise EvreelError(f"Cannot write in {self._spool.folder}: {error.strerror}.") from error
            self._lose(chunk, f"{SPOOL_FAILED}: {error.strerror}")
            if self._encoder:
                self._encoder.forget_keyframes()
        else:
            self._losses = ()
            self.totals.chunks += 1
            self.totals.size_bytes += len(message)

    def _make_room(self, size_bytes: int) -> None:
        """Evict the oldest chunks until one more of this size is allowed."""
        shortfall = self._spool.shortfall(size_bytes)
        while shortfall > 0 and (oldest := self._spool.first()):
            number, message = oldest
            with suppress(MalformedError):
                self._lose(parse_chunk(message), SPOOL_FULL)
            self._spool.remove(number)
            shortfall -= len(message)

    def _lose(self, chunk: Chunk, reason: str) -> None:
        """The next chunk reports this one's loss, and the losses that this one was to report."""
        self.totals.dropped_events += chunk.event_count
        if reason != self._trouble or time.monotonic() > self._trouble_until_s:
            log.warning("Dropping footage in %s: %s", self._spool.folder, reason)
        self._trouble, self._trouble_until_s = reason, time.monotonic() + _TROUBLE_S
        shift_us = self._clock.shift_from(chunk.run.clock_id)
        lost = (*chunk.losses, Loss(chunk.period, reason, chunk.event_count))
        self._losses = merge_losses([*self._losses, *(_shifted(loss, shift_us) for loss in lost)])


def _shifted(loss: Loss, shift_us: int) -> Loss:
    start_us, end_us = (max(0, t_us + shift_us) for t_us in (loss.period.start_us, loss.period.end_us))
    return replace(loss, period=TimeRange(start_us, end_us))
