"""Reads a source on a thread of its own, so that neither the disk nor the network can hold a camera up."""

import hashlib
import logging
import random
import secrets
import threading
from collections.abc import Iterator
from itertools import count

from evreel.capture.buffer import OVERLOADED, Buffer, Piece
from evreel.capture.chunker import Chunker
from evreel.capture.clock_slew import ClockSlew
from evreel.capture.encoder import CaptureOptions
from evreel.capture.previewer import Previewer
from evreel.capture.remote_settings import RemoteSettings
from evreel.capture.sources.source import STALLED, Pacer, Source
from evreel.capture.warnings import WarningMonitor
from evreel.core.errors import EvreelError
from evreel.core.recording import Batch
from evreel.core.time import TimeRange
from evreel.transport.chunk import Loss, Run
from evreel.transport.clock import Clock
from evreel.transport.envelope import as_text

log = logging.getLogger(__name__)

MAX_REOPEN_WAIT_S = 10.0
CLOCK_STEPPED = "the clock stepped"
FRAMES_CHANGED = "the second camera appeared, or changed its size"


class SourceReader:
    """Gives pieces. When they are not taken in time a file waits, and a live source drops and counts."""

    def __init__(
        self,
        source: Source,
        options: CaptureOptions,
        clock: Clock,
        stop: threading.Event,
        settings: RemoteSettings,
        buffer: Buffer,
    ) -> None:
        self._source, self._options, self._clock, self._stop = source, options, clock, stop
        self._settings, self._buffer = settings, buffer
        self.monitor = WarningMonitor()
        self.previewer = source.previewer = Previewer(clock.server_us)
        self.live_run_id: str | None = None
        self.complete = False
        """Whether the source was read to its end."""
        self.pulse = 0
        """Grows for as long as the source gives batches or errors, and stands still if it hangs."""
        self._failure: str | None = None
        self._invalid_reported = 0
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._read, name="reader", daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str | None:
        return self._failure or (OVERLOADED if self._buffer.is_overloaded else None)

    @property
    def exhausted(self) -> bool:
        return not (self._thread.is_alive() or len(self._buffer) or self._error)

    def take(self) -> Piece | None:
        """The next piece, if there is one yet. After the last, raises whatever ended the reading."""
        if self._error and not len(self._buffer):
            raise self._error
        return self._buffer.take()

    def close(self) -> None:
        self._stop.set()
        self._thread.join(timeout=5)

    def _read(self) -> None:
        try:
            self._play_until_done()
        except BaseException as error:
            self._error = error

    def _play_until_done(self) -> None:
        wait_s = 0.0
        while not self._stop.is_set():
            try:
                self._play()
                return
            except EvreelError as error:
                if not self._source.live:
                    raise
                wait_s = min(2 * wait_s, MAX_REOPEN_WAIT_S) if self._failure else 0.5
                if str(error) != self._failure:
                    log.warning("%s Opening it again as soon as it can be.", error)
                self.live_run_id, self._failure = None, str(error)
            self.pulse += 1
            self._stop.wait(wait_s * random.uniform(0.5, 1))

    def _batches(self) -> Iterator[Batch]:
        slew = ClockSlew()
        self._source.open()
        self._adjust_source(has_just_opened=True)
        for batch in self._source.play(self._stop):
            self.pulse += 1
            self._adjust_source()
            lead_us = self._source.lead_us
            yield batch if lead_us is None else slew.steer(batch, self._clock.lead_us - lead_us)

    def _adjust_source(self, *, has_just_opened: bool = False) -> None:
        self._settings.apply(has_just_opened=has_just_opened)
        self._source.ask_for_video(self._settings.wants_video and self._buffer.takes_extras)

    def _play(self) -> None:
        """Record one playing: a run, and another after each step of the clock."""
        content = self._source.fingerprint() or secrets.token_hex()
        batches, self._invalid_reported = self._batches(), 0
        first = next(batches, None)
        for number in count():
            if first is None:
                return
            first = self._record_run(self._describe_run(f"{content} {number}"), first, batches)

    def _record_run(self, run: Run, batch: Batch, rest: Iterator[Batch]) -> Batch | None:
        """Returns the batch that starts the next run, if the clock has stepped or the frames have changed."""
        live, pacer = self._source.live, Pacer(self._stop)
        self.live_run_id, self._failure = run.id if live else None, None
        chunker = Chunker(run.keyframe_size, run.bin_us, batch.period.start_us)
        self.previewer.sensor = run.sensor if live else None
        try:
            while True:
                if live and not self._source.holds_back:
                    end_us = batch.period.end_us + self._clock.current.offset_us
                    self.previewer.add(batch.events, batch.keyframes, end_us)
                for cut in chunker.add(batch, is_urgent=live and not self._settings.options.may_be_thrifty):
                    if self._options.realtime and not live:
                        pacer.wait_out(cut.period)
                    # A short chunk would clash with the whole one when the file is sent again.
                    if self._stop.is_set() and not live:
                        return None
                    self._put(run, cut)
                if (following := next(rest, None)) is None:
                    break
                if self._source.frame_camera != run.frame_camera:
                    self._put(run, chunker.finish(), FRAMES_CHANGED)
                    return following
                step_us = following.period.start_us - batch.period.end_us
                if step_us and step_us == self._source.stalled_us:
                    lost = TimeRange(batch.period.end_us, following.period.start_us)
                    self._buffer.note_loss(Loss(lost, STALLED, 0))
                elif step_us:
                    what = "The clock stepped" if live else "The recording skips"
                    log.warning("%s by %+.1f s, so a new run starts", what, step_us / 1e6)
                    self._put(run, chunker.finish(), CLOCK_STEPPED)
                    return following
                batch = following
        except EvreelError as error:
            if live:
                self._put(run, chunker.finish(), as_text(str(error)))
            raise
        self._put(run, chunker.finish(), "capture was stopped" if live else "the recording ended")
        self.complete = not (live and self._stop.is_set())
        return None

    def _describe_run(self, content: str) -> Run:
        source, options = self._source, self._options
        digest = hashlib.sha256(f"{content} {options.fingerprint}".encode())
        return Run(
            options.camera,
            digest.hexdigest()[:32],
            as_text(source.model),
            source.sensor,
            source.has_frames,
            "live" if source.live else "recorded",
            options.bin_us,
            self._clock.current.id if source.live else "",
            frame_camera=source.frame_camera,
        )

    def _put(self, run: Run, batch: Batch, end: str | None = None) -> None:
        invalid_count = self._source.invalid_count
        piece = Piece(run, batch, invalid_count - self._invalid_reported, end=end)
        self._invalid_reported = invalid_count
        if not self._source.live:
            self._buffer.put(piece, self._stop)
            return
        self.monitor.add(batch.without_extras())
        was_dropping = self._buffer.is_dropping
        self._buffer.offer(piece, keeps_events=self._settings.options.may_be_thrifty)
        if was_dropping and not self._buffer.is_dropping:
            self._source.ask_for_keyframe()
