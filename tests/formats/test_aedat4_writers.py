"""AEDAT4 as jAER and DV's modules write it, made by changing the packets of evreel's own writer."""

import struct
from functools import partial
from types import SimpleNamespace

import dv_processing as dv
import lz4.frame
import numpy as np
import pytest

from evreel.core.events import Events
from evreel.core.recording import Batch, Keyframe
from evreel.core.time import TimeRange
from evreel.formats.aedat4 import write_aedat4, writer
from evreel.formats.aedat4.layout import Compression
from support.edge import Played
from support.event_files import (
    DAVIS,
    assert_same_events,
    assert_same_frames,
    camera_events,
    camera_frames,
    later,
    read,
)

EVENTS, FRAMES = camera_events(2000), camera_frames()


def written(path, events=EVENTS, frames=()):
    write_aedat4(path, Played([Batch(TimeRange(0, 1), events, tuple(frames))], DAVIS, bool(frames)))
    return path


def from_dv(path, images, source):
    file = dv.io.MonoCameraWriter(str(path), dv.io.MonoCameraWriter.DAVISConfig("cam", (346, 260)))
    store = dv.EventStore()
    for row in zip(*(getattr(EVENTS, column).tolist() for column in "txyp"), strict=True):
        store.push_back(*row)
    file.writeEvents(store)
    for frame, image in zip(FRAMES, images, strict=True):
        file.writeFrame(dv.Frame(frame.t_us, 0, 0, 0, image, getattr(dv.FrameSource, source)))
    return path


@pytest.mark.parametrize("source", ["ACCUMULATION", "RECONSTRUCTION", "VISUALIZATION"])
def test_previews_drawn_from_events_are_not_keyframes(tmp_path, source):
    reader, events, frames = read(from_dv(tmp_path / "a.aedat4", [f.image for f in FRAMES], source))
    assert (reader.has_frames, frames, len(events)) == (False, [], len(EVENTS))
    assert "previews" in reader.notes[0]


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_frames_of_16_bits_are_scaled_by_the_range_that_they_use(tmp_path, bits):
    images = [frame.image.astype(np.uint16) << bits - 8 for frame in FRAMES]
    assert_same_frames(read(from_dv(tmp_path / "a.aedat4", images, "SENSOR"))[2], FRAMES)


@pytest.mark.parametrize(
    "settings",
    [{"store_size": True}, {"store_size": False, "content_checksum": True, "block_checksum": True}],
)
def test_lz4_frames_may_state_a_size_or_checksums(tmp_path, monkeypatch, settings):
    compressor = SimpleNamespace(compress=partial(lz4.frame.compress, **settings))
    monkeypatch.setattr(writer.zstandard, "ZstdCompressor", lambda **_: compressor)
    monkeypatch.setattr(writer, "Compression", SimpleNamespace(ZSTD=Compression.LZ4))
    monkeypatch.setattr(writer, "_PACKET_EVENTS", 300)
    assert_same_events(read(written(tmp_path / "a.aedat4"))[1], EVENTS)


def test_a_packets_table_may_be_laid_out_in_another_way(tmp_path, monkeypatch):
    def padded(events, packet=writer._event_packet):
        data = packet(events)
        return struct.pack("<II4s8x", len(data) + 4, 24, b"EVTS") + data[12:]

    monkeypatch.setattr(writer, "_event_packet", padded)
    monkeypatch.setattr(writer, "_PACKET_EVENTS", 300)
    assert_same_events(read(written(tmp_path / "a.aedat4"))[1], EVENTS)


def test_jaers_settings_among_the_streams_are_skipped(tmp_path, monkeypatch):
    describe, node = writer._describe, b'<node name="jAERConfigSnapshot"/></node></dv>'
    monkeypatch.setattr(writer, "_describe", lambda *given: describe(*given).replace(b"</node></dv>", node))
    assert_same_events(read(written(tmp_path / "a.aedat4"))[1], EVENTS)


@pytest.mark.parametrize(
    ("version", "first", "second"),
    [
        (
            1,
            struct.pack("<HHBH", 5, 6, 1, 2) + struct.pack("<HHBH", 5, 6, 0, 1),
            struct.pack("<HHBH", 7, 8, 0, 1),
        ),
        (2, struct.pack("<HHBB", 5, 6, 2, 1), struct.pack("<HHBB", 7, 8, 0, 1)),
    ],
)
def test_jaers_time_bins_give_every_event(tmp_path, monkeypatch, version, first, second):
    bins = struct.pack("<qI", 1024, 3 - version) + first + struct.pack("<qI", 2048, 1) + second
    monkeypatch.setattr(writer, "_event_packet", lambda _: struct.pack("<4sHI", b"LBEV", version, 2) + bins)
    wanted = Events.of([1024, 1024, 1024, 2048], [5, 5, 5, 7], [6, 6, 6, 8], [1, 1, 0, 0])
    assert_same_events(read(written(tmp_path / "a.aedat4"))[1], wanted)


@pytest.mark.parametrize("first_frame", [0, 2])
def test_frames_follow_the_events_across_a_wrap_of_the_clock(tmp_path, first_frame):
    events, frames = later(EVENTS, shift_us := 2**23 - 300_000), camera_frames(4000 + shift_us)[first_frame:]
    wrapped = Events(events.t % 2**23, events.x, events.y, events.p)
    _, *found = read(written(tmp_path / "a", wrapped, [Keyframe(f.t_us % 2**23, 0, f.image) for f in frames]))
    assert_same_events(found[0], events)
    assert_same_frames(found[1], frames)
