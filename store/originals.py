"""Plays stored chunks as recordings."""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from itertools import islice, pairwise
from typing import Self

from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.core.ranges import hull, merged, shifted
from evreel.core.recording import Batch, Keyframe
from evreel.core.rig import FrameCamera
from evreel.core.segment import MARGIN_US
from evreel.core.time import SECOND, TimeRange
from evreel.store.files import rigs
from evreel.store.index import thrift
from evreel.store.index.chunks import JUST_DELETED, context_of, headers, keyframe_before, stretch_at
from evreel.store.index.reading import IndexReader
from evreel.store.model import StoredRun, Thrifty
from evreel.transport.chunk import MAX_CHAIN, Chunk, PackedKeyframe, parse_chunk
from evreel.transport.codec import decode
from evreel.transport.keyframes import ForgivingDecoder, KeyframeDecoder, decodable

_PAGE = 256

_REPLAY_US, _REPLAY_EVENTS = 240 * SECOND, 8_000_000
"""So much more may be played for the sake of an overdue keyframe. Every clip until the next pays for it."""


@dataclass(frozen=True)
class StoredRecording:
    """An unbroken stretch of one run, on the archive's clock. Its chunks are read as they are played."""

    archive: IndexReader
    run: StoredRun
    period: TimeRange
    rig_at_us: int | None = None
    """The time whose rig it has, if not its start."""
    stand_in: Keyframe | None = None
    """An earlier keyframe, moved to the start, for want of one there."""

    @cached_property
    def frame_camera(self) -> FrameCamera | None:
        at_us = self.period.start_us if self.rig_at_us is None else self.rig_at_us
        return rigs.frame_camera_at(self.archive.folder, self.run, at_us)

    @property
    def sensor(self) -> Sensor:
        return self.run.sensor

    @property
    def has_frames(self) -> bool:
        return self.run.has_frames

    def __iter__(self) -> Iterator[Batch]:
        chunks = map(parse_chunk, self.messages())
        return batches(chunks, self.run.offset_us, self.period, _decoder(self, self.bases()), self.stand_in)

    def with_context(self, warm_up_us: int) -> Self:
        """Widen the stretch to all that an engine needs in order to render it."""
        with self.archive.snapshot() as db:
            context = context_of(db, self.run, self.period, warm_up_us)
        return self.within(context)

    def within(self, context: TimeRange) -> Self:
        """Return the stretch widened to `context`, and further if the rig's delay moves the keyframes."""
        context, stand_in = self._from_a_keyframe(context)
        if shift_us := self.frame_camera.shift_us if self.frame_camera else 0:
            with self.archive.snapshot() as db:
                stretch = stretch_at(db, self.run.id, self.period.start_us)
                stamped = shifted(context, -shift_us).overlap(stretch) or context
                stamped = context_of(db, self.run, stamped, 0)
            context = hull([context, stamped, shifted(stamped, shift_us)]).overlap(stretch) or context
        middle_us = (self.period.start_us + self.period.end_us) // 2
        return replace(self, period=context, rig_at_us=middle_us, stand_in=stand_in)

    def _from_a_keyframe(self, context: TimeRange) -> tuple[TimeRange, Keyframe | None]:
        """Reach back to a keyframe before the context or, if that costs too much, bring it along."""
        first_us = min(context.start_us + MARGIN_US, context.end_us - 1)
        with self.archive.snapshot() as db:
            found = keyframe_before(db, self.run, first_us) if self.has_frames else None
        if not found or found[0] in context:
            return context, None
        t_us, events = found
        if first_us - t_us <= _REPLAY_US and events <= _REPLAY_EVENTS:
            return TimeRange(t_us, context.end_us), None
        keyframe = next(replace(self, period=TimeRange(t_us, t_us + 1)).keyframes(), None)
        return context, keyframe and replace(keyframe, t_us=first_us)

    def by_rig(self) -> list[Self]:
        """Return the stretch in parts, over each of which one rig holds."""
        stored = rigs.stored_rigs(self.archive.folder, self.run.camera) if self.frame_camera else []
        edges = {t_us for each in stored for t_us in astuple(each.period) if t_us in self.period}
        parts = (TimeRange(*ends) for ends in pairwise(sorted({*edges, *astuple(self.period)})))
        labelled = ((part, replace(self, period=part).frame_camera) for part in parts)
        return [replace(self, period=part) for part, _ in merged(labelled)]

    def keyframes(self) -> Iterator[Keyframe]:
        """Yield the keyframes in the period, without decoding any events."""
        decoder = _decoder(self, self.bases())
        chunks = map(parse_chunk, self.messages())
        for keyframe in (decoder.decode(packed) for chunk in chunks for packed in chunk.keyframes):
            if keyframe and (t_us := keyframe.t_us + self.run.offset_us) in self.period:
                yield replace(keyframe, t_us=t_us)

    def bases(self) -> tuple[PackedKeyframe, ...]:
        """Return the earlier keyframes on which the stretch's first depends, as far as they are stored."""
        chain: list[PackedKeyframe] = []
        read: dict[int, PackedKeyframe] = {}
        with self.archive.snapshot() as db:
            keyframe = next(self._packed_keyframes(db, self.period), None)
            while keyframe and (base_us := keyframe.base_us) is not None and len(chain) < MAX_CHAIN:
                if base_us not in read:
                    within = shifted(TimeRange(base_us, base_us + 1), self.run.offset_us)
                    read = {each.t_us: each for each in self._packed_keyframes(db, within)}
                if keyframe := read.get(base_us):
                    chain.append(keyframe)
        return tuple(reversed(chain))

    def _packed_keyframes(self, db: sqlite3.Connection, within: TimeRange) -> Iterator[PackedKeyframe]:
        for header in headers(db, self.run.id, within):
            if header.keyframe_times:
                yield from parse_chunk(header.message(self.archive.folder)).keyframes

    def messages(self) -> Iterator[bytes]:
        """The chunks that overlap the period, as they arrived."""
        start_us = self.period.start_us
        while start_us < self.period.end_us:
            with self.archive.snapshot() as db:
                page = list(islice(headers(db, self.run.id, TimeRange(start_us, self.period.end_us)), _PAGE))
            if not page or page[0].period.start_us > start_us:
                raise EvreelError(JUST_DELETED)
            yield from (header.message(self.archive.folder) for header in page)
            start_us = page[-1].period.end_us


@dataclass(frozen=True)
class PackedRecording:
    """A stretch in memory, still compressed, so that it can be sent to a worker that has no data folder."""

    chunks: tuple[Chunk, ...]
    offset_us: int
    period: TimeRange
    sensor: Sensor
    has_frames: bool
    bases: tuple[PackedKeyframe, ...] = ()
    frame_camera: FrameCamera | None = None
    stand_in: Keyframe | None = None
    _left_out_us: set[int] = field(default_factory=set)

    @classmethod
    def of(cls, stored: StoredRecording) -> Self:
        return cls(
            tuple(map(parse_chunk, stored.messages())),
            stored.run.offset_us,
            stored.period,
            stored.sensor,
            stored.has_frames,
            stored.bases(),
            stored.frame_camera,
            stored.stand_in,
        )

    def __iter__(self) -> Iterator[Batch]:
        decoder = _decoder(self, self.bases, self._left_out_us)
        return batches(self.chunks, self.offset_us, self.period, decoder, self.stand_in)

    def from_keyframe(self, t_us: int) -> Self | None:
        """Return the rest from an instant, if a keyframe lies there that needs nothing before it."""
        chunks = tuple(chunk for chunk in self.chunks if chunk.period.end_us + self.offset_us > t_us)
        times = [keyframe.t_us + self.offset_us for chunk in chunks[:1] for keyframe in chunk.keyframes]
        if self.frame_camera or t_us not in times or not chunks[0].needs_no_base:
            return None
        return replace(
            self, chunks=chunks, period=TimeRange(t_us, self.period.end_us), bases=(), stand_in=None
        )

    def keyframe_times(self) -> list[int]:
        """Return the times of the real frames, without any whose base was lost or that has proved bad."""
        if self.frame_camera and self.frame_camera.is_backdrop:
            return []
        offset_us = self.offset_us + (self.frame_camera.shift_us if self.frame_camera else 0)
        packed = [keyframe for chunk in self.chunks for keyframe in chunk.keyframes]
        kept = (each for each in decodable([*self.bases, *packed]) if each.t_us not in self._left_out_us)
        return [keyframe.t_us + offset_us for keyframe in kept if keyframe.t_us >= packed[0].t_us]

    def thrifty_parts(self, within: TimeRange) -> tuple[Thrifty, ...]:
        chunks = (chunk for chunk in self.chunks if chunk.thrift)
        return thrift.joined(
            ((shifted(chunk.period, self.offset_us), chunk.bin_us) for chunk in chunks), within
        )


def _decoder(
    recording: StoredRecording | PackedRecording,
    bases: Iterable[PackedKeyframe],
    left_out_us: set[int] | None = None,
) -> KeyframeDecoder:
    size = recording.frame_camera.size if recording.frame_camera else recording.sensor
    return ForgivingDecoder(size, bases, left_out_us)


def batches(
    chunks: Iterable[Chunk],
    offset_us: int,
    within: TimeRange,
    decoder: KeyframeDecoder,
    stand_in: Keyframe | None = None,
) -> Iterator[Batch]:
    """Decode chunks, move them to the archive's clock, and cut them to the range.

    Thrift's traces are left out, since they would only spoil a picture.
    """
    for chunk in chunks:
        batch = decode(replace(chunk, event_count=0, events=b"") if chunk.has_traces else chunk, decoder)
        if period := shifted(batch.period, offset_us).overlap(within):
            events = replace(batch.events, t=batch.events.t + offset_us).during(period)
            keyframes = [stand_in] if stand_in else []
            keyframes += [replace(keyframe, t_us=keyframe.t_us + offset_us) for keyframe in batch.keyframes]
            yield Batch(period, events, tuple(keyframe for keyframe in keyframes if keyframe.t_us in period))
