"""dv-processing writes the files that are read here, and reads those that are written."""

from dataclasses import replace
from datetime import timedelta

import dv_processing as dv
import numpy as np
import pytest

from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.core.time import SECOND, TimeRange
from evreel.formats.aedat4 import Aedat4Reader, write_aedat4
from evreel.formats.aedat4.container import Container
from evreel.formats.aedat4.layout import EVENT
from evreel.formats.opening import open_recording
from evreel.formats.options import ReadOptions
from support.edge import (
    SENSOR,
    T0,
    Played,
    all_events,
    all_keyframes,
    assert_contiguous,
    noise,
    random_events,
    red,
    rows,
)

EVENTS = random_events(100_000, TimeRange(T0, T0 + 2 * SECOND))
SIZE = SENSOR.width, SENSOR.height
FRAME_TIMES = range(T0 - 1000, T0 + 3 * SECOND, SECOND // 2)


def store_of(events):
    store = dv.EventStore()
    for row in rows(events):
        store.push_back(*row)
    return store


@pytest.fixture
def written(tmp_path):
    def write(compression="NONE", config="DAVISConfig", events=EVENTS, image=None):
        path = tmp_path / "made.aedat4"
        settings = getattr(dv.io.MonoCameraWriter, config)(
            "cam", SIZE, getattr(dv.CompressionType, compression)
        )
        writer = dv.io.MonoCameraWriter(str(path), settings)
        if events is not None:
            writer.writeEvents(store_of(events))
        for t_us in FRAME_TIMES if image is not None else ():
            writer.writeFrame(dv.Frame(t_us, 400, 0, 0, image, dv.FrameSource.SENSOR))
        return path

    return write


def tamper(path, field, indices, values):
    """Change events in an uncompressed file, as dv-processing's writer would refuse to."""
    data = bytearray(path.read_bytes())
    for index, value in zip(indices, values, strict=True):
        t, x, y, _ = rows(EVENTS[index : index + 1])[0]
        position = data.index(np.array([t], "<i8").tobytes() + np.array([x, y], "<u2").tobytes())
        np.frombuffer(data, EVENT, 1, position)[field] = value
    path.write_bytes(data)
    return path


def play(path, camera=None):
    batches = list(Aedat4Reader(path, ReadOptions(camera)))
    assert_contiguous(batches)
    return batches


@pytest.mark.parametrize("compression", ["NONE", "LZ4", "ZSTD"])
def test_events_and_frames_are_read_in_rgb_and_at_mid_exposure(written, compression):
    path = written(compression, image=red()[..., ::-1].copy())
    batches = play(path)
    assert rows(all_events(batches)) == rows(EVENTS)
    keyframes = all_keyframes(batches)
    assert [(keyframe.t_us, keyframe.exposure_us) for keyframe in keyframes] == [
        (t + 200, 400) for t in FRAME_TIMES
    ]
    assert np.array_equal(keyframes[0].image, red())
    assert Aedat4Reader(path).period == TimeRange(batches[0].period.start_us, batches[-1].period.end_us)


def test_dv_processing_reads_and_seeks_in_what_is_written(tmp_path):
    (batch,) = recording = noise(count=150_000)
    write_aedat4(tmp_path / "out.aedat4", recording, "porch <&>")
    file = dv.io.MonoCameraRecording(str(tmp_path / "out.aedat4"))
    middle = TimeRange(T0 + SECOND, T0 + 2 * SECOND)
    assert file.getCameraName() == "porch <&>"
    assert file.getEventsTimeRange(middle.start_us, middle.end_us).numpy().tolist() == rows(
        batch.events.during(middle)
    )
    frame = file.getNextFrame()
    assert (frame.timestamp, frame.exposure) == (T0 + 50, timedelta(microseconds=501))
    assert np.array_equal(frame.image, red()[..., ::-1])


@pytest.mark.parametrize("name", ["road", "cradle", "flicker", "sparklers", "sim-juggle"])
def test_real_files_read_as_they_do_in_dv_processing(recordings, name):
    file = dv.io.MonoCameraRecording(str(recordings / f"{name}.aedat4"))
    batches = play(recordings / f"{name}.aedat4")
    theirs = np.concatenate([store.numpy() for store in iter(file.getNextEventBatch, None)])
    assert rows(all_events(batches)) == theirs.tolist()
    frames = list(iter(file.getNextFrame, None)) if file.isFrameStreamAvailable() else []
    assert [keyframe.exposure.start_us for keyframe in all_keyframes(batches)] == [
        f.timestamp for f in frames
    ]


@pytest.mark.parametrize("config", ["EventOnlyConfig", "DAVISConfig"])
def test_a_file_of_events_alone_has_no_frames(written, config):
    reader = Aedat4Reader(written(config=config))
    assert not reader.has_frames and len(all_events(reader)) == len(EVENTS)


def test_a_file_of_frames_alone_plays(written):
    batches = play(written(config="FrameOnlyConfig", events=None, image=red()[..., 0].copy()))
    assert [keyframe.image.shape for keyframe in all_keyframes(batches)] == [SENSOR.shape] * len(FRAME_TIMES)


def test_events_that_share_one_instant_across_packets_are_all_kept(written):
    events = random_events(100_000, TimeRange(T0 - 800, T0 - 798))
    assert rows(all_events(play(written(events=events, image=red())))) == rows(events)


def test_the_name_makes_no_difference(written, tmp_path):
    assert len(all_events(play(written().rename(tmp_path / "Café #2 .AEDAT4")))) == len(EVENTS)


@pytest.mark.parametrize("compression", ["NONE", "LZ4", "ZSTD"])
def test_a_file_cut_short_gives_its_whole_part_and_one_warning(written, compression, caplog):
    path = written(compression)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 55 // 100])
    assert rows(all_events(play(path))) == rows(EVENTS[:50_000])
    assert caplog.text.count("cut short") == 1


@pytest.mark.parametrize("compression", ["LZ4", "ZSTD"])
def test_damage_inside_a_file_is_located_and_the_cure_works(written, compression):
    path = written(compression)
    data = bytearray(path.read_bytes())
    middle = len(data) * 55 // 100
    data[middle : middle + 4096] = bytes(4096)
    path.write_bytes(data)
    with pytest.raises(EvreelError, match="damaged at byte") as raised:
        play(path)
    path.write_bytes(data[: int(str(raised.value).split("head -c ")[1].split(")")[0])])
    assert rows(all_events(play(path))) == rows(EVENTS[:50_000])


def in_small_packets(path, compression):
    """As a quiet camera writes it, with its gyroscope's packets between those of 250 events."""
    config = dv.io.MonoCameraWriter.DVSConfig("cam", SIZE, getattr(dv.CompressionType, compression))
    writer, store = dv.io.MonoCameraWriter(str(path), config), store_of(EVENTS)
    writer.setPackagingCount(1)
    for start in range(0, len(EVENTS), 250):
        writer.writeEventPacket(store.slice(start, 250).toPacket())
        writer.writeImu(dv.IMU(int(EVENTS.t[start]), *range(10)))
    return path


@pytest.mark.parametrize("compression", ["NONE", "LZ4", "LZ4_HIGH", "ZSTD"])
def test_small_packets_are_read_many_at_a_time_from_any_of_them(tmp_path, compression, monkeypatch):
    path = in_small_packets(tmp_path / "quiet.aedat4", compression)
    monkeypatch.delattr(Aedat4Reader, "_one_by_one")
    assert rows(all_events(play(path))) == rows(EVENTS)
    period = TimeRange(T0 + SECOND, T0 + SECOND + 200_000)
    assert rows(Aedat4Reader(path).events(period)) == rows(EVENTS.during(period))


@pytest.mark.parametrize("compression", ["LZ4", "ZSTD"])
@pytest.mark.parametrize("zeroed", [100, 20_000])
def test_among_small_packets_the_first_damaged_one_is_named(tmp_path, compression, zeroed):
    path = in_small_packets(tmp_path / "quiet.aedat4", compression)
    file, data = Container(path, print), bytearray(path.read_bytes())
    position, _ = next(file.packets(file.streams[0], 330))
    data[position + 20 : position + 20 + zeroed] = bytes(zeroed)
    path.write_bytes(data)
    with pytest.raises(EvreelError, match=f"damaged at byte {position}"):
        play(path)
    path.write_bytes(data[:position])
    assert rows(all_events(play(path))) == rows(EVENTS[: 330 * 250])


def test_random_damage_gives_sound_batches_or_a_message(written):
    path, rng, outcomes = (
        written(events=EVENTS[:200], image=red()[:, :, 0].copy()),
        np.random.default_rng(0),
        set(),
    )
    whole = np.fromfile(path, np.uint8)
    for _ in range(400):
        data = whole.copy()
        data[rng.integers(0, 7000, 3)] = rng.integers(0, 256, 3)
        data.tofile(path)
        try:
            outcomes.add(bool(play(path)))
        except EvreelError:
            outcomes.add(False)
    assert outcomes == {True, False}


def test_a_damaged_header_is_named(tmp_path):
    (path := tmp_path / "bad.aedat4").write_bytes(b"#!AER-DAT4.0\r\n\xff\x00\x00\x00\x18")
    with pytest.raises(EvreelError, match="header"):
        open_recording(path)


def test_a_file_without_data_says_so(written):
    with pytest.raises(EvreelError, match="no events and no frames"):
        Aedat4Reader(written(events=None))


@pytest.mark.parametrize(
    ("field", "value"),
    [("x", 64), ("y", 65535), ("timestamp", 0), ("timestamp", T0 - 3600 * SECOND), ("timestamp", 2 * T0)],
)
def test_a_few_impossible_events_are_left_out_and_counted(written, field, value):
    indices = [0, 500, 501, 39_999, 40_000, 99_999]
    reader = Aedat4Reader(tamper(written(), field, indices, [value] * 6))
    assert rows(all_events(reader)) == rows(EVENTS[np.delete(np.arange(len(EVENTS)), indices)])
    assert reader.invalid_count == 6


def test_events_slightly_out_of_order_are_sorted_in(written):
    path = tamper(written(), "timestamp", [500, 40_000], EVENTS.t[[500, 40_000]] - 300)
    assert len(all_events(play(path))) == len(EVENTS)


def two_takes(tmp_path, jump_us, has_frames):
    """A file that goes on, after its clock has jumped, with a second recording."""
    takes = [noise(), noise(start_us=T0 + jump_us)]
    for take in takes:
        take.batches = [replace(b, keyframes=b.keyframes if has_frames else ()) for b in take.batches]
    write_aedat4(
        both := tmp_path / "both.aedat4", Played(takes[0].batches + takes[1].batches, SENSOR, has_frames)
    )
    return both, takes


@pytest.mark.parametrize("has_frames", [False, True])
@pytest.mark.parametrize("jump_s", [-3600, 1, 10**6])
def test_a_lasting_clock_jump_breaks_the_batches_there_and_loses_nothing(tmp_path, jump_s, has_frames):
    path, takes = two_takes(tmp_path, jump_s * SECOND, has_frames)
    batches = list(Aedat4Reader(path).play())
    (cut,) = (n for n in range(1, len(batches)) if batches[n].period.start_us != batches[n - 1].period.end_us)
    for run, take in zip((batches[:cut], batches[cut:]), takes, strict=True):
        assert_contiguous(run)
        assert rows(all_events(run)) == rows(all_events(take))
        assert [k.t_us for k in all_keyframes(run)] == [k.t_us for k in all_keyframes(take)]
    with pytest.raises(EvreelError, match=r"clock in .* jumps.*evreel capture"):
        play(path)


def test_a_jump_inside_a_packet_is_found_to_the_event(written):
    path = tamper(written(), "timestamp", range(3000, 4500), range(5, 1505))
    batches = list(Aedat4Reader(path).play())
    assert [
        len(b.events.t[b.events.t < T0]) for b in batches if b.period.start_us < T0 and len(b.events)
    ] == [1500]
    assert len(all_events(batches)) == len(EVENTS)


def test_frames_on_another_clock_than_the_events_are_named(written):
    with pytest.raises(EvreelError, match="timed apart"):
        play(written(events=random_events(1000, TimeRange(0, SECOND)), image=red()))


def test_many_events_outside_the_sensor_hint_at_scale(written):
    with pytest.raises(EvreelError, match="scaled"):
        play(written(events=random_events(5000, TimeRange(T0, T0 + SECOND), Sensor(640, 480))))


def test_smaller_frames_of_the_same_view_are_scaled_and_others_refused(written):
    assert all_keyframes(play(written(image=red(Sensor(32, 24)))))[0].image.shape == (48, 64, 3)
    with pytest.raises(EvreelError, match="frames of 48 × 48 and a sensor of 64 × 48"):
        play(written(image=red(Sensor(48, 48))))


def test_one_of_two_cameras_must_be_chosen(tmp_path):
    path, config = tmp_path / "stereo.aedat4", dv.io.MonoCameraWriter.EventOnlyConfig
    writer = dv.io.StereoCameraWriter(str(path), config("DVX_left", SIZE), config("DVX_right", SIZE))
    writer.left.writeEvents(store_of(EVENTS[:10]))
    writer.right.writeEvents(store_of(EVENTS[:20]))
    del writer
    with pytest.raises(EvreelError, match="DVX_left, DVX_right; choose one"):
        Aedat4Reader(path)
    assert len(all_events(play(path, "right"))) == 20
