"""The server's end of the wire: checks what arrives, stores it, and only then acknowledges it.

It decodes no event. That is left to the examiners, which read the chunks back from the disk.
"""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from evreel.core.errors import EvreelError
from evreel.core.time import now_us
from evreel.server.ingest.keys import Keyring
from evreel.server.ingest.listener import Caller, Listener
from evreel.server.ingest.live import Live
from evreel.server.ingest.rivals import Rivals
from evreel.store import device_requests, device_settings
from evreel.store.files.log import Record
from evreel.store.files.renamed import present_names
from evreel.store.files.space import room_bytes
from evreel.store.writer import Arrival, Store
from evreel.transport.bundle import Bundle
from evreel.transport.chunk import MAX_EVENTS, Chunk, parse_chunk
from evreel.transport.envelope import VERSION, MalformedError, as_text, require
from evreel.transport.greeting import MAX_WARNINGS, Hello, Welcome
from evreel.transport.keyframes import check_pictures
from evreel.transport.preview import Preview
from evreel.transport.protocol import Ack, Nudge, Refusal, parse_request
from evreel.transport.requests import DeviceRequest

logger = logging.getLogger(__name__)

# A group shares its syncs. These bound its memory, and how long its first chunk waits.
_GROUP_BYTES = 32 * 2**20
_GROUP_S = 0.2

_MAX_CONNECTIONS = 1024
_WARN_EVERY_S = 1.0
_NUDGE_EVERY_S = 1.0
_LOG_NOTICE_EVERY_S = 600

_RIVAL = (
    "Two devices are recording under this name. Both runs are stored, and only the first is shown."
    " Give each device a name of its own."
)
_ERASED = "Some of what this camera sent lies in time that was erased, and was not stored."
_BAD = "Some of what this camera sent cannot be decoded, and was set aside. Its gaps say why."


class Ingest:
    """Listens at `endpoint`, which has a real port where `listen` asked for any. Raises EvreelError."""

    def __init__(
        self,
        store: Store,
        listen: str,
        on_stored: Callable[[], None] = lambda: None,
        on_watched: Callable[[], None] = lambda: None,
    ) -> None:
        self._store, self._on_stored = store, on_stored
        self._hellos: dict[bytes, Hello] = {}
        self._sleepers: dict[str, tuple[Caller, tuple[DeviceRequest, ...]]] = {}
        self._rivals = Rivals()
        self.live = Live(on_watched)
        self._logged_s: dict[tuple[str, str], float] = {}
        self._next_warning_s = self._next_nudge_s = 0.0
        self._listener = Listener(listen, Keyring(store.folder.root))
        self.endpoint = self._listener.endpoint

    def close(self) -> None:
        self._listener.close()

    def step(self, timeout_ms: int, pipes: Sequence[int] = ()) -> None:
        """Answer what arrives before the time is up or a pipe stirs. A failing disk raises, unanswered."""
        if self._listener.poll(timeout_ms, pipes) and (group := self._receive_group()):
            outcomes = iter(self._store.add([arrival for _, arrivals in group for arrival in arrivals]))
            self._on_stored()
            for caller, arrivals in group:
                if refusals := [each for each in islice(outcomes, len(arrivals)) if each is not None]:
                    self._refuse(caller, refusals[0])
                else:
                    self._listener.reply(caller, Ack())
        self._nudge()
        for caller, watched in self.live.reminders():
            self._listener.reply(caller, watched)

    def _receive_group(self) -> list[tuple[Caller, list[Arrival]]]:
        group: list[tuple[Caller, list[Arrival]]] = []
        size, deadline_s = 0, time.monotonic() + _GROUP_S
        most = min(_GROUP_BYTES, max(1, room_bytes(self._store.folder) // 4))
        while size < most and time.monotonic() < deadline_s and self._listener.poll(0):
            caller = None
            try:
                if received := self._listener.receive():
                    caller, message = received
                    if arrivals := self._read(caller, message):
                        group.append((caller, arrivals))
                        size += sum(arrival.record.size for arrival in arrivals)
            except MalformedError as error:
                self._refuse(caller, str(error))
        return group

    def _read(self, caller: Caller, message: bytes) -> list[Arrival]:
        """Return the message's chunks, if they can be stored now. Raises MalformedError."""
        request = parse_request(message)
        if isinstance(request, Preview):
            self._listener.reply(caller, self.live.take(caller, request))
            return []
        if isinstance(request, Hello):
            self._greet(caller, replace(request, camera=self._filed_name(caller, request.camera)))
            return []
        messages = request.messages() if isinstance(request, Bundle) else [message]
        chunks = list(map(parse_chunk, messages)) if isinstance(request, Bundle) else [request]
        require(sum(chunk.event_count for chunk in chunks) <= MAX_EVENTS, "the bundle holds too many events")
        for place, chunk in enumerate(chunks):
            check_pictures(chunk)
            if (name := self._filed_name(caller, chunk.run.camera, is_backlog=True)) != chunk.run.camera:
                chunks[place] = replace(chunk, run=replace(chunk.run, camera=name))
        if any(chunk.run.camera in self._store.held_back for chunk in chunks):
            return []
        if caller.route not in self._hellos and any(chunk.run.clock_id for chunk in chunks):
            return []  # It has overtaken the Hello of a new connection, and will be sent again.
        return [self._place(caller, *pair) for pair in zip(chunks, messages, strict=True)]

    def _filed_name(self, caller: Caller, claimed: str, *, is_backlog: bool = False) -> str:
        """Return the camera under which to file a message: with a key, its own. Raises MalformedError."""
        folder = self._store.folder
        if claimed == caller.camera:
            return claimed
        present = present_names(folder).get(claimed, claimed)
        # A device that was enrolled anew under another name may still have chunks from before.
        is_own = is_backlog and caller.route in self._hellos and present not in folder.enrolled().values()
        require(
            caller.camera in (None, present) or is_own,
            f"this key is for {caller.camera!r}, not for {claimed!r}.",
        )
        return caller.camera or present

    def _notices(self, caller: Caller, hello: Hello) -> tuple[str, ...]:
        """Return what a device should tell its user."""
        notices = [_RIVAL] * self._rivals.has_rival(caller.route, hello)
        for cameras, notice in (self._store.sent_erased, _ERASED), (self._store.sent_bad, _BAD):
            notices += [notice] * (hello.camera in cameras)
            cameras.discard(hello.camera)
        for notice in notices:
            if time.monotonic() >= self._logged_s.get((hello.camera, notice), 0):
                self._logged_s[hello.camera, notice] = time.monotonic() + _LOG_NOTICE_EVERY_S
                logger.warning("Camera %r: %s", hello.camera, notice)
        return tuple(notices)

    def _greet(self, caller: Caller, hello: Hello) -> None:
        notices = self._notices(caller, hello)
        requests = self._exchange(hello.camera, hello)
        self._listener.reply(
            caller, Welcome(hello.edge_us, now_us(), requests, notices=notices, reads=VERSION)
        )
        self.live.greet(caller, hello)
        self._sleepers.pop(hello.camera, None)
        if hello.next_us:
            self._sleepers[hello.camera] = caller, requests
        self._store.note_contact(replace(hello, warnings=(*notices, *hello.warnings)[:MAX_WARNINGS]))
        if self._hellos.pop(caller.route, None) is None:
            logger.info("Camera %r is connected", hello.camera)
        self._hellos[caller.route] = hello
        if len(self._hellos) > _MAX_CONNECTIONS:
            del self._hellos[next(iter(self._hellos))]

    def _nudge(self) -> None:
        """Wake each device that greets seldom, once, if a request has come since its last greeting."""
        if time.monotonic() >= self._next_nudge_s:
            self._next_nudge_s = time.monotonic() + _NUDGE_EVERY_S
            for camera, (caller, known) in list(self._sleepers.items()):
                if any(request not in known for request in self._exchange(camera)):
                    self._listener.reply(caller, Nudge())
                    del self._sleepers[camera]

    def _exchange(self, camera: str, hello: Hello | None = None) -> tuple[DeviceRequest, ...]:
        """Keep a device's answers, and return its open requests. A failing disk leaves it welcome."""
        try:
            if hello:
                device_settings.remind(self._store.folder, hello)
            return device_requests.exchange(self._store.folder, camera, hello.answers if hello else ())
        except (OSError, EvreelError) as error:
            self._warn(f"Cannot keep the requests to {camera!r}: {error}")
            return ()

    def _place(self, caller: Caller, chunk: Chunk, message: bytes) -> Arrival:
        """Put a chunk on the server's clock, by what its edge has said on this connection."""
        run, hello = chunk.run, self._hellos.get(caller.route)
        clocks = hello.clocks if hello and run.clock == "live" else ()
        clock = next((clock for clock in clocks if clock.id == run.clock_id), None)
        record, offset_us = Record(self._store.clock.now_us(), message), clock.offset_us if clock else 0
        return Arrival(chunk, record, offset_us, run.clock == "live" and not (clock and clock.measured))

    def _refuse(self, caller: Caller | None, reason: str) -> None:
        self._store.count_refusals(1)
        self._warn(f"Refused a message: {as_text(reason)}")
        if caller:
            self._listener.reply(caller, Refusal(as_text(reason)))

    def _warn(self, text: str) -> None:
        if time.monotonic() >= self._next_warning_s:
            self._next_warning_s = time.monotonic() + _WARN_EVERY_S
            logger.warning("%s", text)
