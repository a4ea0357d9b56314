"""Writes events and frames in other people's formats: with their libraries where there are any."""

import struct
from functools import cache
from itertools import groupby

import numpy as np

from evreel.core.events import Events, Sensor
from evreel.core.recording import Keyframe
from evreel.formats.opening import open_recording
from evreel.formats.options import ReadOptions

DAVIS = Sensor(346, 260)
UNIX_US = 1_589_163_147_000_000
ECF_FILTER = 36559


def camera_events(count=20_000, seconds=0.5, sensor=DAVIS, start_us=4000, seed=0):
    """Events like a camera's: some alone, and some in runs along a row that share their instant."""
    rng = np.random.default_rng(seed)
    run = np.cumsum(rng.random(count) < 0.6)
    runs = run[-1] + 1
    t = np.sort(rng.integers(0, round(seconds * 1e6), runs))[run]
    x = (rng.integers(0, sensor.width, runs)[run] + np.arange(count) - run.searchsorted(run)) % sensor.width
    y, p = rng.integers(0, sensor.height, runs)[run], rng.integers(0, 2, runs)[run]
    return Events.of(t - t[0] + start_us, x, y, p)


@cache
def camera_frames(start_us=4000, colour=False):
    shape = (*DAVIS.shape, 3) if colour else DAVIS.shape
    images = np.random.default_rng(1).integers(0, 256, (3, *shape), np.uint8)
    return [Keyframe(start_us + 1000 + 200_000 * index, 0, image) for index, image in enumerate(images)]


def later(events, by_us):
    return Events(events.t + by_us, events.x, events.y, events.p)


def read(path, **options):
    """Return the reader, and all its events and frames."""
    reader = open_recording(path, ReadOptions(**options))
    batches = list(reader)
    frames = [frame for batch in batches for frame in batch.keyframes]
    return reader, Events.join([batch.events for batch in batches]), frames


def assert_same_events(found, wanted):
    for column in "txyp":
        np.testing.assert_array_equal(getattr(found, column), getattr(wanted, column), err_msg=column)


def assert_same_frames(found, wanted):
    assert [frame.t_us for frame in found] == [frame.t_us for frame in wanted]
    for one, other in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(one.image, other.image)


def write_prophesee(path, events, version, sensor=DAVIS):
    """`version` is evt2, evt3, dat1 or dat2."""
    import faery

    records = np.zeros(len(events), faery.EVENTS_DTYPE)
    records["t"], records["x"], records["y"], records["on"] = events.t, events.x, events.y, events.p
    stream = faery.events_stream_from_array(records, dimensions=(sensor.width, sensor.height))
    stream.to_file(path, version=version, zero_t0=False)
    return path


def write_aedat2(path, events, frames=(), chip="eu.seebetter.ini.chips.davis.Davis346red", sensor=DAVIS):
    """Each frame is exposed for 400 µs by a global shutter, and followed by a sample of the gyroscope."""
    x, y = sensor.width - 1 - events.x.astype(np.int64), sensor.height - 1 - events.y.astype(np.int64)
    p = events.p.astype(np.int64)
    of_dvs = {128: y << 8 | x << 1 | 1 - p, 640: y << 11 | x << 1 | p}
    addresses = [of_dvs.get(sensor.width, y << 22 | x << 12 | p << 11)]
    times = [events.t]
    columns, rows = np.indices((sensor.width, sensor.height)).reshape(2, -1)
    pixels = 1 << 31 | rows << 22 | columns << 12
    for frame in frames:
        signal = 1020 - 4 * frame.image[::-1][rows, columns].astype(np.int64)
        addresses += [pixels | 1020, pixels | 1 << 10 | signal, [1 << 31 | 3 << 10 | 77 << 12]]
        times += [np.full(len(pixels), frame.t_us - 200), np.full(len(pixels) + 1, frame.t_us + 200)]
    records = np.stack([np.concatenate(addresses), np.concatenate(times)], 1)
    header = "#!AER-DAT2.0\r\n# Timestamps tick is 1 us\r\n" + (f"# AEChip: {chip}\r\n" if chip else "")
    path.write_bytes(header.encode() + records[records[:, 1].argsort(kind="stable")].astype(">u4").tobytes())
    return path


def libcaer_records(events):
    data = events.x.astype(np.int64) << 17 | events.y.astype(np.int64) << 2 | events.p << 1 | 1
    return np.stack([data, events.t % 2**31], 1).astype("<u4").tobytes()


def write_aedat3(path, events, frames=(), source="DAVIS346B"):
    def packet(kind, count, t_us, data):
        return (
            struct.pack("<hhiiiiii", kind, 1, len(data) // count, 4, t_us >> 31, count, count, count) + data
        )

    cuts = np.union1d(np.arange(0, len(events), 4096), np.flatnonzero(np.diff(events.t >> 31)) + 1)
    parts = [events[start:stop] for start, stop in zip(cuts, [*cuts[1:], None], strict=True)]
    with path.open("wb") as file:
        file.write(f"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: {source}\r\n#!END-HEADER\r\n".encode())
        file.write(packet(0, 1, 0, bytes(8)))
        file.writelines(packet(1, len(part), int(part.t[0]), libcaer_records(part)) for part in parts)
        for frame in frames:
            t_us, (height, width) = frame.t_us % 2**31, frame.image.shape
            head = struct.pack("<I8i", 3, t_us - 900, t_us + 900, t_us - 200, t_us + 200, width, height, 0, 0)
            file.write(packet(2, 1, frame.t_us, head + (frame.image.astype("<u2") << 8).tobytes()))
    return path


def write_dsec(path, events):
    import h5py
    import hdf5plugin

    offset_us = int(events.t[0]) - 5
    columns = {
        "t": (events.t - offset_us).astype("u4"),
        "x": events.x,
        "y": events.y,
        "p": events.p.view("u1"),
    }
    with h5py.File(path, "w") as file:
        file["t_offset"], file["ms_to_idx"] = offset_us, columns["t"].searchsorted(range(0, 500_000, 1000))
        for name, values in columns.items():
            chunks = (min(len(values), 40_000),)
            file.create_dataset(f"events/{name}", data=values, chunks=chunks, **hdf5plugin.Blosc("zstd", 1))
    return path


def write_prophesee_hdf5(path, events, packings=(0, 1, 2), sensor=DAVIS):
    """The chunks take turns in the three ways in which ECF packs coordinates."""
    import h5py

    record = np.dtype(
        {"names": list("xypt"), "formats": ["<u2", "<u2", "<i2", "<i8"], "offsets": [0, 2, 4, 8]}
    )
    with h5py.File(path, "w") as file:
        file.attrs["geometry"] = f"{sensor.width}x{sensor.height}"
        file["EXT_TRIGGER/events"] = np.zeros(0, [("p", "<i2"), ("t", "<i8"), ("id", "<i2")])
        file["CD/indexes"] = np.zeros(9, [("id", "<u8"), ("ts", "<i8")])
        dataset = file.create_dataset(
            "CD/events",
            (len(events),),
            record,
            chunks=(2**14,),
            maxshape=(None,),
            compression=ECF_FILTER,
            allow_unknown_filter=True,
        )
        for number, start in enumerate(range(0, len(events), 2**14)):
            chunk = _ecf_chunk(events[start : start + 2**14], packings[number % len(packings)])
            dataset.id.write_direct_chunk((start,), chunk)
    return path


def _ecf_chunk(events, packing):
    def runs(values):
        return [(value, len(list(run))) for value, run in groupby(values.tolist())]

    def in_threes(values, dtype):
        a, b, c, d = np.pad(values, (0, -len(values) % 4)).reshape(-1, 4).T
        q = 2 * np.dtype(dtype).itemsize
        words = a << q | b % 2**q, b >> q << 2 * q | c % 4**q, c >> 2 * q << 3 * q | d
        return np.stack(words, 1).astype(dtype).tobytes()

    now = int(events.t[0])
    out = bytearray(struct.pack("<Iq", len(events) << 2 | packing, now))
    for t_us, count in runs(events.t):
        step, now = t_us - now, t_us
        if step >= 15:
            out += bytes(0xF0 | int(digit, 16) for digit in reversed(f"{step:x}"))
            step = 0
        out += bytes([step << 4 | count]) if count < 15 else struct.pack("<BH", step << 4 | 15, count)
    x, y = events.x.astype(np.int64), events.y.astype(np.int64)
    if packing == 2:
        return bytes(out + in_threes(y << 12 | x << 1 | events.p, "<u4"))
    for row, count in runs(y):
        out += struct.pack("<H", row << 5 | count) if count < 31 else struct.pack("<HH", row << 5 | 31, count)
    if packing == 1:
        return bytes(out + in_threes(x << 1 | events.p, "<u2"))
    words, previous = [], np.inf
    for column in x.tolist():
        if previous < column <= (words[-1] >> 5) + 5:
            words[-1] |= 32 >> column - (words[-1] >> 5)
        else:
            words.append(column << 5)
        previous = column
    out += np.array(words, "<u2").tobytes()
    for on, count in runs(events.p):
        out += bytes([on << 7 | count]) if count < 127 else struct.pack("<BH", on << 7 | 127, count)
    return bytes(out)


_ROS_TYPES = {
    "dvs_msgs/msg/Event": "uint16 x\nuint16 y\ntime ts\nbool polarity",
    "dvs_msgs/msg/EventArray": "std_msgs/Header header\nuint32 height\nuint32 width\nEvent[] events",
    "event_camera_msgs/msg/EventPacket": "std_msgs/Header header\nuint32 height\nuint32 width\nuint64 seq\n"
    "uint64 time_base\nstring encoding\nbool is_bigendian\nuint8[] events",
}


class Bag:
    """Gathers messages, which rosbags serialises and writes. `storage` is bag, mcap or db3."""

    def __init__(self, storage):
        from rosbags.typesys import Stores, get_types_from_msg, get_typestore

        self.storage, self._messages = storage, []
        self.store = get_typestore(Stores.ROS1_NOETIC if storage == "bag" else Stores.ROS2_HUMBLE)
        for name, text in _ROS_TYPES.items():
            self.store.register(get_types_from_msg(text, name))

    def add(self, topic, kind, t_us, *fields):
        types, numbers = self.store.types, (0,) if self.storage == "bag" else ()
        header = types["std_msgs/msg/Header"](*numbers, self._time(t_us), "cam")
        serialise = self.store.serialize_ros1 if self.storage == "bag" else self.store.serialize_cdr
        self._messages.append((int(t_us) * 1000, topic, kind, serialise(types[kind](header, *fields), kind)))
        return self

    def add_events(self, topic, events, each=1000):
        event = self.store.types["dvs_msgs/msg/Event"]
        for start in range(0, len(events), each):
            part = events[start : start + each]
            rows = zip(*(getattr(part, column).tolist() for column in "txyp"), strict=True)
            listed = [event(x, y, self._time(t_us), p) for t_us, x, y, p in rows]
            self.add(topic, "dvs_msgs/msg/EventArray", part.t[-1], *DAVIS.shape, listed)
        return self

    def add_many_events(self, topic, events, each=20_000):
        """For ROS 1 only, and quick: numpy fills in the array that ends each message."""
        for start in range(0, len(events), each):
            part = events[start : start + each]
            columns = part.x, part.y, part.t // 10**6, part.t % 10**6 * 1000, part.p
            self.add(topic, "dvs_msgs/msg/EventArray", part.t[-1], *DAVIS.shape, [])
            *about, empty = self._messages.pop()
            array = struct.pack("<I", len(part)) + np.rec.fromarrays(columns, "<u2,<u2,<u4,<u4,u1").tobytes()
            self._messages.append((*about, bytes(empty[:-4]) + array))
        return self

    def add_packet(self, topic, t_us, encoding, data, base_us=0):
        fields = 0, int(base_us) * 1000, encoding, False, np.frombuffer(data, np.uint8)
        return self.add(topic, "event_camera_msgs/msg/EventPacket", t_us, *DAVIS.shape, *fields)

    def add_images(self, topic, frames, encoding="mono8", convert=lambda image: image):
        for frame in frames:
            image = np.ascontiguousarray(convert(frame.image))
            fields = *image.shape[:2], encoding, 0, image[0].nbytes, image.view(np.uint8).ravel()
            self.add(topic, "sensor_msgs/msg/Image", frame.t_us, *fields)
        return self

    def write(self, path):
        """Return the bag: a file for ROS 1, and a folder for ROS 2."""
        from rosbags import rosbag1, rosbag2

        if self.storage == "bag":
            writer = rosbag1.Writer(path)
        else:
            plugin = rosbag2.StoragePlugin.MCAP if self.storage == "mcap" else rosbag2.StoragePlugin.SQLITE3
            writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        with writer:
            topics = {topic: kind for _, topic, kind, _ in self._messages}
            connections = {
                t: writer.add_connection(t, kind, typestore=self.store) for t, kind in topics.items()
            }
            for t_ns, topic, _, data in sorted(self._messages, key=lambda message: message[0]):
                writer.write(connections[topic], t_ns, data)
        return path

    def _time(self, t_us):
        return self.store.types["builtin_interfaces/msg/Time"](int(t_us) // 10**6, int(t_us) % 10**6 * 1000)
