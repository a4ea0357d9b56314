"""HDF5, .npy and .npz, in the layouts of the data sets and tools that write them."""

import json

import h5py
import numpy as np
import pytest

from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.formats.opening import open_recording
from support.event_files import (
    DAVIS,
    UNIX_US,
    assert_same_events,
    assert_same_frames,
    camera_events,
    camera_frames,
    later,
    read,
    write_dsec,
    write_prophesee_hdf5,
)

EVENTS, FRAMES = camera_events(70_000), camera_frames()
T, X, Y, P = EVENTS.t, EVENTS.x, EVENTS.y, EVENTS.p
SIGNS = 2 * P.astype(np.int8) - 1
IMAGES, TIMES = np.stack([frame.image for frame in FRAMES]), np.array([frame.t_us for frame in FRAMES])


def hdf5(tmp_path, arrays, **attributes):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.update(arrays)
        file.attrs.update(attributes)
    return path


def test_dsec_is_compressed_with_blosc_and_timed_from_an_offset(tmp_path):
    assert_same_events(read(write_dsec(tmp_path / "a.h5", later(EVENTS, UNIX_US)))[1], later(EVENTS, UNIX_US))


def test_mvsec_has_two_cameras_with_frames_in_unix_seconds(tmp_path):
    matrix = np.stack([X, Y, (T + UNIX_US) / 1e6, SIGNS], 1)
    arrays = {
        "davis/left/events": matrix,
        "davis/right/events": matrix[:500],
        "davis/left/imu": np.zeros((9, 6)),
    }
    arrays |= {"davis/left/image_raw": IMAGES, "davis/left/image_raw_ts": (TIMES + UNIX_US) / 1e6}
    with pytest.raises(EvreelError, match="davis/left/events, davis/right/events; choose one"):
        read(path := hdf5(tmp_path, arrays))
    _, events, frames = read(path, camera="left")
    assert_same_events(events, later(EVENTS, UNIX_US))
    assert_same_frames(frames, camera_frames(4000 + UNIX_US))
    assert not read(path, camera="right")[2]


def test_v2e_has_one_matrix_in_which_minus_one_may_have_wrapped(tmp_path):
    matrix = np.stack([T, X, Y, SIGNS], 1).astype(np.uint32)
    arrays = {"events": matrix, "frame": IMAGES, "frame_ts": TIMES.astype(np.uint32), "frame_idx": [0, 1, 2]}
    _, events, frames = read(hdf5(tmp_path, arrays))
    assert_same_events(events, EVENTS)
    assert_same_frames(frames, FRAMES)


def test_event_utils_has_a_bgr_picture_in_each_dataset(tmp_path):
    arrays = {"events/ts": T / 1e6, "events/xs": X.astype("i2"), "events/ys": Y.astype("i2"), "events/ps": P}
    path, wanted = hdf5(tmp_path, arrays, sensor_resolution=DAVIS.shape), camera_frames(colour=True)
    with h5py.File(path, "a") as file:
        for number, frame in enumerate(wanted):
            picture = file.create_dataset(f"images/image{number:09}", data=frame.image[..., ::-1])
            picture.attrs["timestamp"] = frame.t_us / 1e6
    _, events, frames = read(path)
    assert_same_events(events, EVENTS)
    assert_same_frames(frames, wanted)


@pytest.mark.parametrize(
    ("others", "attributes"),
    [
        ({f"imu/{name}": np.zeros(9) for name in "txyz"}, {}),
        ({"poses/t": np.zeros(9), "poses/x": np.zeros(8)}, {}),
        ({}, {"exposure_unit": "ms"}),
        ({}, {"sensor_resolution": (346, 260)}),
    ],
)
def test_what_else_a_file_holds_does_not_mislead(tmp_path, others, attributes):
    arrays = {"events/t": T, "events/x": X, "events/y": Y, "events/p": P}
    reader, events, _ = read(hdf5(tmp_path, arrays | others, **attributes))
    assert_same_events(events, EVENTS)
    assert reader.sensor == DAVIS


def test_an_attribute_that_h5py_cannot_read_is_no_damage(tmp_path):
    path = hdf5(tmp_path, {"events": np.stack([T, X, Y, P], 1)})
    with h5py.File(path, "a") as file:
        h5py.h5a.create(file["events"].id, b"made", h5py.h5t.UNIX_D32LE, h5py.h5s.create(h5py.h5s.SCALAR))
    assert_same_events(read(path)[1], EVENTS)


def test_a_matrix_that_was_cut_short_is_refused_at_once(tmp_path):
    np.save(path := tmp_path / "a.npy", np.tile(np.stack([T, X, Y, P], 1), (3, 1)))
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(EvreelError, match="cut short"):
        open_recording(path)


def test_frames_may_be_timed_by_numpys_dates(tmp_path):
    times = {"t": T.astype("M8[us]"), "frame_times": (TIMES * 1000).astype("M8[ns]")}
    np.savez(path := tmp_path / "a.npz", x=X, y=Y, p=P, frames=IMAGES, **times)
    assert_same_frames(read(path)[2], FRAMES)


def test_the_times_may_state_their_unit_in_a_file_with_a_user_block(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w", userblock_size=512) as file:
        file.update({"events/t": T, "events/x": X, "events/y": Y, "events/p": P})
        file["events/t"].attrs["units"] = np.bytes_("ms")
    assert np.array_equal(read(path)[1].t, T * 1000)


def test_prophesee_compresses_with_a_filter_that_hdf5_lacks(tmp_path):
    wanted = Events(T.copy(), X, Y.copy(), P.copy())
    wanted.t[:300], wanted.y[:300], wanted.p[:300] = T[0], 7, True  # runs too long for their short form
    reader, events, _ = read(write_prophesee_hdf5(tmp_path / "a.hdf5", wanted))
    assert_same_events(events, wanted)
    assert (reader.sensor, reader.notes) == (DAVIS, [])


def records(**columns):
    return np.rec.fromarrays(list(columns.values()), names=list(columns))


@pytest.mark.parametrize(
    "save",
    [
        lambda file: np.save(file, np.stack([T, X, Y, P], 1)),
        lambda file: np.save(file, np.stack([X, Y, T / 1e6, SIGNS], 1)),
        lambda file: np.save(file, np.array([X, Y, SIGNS, T * 1000]).T),
        lambda file: np.save(file, np.array([T / 1e3, X, Y, P])),
        lambda file: np.save(file, records(x=X, y=Y, p=P, t=T.astype(">u4"))),
        lambda file: np.save(file, records(timestamp=T, x=X, y=Y, polarity=P, label=P)),
        lambda file: np.savez(file, t=T, x=X, y=Y, p=SIGNS, width=346, height=260),
        lambda file: np.save(file, np.stack([T, X, Y, P, X % 3, Y % 5], 1)),
        lambda file: np.save(file, records(x=X, y=Y, t=T.astype("m8[us]"), p=P)),
        lambda file: np.savez(file, t=(T * 1000).astype("M8[ns]"), x=X, y=Y, p=P),
        lambda file: np.savez(file, data=np.stack([T, X, Y, P], 1), pose=np.eye(4)),
        lambda file: np.savez(file, T, X, Y, P),
        lambda file: np.savez(file, t=T / 1e6, xy=np.stack([X, Y], 1), p=P[:, None], info={"a": 1}),
        lambda file: np.savez_compressed(file, event_data=records(x=X, y=Y, t=T, p=P)),
        lambda file: np.savez_compressed(file, Time_ms=T / 1e3, X=X + 0.2, Y=Y - 0.2, Pol=SIGNS),
    ],
)
def test_numpy_files_give_the_same_events_however_they_are_arranged(tmp_path, save):
    with (path := tmp_path / "saved").open("wb") as file:
        save(file)
    reader, events, _ = read(path)
    assert_same_events(events, EVENTS)
    assert reader.sensor == DAVIS


@pytest.mark.parametrize(
    "images", [IMAGES, IMAGES / 255, IMAGES[:, None].astype("f4"), IMAGES.astype("u2") * 4]
)
def test_frames_of_any_depth_come_along_even_in_another_unit(tmp_path, images):
    np.savez(path := tmp_path / "a.npz", t=T, x=X, y=Y, p=P, frames=images, frame_times=TIMES / 1e6)
    assert_same_frames(read(path)[2], FRAMES)


@pytest.mark.parametrize("start_us", [0, UNIX_US])
def test_evreal_in_microseconds_keeps_its_length_and_its_stated_size(tmp_path, start_us):
    wanted = later(EVENTS[(X < 300) & (Y < 200)], start_us)
    for name, array in {"ts": wanted.t, "xy": np.stack([wanted.x, wanted.y], 1), "p": wanted.p}.items():
        np.save(tmp_path / f"events_{name}.npy", array)
    (tmp_path / "metadata.json").write_text(json.dumps({"sensor_resolution": [260, 346]}))
    reader, events, _ = read(tmp_path)
    assert_same_events(events, wanted)
    assert reader.sensor == DAVIS


@pytest.mark.parametrize(
    ("reach", "size"),
    [(Sensor(340, 255), DAVIS), (Sensor(640, 480), Sensor(640, 480)), (Sensor(200, 100), Sensor(200, 100))],
)
def test_the_size_is_that_of_a_known_sensor_only_if_the_events_nearly_fill_it(tmp_path, reach, size):
    events = camera_events(sensor=reach)
    np.savez(path := tmp_path / "a.npz", t=events.t, x=events.x, y=events.y, p=events.p)
    reader = read(path)[0]
    assert reader.sensor == size and f"Taking {size}" in reader.notes[-1]
    assert read(path, size=Sensor(800, 600))[0].sensor == Sensor(800, 600)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"weights": np.zeros((3, 3))}, r"no events that evreel can find, only weights \(3, 3\)"),
        ({"t": T, "x": X, "y": Y}, "no column for polarities"),
        ({"t": T[1:], "x": X, "y": Y, "p": P}, "t has 69,999, x has 70,000"),
        ({"t": T, "x": X, "y": Y, "p": SIGNS * 2}, "polarity -?2"),
        ({"t": np.float32((T + UNIX_US) / 1e6), "x": X, "y": Y, "p": P}, "lost digits"),
        ({"t": T, "x": X, "y": Y, "p": P, "frames": IMAGES}, "have no times"),
        ({"t": T, "x": X, "y": Y, "p": P, "frames": IMAGES, "frame_ts": TIMES + 10**8}, "same clock"),
        ({"t": T, "x": X, "y": Y, "p": P * np.uint8(255)}, "polarities of 0 and 255"),
        ({"data": {"t": T}}, "pickled"),
    ],
)
def test_arrays_that_are_no_recording_are_refused_with_the_cause(tmp_path, arrays, message):
    np.savez(path := tmp_path / "a.npz", **arrays)
    with pytest.raises(EvreelError, match=message):
        read(path)
