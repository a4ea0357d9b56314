"""The one writer of a data folder."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from evreel.core.ranges import shifted
from evreel.core.time import SECOND, now_us
from evreel.store import catalog, copies
from evreel.store.archive import Archive
from evreel.store.catalog import Arrival as Arrival
from evreel.store.edits.erase import CutVideo, carry_out, tell_device
from evreel.store.files import log, trash
from evreel.store.files.clock import ArrivalClock
from evreel.store.files.durable import sync, write_file
from evreel.store.files.erased import erased_time, erasures
from evreel.store.files.folder import FORMAT, Folder
from evreel.store.files.lock import locked
from evreel.store.files.log import Record
from evreel.store.files.rigs import note_second_camera
from evreel.store.files.runs import RUN_FILE, RunFacts
from evreel.store.files.space import require_room
from evreel.store.index.connection import add_to_counter, next_stamp, open_index, transaction
from evreel.store.index.reading import index_error
from evreel.store.jobs import deleted
from evreel.store.model import StoredRun
from evreel.store.recovery import recover
from evreel.transport.envelope import MalformedError, seal
from evreel.transport.greeting import Hello
from evreel.transport.redaction import Redactor

# A log is the unit in which originals can be deleted, so none grows very large or very old.
MAX_LOG_BYTES = 64 * 2**20
MAX_LOG_AGE_US = 600 * SECOND


@dataclass
class Store:
    """A data folder whose lock this process holds. Use it from one thread."""

    folder: Folder
    db: sqlite3.Connection
    clock: ArrivalClock
    max_log_bytes: int = MAX_LOG_BYTES
    refused_bytes: int = 0
    """The size of the chunks that were last offered, if the disk had no room for them."""
    held_back: set[str] = field(default_factory=set)
    """The cameras whose chunks are not to be taken for now, so that others have room."""
    sent_erased: set[str] = field(default_factory=set)
    """The cameras that have sent erased time, which was acknowledged and not stored."""
    sent_bad: set[str] = field(default_factory=set)
    """The cameras with a chunk that was acknowledged and then set aside."""
    _contacts: dict[str, tuple[int, Hello]] = field(default_factory=dict)
    _refusals: int = 0

    @property
    def archive(self) -> Archive:
        return _OwnView(self.folder, self.db)

    def add(self, arrivals: Sequence[Arrival]) -> list[str | None]:
        """Store chunks, with one sync for each run. Returns None for each that is durable, else why not.

        Raises OSError or sqlite3.Error if the disk fails, and then none of them counts as stored.
        """
        refusals: list[str | None] = [None] * len(arrivals)
        by_run: dict[tuple[str, str], list[int]] = defaultdict(list)
        for place, arrival in enumerate(arrivals):
            by_run[arrival.chunk.run.camera, arrival.chunk.run.id].append(place)
        self.refused_bytes = sum(arrival.record.size for arrival in arrivals)
        require_room(self.folder, self.refused_bytes)
        self.refused_bytes = 0
        with transaction(self.db):
            trash.forget(self.db)  # a new file may take a name that was in it
            for places in by_run.values():
                outcomes = self._add_to_run([arrivals[place] for place in places])
                for place, refusal in zip(places, outcomes, strict=True):
                    refusals[place] = refusal
        return refusals

    def count_refusals(self, count: int) -> None:
        """Count refused messages, in memory until `flush_notes`."""
        self._refusals += count

    def note_contact(self, hello: Hello) -> None:
        """Note a greeting in memory until `flush_notes`, so that it is answered even while the disk fails."""
        self._contacts[hello.camera] = now_us(), hello

    def flush_notes(self) -> None:
        if not (self._contacts or self._refusals):
            return
        with transaction(self.db, durable=bool(self._refusals)):  # A device soon greets again.
            add_to_counter(self.db, "refused_messages", self._refusals)
            for contact_us, hello in self._contacts.values():
                catalog.add_contact(self.db, hello, contact_us)
        self._contacts, self._refusals = {}, 0

    def keep_profile(self, run: StoredRun, profile: dict[str, Any]) -> None:
        if profile != self.archive.profile(run.camera, run.sensor):
            write_file(self.folder.profile(run.camera, run.sensor), json.dumps(profile).encode())

    def _add_to_run(self, arrivals: list[Arrival]) -> list[str | None]:
        described = arrivals[0].chunk.run
        run = catalog.find_run(self.db, described.camera, described.id)
        refusals: list[str | None] = []
        tail: _Tail | None = None
        erased = erased_time(erasures(self.folder), described.camera, described.id)
        redactor = Redactor(erased, run.offset_us if run else arrivals[0].offset_us)
        for offered in arrivals:
            try:
                if not (arrival := self._redacted(run, offered, redactor) if erased else offered):
                    refusals.append(None)
                    continue
                catalog.require_possible_times(arrival.chunk, run.offset_us if run else arrival.offset_us)
                run = run or self._begin_run(arrival)
                is_new = catalog.is_new(self.db, run, arrival.chunk)
            except MalformedError as error:
                refusals.append(str(error))
                continue
            refusals.append(None)
            if is_new:
                tail = self._tail(run, arrival, tail or self._last_log(run))
                copies.settle(self.archive, self.db, run, arrival.chunk)
                catalog.add_chunk(self.db, run, arrival, tail.log_id, tail.size, erased)
                deleted.fill(self.db, self.folder, run, shifted(arrival.chunk.period, run.offset_us))
                tail.add(arrival.record)
        if tail:
            tail.flush()
        return refusals

    def _redacted(self, run: StoredRun | None, arrival: Arrival, redactor: Redactor) -> Arrival | None:
        """Return what is to be stored of a chunk that may hold erased time, if anything."""
        if not redactor.touches(chunk := arrival.chunk):
            return arrival
        self.sent_erased.add(chunk.run.camera)
        if chunk.thrift:  # Its device has kept the originals, as it does of a file that is sent again.
            period = shifted(chunk.period, run.offset_us if run else arrival.offset_us)
            for erasure in erasures(self.folder):
                if any(map(period.overlap, erased_time([erasure], chunk.run.camera, chunk.run.id))):
                    tell_device(self.folder, erasure)
        if (run and catalog.has_chunk(self.db, run, chunk.sequence)) or not (cut := redactor.cut(chunk)):
            return None
        return replace(arrival, chunk=cut, record=replace(arrival.record, message=seal(cut)))

    def _begin_run(self, arrival: Arrival) -> StoredRun:
        described, received_us = arrival.chunk.run, arrival.record.received_us
        order = next_stamp(self.db, received_us)
        if described.frame_camera:
            note_second_camera(self.folder, described.camera)
        facts = RunFacts(described, arrival.offset_us, received_us, arrival.doubtful, order)
        write_file(self.folder.run(described.camera, described.id) / RUN_FILE, msgspec.json.encode(facts))
        return catalog.add_run(self.db, facts)

    def _last_log(self, run: StoredRun) -> "_Tail | None":
        row = self.db.execute("SELECT * FROM logs WHERE run_id = ? ORDER BY number DESC", [run.id]).fetchone()
        if row and (path := self.folder.root / row["path"]).exists():
            return _Tail(row["id"], path, row["opened_us"], row["bytes"])
        return None

    def _tail(self, run: StoredRun, arrival: Arrival, last: "_Tail | None") -> "_Tail":
        """Return the log for the run's next record. A log runs on, to keep keyframes with their base."""
        received_us, leeway = arrival.record.received_us, 1 if arrival.chunk.needs_no_base else 2
        if last:
            is_young = abs(received_us - last.opened_us) < leeway * MAX_LOG_AGE_US
            if is_young and last.size < leeway * self.max_log_bytes:
                return last
            last.flush()
        number, path = catalog.next_log(self.db, self.folder, run)
        log_id = catalog.add_log(self.db, run, number, self.folder.relative(path), received_us)
        return _Tail(log_id, path, received_us)


@dataclass(slots=True)
class _Tail:
    """A log that is growing. `size` includes the records that `flush` has yet to write."""

    log_id: int
    path: Path
    opened_us: int
    size: int = 0
    records: list[Record] = field(default_factory=list)

    def add(self, record: Record) -> None:
        self.records.append(record)
        self.size += record.size

    def flush(self) -> None:
        if self.records:
            log.append(
                self.path, position := self.size - sum(each.size for each in self.records), self.records
            )
            if not position:
                sync(self.path.parent)


class _OwnView(Archive):
    """The archive as its writer sees it, with what is not yet committed."""

    def __init__(self, folder: Folder, db: sqlite3.Connection) -> None:
        self.folder, self.run, self._is_format_2, self._db = folder, None, False, db


@contextmanager
def open_store(
    path: Path, on_progress: Callable[[], None] = lambda: None, cut_video: CutVideo | None = None
) -> Iterator[Store]:
    """Lock a data folder, making it if need be, and recover it. Raises EvreelError if it cannot be had."""
    folder = Folder(path)
    with locked(folder), open_locked(folder, on_progress, cut_video) as store:
        yield store


@contextmanager
def open_locked(
    folder: Folder, on_progress: Callable[[], None], cut_video: CutVideo | None = None
) -> Iterator[Store]:
    """Open and recover a folder whose lock the caller has. `on_progress` is called for each file."""
    found = folder.check_format() if folder.marker.exists() else None
    with closing(open_index(folder.index)) as db:
        store = Store(folder, db, ArrivalClock(folder))
        if found is None:  # Last, so that readers never find a data folder without its index.
            _mark(folder)
        try:
            recover(db, folder, on_progress)
            for _ in carry_out(db, folder, cut_video):
                on_progress()
            copies.settle_stored(store.archive, db)
            if found == 1:
                _mark(folder)
        except sqlite3.Error as error:
            raise index_error(folder.index, error) from error
        yield store


def _mark(folder: Folder) -> None:
    write_file(folder.marker, json.dumps({"format": FORMAT}).encode())
