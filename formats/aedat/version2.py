"""Reads AEDAT 1 and 2, jAER's formats: an address and a time for each event, and for each sample of a frame.

jAER counts rows from the bottom, and events' columns from the right.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.core.recording import Keyframe
from evreel.formats.aedat.chips import chip_size
from evreel.formats.options import AS_STATED, ReadOptions
from evreel.formats.reader import Reader
from evreel.formats.records import Records, read_header

_NOT_EVENT, _TRIGGER = 1 << 31, 1 << 10
_RESET, _SIGNAL = 0, 1
"""A DAVIS reads each pixel of a frame twice. The other kinds of sample are its gyroscope's."""

_FRAME_SEARCH_BLOCKS = 128
_WHOLE_FRAME = 0.99


@dataclass(frozen=True)
class _Addresses:
    """Where a kind of chip puts things in an address. `x` and `y` are a field's shift and its bits."""

    x: tuple[int, int]
    y: tuple[int, int]
    polarity_bit: int
    on: int
    not_event: int
    sensor: Sensor | None = None


_DVS128 = _Addresses((1, 7), (8, 7), 1, 0, 0xFFFF8000, Sensor(128, 128))
_DVS640 = _Addresses((1, 10), (11, 10), 1, 1, 0xFFE00000, Sensor(640, 480))
_DAVIS = _Addresses((12, 10), (22, 9), 1 << 11, 1 << 11, _NOT_EVENT | _TRIGGER)


class Aedat2Reader(Reader):
    def __init__(self, path: Path, options: ReadOptions = AS_STATED) -> None:
        super().__init__(path, options)
        header, start = read_header(path, b"#")
        version = 1 if header.startswith("#!AER-DAT1") else 2
        self._records = Records(path, start, np.dtype([("address", f">u{2 * version}"), ("t", ">u4")]))
        chip = re.search(r"^# ?AEChip: *(?:\S*\.)?(\w+)", header, re.MULTILINE)
        self.model = chip[1] if chip else f"AEDAT {version}"
        if chip and (not chip_size(self.model) or "xplorer" in self.model.lower()):
            raise EvreelError(
                f"{path} is AEDAT {version} from a {self.model}, whose addresses evreel does not know.",
                "Save it as AEDAT4 or as text in jAER.",
            )
        if (first := next(self._records.blocks(), None)) is None:
            raise self._empty()
        if chip:
            names = {"dvs128": _DVS128, "tmpdiff": _DVS128, "dvs640": _DVS640}
            self._addresses = next(
                (kind for name, kind in names.items() if name in self.model.lower()), _DAVIS
            )
        else:  # v2e names no chip
            usual = int(np.sort(first["address"])[len(first) // 2])
            self._addresses = next(
                (kind for kind in (_DVS128, _DVS640) if not usual & kind.not_event), _DAVIS
            )
        self._corner: Sensor | None = None
        self._settle_size(self._addresses.sensor or chip_size(self.model))
        self._corner = self.sensor

    def _event_places(self) -> int:
        return self._records.places

    def _frame_places(self) -> int:
        return self._records.places

    def _holds_frames(self) -> bool:
        blocks = islice(self._records.blocks(), _FRAME_SEARCH_BLOCKS)
        return self._addresses is _DAVIS and any(self._frames_in(blocks))

    def _events_from(self, place: int) -> Iterator[Events]:
        kind = self._addresses
        for block in self._records.blocks(place):
            address, t = block["address"].astype(np.uint32), block["t"].astype(np.int64)
            if (others := address & kind.not_event).any():
                kept = np.flatnonzero(others == 0)
                address, t = address.take(kept), t.take(kept)
            x, y, p = (
                _field(address, *kind.x),
                _field(address, *kind.y),
                address & kind.polarity_bit == kind.on,
            )
            if corner := self._corner:  # while the size is being inferred, there is none to turn about
                x, y = np.uint16(corner.width - 1) - x, np.uint16(corner.height - 1) - y
            yield Events(t, x, y, p)

    def _frames_from(self, place: int) -> Iterator[Keyframe]:
        return self._frames_in(self._records.blocks(place))

    def _frames_in(self, blocks: Iterator[NDArray[Any]]) -> Iterator[Keyframe]:
        """A frame ends with a corner's signal, and the next begins with a corner's reset."""
        width, height = self.sensor.width, self.sensor.height
        held = np.zeros((2, 0), np.uint32)
        for block in chain(blocks, [None]):
            if block is None:
                yield from self._frame_of(*held)
                return
            samples = block.compress(block["address"] & (_NOT_EVENT | 1 << 11) == _NOT_EVENT)
            seen = max(held.shape[1] - 1, 0)
            held = np.concatenate([held, [samples["address"], samples["t"]]], axis=1, dtype=np.uint32)
            address = held[0, seen:]
            kinds = _field(address, 10, 2)
            turns = np.flatnonzero((kinds[:-1] == _SIGNAL) & (kinds[1:] == _RESET))
            ends = address[[turns, turns + 1]]
            at_corners = (_field(ends, 12, 10) % (width - 1) == 0) & (_field(ends, 22, 9) % (height - 1) == 0)
            *frames, held = np.split(held, seen + turns[at_corners.all(0)] + 1, axis=1)
            for frame in frames:
                yield from self._frame_of(*frame)
            held = held[:, -3 * self.sensor.pixels :]

    def _frame_of(self, address: NDArray[np.uint32], t: NDArray[np.uint32]) -> Iterator[Keyframe]:
        """Yield the frame of these samples, unless part of it is missing."""
        x, y, kinds = _field(address, 12, 10), _field(address, 22, 9), _field(address, 10, 2)
        resets, signals = t[kinds == _RESET], t[kinds == _SIGNAL]
        if min(len(resets), len(signals)) < _WHOLE_FRAME * self.sensor.pixels:
            return
        reads = np.zeros((2, 2**9, 2**10), np.int16)
        reads[kinds, y, x] = _field(address, 0, 10)
        reset, signal = reads[:, self.sensor.height - 1 :: -1, : self.sensor.width]
        image = ((reset - signal).clip(0) >> 2).astype(np.uint8)
        # A global shutter opens once every pixel is reset. A rolling one is read while others still are.
        if resets[-1] <= signals[0]:
            start_us, exposure_us = int(resets[-1]), int(signals[0] - resets[-1])
        else:
            start_us, exposure_us = int(resets[len(resets) // 2]), max(int(signals[0]) - int(resets[0]), 0)
        yield Keyframe(start_us + exposure_us // 2, exposure_us, image)


def _field(address: NDArray[np.uint32], shift: int, bits: int) -> NDArray[np.uint16]:
    return (address >> shift).astype(np.uint16) & np.uint16(2**bits - 1)
