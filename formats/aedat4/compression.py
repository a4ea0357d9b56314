"""Decompresses AEDAT4's packets, singly or many in one call."""

import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from operator import itemgetter

import lz4.frame
import zstandard

from evreel.formats.aedat4.binned import BINNED
from evreel.formats.aedat4.layout import MAX_PACKET_BYTES, SIZE, Compression

_MAX_BINNED_BYTES = 2**25
_MAX_EXPANSION = 16
"""A camera's events never shrink to a byte each."""

_LZ4 = Compression.LZ4, Compression.LZ4_HIGH
_LZ4_HEAD_BYTES, _LZ4_END = 7, bytes(4)
"""What comes before and after the blocks of a frame that has no stated size or checksum, as DV's have not."""


class Decompressor(threading.local):
    """Any thread may use it."""

    def __init__(self, compression: Compression) -> None:
        self._compression, self._zstd = compression, zstandard.ZstdDecompressor()

    def one(self, data: memoryview) -> bytes | memoryview:
        """Return the FlatBuffer in a packet, or jAER's binned events.

        A FlatBuffer starts with its length, which bounds the work. Damage raises ValueError,
        RuntimeError, struct.error or ZstdError.
        """
        prefix: bytes | memoryview
        read: Callable[[int], bytes | memoryview]
        if self._compression == Compression.NONE:
            prefix, read = data[: SIZE.size], lambda _: data[SIZE.size :]
        elif self._compression in _LZ4:
            frame = lz4.frame.LZ4FrameDecompressor()
            prefix, read = frame.decompress(data, SIZE.size), partial(frame.decompress, b"")
        else:
            read = self._zstd.stream_reader(data).read
            prefix = read(SIZE.size)
        if prefix == BINNED:
            return BINNED + read(_MAX_BINNED_BYTES)
        (length,) = SIZE.unpack(prefix)
        if length > MAX_PACKET_BYTES or len(buffer := read(length + 1)) != length:
            raise ValueError("a packet is not of its stated length")
        return buffer

    def many(self, packets: Collection[memoryview]) -> Collection[memoryview]:
        """Return packets' contents, perhaps end to end. It can fall short of them where `one` would not."""
        if self._compression == Compression.NONE:
            return packets
        data = self._joined(packets) if len(packets) > 1 else next(iter(packets))
        room = min(_MAX_EXPANSION * len(data), MAX_PACKET_BYTES)
        with suppress(RuntimeError, zstandard.ZstdError):
            if self._compression not in _LZ4:
                return [memoryview(self._zstd.stream_reader(data, read_across_frames=True).read(room))]
            context = lz4.frame.create_decompression_context()
            return [memoryview(lz4.frame.decompress_chunk(context, data, room)[0])]
        return []

    def _joined(self, packets: Collection[memoryview]) -> bytes:
        if self._compression not in _LZ4:
            return b"".join(packets)
        # The library takes one frame a call, so the blocks of all the frames are put into one.
        blocks = map(itemgetter(slice(_LZ4_HEAD_BYTES, -len(_LZ4_END))), packets)
        return b"".join([next(iter(packets))[:_LZ4_HEAD_BYTES], *blocks, _LZ4_END])
