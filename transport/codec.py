"""Compresses a batch into a chunk, and back."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evreel.core.coarse import spread
from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.core.motion import Motion, measure
from evreel.core.recording import Batch
from evreel.core.time import TimeRange
from evreel.transport.chunk import MAX_EVENTS, Chunk, Run
from evreel.transport.envelope import MalformedError, require
from evreel.transport.keyframes import KeyframeDecoder, pack_keyframe
from evreel.transport.levels import event_count, unpack_levels
from evreel.transport.steps import pack_steps, unpack_steps

_SORTED_AT_ONCE = 2**12

PackedEvents = tuple[int, bytes]
"""Their count, and what `pack_keys` has made of them."""


def pack(
    run: Run,
    sequence: int,
    batch: Batch,
    *,
    lossless_keyframes: bool = False,
    may_split: bool = False,
    packed_events: PackedEvents | None = None,
) -> Chunk:
    """Compress a batch as a chunk. Raises MalformedError if it is beyond a chunk's limits.

    `packed_events` take the place of the batch's own.
    """
    count, events = packed_events or (
        len(batch.events),
        pack_events(batch.events, run.sensor, run.bin_us, batch.period, may_split=may_split),
    )
    return Chunk(
        run,
        sequence,
        batch.period,
        count,
        events,
        tuple(pack_keyframe(keyframe, lossless_keyframes) for keyframe in batch.keyframes),
    )


def decode(chunk: Chunk, decoder: KeyframeDecoder | None = None) -> Batch:
    """Decompress a chunk, but never more than it declares. Raises MalformedError.

    Give one `decoder` all of a run's chunks in order. A keyframe whose base it has not seen is left out.
    """
    keyframes = map((decoder or KeyframeDecoder(chunk.run.keyframe_size)).decode, chunk.keyframes)
    return Batch(chunk.period, decode_events(chunk), tuple(filter(None, keyframes)))


def _key_space(sensor: Sensor, bin_us: int, period: TimeRange) -> tuple[int, int, type[np.int32 | np.int64]]:
    """The period's first bin, its number of bins, and the narrowest type that holds all its keys."""
    first_bin = period.start_us // bin_us
    bins = (period.end_us - 1) // bin_us - first_bin + 1
    return first_bin, bins, np.int32 if bins * 2 * sensor.pixels < 2**31 else np.int64


def pack_events(
    events: Events, sensor: Sensor, bin_us: int, period: TimeRange, *, may_split: bool = False
) -> bytes:
    """Compress a period's events. With `may_split`, that may need version 3 of the wire format."""
    if not len(events):
        return b""
    return pack_keys(keys_of(events, sensor, bin_us, period), sensor, bin_us, may_split)


def keys_of(events: Events, sensor: Sensor, bin_us: int, period: TimeRange) -> NDArray[Any]:
    """Return each event's key, which is ((bin · 2 + polarity) · height + y) · width + x."""
    first_bin, _, key_type = _key_space(sensor, bin_us, period)
    # Times wrap around in the narrow type, which leaves their differences right.
    keys: NDArray[Any] = events.t.astype(key_type)
    keys -= np.int64(first_bin * bin_us).astype(key_type)
    keys //= bin_us
    rows = events.p.astype(np.uint16)
    rows *= sensor.height
    rows += events.y
    for radix, digit in (2 * sensor.height, rows), (sensor.width, events.x):
        keys *= radix
        keys += digit
    return keys


def pack_keys(keys: NDArray[Any], sensor: Sensor, bin_us: int, may_split: bool) -> bytes:
    """Compress the steps between keys, of which there must be some. It may sort them in place."""
    if bin_us > 1:  # Sorted keys have small steps, but the lossless bin keeps the order too.
        # The bins are in order already, and a few at a time sort faster than all at once.
        firsts = keys[::_SORTED_AT_ONCE]
        starts = keys.searchsorted(firsts - firsts % (2 * sensor.pixels)).tolist()
        for start, stop in pairwise([*starts, len(keys)]):
            keys[start:stop].sort()
    steps = np.empty_like(keys)
    steps[0] = keys[0]
    np.subtract(keys[1:], keys[:-1], out=steps[1:])
    return pack_steps(steps, may_split)


def decode_events(chunk: Chunk) -> Events:
    """The chunk's events, each timed at the middle of its bin. Raises MalformedError."""
    if not chunk.event_count:
        return Events.empty()
    if chunk.is_coarse:
        return _decode_coarse(chunk)
    sensor, bin_us, period = chunk.run.sensor, chunk.bin_us, chunk.period
    first_bin, bin_count, key_type = _key_space(sensor, bin_us, period)
    keys: NDArray[Any] = np.empty(chunk.event_count, key_type)
    unpack_steps(chunk.events, keys, chunk.is_split)
    np.cumsum(keys, out=keys)
    rows = keys // sensor.width
    planes = rows // sensor.height
    bins = planes >> 1
    require(
        bins[0] >= 0 and bins[-1] < bin_count and (bins[1:] >= bins[:-1]).all(),
        "events must be in time order, and inside their chunk's period",
    )
    t = (bins.astype(np.int64) + first_bin) * bin_us + bin_us // 2
    t.clip(period.start_us, period.end_us - 1, out=t)
    return Events.of(t, keys - rows * sensor.width, rows - planes * sensor.height, planes & 1)


def motion_in(chunk: Chunk, events: Events) -> Motion:
    """Measure the motion in a chunk's decoded events, unless its device has done so on finer ones."""
    return (chunk.thrift and chunk.thrift.motion) or measure(events, chunk.run.sensor, chunk.period)


def _decode_coarse(chunk: Chunk) -> Events:
    levels, grid = unpack_levels(chunk.events, chunk.run.sensor, chunk.period)
    require(event_count(levels, grid) == chunk.event_count, "the events do not match their count")
    try:
        return spread(levels, grid, chunk.run.sensor, chunk.period, MAX_EVENTS)
    except EvreelError as error:
        raise MalformedError(str(error)) from error
