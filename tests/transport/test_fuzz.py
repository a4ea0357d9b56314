"""Seeded damage at each layer of a message. It must be refused, or decode to what the rules allow."""

import io
import random
import zlib
from contextlib import suppress
from dataclasses import asdict, replace

import msgpack
import numpy as np
import PIL.Image
import pytest
from pcodec import ChunkConfig, standalone

from evreel.core.events import Sensor
from evreel.core.recording import Batch, Keyframe
from evreel.core.time import SECOND, TimeRange
from evreel.transport.bundle import Bundle
from evreel.transport.chunk import MAX_EVENTS, Chunk, Loss, PackedKeyframe
from evreel.transport.codec import decode, pack
from evreel.transport.envelope import MalformedError, seal
from evreel.transport.greeting import ClockOffset, Hello
from evreel.transport.keyframes import KeyframeDecoder
from evreel.transport.levels import pack_numbers
from evreel.transport.protocol import parse_request
from support.edge import T0, a_run, assert_contiguous, random_events, red
from support.thrift import WALL, passing_box, thriftily

ROUNDS = 4000
THRIFTY = thriftily(passing_box(3))
VIDEO = thriftily(passing_box(2, fps=8))
PERIOD = TimeRange(T0, T0 + SECOND)
BATCH = Batch(PERIOD, random_events(700, PERIOD), (Keyframe(T0, 10, red()),))
CHUNK = replace(pack(a_run(), 0, BATCH), losses=(Loss(PERIOD, "why", 1),), end="over")
SPLIT = pack(a_run(bin_us=10_000), 0, Batch(PERIOD, random_events(2**14, PERIOD)), may_split=True)
HELLO = Hello("porch", T0, offset_us=5, clocks=(ClockOffset("a", 1, True),), warnings=("hm",))
ODDITIES = [
    None,
    True,
    -1,
    0,
    1,
    4096,
    2**22,
    2**31,
    2**57 - 1,
    2**63 - 1,
    2**64 - 1,
    -(2**63),
    0.5,
    float("nan"),
]
ODDITIES += ["", "\0", "é" * 600, "../x", b"", b"\xff" * 99, [], [[]], {}, {"a": {}}, msgpack.ExtType(5, b"")]


def mangled(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        # Headers, which say how to read the rest, are at the front.
        at, size = (
            rng.randrange(min(len(data), rng.choice([24, 200, 2**20])) + 1),
            rng.choice([1, 1, 2, 4, 30]),
        )
        new = rng.choice([rng.randbytes(size), b"\xff" * size, bytes(size), b""])
        data[at : at + rng.choice([size, size, size, 0, len(data)])] = new
    return bytes(data)


def with_an_oddity(value, rng):
    if not isinstance(value, dict | tuple) or not value or rng.random() < 0.05:
        return rng.choice(ODDITIES)
    if isinstance(value, tuple):
        return [with_an_oddity(item, rng) for item in value]
    key = rng.choice(list(value))
    return value | {key: with_an_oddity(value[key], rng)}


def sealed(kind, body):
    return msgpack.packb([1, type(kind).__name__, zlib.crc32(body), body])


def in_the_envelope(rng):
    return mangled(seal(CHUNK), rng)


def in_the_body(rng):
    kind = rng.choice([CHUNK, HELLO])
    return sealed(kind, mangled(msgpack.packb(asdict(kind)), rng))


def in_a_field(rng):
    kind = rng.choice([CHUNK, CHUNK, HELLO, THRIFTY[1]])
    return sealed(kind, msgpack.packb(with_an_oddity(asdict(kind), rng)))


def in_the_events(rng):
    """Other clients may use any of pcodec's modes and types."""
    numbers = np.arange(700) * rng.choice([0, 1, 7, 2**21]) % rng.choice([5, 1000, 2**31])
    other = standalone.simple_compress(numbers.astype(rng.choice(["i4", "i4", "i8", "f4"])), ChunkConfig())
    return seal(replace(CHUNK, events=mangled(rng.choice([CHUNK.events, other]), rng) or b"x", keyframes=()))


def in_the_split_events(rng):
    parts, at = msgpack.unpackb(SPLIT.events), rng.randrange(3)
    parts[at] = mangled(parts[at], rng) if at and rng.random() < 0.8 else rng.choice([*ODDITIES, 2, 8])
    events = msgpack.packb(parts)
    return seal(replace(SPLIT, events=mangled(events, rng) or b"x" if rng.random() < 0.2 else events))


def in_a_keyframe(rng):
    PIL.Image.fromarray(red()).save(file := io.BytesIO(), rng.choice(["JPEG", "PNG"]))
    return seal(replace(CHUNK, keyframes=(PackedKeyframe(T0, 0, mangled(file.getvalue(), rng)),)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "damage", [in_the_envelope, in_the_body, in_a_field, in_the_events, in_the_split_events, in_a_keyframe]
)
def test_damage_is_refused_or_harmless(damage):
    rng, accepted = random.Random(damage.__name__), 0
    for _ in range(ROUNDS):
        message = damage(rng)
        with suppress(MalformedError):
            if isinstance(request := parse_request(message), Chunk):
                check(request, decode(request))
            accepted += 1
    assert accepted < ROUNDS // 2


def in_the_coarse_events(rng):
    *grid, streams = msgpack.unpackb(THRIFTY[1].events)
    at = rng.randrange(len(streams))
    odd = np.array(
        [rng.choice([0, 1, -128, 127, 2**31 - 1, -(2**31)])] * rng.choice([1, 50, 10**5]), np.int32
    )
    if rng.random() < 0.3:
        grid[rng.randrange(3)] = rng.choice([*ODDITIES, 2, 16, 1024, 10_000])
    else:
        streams[at] = rng.choice([mangled(streams[at], rng), pack_numbers(odd)])
    events = msgpack.packb([*grid, streams])
    return [replace(THRIFTY[1], events=mangled(events, rng) or b"x" if rng.random() < 0.2 else events)]


def in_the_video(rng):
    """With the checksums made right, as a hostile client would."""
    chunks, at = [], rng.randrange(len(THRIFTY))
    for chunk in THRIFTY:
        (keyframe,) = chunk.keyframes
        image = mangled(keyframe.image, rng) if chunk.sequence == at else keyframe.image
        crc = zlib.crc32(chunks[-1].keyframes[0].image) if chunks else 0
        keyframes = (replace(keyframe, image=image, base_crc=crc),)
        chunks.append(replace(chunk, keyframes=keyframes, events=b"", event_count=0))
    return chunks


def in_the_frames(rng):
    """In AV1, whose whole frame is the first, or in the sequel that says where each of the rest lies."""
    body = msgpack.unpackb(msgpack.unpackb(seal(VIDEO[0]))[3])
    part, key = rng.choice(
        [(body["keyframes"][0], "image"), *((body["sequel"], key) for key in body["sequel"])]
    )
    if isinstance(part[key], bytes):
        part[key] = mangled(part[key], rng)
    else:
        part[key][rng.randrange(7)] = rng.choice(ODDITIES)
    packed = msgpack.packb(body)
    return [parse_request(msgpack.packb([2, "Chunk", zlib.crc32(packed), packed])), VIDEO[1]]


def in_a_bundle(rng):
    packed = mangled(Bundle.of([seal(chunk) for chunk in THRIFTY[1:]]).packed, rng)
    chunks = list(map(parse_request, Bundle(packed).messages()))
    assert all(chunk in THRIFTY for chunk in chunks)
    return chunks


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("damage", [in_the_coarse_events, in_the_video, in_the_frames, in_a_bundle])
def test_damage_to_thrift_is_refused_or_harmless(damage):
    rng, refused = random.Random(damage.__name__), 0
    for _ in range(ROUNDS // 10):
        decoder = KeyframeDecoder(WALL)
        try:
            for chunk in damage(rng):
                check(chunk, decode(chunk, decoder))
        except MalformedError:
            refused += 1
    assert refused > ROUNDS // 100


def test_what_thrift_would_make_too_much_of_is_refused_before_it_is_made():
    huge = a_run(sensor=Sensor(4096, 2048))
    with pytest.raises(MalformedError, match="too large"):
        decode(replace(THRIFTY[1], run=huge, events=msgpack.packb([10_000, 1, 1, [b""] * 5])))
    with pytest.raises(MalformedError, match=r"cannot be decoded|one picture"):
        decode(replace(THRIFTY[0], run=a_run(sensor=Sensor(8, 8)), events=b"", event_count=0))
    with pytest.raises(MalformedError, match="too large"):
        Bundle.of([bytes(2**20)]).messages()
    whole, _, *shown = VIDEO[0].keyframes
    with pytest.raises(MalformedError, match="at most 256 OBUs"):
        decode(replace(VIDEO[0], keyframes=(replace(whole, image=whole.image + shown[0].image * 300),)))
    with pytest.raises(MalformedError, match=r"cannot be decoded|one picture"):
        decode(replace(VIDEO[0], run=a_run(sensor=Sensor(8, 8)), events=b"", event_count=0))


def check(chunk, batch):
    assert_contiguous([batch])
    assert len(batch.events) <= MAX_EVENTS if chunk.is_coarse else len(batch.events) == chunk.event_count
    assert (batch.events.x < chunk.run.sensor.width).all() and (
        batch.events.y < chunk.run.sensor.height
    ).all()
    assert all(keyframe.image.shape[:2] == chunk.run.sensor.shape for keyframe in batch.keyframes)
