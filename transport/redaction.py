"""Cuts erased time out of chunks."""

from collections.abc import Sequence
from dataclasses import replace

from evreel.core.events import Events
from evreel.core.ranges import shifted, without
from evreel.core.time import SECOND, TimeRange
from evreel.transport.chunk import MAX_HOLD_US, Chunk, PackedKeyframe, Thrift
from evreel.transport.codec import decode_events, pack_events
from evreel.transport.keyframes import KeyframeDecoder, pack_keyframe
from evreel.transport.video import AV1_GROUP


class Redactor:
    """Takes one run's chunks in order. `erased` is on the archive's clock, which is `offset_us` ahead."""

    def __init__(self, erased: Sequence[TimeRange], offset_us: int) -> None:
        self._erased = [shifted(period, -offset_us) for period in erased]
        self._decoder: KeyframeDecoder | None = None
        self._lost_bases_us: set[int] = set()

    def touches(self, chunk: Chunk) -> bool:
        if not chunk.period.duration_us:  # It only says how its run ended, at the end of the time before it.
            return any(chunk.period.start_us - 1 in period for period in self._erased)
        return any(map(_reach(chunk, chunk.period).overlap, self._erased))

    def cut(self, chunk: Chunk) -> Chunk | None:
        """Return the chunk with the same period but nothing from erased time, or None if all is erased."""
        keyframes = tuple(filter(None, (self._keyframe(chunk, packed) for packed in chunk.keyframes)))
        if not self.touches(chunk):
            return replace(chunk, keyframes=keyframes)
        if not (parts := without(chunk.period, self._erased)):
            return None
        events = decode_events(chunk)
        if len(kept := Events.join([events.during(part) for part in parts])) == len(events):
            return replace(chunk, keyframes=keyframes)
        if chunk.has_traces:
            kept = Events.empty()
        packed = pack_events(kept, chunk.run.sensor, chunk.bin_us, chunk.period)
        thrift = chunk.thrift and Thrift(chunk.bin_us)
        return replace(chunk, event_count=len(kept), events=packed, keyframes=keyframes, thrift=thrift)

    def _keyframe(self, chunk: Chunk, packed: PackedKeyframe) -> PackedKeyframe | None:
        """Leave out a keyframe that is erased, and make whole one that holds or depends on such a one."""
        self._decoder = self._decoder or KeyframeDecoder(chunk.run.keyframe_size)
        decoded = self._decoder.decode(packed) if chunk.thrift else None
        is_erased = any(packed.t_us in period for period in self._erased)
        holds_erased = any(map(_reach(chunk, TimeRange(packed.t_us, packed.t_us + 1)).overlap, self._erased))
        if not holds_erased and packed.base_us not in self._lost_bases_us:
            return packed
        self._lost_bases_us.add(packed.t_us)
        return pack_keyframe(decoded, lossless=False) if decoded and not is_erased else None


def _reach(chunk: Chunk, period: TimeRange) -> TimeRange:
    """Widen a part of a chunk's time by that of the later frames which its AV1 may hold, unshown."""
    if not (count := sum(keyframe.codec == "av1" for keyframe in chunk.keyframes)):
        return period
    # With room for frames that come unevenly.
    ahead_us = 2 * AV1_GROUP * SECOND // count
    return TimeRange(period.start_us, period.end_us + min(ahead_us, MAX_HOLD_US + SECOND))
