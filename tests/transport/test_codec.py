import io
import zlib
from dataclasses import asdict, replace

import msgpack
import numpy as np
import PIL.Image
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from pcodec import ChunkConfig, standalone

from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, Keyframe
from evreel.core.time import SECOND, TimeRange
from evreel.transport.chunk import PackedKeyframe, parse_chunk
from evreel.transport.codec import decode, pack
from evreel.transport.envelope import MalformedError, seal
from evreel.transport.protocol import Ack, parse_request
from support.edge import T0, a_run, random_events, red, rows

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
PERIOD = TimeRange(T0, T0 + SECOND)
CHUNK = pack(a_run(), 0, Batch(PERIOD, random_events(500, PERIOD), (Keyframe(T0, 10, red()),)))


@st.composite
def scenes(draw):
    sensor = Sensor(draw(st.integers(1, 4096)), draw(st.integers(1, 2048)))
    start_us = draw(st.integers(0, 2 * T0))
    period = TimeRange(start_us, start_us + draw(st.integers(1, SECOND)))
    event = st.tuples(
        st.integers(start_us, period.end_us - 1),
        st.integers(0, sensor.width - 1),
        st.integers(0, sensor.height - 1),
        st.booleans(),
    )
    events = sorted(draw(st.lists(event, max_size=60)), key=lambda event: event[0])
    return sensor, Batch(period, Events.of(*np.array(events, np.int64).reshape(-1, 4).T))


def through_the_wire(batch, lossless_keyframes=False, **run):
    return decode(parse_chunk(seal(pack(a_run(**run), 0, batch, lossless_keyframes=lossless_keyframes))))


def sealed(body, version=1):
    packed = msgpack.packb(body)
    return msgpack.packb([version, "Chunk", zlib.crc32(packed), packed])


@seeded
@given(scenes())
def test_the_finest_bin_keeps_every_event_and_their_order(scene):
    sensor, batch = scene
    assert rows(through_the_wire(batch, sensor=sensor, bin_us=1).events) == rows(batch.events)


@seeded
@given(scenes(), st.sampled_from([2, 7, 1000, 6700, SECOND]))
def test_a_coarser_bin_keeps_every_event_in_its_bin_and_period(scene, bin_us):
    sensor, batch = scene
    events = through_the_wire(batch, sensor=sensor, bin_us=bin_us).events
    binned = [sorted((t // bin_us, *rest) for t, *rest in rows(each)) for each in (events, batch.events)]
    assert binned[0] == binned[1]
    assert len(events.during(batch.period)) == len(events)
    assert (np.diff(events.t) >= 0).all()


@pytest.mark.parametrize(
    ("sensor", "bin_us", "count", "bits"),
    [
        (Sensor(64, 48), 100_000, 100_001, 2),
        (Sensor(64, 48), 1000, 100_000, 8),
        (Sensor(4, 2), 1, 900_000, 8),
        (Sensor(4096, 2048), 1000, 100_000, None),
        (Sensor(64, 48), SECOND, 1000, None),
    ],
)
def test_many_small_steps_are_split_off_and_decode_the_same_in_about_as_many_bytes(
    sensor, bin_us, count, bits
):
    rng, run = np.random.default_rng(0), a_run(sensor=sensor, bin_us=bin_us)
    y, x = rng.integers(sensor.shape, size=(count, 2)).T
    batch = Batch(PERIOD, Events.of(np.sort(rng.integers(T0, T0 + SECOND, count)), x, y, x % 2))
    plain, split = pack(run, 0, batch), parse_chunk(seal(pack(run, 0, batch, may_split=True)))
    assert (plain.version, split.version) == (1, 3 if bits else 1)
    assert msgpack.unpackb(split.events)[0] == bits if bits else split == plain
    assert len(split.events) < 1.05 * len(plain.events)
    ours, theirs = decode(split).events, decode(plain).events
    assert all(np.array_equal(getattr(ours, column), getattr(theirs, column)) for column in "txyp")
    for wrong in count - 4, count + 4:
        with pytest.raises(MalformedError, match="count"):
            decode(replace(split, event_count=wrong))


@pytest.mark.parametrize(("bits", "fields"), [(2, [0b10_11_00_01, 0b01]), (8, [1, 0, 255, 2, 1])])
def test_split_events_are_read_as_the_wire_format_says(bits, fields):
    large = standalone.simple_compress(np.array([300], np.int32), ChunkConfig())
    events = msgpack.packb([bits, zstandard.compress(bytes(fields)), large])
    decoded = decode(replace(CHUNK, event_count=5, events=events)).events
    assert decoded.addresses(CHUNK.run.sensor).tolist() == [1, 1, 301, 303, 304]


def test_binning_shifts_events_neither_early_nor_late():
    batch = Batch(PERIOD, random_events(100_000, PERIOD))
    assert abs((through_the_wire(batch).events.t - batch.events.t).mean()) < 5


@pytest.mark.parametrize("shape", [(48, 64), (48, 64, 3)])
def test_lossless_keyframes_come_back_exactly(shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    (back,) = through_the_wire(Batch(PERIOD, Events.empty(), (Keyframe(T0, 7, image),)), True).keyframes
    assert (back.t_us, back.exposure_us) == (T0, 7)
    assert np.array_equal(back.image, image)


def test_jpeg_keyframes_keep_their_colour():
    assert np.abs(decode(CHUNK).keyframes[0].image.astype(int) - red()).max() <= 2


@seeded
@given(st.data())
def test_a_changed_or_shortened_message_is_refused(data):
    message = bytearray(seal(CHUNK))
    index = data.draw(st.integers(0, len(message) - 1))
    message[index] ^= data.draw(st.integers(1, 255))
    for damaged in message, seal(CHUNK)[:index]:
        with pytest.raises(MalformedError):
            parse_request(bytes(damaged))


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"period": {"start_us": T0, "end_us": T0 + SECOND + 1}}, "at most 1 s"),
        ({"period": {"start_us": T0, "end_us": T0 - 1}}, "before it starts"),
        ({"period": {"start_us": T0 + 1, "end_us": T0 + 2}}, "inside their chunk's period"),
        ({"event_count": 2**30}, "at most"),
        ({"event_count": "many"}, "event_count"),
        ({"run": asdict(a_run()) | {"camera": "n" * 65}}, "1 to 64"),
        ({"run": asdict(a_run()) | {"sensor": {"width": 4097, "height": 9}}}, "4096 a side"),
        ({"run": asdict(a_run()) | {"sensor": {"width": 4096, "height": 2049}}}, "8388608 pixels"),
        ({"keyframes": [{"t_us": T0 + n, "exposure_us": 0, "image": b""} for n in range(257)]}, "too many"),
        ({"losses": [{"period": asdict(PERIOD), "reason": ""}] * 65}, "at most 64"),
        ({"end": "e" * 501}, "at most 500"),
        ({"sequence": -1}, "negative"),
        ({"run": asdict(a_run()) | {"camera": "a\nb"}}, "name"),
        ({"run": asdict(a_run()) | {"id": "../x"}}, "hexadecimal"),
        ({"run": asdict(a_run()) | {"sensor": {"width": 0, "height": 9}}}, "sensor"),
        ({"run": asdict(a_run()) | {"clock": "sundial"}}, "clock"),
    ],
)
def test_a_chunk_beyond_the_rules_is_refused_by_name(change, problem):
    with pytest.raises(MalformedError, match=problem):
        parse_chunk(sealed(asdict(CHUNK) | change))


def test_other_versions_and_kinds_are_refused_but_unknown_keys_are_not():
    with pytest.raises(MalformedError, match="format 4"):
        parse_chunk(sealed(asdict(CHUNK), version=4))
    with pytest.raises(MalformedError, match="kind 'Ack'"):
        parse_request(seal(Ack()))
    assert parse_chunk(sealed(asdict(CHUNK) | {"later": 1})) == CHUNK


@pytest.mark.parametrize("count", [499, 501])
def test_events_must_match_their_declared_count(count):
    with pytest.raises(MalformedError, match="count"):
        decode(replace(CHUNK, event_count=count))


def test_a_keyframe_of_another_size_is_refused():
    PIL.Image.new("L", (4000, 4000)).save(file := io.BytesIO(), "PNG")
    with pytest.raises(MalformedError, match="size"):
        decode(replace(CHUNK, keyframes=(PackedKeyframe(T0, 0, file.getvalue()),)))
