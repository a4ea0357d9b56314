"""faery writes the RAW and DAT files that are read here."""

import numpy as np
import pytest

from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.formats.prophesee.evt3 import Evt3Decoder
from support.event_files import DAVIS, assert_same_events, camera_events, later, read, write_prophesee

EVENTS = camera_events(150_000, seconds=40)


def with_header(path, header):
    data = path.read_bytes()
    while data.startswith(b"% "):
        data = data.partition(b"\n")[2]
    path.write_bytes(header.encode() + data)
    return path


@pytest.mark.parametrize(("name", "version"), [("a.raw", "evt2"), ("a.raw", "evt3"), ("a.dat", "dat2")])
def test_every_event_is_read_across_blocks_and_wraps_of_the_clock(tmp_path, name, version):
    path = write_prophesee(tmp_path / name, EVENTS, version).rename(tmp_path / "any name")
    reader, events, _ = read(path)
    assert_same_events(events, EVENTS)
    assert (reader.sensor, reader.notes, reader.period.end_us) == (DAVIS, [], EVENTS.t[-1] + 1)


def test_the_first_version_of_dat_has_narrower_coordinates(tmp_path):
    wanted = camera_events(sensor=(atis := Sensor(304, 240)))
    reader, events, _ = read(write_prophesee(tmp_path / "a.dat", wanted, "dat1", atis))
    assert_same_events(events, wanted)
    assert reader.sensor == atis


@pytest.mark.parametrize(
    ("header", "size"),
    [
        ("% evt 3.0\n% format EVT3;height=720;width=1280\n% geometry 1280x720\n% end\n", Sensor(1280, 720)),
        ("% format EVT3\r\n% geometry 640x480\r\n", Sensor(640, 480)),
        ("% Date 2021-01-01\n% plugin_name hal_plugin_gen41_evk3\n", Sensor(1280, 720)),
        ("% evt 3.0\n% plugin_name hal_plugin_gen31_evk2\n", Sensor(640, 480)),
        ("% evt 3.0\n", DAVIS),
    ],
)
def test_the_size_comes_from_the_header_or_the_camera_or_the_events(tmp_path, header, size):
    reader, events, _ = read(with_header(write_prophesee(tmp_path / "a.raw", EVENTS, "evt3"), header))
    assert_same_events(events, EVENTS)
    assert reader.sensor == size
    assert bool(reader.notes) == ("geometry" not in header)


@pytest.mark.parametrize("version", ["evt2", "evt3"])
@pytest.mark.parametrize(
    "header", ["% Date 2019-01-01\n% system_ID 26\n", "% plugin_name hal_plugin_gen4_fx3\n"]
)
def test_an_encoding_that_is_not_stated_is_told_by_the_words(tmp_path, version, header):
    assert_same_events(
        read(with_header(write_prophesee(tmp_path / "a.raw", EVENTS, version), header))[1], EVENTS
    )


@pytest.mark.parametrize("version", ["dat1", "dat2"])
def test_a_dat_that_states_only_an_origin_is_told_by_its_addresses(tmp_path, version):
    wanted = camera_events(sensor=(small := Sensor(240, 180)))
    path = with_header(write_prophesee(tmp_path / "a.dat", wanted, version, small), "% t0 5000\n")
    assert_same_events(read(path)[1], later(wanted, 5000))


def test_evt3_vectors_run_on_and_other_words_are_skipped():
    words = [0x2005, 0x8001, 0x6002, 0x0007, 0x3800 | 100, 0x4801, 0xA101, 0xE014, 0xF123, 0x4002, 0x5F81]
    events = Evt3Decoder().decode(np.array([*words, 0x8001, 0x2009], np.uint16))
    assert events.x.tolist() == [100, 111, 113, 124, 131, 9]
    assert events.p.tolist() == [True] * 5 + [False]
    assert set(events.t.tolist()) == {4098} and set(events.y.tolist()) == {7}


def test_evt3_tells_a_wrap_from_a_small_step_back():
    words = [word for high in (0xFFE, 0xFFD, 0xFFF, 0, 0xFFF, 1) for word in (0x8000 | high, 0x2000)]
    highs = Evt3Decoder().decode(np.array(words, np.uint16)).t >> 12
    assert highs.tolist() == [0xFFE, 0xFFD, 0xFFF, 0x1000, 0xFFF, 0x1001]


@pytest.mark.parametrize("endianness", ["little", "legacy"])
def test_evt21_has_32_pixels_in_a_word(tmp_path, endianness):
    words = np.array([[0, 8 << 28 | 10], [1 << 31 | 5, 1 << 28 | 3 << 22 | 64 << 11 | 9]], "<u4")
    header = f"% evt 2.1\n% format EVT21;endianness={endianness};height=320;width=320\n% end\n"
    (path := tmp_path / "a.raw").write_bytes(
        header.encode() + words[:, :: 1 if endianness == "little" else -1].tobytes()
    )
    _, events, _ = read(path)
    assert (events.t.tolist(), events.x.tolist(), events.y.tolist()) == ([643] * 3, [64, 66, 95], [9] * 3)


def test_an_encoding_that_is_not_read_is_named_with_the_way_out(tmp_path):
    (path := tmp_path / "a.raw").write_bytes(b"% format EVT4;height=720;width=1280\n% end\n" + bytes(64))
    with pytest.raises(EvreelError, match=r"EVT 4.*metavision_file_to_hdf5"):
        read(path)
