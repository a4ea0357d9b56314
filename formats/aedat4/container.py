"""An AEDAT4 file as streams of packets."""

import struct
import threading
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree

import lz4.frame
import msgspec
import zstandard

from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.core.rig import FrameCamera
from evreel.core.time import TimeRange
from evreel.formats.aedat4.binned import BINNED
from evreel.formats.aedat4.layout import MAGIC, PACKET_HEAD, SIZE, Compression, Fields, Header

MAX_PACKET_BYTES = 2**28
_MAX_BINNED_BYTES = 2**25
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


@dataclass(frozen=True, slots=True)
class Packet:
    position: int
    data: bytes

    def __len__(self) -> int:
        return len(self.data)


class _OfEachThread(threading.local):
    def __init__(self) -> None:
        self.zstd = zstandard.ZstdDecompressor()


class Container:
    """An AEDAT4 file's header and packets.

    Raises EvreelError for a file that is damaged. `note` is told of one that was cut short.
    """

    def __init__(self, path: Path, note: Callable[[str], None]) -> None:
        self.path, self._note = path, note
        self._own = _OfEachThread()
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

    def count(self, stream: StreamInfo) -> int:
        """Return the number of a stream's packets. The first call walks the whole file."""
        return len(self._positions[stream.id])

    def packets(self, stream: StreamInfo, first: int = 0) -> Iterator[Packet]:
        """Yield a stream's packets, still compressed, from the one numbered `first`."""
        with self.path.open("rb") as file:
            start = self._positions[stream.id][first] if first else self._first_position
            for stream_id, position, length in self._walk(file, start):
                if stream_id == stream.id:
                    yield Packet(position, file.read(length))

    @contextmanager
    def contents(self, packet: Packet) -> Iterator[bytes | memoryview]:
        """Give a packet's contents. Failing to make sense of them, inside the block, counts as damage."""
        try:
            yield self._decompress(packet.data)
        except _DAMAGE as error:
            raise self._damaged(packet.position) from error

    @cached_property
    def _positions(self) -> dict[int, "array[int]"]:
        positions = {stream.id: array("q") for stream in self.streams}
        with self.path.open("rb", buffering=0) as file:
            for stream_id, position, _ in self._walk(file, self._first_position):
                positions[stream_id].append(position)
        return positions

    def _walk(self, file: BinaryIO, position: int) -> Iterable[tuple[int, int, int]]:
        """Yield each packet's stream, position and length, with the file at its data."""
        size = self.path.stat().st_size
        finished = self._first_position <= self._table_position <= size
        end = self._table_position if finished else size
        known = {stream.id for stream in self.streams}
        while position + PACKET_HEAD.size <= end:
            file.seek(position)
            stream_id, length = PACKET_HEAD.unpack(file.read(PACKET_HEAD.size).ljust(8, b"\0"))
            following = position + PACKET_HEAD.size + length
            # A power cut can leave zeros where the last packets were to be.
            if not finished and stream_id in known | {0} and (length == 0 or following > end):
                break
            if stream_id not in known or not 0 < length <= MAX_PACKET_BYTES or following > end:
                raise self._damaged(position)
            yield stream_id, position, length
            position = following
        if not finished and (position < size or self._table_position > size):
            self._note("It was cut short. Using the part that is whole.")

    def _decompress(self, data: bytes) -> bytes | memoryview:
        """Return the FlatBuffer in a packet, or jAER's binned events.

        A FlatBuffer starts with its length, which bounds the work.
        """
        read: Callable[[int], bytes | memoryview]
        if self.compression == Compression.NONE:
            prefix, read = data[: SIZE.size], lambda _: memoryview(data)[SIZE.size :]
        elif self.compression in (Compression.LZ4, Compression.LZ4_HIGH):
            frame = lz4.frame.LZ4FrameDecompressor()
            prefix, read = frame.decompress(data, SIZE.size), partial(frame.decompress, b"")
        else:
            read = self._own.zstd.stream_reader(data).read
            prefix = read(SIZE.size)
        if prefix == BINNED:
            return BINNED + read(_MAX_BINNED_BYTES)
        (length,) = SIZE.unpack(prefix)
        if length > MAX_PACKET_BYTES or len(buffer := read(length + 1)) != length:
            raise ValueError("a packet is not of its stated length")
        return buffer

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
