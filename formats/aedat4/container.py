"""An AEDAT4 file as streams of packets."""

import os
import struct
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar
from xml.etree import ElementTree

import msgspec
import zstandard

from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.core.rig import FrameCamera
from evreel.core.time import TimeRange
from evreel.formats.aedat4.compression import Decompressor
from evreel.formats.aedat4.layout import (
    MAGIC,
    MAX_PACKET_BYTES,
    PACKET_HEAD,
    SIZE,
    Compression,
    Fields,
    Header,
)
from evreel.formats.ahead import mapped_ahead

T = TypeVar("T")

_WINDOW_BYTES, _SKIM_BYTES = 2**17, 2**12
"""How much of the file is read at a time among small packets, and where only a head may be of use."""

_DAMAGE = (ValueError, TypeError, RuntimeError, struct.error, zstandard.ZstdError, ElementTree.ParseError)


FRAME_CAMERA_KEY = "evreelFrameCamera"
"""Where a stream of frames says, in JSON, that they are a second camera's, and gives its rig."""

STRETCHES_KEY = "evreelStretches"
"""Where a stream says, in JSON, what time was recorded, so that a gap is not taken for a still scene."""


@dataclass(frozen=True, slots=True)
class StreamInfo:
    id: int
    kind: str
    """Four letters, such as EVTS, FRME, IMUS or TRIG."""
    name: str
    camera: str
    module: str
    sensor: Sensor | None
    frame_camera: FrameCamera | None = None
    stretches: tuple[TimeRange, ...] = ()


Packet = tuple[int, memoryview]
"""Its position in the file, and its data, still compressed."""

Packets = dict[int, memoryview]
"""Packets' data, by position."""


class Container:
    """An AEDAT4 file's header and packets.

    Raises EvreelError for a file that is damaged. `note` is told of one that was cut short.
    """

    def __init__(self, path: Path, note: Callable[[str], None]) -> None:
        self.path, self._note = path, note
        with path.open("rb") as file:
            file.seek(len(MAGIC))
            try:
                (length,) = SIZE.unpack(file.read(SIZE.size))
                header = Fields(file.read(min(length, MAX_PACKET_BYTES)), "IOHE")
                self.compression = Compression(header.number(Header.COMPRESSION, "i"))
                self.streams = _parse_streams(bytes(header.vector(Header.DESCRIPTION)))
                self._table_position = header.number(Header.TABLE_POSITION, "q", -1)
            except _DAMAGE as error:
                raise EvreelError(
                    f"{path} is damaged or cut short in its header.", "Copy it again."
                ) from error
            self._first_position = file.tell()
        self._decompressor = Decompressor(self.compression)
        self._positions: dict[int, array[int]] = {}

    def count(self, stream: StreamInfo) -> int:
        """Return the number of a stream's packets. The first call walks the whole file."""
        return len(self._index(stream))

    def packets(self, stream: StreamInfo, first: int = 0) -> Iterator[Packet]:
        """Yield a stream's packets, from the one numbered `first`."""
        for group in self._walk(stream.id, self._position(stream, first)):
            yield from group.items()

    def groups(
        self,
        stream: StreamInfo,
        first: int,
        group_bytes: int,
        decode: Callable[[Packets, Iterable[memoryview]], T],
    ) -> Iterator[T]:
        """Decode a stream's packets in groups of about this size, each given with its contents.

        The contents are unchecked. If they make no sense, `contents` reads a packet or names its damage.
        """
        spread = map if self.compression == Compression.NONE else mapped_ahead
        groups = self._walk(stream.id, self._position(stream, first), group_bytes)
        return spread(lambda group: decode(group, self._decompressor.many(group.values())), groups)

    @contextmanager
    def contents(self, packet: Packet) -> Iterator[bytes | memoryview]:
        """Give a packet's contents. Failing to make sense of them, inside the block, counts as damage."""
        position, data = packet
        try:
            yield self._decompressor.one(data)
        except _DAMAGE as error:
            raise self._damaged(position) from error

    def _position(self, stream: StreamInfo, number: int) -> int:
        return self._index(stream)[number] if number else self._first_position

    def _index(self, stream: StreamInfo) -> "array[int]":
        if stream.id not in self._positions:
            groups = self._walk(stream.id, self._first_position, _WINDOW_BYTES, is_skimming=True)
            self._positions[stream.id] = array("q", (position for group in groups for position in group))
        return self._positions[stream.id]

    def _walk(
        self, wanted: int, position: int, group_bytes: int = 1, is_skimming: bool = False
    ) -> Iterator[Packets]:
        """Yield a stream's packets in groups, up to any damage. Skimming gives only part of their data."""
        size = self.path.stat().st_size
        finished = self._first_position <= self._table_position <= size
        end = self._table_position if finished else size
        known = {stream.id for stream in self.streams}
        unpack, head_bytes = PACKET_HEAD.unpack_from, PACKET_HEAD.size
        group: Packets = {}
        held_bytes, length, is_damaged = 0, _WINDOW_BYTES, False
        with self.path.open("rb", 0) as file:
            read = partial(os.pread, file.fileno())
            while position + head_bytes <= end:
                window_bytes = _SKIM_BYTES if is_skimming or length > _WINDOW_BYTES // 8 else _WINDOW_BYTES
                window, found = memoryview(read(window_bytes, position)), {}
                limit = min(end - position, MAX_PACKET_BYTES)
                offset, last = 0, max(min(len(window), limit) - head_bytes, 0)
                while offset <= last:  # a quiet camera's file spends much of its time in this loop
                    stream_id, length = unpack(window, offset)
                    start = offset + head_bytes
                    if not start < (stop := start + length) <= limit:
                        break
                    if stream_id == wanted:
                        found[position + offset] = window[start:stop]
                    elif stream_id not in known:
                        break
                    offset = stop
                if not offset:
                    # A power cut can leave zeros where the last packets were to be.
                    is_cut = stream_id in known | {0} and (length == 0 or position + stop > end)
                    is_damaged = finished or not is_cut
                    break
                if 2 * sum(map(len, found.values())) < len(window):  # or they would keep all of it in memory
                    found = {place: memoryview(bytes(data)) for place, data in found.items()}
                if offset > len(window) and stream_id == wanted and not is_skimming:
                    found[position + start - head_bytes] = memoryview(read(length, position + start))
                group |= found
                held_bytes += sum(map(len, found.values()))
                position += offset
                if held_bytes >= group_bytes:
                    yield group
                    group, held_bytes = {}, 0
        if group:
            yield group
        if is_damaged:
            raise self._damaged(position)
        if not finished and (position < size or self._table_position > size):
            self._note("It was cut short. Using the part that is whole.")

    def _damaged(self, position: int) -> EvreelError:
        return EvreelError(
            f"{self.path} is damaged at byte {position}.",
            f"Copy it again, or cut a copy there (head -c {position}) to use the part before.",
        )


def _parse_streams(description: bytes) -> list[StreamInfo]:
    streams = []
    for node in ElementTree.fromstring(description).iterfind("node[@name='outInfo']/node"):
        if not node.get("name", "").isdecimal():
            continue  # jAER keeps its settings among the streams
        values = {attribute.get("key"): attribute.text or "" for attribute in node.iter("attr")}
        sensor = Sensor(int(values.get("sizeX", 0)), int(values.get("sizeY", 0)))
        streams.append(
            StreamInfo(
                int(node.get("name", "")),
                values.get("typeIdentifier", ""),
                values.get("originalOutputName", ""),
                values.get("source", ""),
                values.get("originalModuleName", ""),
                sensor if min(sensor.shape) > 0 else None,
                msgspec.json.decode(values.get(FRAME_CAMERA_KEY, "null"), type=FrameCamera | None),
                msgspec.json.decode(values.get(STRETCHES_KEY, "[]"), type=tuple[TimeRange, ...]),
            )
        )
    return sorted(streams, key=lambda stream: stream.id)
