"""Reads one camera's events and frames from an AEDAT4 file."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from evreel.core.events import Events
from evreel.core.ranges import union
from evreel.core.recording import Keyframe, size_of
from evreel.formats.aedat4.binned import BINNED, binned_records
from evreel.formats.aedat4.container import Container, Packet, Packets, StreamInfo
from evreel.formats.aedat4.layout import (
    DRAWN_SOURCES,
    EVENT,
    EVENTS,
    FRAMES,
    MAX_PACKET_BYTES,
    SAMPLE_TYPES,
    Compression,
    Fields,
    FrameField,
    as_events,
    usual_event_records,
)
from evreel.formats.options import AS_STATED, ReadOptions
from evreel.formats.order import order_noted
from evreel.formats.pictures import swap_red_and_blue
from evreel.formats.reader import BLOCK_EVENTS, Reader

_STORED_EVENT_BYTES = {
    Compression.NONE: EVENT.itemsize,
    Compression.LZ4: 6,
    Compression.LZ4_HIGH: 6,
    Compression.ZSTD: 3,
    Compression.ZSTD_HIGH: 3,
}
"""About the least that an event takes in a file."""


class Aedat4Reader(Reader):
    """Reads an AEDAT4 file, and can seek to any packet."""

    def __init__(self, path: Path, options: ReadOptions = AS_STATED) -> None:
        super().__init__(path, options)
        self._file = Container(path, self.note)
        self._streams = self._streams_of_one_camera()
        filled = [s for s in self._streams if s.kind in (EVENTS, FRAMES) and any(self._file.packets(s))]
        self._event_stream = next((s for s in filled if s.kind == EVENTS), None)
        frame_streams = [s for s in filled if s.kind == FRAMES and options.frames]
        self._frame_stream = next((s for s in frame_streams if not self._is_drawn(s)), None)
        if frame_streams and not self._frame_stream:
            self.note("Its frames are previews drawn from the events, so they are not used as keyframes.")
        # Another program may have copied the statement to a file with other times.
        stating = next((s for s in self._streams if s.stretches and s.module == "evreel"), None)
        if not (main := self._event_stream or self._frame_stream or stating):
            raise self._empty()
        if stating:
            self._stated = union(stating.stretches)
        self.model = main.camera
        self._settle_size(main.sensor)
        self.frame_camera = camera = self._frame_stream.frame_camera if self._frame_stream else None
        if camera and camera.rig and not camera.rig.fits(self.sensor, camera.size):
            raise self._frames_apart(camera.size)

    @property
    def streams(self) -> list[str]:
        return [stream.name or stream.kind for stream in self._streams]

    def _holds_frames(self) -> bool:
        return self._frame_stream is not None

    def _event_places(self) -> int:
        return self._file.count(self._event_stream) if self._event_stream else 1

    def _frame_places(self) -> int:
        return self._file.count(self._frame_stream) if self._frame_stream else 1

    def _events_from(self, place: int) -> Iterator[Events]:
        if not self._event_stream:
            return
        group_bytes = BLOCK_EVENTS * _STORED_EVENT_BYTES[self._file.compression]
        yield from self._file.groups(self._event_stream, place, group_bytes, self._events_in)

    def _events_in(self, packets: Packets, contents: Iterable[memoryview]) -> Events:
        records = usual_event_records(contents, len(packets)) or self._one_by_one(packets)
        return order_noted(as_events(np.frombuffer(records, EVENT)))  # while they are in this core's cache

    def _frames_from(self, place: int) -> Iterator[Keyframe]:
        packets = self._file.packets(self._frame_stream, place) if self._frame_stream else ()
        return filter(None, map(self._keyframe_in, packets))

    def _one_by_one(self, packets: Packets) -> bytes:
        """Return the records in packets of any layout, or raise EvreelError at the first that is damaged."""
        parts, size = [], 0
        for packet in packets.items():
            with self._file.contents(packet) as contents:
                if size > MAX_PACKET_BYTES:
                    raise ValueError("the packets expand beyond belief")
                parts.append(self._records_in(contents))
            size += len(parts[-1])
        return b"".join(parts)

    def _records_in(self, contents: bytes | memoryview) -> memoryview:
        if contents[: len(BINNED)] != BINNED:
            return Fields(contents, EVENTS).vector(0, EVENT.itemsize)
        self.note("jAER saved it with lossy time bins, so each event is timed at the start of its bin.")
        return binned_records(contents)

    def _keyframe_in(self, packet: Packet) -> Keyframe | None:
        with self._file.contents(packet) as contents:
            frame = Fields(contents, FRAMES)
            # Older files time a frame at mid-exposure, and newer ones at its start. Both may state the ends.
            if start_us := frame.number(FrameField.EXPOSURE_START, "q"):
                exposure_us = max(frame.number(FrameField.EXPOSURE_END, "q") - start_us, 0)
            else:
                start_us, exposure_us = (
                    frame.number(FrameField.TIMESTAMP, "q"),
                    frame.number(FrameField.EXPOSURE, "q"),
                )
            if not (pixels := frame.vector(FrameField.PIXELS)):
                return None
            more_channels, sample_type = divmod(frame.number(FrameField.FORMAT, "B"), len(SAMPLE_TYPES))
            shape = (
                frame.number(FrameField.HEIGHT, "h"),
                frame.number(FrameField.WIDTH, "h"),
                1 + more_channels,
            )
            samples = np.frombuffer(pixels, SAMPLE_TYPES[sample_type]).reshape(shape)
            is_cropped = frame.number(FrameField.LEFT, "h") or frame.number(FrameField.TOP, "h")
        if is_cropped and size_of(samples) != self.sensor:
            raise self._frames_apart(size_of(samples))
        return Keyframe(start_us + exposure_us // 2, exposure_us, swap_red_and_blue(self._levels(samples)))

    def _is_drawn(self, stream: StreamInfo) -> bool:
        """Whether its frames were made from events. Older files tell only by the module that made them."""
        (packet,) = islice(self._file.packets(stream), 1)
        with self._file.contents(packet) as contents:
            source = Fields(contents, FRAMES).number(FrameField.SOURCE, "b")
        return source in DRAWN_SOURCES or (not source and "accumulator" in stream.module.lower())

    def _streams_of_one_camera(self) -> list[StreamInfo]:
        """A file's cameras are those whose events it holds or, if it has none, whose frames."""
        streams = self._file.streams
        of_kind = ([s.camera for s in streams if s.kind == kind] for kind in (EVENTS, FRAMES))
        cameras = dict.fromkeys(next(filter(None, of_kind), []))
        if not cameras or (self.options.camera is None and len(cameras) == 1):
            return streams
        chosen = self._choose_camera(cameras)
        return [stream for stream in streams if stream.camera == chosen]
