"""Compresses the steps between a chunk's sorted keys. See docs/wire-format.md.

Most of a busy chunk's steps are small. Zstandard's Huffman coder takes those far faster than pcodec, and in
as few bytes, so they are split from the rest.
"""

from typing import Any, Literal

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from evreel.transport.bundle import inflate
from evreel.transport.envelope import MalformedError, require
from evreel.transport.levels import pack_numbers, unpack_numbers

_FEWEST_SPLIT = 2**14
_SAMPLE_EVERY = 101
_SMALL_SHARES = {2: 3 / 4, 8: 1 / 2}
"""For a field of so many bits to be used, this share of the steps must fit it."""
_QUICK_LEVEL = 5
_HUFFMAN = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, window_log=17, hash_log=6, min_match=7
)
"""It hardly looks for repeats, which here cost more than they save."""
_MISCOUNTED = "the events do not match their count"


def pack_steps(steps: NDArray[Any], may_split: bool) -> bytes:
    """Split them if that is allowed and worth while, and otherwise give them all to pcodec."""
    if may_split and len(steps) >= _FEWEST_SPLIT:
        sizes = steps.view(f"u{steps.itemsize}")  # in which a step back is large
        # A Huffman code has at least one bit, which is too much for the smallest unless four share it.
        for bits, share in _SMALL_SHARES.items():
            if np.mean(sizes[::_SAMPLE_EVERY] < (top := 2**bits - 1)) >= share:
                small = sizes.clip(sizes.dtype.type(0), sizes.dtype.type(top)).astype(np.uint8)
                large = pack_numbers(steps.take(_places_of(top, small)), _QUICK_LEVEL)
                coder = zstandard.ZstdCompressor(compression_params=_HUFFMAN)
                fields = _in_fours(small) if bits == 2 else small
                return msgspec.msgpack.encode([bits, coder.compress(fields.data), large])
    return pack_numbers(steps)


def unpack_steps(packed: bytes, into: NDArray[Any], is_split: bool) -> None:
    """Decompress exactly as many as fit. Raises MalformedError."""
    if is_split:
        _unpack_split(packed, into)
    else:
        require((unpack_numbers(packed, into) if packed else 0) == len(into), _MISCOUNTED)


def _unpack_split(packed: bytes, into: NDArray[Any]) -> None:
    try:
        bits, fields, large = msgspec.msgpack.decode(packed, type=tuple[Literal[2, 8], bytes, bytes])
    except msgspec.DecodeError as error:
        raise MalformedError(f"the events cannot be read: {error}") from error
    size_bytes = (len(into) * bits + 7) // 8
    small = np.frombuffer(inflate(fields, size_bytes, "the count of events"), np.uint8)
    require(len(small) == size_bytes, _MISCOUNTED)
    into[:] = small = _from_fours(small)[: len(into)] if bits == 2 else small
    places = _places_of(2**bits - 1, small)
    unpack_steps(large, steps := np.empty(len(places), into.dtype), False)
    into[places] = steps


def _places_of(value: int, small: NDArray[np.uint8]) -> NDArray[np.intp]:
    """numpy finds them in under half the time if over a tenth are true, so that many more are added."""
    found = np.ones(len(small) + (added := len(small) // 8 + 1), np.bool_)
    np.equal(small, value, out=found[:-added])
    return np.flatnonzero(found)[:-added]


def _in_fours(small: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Put four numbers of two bits in each byte, from its low end."""
    words = np.concatenate([small, np.zeros(-len(small) % 4, np.uint8)]).view("<u4")
    return np.asarray(words * 0x01041040 >> 24, np.uint8)


def _from_fours(fields: NDArray[np.uint8]) -> NDArray[np.uint8]:
    words = fields.astype("<u4")
    words |= words << 12
    words |= words << 6
    words &= 0x03030303
    return words.view(np.uint8)
