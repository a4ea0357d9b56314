from dataclasses import replace
from pathlib import Path

import msgpack
import numpy as np
import pytest

from evreel.capture.encoder import CaptureOptions, Encoder
from evreel.capture.thrift.keyframes import WHOLE_EVERY_US
from evreel.capture.thrift.pacing import Pacing
from evreel.core.motion import measure
from evreel.core.recording import Batch
from evreel.core.time import SECOND, TimeRange
from evreel.transport.bundle import Bundle
from evreel.transport.chunk import MAX_BASE_AGE_US, parse_chunk
from evreel.transport.codec import decode
from evreel.transport.envelope import MalformedError, seal
from evreel.transport.keyframes import decodable
from evreel.transport.uplink import parse_limit
from support.edge import T0, a_run, random_events
from support.scenes import psnr
from support.thrift import WALL, encoded, keyframes_of, passing_box, thriftily


@pytest.mark.parametrize("grey", [False, True])
def test_keyframes_are_predicted_and_decode_closely(grey):
    batches = passing_box(8, grey, still=[3, 4])
    chunks = thriftily(batches)
    sizes = [len(chunk.keyframes[0].image) for chunk in chunks]
    assert max(sizes[1:]) < sizes[0] / 8 and [n for n, size in enumerate(sizes) if not size] == [4, 5]
    for keyframe, batch in zip(keyframes_of(chunks), batches, strict=True):
        assert keyframe.image.shape == batch.keyframes[0].image.shape
        assert psnr(keyframe.image, batch.keyframes[0].image) > 36


def test_the_same_footage_gives_the_same_bytes_and_the_default_profiles_originals():
    batches = passing_box(4)
    small, default = encoded(batches), thriftily(batches, profile="default")
    assert small == encoded(batches) and {chunk.version for chunk in default} == {1}
    assert [replace(each.original, run=default[0].run) for each in small] == default
    assert small[0].original.run.original_of == small[0].chunks[0].run.id != small[0].original.run.id


def test_a_lost_repeated_or_foreign_chunk_never_gives_a_wrong_picture(monkeypatch):
    monkeypatch.setattr("evreel.capture.thrift.keyframes._TINY_CHANGES_US", 7 * SECOND)
    batches = passing_box(10)
    chunks, foreign = thriftily(batches), thriftily(batches[:3], quality=2)
    right = {keyframe.t_us: keyframe.image for keyframe in keyframes_of(chunks)}
    for arrived, seconds in [
        (chunks[:2] + chunks[3:], [0, 1, 8, 9]),
        (chunks[:3] + chunks[2:4], [0, 1, 2, 3]),
        (chunks[:2] + foreign[2:], [0, 1]),
    ]:
        keyframes = keyframes_of(arrived)
        assert [(keyframe.t_us - T0) // SECOND for keyframe in keyframes] == seconds
        assert all(np.array_equal(keyframe.image, right[keyframe.t_us]) for keyframe in keyframes)
        assert len(decodable(chunk.keyframes[0] for chunk in arrived)) == len(seconds)


def test_a_still_picture_is_whole_again_in_the_end():
    batches = passing_box(2, still=[0, 1]) + passing_box(1, still=[0], start_us=T0 + WHOLE_EVERY_US)
    assert [chunk.keyframes[0].base_us for chunk in thriftily(batches)] == [None, T0, None]


@pytest.mark.parametrize("age_us", [0, -1, MAX_BASE_AGE_US + 1])
def test_a_base_must_lie_shortly_before_its_keyframe(age_us):
    keyframe = thriftily(passing_box(1))[0].keyframes[0]
    with pytest.raises(MalformedError, match="base"):
        replace(keyframe, base_us=keyframe.t_us - age_us)


def test_thrift_of_format_1_still_decodes():
    messages = msgpack.unpackb((Path(__file__).parents[1] / "transport" / "thrift-1.msgpack").read_bytes())
    chunks = list(map(parse_chunk, messages))
    assert [chunk.keyframes[0].base_us for chunk in chunks] == [None, T0, T0]
    for keyframe, batch in zip(keyframes_of(chunks), passing_box(3, grey=True), strict=True):
        assert psnr(keyframe.image, batch.keyframes[0].image) > 36
    assert set(decode(chunks[1]).events.t % 32_000) == {16_000}


def test_a_quiet_minute_takes_a_few_bytes_and_motion_is_as_the_originals_have_it():
    batches = passing_box(63, still=range(1, 63))
    first, *quiet = thriftily(batches)
    assert first.thrift.motion == measure(batches[0].events, WALL, first.period) and first.thrift.motion.cells
    assert first.event_count == pytest.approx(4 * 12 * 4 * 2, rel=0.3)
    assert len(seal(Bundle.of([seal(chunk) for chunk in quiet[2:]]))) < 30 * 60


def test_motion_goes_at_once_and_quiet_time_waits():
    pacing, moving = Pacing(), range(70, 80)
    chunks = thriftily(passing_box(100, still=[n for n in range(100) if n not in moving]))
    assert [chunk.sequence for chunk in chunks if pacing.is_due(chunk)] == [0, 60, 70, 74, 78, 82]


def test_quality_runs_along_the_curve():
    batches = passing_box(3)
    sizes = [sum(map(len, map(seal, thriftily(batches, quality=quality)))) for quality in (1, 3, 5, 7, 9)]
    assert sizes == sorted(sizes)


def test_a_cap_brings_thrift_only_for_as_long_as_the_default_would_not_fit():
    counts = [100] * 5 + [20_000] * 10 + [100] * 10
    periods = [TimeRange(T0 + n * SECOND, T0 + (n + 1) * SECOND) for n in range(len(counts))]
    batches = [Batch(period, random_events(n, period)) for n, period in zip(counts, periods, strict=True)]
    encoder = Encoder(a_run(), CaptureOptions("porch", max_uplink=parse_limit("120kbit/s")))
    packed = list(map(encoder.pack, range(len(batches)), batches))
    thrifty = [chunk.sequence for each in packed for chunk in each.chunks if chunk.thrift]
    assert 5 <= thrifty[0] <= 9 and 14 <= thrifty[-1] <= 20 and len(thrifty) == thrifty[-1] - thrifty[0] + 1
    assert [(each.original or each.chunks[0]).event_count for each in packed] == counts


def test_quality_falls_as_a_budgets_savings_go_and_before_they_have_gone():
    limit = parse_limit("200MB/day")
    encoder = Encoder(a_run(sensor=WALL), CaptureOptions("porch", profile="thrift", max_uplink=limit))
    qualities = []
    for share in 1, 0.5, 0.3, 0.1, 0.05:
        encoder.spare_s = share * limit.savings_s
        qualities.append(encoder.quality)
    assert qualities == [5, 5, 3, 1, 0] and not encoder.is_far_behind
    chunks = [encoder.pack(n, batch).chunks[0] for n, batch in enumerate(passing_box(8))]
    assert sum(len(chunk.keyframes) for chunk in chunks) == 2 and not any(chunk.events for chunk in chunks)
    assert all(chunk.thrift.motion.cells for chunk in chunks)


@pytest.mark.parametrize(
    ("area", "levels", "is_sent"),
    [(np.s_[5, 5], 110, False), (np.s_[8:13, 8:13], 25, True), (np.s_[:], 3, True)],
)
def test_a_keyframe_is_sent_for_a_small_thing_or_a_change_of_light_but_not_for_noise(area, levels, is_sent):
    batches, rng = passing_box(2, grey=True, still=[0, 1]), np.random.default_rng(1)
    images = [batch.keyframes[0].image for batch in batches]
    for image in images:
        image[:] = np.minimum(image, 140) + rng.normal(0, 3, image.shape).round()
    images[1][area] += levels
    assert bool(thriftily(batches)[1].keyframes[0].image) == is_sent
