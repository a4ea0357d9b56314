"""Reads AEDAT 3, cAER's format: packets of libcaer's events and frames."""

import re
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from evreel.core.errors import EvreelError
from evreel.core.events import Events
from evreel.core.recording import Keyframe, size_of
from evreel.formats.aedat.chips import chip_size
from evreel.formats.options import AS_STATED, ReadOptions
from evreel.formats.reader import Reader, in_groups
from evreel.formats.records import read_header

_PACKET = struct.Struct("<hhiiiiii")
"""Type, source, a record's size, where its time is, the clock's overflows, and three counts of records."""

_FRAME = struct.Struct("<I8i")
"""Flags, the ends of the readout and of the exposure, width, height, left and top."""

_EVENTS, _FRAMES = 1, 2
_EVENT_BYTES = 8
_COMPRESSED = 0x8000


def libcaer_events(records: bytes | memoryview, base_us: int) -> Events:
    """Return the valid ones among libcaer's polarity events, whose times count from `base_us`."""
    words = np.frombuffer(records, "<u4").reshape(-1, 2)
    data = np.ascontiguousarray(words[:, 0])
    x, y = (data >> 17).astype(np.uint16), (data >> 2).astype(np.uint16) & np.uint16(0x7FFF)
    events = Events(np.add(words[:, 1], base_us, dtype=np.int64), x, y, data & 2 != 0)
    is_valid = data & 1 != 0
    return events if is_valid.all() else events[is_valid]


class Aedat3Reader(Reader):
    """Reads an AEDAT 3 file, and can seek to any packet."""

    def __init__(self, path: Path, options: ReadOptions = AS_STATED) -> None:
        super().__init__(path, options)
        header, start = read_header(path, b"#")
        self._positions = self._index(start)
        models = {int(id): name for id, name in re.findall(r"^#-?Source (\d+): *(\S+)", header, re.MULTILINE)}
        sources = {f"{models.get(id, 'source')} {id}": id for kind, id in self._positions if kind == _EVENTS}
        if not sources:
            raise self._empty()
        self._source = sources[self._choose_camera(sources)]
        self.model = models.get(self._source, "AEDAT 3")
        self._is_upside_down = False
        frame = next(self._frames_from(0), None)
        self._settle_size(chip_size(self.model), size_of(frame.image) if frame else None)
        self._is_upside_down = header.startswith("#!AER-DAT3.0")

    def _event_places(self) -> int:
        return len(self._positions[_EVENTS, self._source])

    def _frame_places(self) -> int:
        return len(self._positions[_FRAMES, self._source])

    def _holds_frames(self) -> bool:
        return self._frame_places() > 0

    def _events_from(self, place: int) -> Iterator[Events]:
        for base_us, packets in groupby(self._packets(_EVENTS, place), itemgetter(2)):
            for group in in_groups(map(itemgetter(0), packets), _EVENT_BYTES):
                events = libcaer_events(b"".join(group), base_us)
                if self._is_upside_down:
                    events = replace(events, y=np.uint16(self.sensor.height - 1) - events.y)
                yield events

    def _frames_from(self, place: int) -> Iterator[Keyframe]:
        for records, size, base_us in self._packets(_FRAMES, place):
            for position in range(0, len(records), size):
                flags, read_us, _, start_us, end_us, width, height, *_ = _FRAME.unpack_from(records, position)
                if flags & 1:
                    shape = height, width, flags >> 1 & 7
                    samples = np.frombuffer(records, "<u2", int(np.prod(shape)), position + _FRAME.size)
                    image = self._levels(samples.reshape(shape)[:: -1 if self._is_upside_down else 1])
                    exposure_us = max(end_us - start_us, 0)
                    yield Keyframe(base_us + (start_us or read_us) + exposure_us // 2, exposure_us, image)

    def _packets(self, kind: int, place: int) -> Iterator[tuple[bytes, int, int]]:
        """Yield each packet's records, the size of one, and the time from which they count."""
        with self.path.open("rb") as file:
            for position in self._positions[kind, self._source][place:]:
                file.seek(position)
                _, _, size, _, overflows, _, count, _ = _PACKET.unpack(file.read(_PACKET.size))
                yield file.read(size * count), size, overflows << 31

    def _index(self, position: int) -> defaultdict[tuple[int, int], "array[int]"]:
        """Return the packets' positions, by type and source."""
        positions: defaultdict[tuple[int, int], array[int]] = defaultdict(lambda: array("q"))
        end = self.path.stat().st_size
        with self.path.open("rb", buffering=0) as file:
            while position + _PACKET.size <= end:
                file.seek(position)
                kind, source, size, _, _, capacity, count, _ = _PACKET.unpack(file.read(_PACKET.size))
                if kind & _COMPRESSED:
                    raise EvreelError(
                        f"{self.path} is an AEDAT 3 file with compressed packets.",
                        "Convert it to AEDAT4 by playing and recording it in iniVation's DV software.",
                    )
                if size < 0 or not 0 <= count <= capacity:
                    raise ValueError(f"at byte {position}")
                if not size or (following := position + _PACKET.size + size * capacity) > end:
                    break
                positions[kind, source].append(position)
                position = following
        if position < end:
            self.note("It was cut short. Using the part that is whole.")
        return positions
