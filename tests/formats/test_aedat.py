"""AEDAT 1, 2 and 3."""

import struct
from dataclasses import replace

import pytest

from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from support.event_files import (
    DAVIS,
    assert_same_events,
    assert_same_frames,
    camera_events,
    camera_frames,
    read,
    write_aedat2,
    write_aedat3,
)


@pytest.mark.parametrize("write", [write_aedat2, write_aedat3])
@pytest.mark.parametrize("start_us", [4000, 2**31 - 100_000, 2**32 - 100_000])
def test_events_and_frames_are_read_upright_across_the_clocks_overflow(tmp_path, write, start_us):
    wanted = camera_events(start_us=start_us), camera_frames(start_us)
    reader, events, frames = read(write(tmp_path / "a.aedat", *wanted))
    assert_same_events(events, wanted[0])
    assert_same_frames(frames, wanted[1])
    assert (reader.sensor, frames[0].exposure_us) == (DAVIS, 400)


@pytest.mark.parametrize(
    ("chip", "sensor"),
    [
        ("ch.unizh.ini.jaer.chip.retina.DVS128", Sensor(128, 128)),
        (None, Sensor(128, 128)),
        ("ch.unizh.ini.jaer.chip.retina.DVS640", Sensor(640, 480)),
        (None, Sensor(640, 480)),
        (None, DAVIS),
    ],
)
def test_the_addresses_are_told_by_the_chip_or_else_by_their_size(tmp_path, chip, sensor):
    wanted = camera_events(sensor=sensor)
    reader, events, _ = read(write_aedat2(tmp_path / "a.aedat", wanted, chip=chip, sensor=sensor))
    assert_same_events(events, wanted)
    assert (reader.sensor, reader.has_frames) == (sensor, False)


def test_aedat1_has_addresses_of_two_bytes(tmp_path):
    records = [(0x0000, 5), (0x7FFF, 9), (0x8000, 10), (0x0A29, 70_000)]  # the third is a trigger
    data = b"#!AER-DAT1.0\r\n# Timestamps tick is 1 us\r\n"
    (path := tmp_path / "a.dat").write_bytes(data + b"".join(struct.pack(">HI", *each) for each in records))
    reader, events, _ = read(path)
    assert_same_events(events, Events.of([5, 9, 70_000], [127, 0, 107], [127, 0, 117], [1, 0, 0]))
    assert (reader.model, reader.sensor) == ("AEDAT 1", Sensor(128, 128))


def test_aedat_3_0_counts_rows_from_the_bottom(tmp_path):
    events, frames = camera_events(), camera_frames()
    upturned = [replace(frame, image=frame.image[::-1]) for frame in frames]
    path = write_aedat3(tmp_path / "a.aedat", replace(events, y=DAVIS.height - 1 - events.y), upturned)
    path.write_bytes(path.read_bytes().replace(b"DAT3.1", b"DAT3.0", 1).replace(b"#!END-HEADER\r\n", b"", 1))
    _, found_events, found_frames = read(path)
    assert_same_events(found_events, events)
    assert_same_frames(found_frames, frames)


def test_a_first_event_that_starts_like_a_comment_is_kept(tmp_path):
    wanted = camera_events()
    wanted.y[0] = 259 - 4 * ord("#")
    assert_same_events(read(write_aedat2(tmp_path / "a.aedat", wanted))[1], wanted)


def test_a_header_that_marks_its_end_may_hold_lines_that_are_no_comments(tmp_path):
    data = write_aedat2(path := tmp_path / "a.aedat", camera_events()).read_bytes()
    path.write_bytes(data.replace(b"red\r\n", b"red\r\n\r\n<preferences/>\r\n#End Of ASCII Header\r\n", 1))
    assert_same_events(read(path)[1], camera_events())


def test_a_frame_that_the_file_starts_inside_is_left_out(tmp_path):
    data = write_aedat2(path := tmp_path / "a.aedat", camera_events(), camera_frames()).read_bytes()
    start = data.index(b"red\r\n") + 5
    path.write_bytes(data[:start] + data[start + 8 * 30_000 : -3])
    assert_same_frames(read(path)[2], camera_frames()[1:])


def test_aedat3_cut_short_gives_its_whole_packets(tmp_path):
    path = write_aedat3(tmp_path / "a.aedat", camera_events())
    path.write_bytes(path.read_bytes()[:-100])
    reader, events, _ = read(path)
    assert_same_events(events, camera_events()[: 4 * 4096])
    assert "cut short" in reader.notes[0]


def test_a_chip_with_other_addresses_is_named(tmp_path):
    with pytest.raises(EvreelError, match="from a CochleaAMS1c"):
        read(write_aedat2(tmp_path / "a.aedat", camera_events(), chip="ch.unizh.CochleaAMS1c"))
