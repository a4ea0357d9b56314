"""Compresses coarse counts without loss. See "Coarse events" in docs/wire-format.md.

A cell's neighbours say much about it. So each step's cells are taken in four passes, each cell is put in a
class by what is already known around it, and each class has an entropy code of its own.
"""

from collections.abc import Iterator

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray
from pcodec import ChunkConfig, DeltaSpec, ModeSpec, standalone

from evreel.core.coarse import MAX_LEVEL, TRACE_STEP_US, Grid, Levels
from evreel.core.events import Sensor
from evreel.core.time import MILLISECOND, TimeRange
from evreel.transport.bundle import inflate
from evreel.transport.envelope import MalformedError, require

MAX_CELLS = 2**24
"""In all the steps of a chunk."""
MAX_POOL = 16
MAX_QUANTUM = 1024
SHORTEST_BIN_US = 10 * MILLISECOND

_SIDES = (-1, 0), (1, 0), (0, -1), (0, 1)
_CORNERS = (-1, -1), (-1, 1), (1, -1), (1, 1)
_PASSES = ((0, 0), ()), ((1, 1), _CORNERS), ((0, 1), _SIDES), ((1, 0), _SIDES)
"""The first cell of each, and where its cells have neighbours from the passes before."""
_CLASS_OF_SCORE = np.searchsorted([5, 20, 44], np.arange(45), "right").astype(np.uint8)
_CLASSES = 4


def pack_numbers(numbers: NDArray[np.signedinteger], level: int = 8) -> bytes:
    """Compress numbers that need no transform, which spares pcodec its search for one."""
    config = ChunkConfig(level, mode_spec=ModeSpec.classic(), delta_spec=DeltaSpec.no_op())
    return bytes(standalone.simple_compress(numbers, config)) if len(numbers) else b""


def unpack_numbers(packed: bytes, into: NDArray[np.signedinteger]) -> int:
    """Decompress no more numbers than fit, and return their count. Raises MalformedError."""
    try:
        progress = standalone.simple_decompress_into(packed, into)
    except RuntimeError as error:
        raise MalformedError(f"the events cannot be decompressed: {error}") from error
    require(progress.finished, "the events do not match their count")
    return int(progress.n_processed)


def event_count(levels: Levels, grid: Grid) -> int:
    """Return how many events the levels stand for. About as many are made of them."""
    return int(np.abs(levels).sum(dtype=np.int64)) * grid.quantum


def pack_levels(levels: Levels, grid: Grid) -> bytes:
    """Compress the levels by their classes or, if they are too few to repay five codes, as they stand."""
    parts = min(
        _by_class(levels), [zstandard.compress(levels.tobytes(), 9)], key=lambda each: sum(map(len, each))
    )
    return msgspec.msgpack.encode([grid.bin_us, grid.pool, grid.quantum, parts])


def _by_class(levels: Levels) -> list[bytes]:
    known = np.zeros_like(levels)
    found = []
    for cells, classes, signs in _passes(known):
        known[cells] = levels[cells]
        found.append((classes.ravel(), (levels[cells] * signs).ravel()))
    classes, values = (np.concatenate(column) for column in zip(*found, strict=True))
    idle, *others = (values[classes == number].astype(np.int32) for number in range(_CLASSES))
    # The first class is nearly all zeros, so it is given as the distances between the rest.
    places = np.flatnonzero(idle).astype(np.int32)
    streams = [np.diff(places, prepend=np.int32(-1)), idle[places], *others]
    return list(map(pack_numbers, streams))


def unpack_levels(packed: bytes, sensor: Sensor, period: TimeRange) -> tuple[Levels, Grid]:
    """Raises MalformedError. The size of the levels is checked before there is room made for them."""
    try:
        bin_us, pool, quantum, parts = msgspec.msgpack.decode(packed, type=tuple[int, int, int, list[bytes]])
    except msgspec.DecodeError as error:
        raise MalformedError(f"the coarse events cannot be read: {error}") from error
    require(
        SHORTEST_BIN_US <= bin_us <= TRACE_STEP_US and 0 < pool <= MAX_POOL and 0 < quantum <= MAX_QUANTUM,
        "the coarse events' grid is out of range",
    )
    shape = (grid := Grid(bin_us, pool, quantum)).shape(sensor, period)
    require(
        np.prod(shape) <= MAX_CELLS and len(parts) in (1, _CLASSES + 1), "the coarse events are too large"
    )
    if len(parts) == 1:
        plain = inflate(parts[0], size := int(np.prod(shape)), "a block of coarse events")
        require(len(plain) == size and b"\x80" not in plain, "the coarse events are out of range")
        return np.frombuffer(plain, np.int8).reshape(shape), grid
    levels = np.zeros(shape, np.int8)
    streams = _streams(parts, levels.size)
    for cells, classes, signs in _passes(levels):
        values = np.empty(classes.shape, np.int8)
        for number, stream in enumerate(streams):
            count = np.count_nonzero(members := classes == number)
            require(count <= len(stream), "the coarse events end too soon")
            values[members], streams[number] = stream[:count], stream[count:]
        levels[cells] = values * signs
    return levels, grid


def _streams(parts: list[bytes], size: int) -> list[NDArray[np.int8]]:
    """Return each class's values, of which there can be at most `size`."""
    room = np.empty(size, np.int32)
    distances, *streams = (room[: unpack_numbers(part, room) if part else 0].copy() for part in parts)
    places = distances.cumsum(dtype=np.int64) - 1
    require(
        len(places) == len(streams[0])
        and ((places >= 0) & (places < size)).all()
        and all(((stream >= -MAX_LEVEL) & (stream <= MAX_LEVEL)).all() for stream in streams),
        "the coarse events are out of range",
    )
    idle = np.zeros(size, np.int8)
    idle[places] = streams[0]
    return [idle, *(stream.astype(np.int8) for stream in streams[1:])]


def _passes(levels: Levels) -> Iterator[tuple[tuple[int, slice, slice], NDArray[np.uint8], NDArray[np.int8]]]:
    """Yield each pass's cells, their classes and their likely signs. The caller then fills those cells in."""
    total, last = np.zeros((2, *levels.shape[1:]), np.int16)
    for step, plane in enumerate(levels):
        # An edge goes on as it did, and a cell that has changed more than its neighbours changes back.
        past, before = np.pad(total.clip(-4, 4), 1), np.pad(last.clip(-2, 2), 1)
        lean = 2 * _sum(before, _SIDES + _CORNERS) + 2 * _sum(past, _SIDES) - 10 * past[1:-1, 1:-1]
        stir = 2 * _sum(np.abs(np.sign(before)), _SIDES + _CORNERS)
        for (row, column), offsets in _PASSES:
            area = slice(row, None, 2), slice(column, None, 2)
            guess, score = lean[area], stir[area]
            if offsets:
                now = np.pad(plane.clip(-2, 2), 1).astype(np.int16)
                guess = guess + 14 * _sum(now, offsets, area)
                score = score + 4 * _sum(np.abs(np.sign(now)), offsets, area)
            classes = _CLASS_OF_SCORE.take(np.abs(guess) + score, mode="clip")
            yield (step, *area), classes, np.where(guess < 0, np.int8(-1), np.int8(1))
        last = plane.astype(np.int16)
        total += last


def _sum(
    padded: NDArray[np.int16],
    offsets: tuple[tuple[int, int], ...],
    area: tuple[slice, slice] = (slice(None), slice(None)),
) -> NDArray[np.int16]:
    """Return the sum of each cell's neighbours at these offsets."""
    rows, columns = (side - 2 for side in padded.shape)
    first, *rest = (padded[1 + y : 1 + y + rows, 1 + x : 1 + x + columns][area] for y, x in offsets)
    return sum(rest, first)
