"""Sends the spool to the server, a bounded window at a time, and deletes what is acknowledged."""

import logging
import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from evreel.core.time import SECOND, TimeRange
from evreel.transport.bundle import MAX_BUNDLED, MAX_BUNDLED_BYTES, Bundle
from evreel.transport.chunk import SPLIT_VERSION
from evreel.transport.clock import Clock
from evreel.transport.envelope import MalformedError, as_text, seal
from evreel.transport.greeting import Hello, SettingsReport, Welcome
from evreel.transport.link import Link, LinkEvent
from evreel.transport.preview import Preview, Watched
from evreel.transport.preview_window import PreviewWindow
from evreel.transport.protocol import Ack, Denial, Nudge, Refusal, Reply, parse_reply
from evreel.transport.requests import Answer, DeviceRequest
from evreel.transport.spool import Spool
from evreel.transport.uplink import UplinkMeter

log = logging.getLogger(__name__)

WINDOW_CHUNKS = 32
WINDOW_BYTES = 8 * 2**20
HELLO_EVERY_S = 2.0
SELDOM_S = 65.0
"""Between greetings, under thrift. It is a little longer than quiet chunks wait, so the two go together."""
PATIENCE_S = 5.0
"""How long the server may sit on a chunk before the window is sent again. This doubles each time."""
MAX_PATIENCE_S = 20.0
SILENCE_S = 15.0
"""A server that has said nothing for this long, after a chunk's time on the way, is behind a dead link."""
SLOWEST_BYTES_PER_S = 8_000

_SIGN_OFF_S = 0.5
_NO_NUMBER = 2**63
_HELLO_TICKET = b"hello"
_PREVIEW_TICKET = b"preview"
_ENROLL = "Run `evreel enroll` on the server, and give capture that file with --config."


@dataclass(frozen=True, slots=True)
class CaptureStatus:
    """What the server is told of the capture."""

    run_id: str | None = None
    problem: str | None = None
    warnings: tuple[str, ...] = ()
    events_per_second: int = 0
    answers: tuple[Answer, ...] = ()
    quality: int | None = None
    """Thrift's, while it is in use. The sender then greets seldom, and bundles its chunks."""
    ring: Callable[[], TimeRange | None] = lambda: None
    settings: SettingsReport | None = None
    previews: bool = False

    @property
    def news(self) -> object:
        """What the server should hear of as soon as it changes."""
        is_thrifty = self.quality is not None
        return (
            self.run_id,
            self.problem,
            self.warnings,
            self.answers,
            is_thrifty,
            self.settings,
            self.previews,
        )


@dataclass(frozen=True, slots=True)
class _Sent:
    size_bytes: int
    at_us: int


class Sender:
    """Call `step` in a loop. Chunks flow only once the server has been told the clock's offset."""

    def __init__(self, link: Link, camera: str, spool: Spool, clock: Clock) -> None:
        self.meter = UplinkMeter(spool.folder, clock.server_us)
        self._link, self._camera, self._spool, self._clock = link, camera, spool, clock
        self.refusal_count = 0
        self.last_refusal = ""
        self.denial: str | None = None
        """Why the server does not admit this camera, if it has said so."""
        self.complaint: str | None = None
        self.requests: tuple[DeviceRequest, ...] = ()
        """What the server is still asking for."""
        self.may_split = False
        """Whether the server last said that it reads split events."""
        self._told = CaptureStatus()
        self._greeted_us = self._answered_us = 0
        self._notices: tuple[str, ...] = ()
        self._held_from = _NO_NUMBER
        self._singly_before = 0
        self._start_over()

    @property
    def is_connected(self) -> bool:
        return self._welcomed

    @property
    def is_watched(self) -> bool:
        return self._previews.is_watched

    def send_preview(self, make: Callable[[int | None], Preview | None]) -> None:
        """Send what `make` gives for the keyframe that the server has, unless chunks need the link."""
        window = self._previews
        if (
            self._welcomed
            and len(self._in_flight) <= 1
            and window.is_open
            and (preview := make(window.keyframe_us))
        ):
            message = seal(preview)
            if window.admits(len(message)) and self._send(_PREVIEW_TICKET, message):
                window.note_sent(preview.keyframe_us)

    def hold(self) -> None:
        """Keep the spool's newest chunk back, with any that follow, until `release` or the next greeting."""
        self._held_from = min(self._held_from, self._spool.next_number - 1)

    def release(self) -> None:
        self._held_from = _NO_NUMBER
        if self._clock.steady_us() - self._greeted_us > SELDOM_S / 2 * SECOND:
            self._hello_due_s = 0.0  # The modem is about to be awake anyway.

    def step(self, status: CaptureStatus, wait_s: float) -> None:
        """Send what may be sent, then take the replies that come within `wait_s`."""
        for link_event in self._link.link_events():
            self._explain(link_event)
            self._start_over()
        if status.news != self._told.news:
            self._hello_due_s = 0.0
        self._told = status
        self._check_for_silence()
        if self._greet(status) and self._welcomed:
            self._fill_window()
        for ticket, message in self._link.replies(wait_s):
            self._heard_s = time.monotonic()
            try:
                self._take(ticket, parse_reply(message))
            except MalformedError as error:
                self._complain(f"Cannot understand the server at {self._link.address}: {error}")

    def sign_off(self) -> None:
        """Tell the server, if it answers soon, what is left in the spool and that nothing is recording."""
        self._hello_due_s, deadline_s = 0.0, time.monotonic() + _SIGN_OFF_S
        started_us, told = self._clock.steady_us(), self._told
        while self._welcomed and self._answered_us < started_us and time.monotonic() < deadline_s:
            self.step(
                CaptureStatus(answers=told.answers, ring=told.ring, settings=told.settings), _SIGN_OFF_S / 10
            )
        self.meter.save()

    def _explain(self, link_event: LinkEvent) -> None:
        if link_event is LinkEvent.UNKNOWN_KEY:
            self._deny(f"its key is unknown there, or revoked. {_ENROLL}")
        elif link_event is LinkEvent.MISMATCH:
            has_keys = self._link.has_keys
            self._deny(f"{'it has a key, and the server none' if has_keys else 'it has no key'}. {_ENROLL}")
        elif link_event is LinkEvent.HUNG_UP and not self.denial:
            self._complain(
                f"{self._link.address} hangs up before it answers. Either no server is behind that address,"
                f" or this camera was not enrolled with it. Chunks wait in {self._spool.folder}"
            )

    def _start_over(self) -> None:
        self._welcomed, self._hello_due_s, self._started_s = False, 0.0, time.monotonic()
        self._heard_s, self._previews = self._started_s, PreviewWindow(self.meter)
        self._rewind(PATIENCE_S)

    def _rewind(self, patience_s: float) -> None:
        self._in_flight: dict[int, _Sent] = {}
        self._cursor, self._patience_s = 0, patience_s
        self._overtaken_s: float | None = None

    def _check_for_silence(self) -> None:
        now_s, address = time.monotonic(), self._link.address
        if not self._welcomed and not self.complaint and now_s - self._started_s > PATIENCE_S:
            self._complain(f"No answer from {address}; chunks wait in {self._spool.folder}")
        if self._welcomed and not self._in_flight and self._answered_us >= self._greeted_us:
            self._heard_s = now_s  # It has been asked nothing.
        largest_bytes = max((sent.size_bytes for sent in self._in_flight.values()), default=0)
        if now_s - self._heard_s > SILENCE_S + largest_bytes / SLOWEST_BYTES_PER_S:
            self._link.give_up()
        if self._overtaken_s is not None and now_s - self._overtaken_s > self._patience_s:
            self._complain(f"The server at {address} is not acknowledging; sending again")
            self._rewind(min(2 * self._patience_s, MAX_PATIENCE_S))

    def _greet(self, status: CaptureStatus) -> bool:
        """Greet the server if that is due.

        Returns whether the server is up to date, which it must be to place a live run on its clock.
        """
        now_us, oldest = self._clock.steady_us(), next(iter(self._in_flight.values()), None)
        # However seldom it greets, only a greeting can show that a chunk's reply is overdue.
        is_overdue = oldest and now_us - max(oldest.at_us, self._greeted_us) > HELLO_EVERY_S * SECOND
        if time.monotonic() < self._hello_due_s and not is_overdue:
            return True
        is_seldom = status.quality is not None
        hello = Hello(
            camera=self._camera,
            edge_us=now_us,
            backlog_chunks=self._spool.count,
            backlog_bytes=self._spool.size_bytes,
            refused_chunks=self._spool.refused_count,
            problem=status.problem and as_text(status.problem),
            warnings=status.warnings,
            events_per_second=status.events_per_second,
            run_id=status.run_id,
            offset_us=self._clock.wall_offset_us if self._clock.current.measured else None,
            clocks=self._clock.offsets,
            answers=status.answers,
            next_us=round(SELDOM_S * SECOND) if is_seldom else 0,
            quality=status.quality,
            ring=status.ring(),
            uplink=self.meter.report(),
            settings=status.settings,
            previews=status.previews,
        )
        if sent := self._send(_HELLO_TICKET, seal(hello)):
            wait_s = SELDOM_S if is_seldom and self._welcomed else HELLO_EVERY_S
            self._greeted_us, self._hello_due_s = now_us, time.monotonic() + wait_s
            self._held_from = _NO_NUMBER
        return sent

    def _fill_window(self) -> None:
        size_bytes = sum(sent.size_bytes for sent in self._in_flight.values())
        while (
            len(self._in_flight) < WINDOW_CHUNKS
            and size_bytes < WINDOW_BYTES
            and self._cursor < self._held_from
        ):
            if self.meter.spare_s < 0 or not (messages := self._next_messages()):
                return
            first, last = min(messages), max(messages)
            ticket, message = b"%d" % first, messages[first]
            if last > first:
                ticket, message = b"%d-%d" % (first, last), seal(Bundle.of(list(messages.values())))
            if not self._send(ticket, message):
                return
            self._in_flight[first] = _Sent(len(message), self._clock.steady_us())
            self._cursor, size_bytes = last + 1, size_bytes + len(message)

    def _next_messages(self) -> dict[int, bytes]:
        """Return the next chunk by its number or, under thrift, as many as fit in a bundle."""
        is_bundling = self._told.quality is not None and self._cursor >= self._singly_before
        messages: dict[int, bytes] = {}
        cursor, size_bytes = self._cursor, 0
        while len(messages) < (MAX_BUNDLED if is_bundling else 1) and (entry := self._spool.first(cursor)):
            number, message = entry
            size_bytes += len(message)
            if number >= self._held_from or (messages and size_bytes > MAX_BUNDLED_BYTES):
                break
            messages[number], cursor = message, number + 1
        return messages

    def _send(self, ticket: bytes, message: bytes) -> bool:
        if sent := self._link.send(ticket, message):
            self.meter.charge(len(message))
        return sent

    def _take(self, ticket: bytes, reply: Reply) -> None:
        if ticket == _PREVIEW_TICKET:
            self._previews.note_answered()
        match reply:
            case Watched():
                self._previews.note_watched(reply)
            case Refusal() if ticket == _PREVIEW_TICKET:
                pass
            case Welcome():
                self._welcome(reply)
            case Nudge():
                self._hello_due_s = 0.0
            case Ack() | Refusal() if numbers := re.fullmatch(rb"(\d+)(?:-(\d+))?", ticket):
                self._settle(int(numbers[1]), int(numbers[2] or numbers[1]), reply)
            case Denial() | Refusal():
                self._deny(as_text(reply.reason))
                self._welcomed = False
                self._rewind(PATIENCE_S)

    def _welcome(self, welcome: Welcome) -> None:
        self._clock.observe(welcome.edge_us, welcome.server_us)
        self._answered_us, self.requests = welcome.edge_us, welcome.requests
        self.may_split = welcome.reads >= SPLIT_VERSION
        for notice in set(welcome.notices) - set(self._notices):
            log.warning("The server says: %s", notice)
        self._notices = welcome.notices
        if not self._welcomed:
            self._welcomed, self._hello_due_s = self._clock.current.measured, 0.0
            if self._welcomed:
                log.info("Connected to %s", self._link.address)
                self.complaint = self.denial = None
        # Only an answer to a later message shows that a chunk has arrived. Before that the link may just
        # be slow, and sending the window again would make it slower.
        oldest = next(iter(self._in_flight.values()), None)
        if oldest and oldest.at_us < welcome.edge_us and self._overtaken_s is None:
            self._overtaken_s = time.monotonic()

    def _settle(self, first: int, last: int, reply: Ack | Refusal) -> None:
        if first == next(iter(self._in_flight), None):
            self._patience_s, self._overtaken_s = PATIENCE_S, None
        self._in_flight.pop(first, None)
        if isinstance(reply, Ack):
            for number in range(first, min(last + 1, self._spool.next_number)):
                self._spool.remove(number)
            self.complaint = None
        elif last > first:  # One by one, only the chunk at fault is refused.
            self._singly_before = max(self._singly_before, last + 1)
            self._rewind(self._patience_s)
        elif path := self._spool.set_aside(first):
            self.refusal_count, self.last_refusal = self.refusal_count + 1, as_text(reply.reason)
            log.warning("The server refused %s: %s", path, self.last_refusal)

    def _deny(self, reason: str) -> None:
        self.denial = f"The server at {self._link.address} does not admit {self._camera!r}: {reason}"
        self._complain(self.denial)

    def _complain(self, complaint: str) -> None:
        if complaint != self.complaint:
            log.warning("%s", complaint)
        self.complaint = complaint
