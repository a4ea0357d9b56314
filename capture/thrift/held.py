"""Keeps track of the footage that thrift's video encoder holds back, so that a kill does not lose it."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec

from evreel.capture.thrift.codec import ThriftCodec
from evreel.capture.thrift.ring import Ring
from evreel.core.time import SECOND, TimeRange
from evreel.transport.chunk import MAX_HOLD_US, Chunk, originals_id, parse_chunk
from evreel.transport.codec import decode
from evreel.transport.envelope import MalformedError
from evreel.transport.spool import Spool, read_saved, write_whole

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Note:
    """From this time on, by the run's own clock, its chunks have not reached the spool."""

    run_id: str
    start_us: int


class HeldFootage:
    """Notes on the disk where a live run's held footage starts. Its originals are in the ring."""

    def __init__(self, spool: Spool, ring: Ring) -> None:
        self._spool, self._ring, self._path = spool, ring, spool.folder / "held.json"
        self._note = read_saved(self._path, _Note, "the last capture's final seconds must be pulled")
        self.chunks: Sequence[Chunk] = ()
        """What is held now."""

    def update(self, chunks: Sequence[Chunk]) -> None:
        """Take the chunks that are held. Call it once all earlier ones are spooled, before they are sent."""
        self.chunks = chunks
        is_live = chunks and chunks[0].run.clock == "live"  # A file is sent again.
        note = _Note(chunks[0].run.id, chunks[0].period.start_us) if is_live else None
        if note == self._note:
            return
        self._note = note
        if note:
            with suppress(OSError):  # The spool reports a failing disk. No note is better than a stale one.
                write_whole(self._path, msgspec.json.encode(note))
                return
        with suppress(OSError):
            self._path.unlink()

    def recover(self, quality: int) -> list[Chunk]:
        """Make again, from the ring, the chunks that were held when the last capture was cut off."""
        if not (note := self._note):
            return []
        start_us, codec = note.start_us, None
        chunks: list[Chunk] = []
        # The kill may have come between a chunk's spooling and the note of it.
        with suppress(MalformedError):
            newest = self._spool.first(self._spool.next_number - 1)
            if newest and (spooled := parse_chunk(newest[1])).run.id == note.run_id:
                start_us = max(start_us, spooled.period.end_us)
        period = TimeRange(start_us, start_us + MAX_HOLD_US + 2 * SECOND)
        for message in self._ring.read(originals_id(note.run_id), period):
            with suppress(MalformedError):
                original = parse_chunk(message)
                run = replace(original.run, id=note.run_id, original_of="")
                codec = codec or ThriftCodec(run)
                chunks += codec.pack(replace(original, run=run), decode(original), quality)
        if codec:
            chunks += codec.finish()
            lost_s = sum(chunk.period.duration_us for chunk in chunks) / SECOND
            log.info("The last capture was cut off. Sending its final %.0f s from the ring", lost_s)
        return chunks
