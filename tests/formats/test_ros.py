"""rosbags serialises the messages that are decoded here."""

import io
import shutil

import numpy as np
import PIL.Image
import pytest

from evreel.core.errors import EvreelError
from support.event_files import (
    DAVIS,
    UNIX_US,
    Bag,
    assert_same_events,
    assert_same_frames,
    camera_events,
    camera_frames,
    later,
    libcaer_records,
    read,
    write_prophesee,
)

EVENTS = camera_events(3001, start_us=UNIX_US)
FRAMES, COLOUR = camera_frames(UNIX_US), camera_frames(UNIX_US, colour=True)


@pytest.mark.parametrize("storage", ["bag", "mcap", "db3"])
def test_event_arrays_come_with_their_own_cameras_images(tmp_path, storage):
    bag = Bag(storage).add_events("/dvs/events", EVENTS).add_images("/dvs/image_raw", FRAMES)
    bag.add_images("/dvs/dvs_rendering", COLOUR, "rgb8").add_images("/webcam/image_raw", COLOUR, "rgb8")
    path = bag.write(tmp_path / "recorded")
    for opened in path, *(shutil.copy(file, tmp_path / "renamed") for file in path.glob(f"*.{storage}")):
        reader, events, frames = read(opened)
        assert_same_events(events, EVENTS)
        assert_same_frames(frames, FRAMES)
        assert reader.sensor == DAVIS


def mono(events):
    places = events.p.astype(np.uint64) << 31 | events.y.astype(np.uint64) << 16 | events.x
    return (places << 32 | (events.t - events.t[0]).astype(np.uint64) * 1000).astype("<u8").tobytes()


def libcaer_cmp(events):
    t, x, y = events.t - events.t[0], events.x, events.y | events.p << 11
    is_vector = np.arange(len(events)) % 2
    words = [t >> 12, 0x1000 | t % 4096, 0x2000 | x, 0x3000 + 0x1000 * is_vector | y, 0x5000 | is_vector]
    return np.stack(words, 1).astype("<u2").tobytes()


@pytest.mark.parametrize("storage", ["bag", "mcap"])
@pytest.mark.parametrize(
    ("encoding", "encode"), [("mono", mono), ("libcaer_cmp", libcaer_cmp), ("libcaer", libcaer_records)]
)
def test_packets_are_timed_from_their_base(tmp_path, storage, encoding, encode):
    bag = Bag(storage)
    for part in EVENTS[:1000], EVENTS[1000:]:
        base_us = part.t[0] >> 31 << 31 if encoding == "libcaer" else part.t[0]
        bag.add_packet("/event_camera/events", part.t[0] + 700, encoding, encode(part), base_us)
    assert_same_events(read(bag.write(tmp_path / "recorded"))[1], EVENTS)


def test_libcaers_clock_may_roll_over_inside_a_packet(tmp_path):
    bag, on_sensor = Bag("mcap"), later(EVENTS, 2**31 - 250_000 - UNIX_US)
    for start in range(0, len(EVENTS), 1000):
        part = on_sensor[start : start + 1000]
        base_us = UNIX_US + (part.t[0] >> 31 << 31)
        bag.add_packet("/triggered/events", UNIX_US + part.t[0], "libcaer", libcaer_records(part), base_us)
    assert_same_events(read(bag.write(tmp_path / "recorded"))[1], later(on_sensor, UNIX_US))


@pytest.mark.parametrize("encoding", ["evt2", "evt3"])
def test_prophesees_words_run_on_across_packets_and_are_put_on_the_bags_clock(tmp_path, encoding):
    data = write_prophesee(tmp_path / "a.raw", later(EVENTS, 5_000_000 - UNIX_US), encoding).read_bytes()
    while data.startswith(b"% "):
        data = data.partition(b"\n")[2]
    bag = Bag("mcap").add_packet("/event_camera/trigger", UNIX_US, "trigger", bytes(8))
    for start in range(0, len(data), 5004):
        bag.add_packet("/event_camera/events", UNIX_US + start, encoding, data[start : start + 5004])
    assert_same_events(read(bag.write(tmp_path / "recorded"))[1], EVENTS)


@pytest.mark.parametrize(
    ("encoding", "frames", "convert"),
    [
        ("bgr8", COLOUR, lambda image: image[..., ::-1]),
        ("rgba8", COLOUR, lambda image: np.dstack([image, image[..., 0]])),
        ("mono16", FRAMES, lambda image: image.astype("<u2") << 8),
    ],
)
def test_images_become_rgb_or_grey_of_8_bits(tmp_path, encoding, frames, convert):
    bag = Bag("bag").add_events("/dvs/events", EVENTS).add_images("/dvs/image", frames, encoding, convert)
    assert_same_frames(read(bag.write(tmp_path / "a.bag"))[2], frames)


def test_a_mosaic_is_filled_in(tmp_path):
    mosaic = np.tile(np.array([[20, 200], [50, 20]], np.uint8), (130, 173))
    bag = Bag("bag").add_events("/dvs/events", EVENTS)
    bag.add_images("/dvs/image_raw", FRAMES, "bayer_grbg8", lambda _: mosaic)
    assert (read(bag.write(tmp_path / "a.bag"))[2][0].image == [200, 20, 50]).all()


def test_compressed_images_are_read(tmp_path):
    bag = Bag("mcap").add_events("/dvs/events", EVENTS)
    for frame in FRAMES:
        PIL.Image.fromarray(frame.image).save(file := io.BytesIO(), "png")
        data = np.frombuffer(file.getvalue(), np.uint8)
        bag.add("/dvs/image_raw/compressed", "sensor_msgs/msg/CompressedImage", frame.t_us, "png", data)
    assert_same_frames(read(bag.write(tmp_path / "recorded"))[2], FRAMES)


def test_one_of_two_cameras_must_be_chosen_and_gets_only_its_own_frames(tmp_path):
    bag = Bag("bag").add_events("/davis/left/events", EVENTS[:10]).add_events("/davis/right/events", EVENTS)
    path = bag.add_images("/davis/left/image_raw", FRAMES).write(tmp_path / "a.bag")
    with pytest.raises(EvreelError, match="/davis/left/events, /davis/right/events; choose one"):
        read(path)
    _, events, frames = read(path, camera="right")
    assert (len(events), len(frames), len(read(path, camera="left")[2])) == (len(EVENTS), 0, 3)


def test_a_bag_without_events_or_without_its_end_says_so(tmp_path):
    path = Bag("bag").add_images("/webcam/image_raw", FRAMES).write(tmp_path / "a.bag")
    with pytest.raises(EvreelError, match="Its topics are: /webcam/image_raw"):
        read(path)
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(EvreelError, match="rosbag reindex"):
        read(path)
