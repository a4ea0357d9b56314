import os
from dataclasses import replace

import numpy as np
import pytest

from evreel.capture.encoder import CaptureOptions, Encoder
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, Keyframe
from evreel.core.time import SECOND, TimeRange
from evreel.transport.chunk import MAX_HOLD_US, parse_chunk
from evreel.transport.envelope import seal
from support.edge import T0, a_run, all_keyframes
from support.scenes import psnr
from support.thrift import WALL, encoded, keyframes_of, passing_box, thriftily


@pytest.mark.parametrize("grey", [False, True])
def test_every_frame_goes_while_something_moves_and_one_a_second_otherwise(grey):
    batches = passing_box(7, grey, still=[2, 3, 4], fps=10)
    chunks, truths = thriftily(batches), {frame.t_us: frame.image for frame in all_keyframes(batches)}
    assert [len(chunk.keyframes) for chunk in chunks] == [10, 10, 1, 1, 1, 10, 10]
    assert [chunk.has_traces for chunk in chunks] == [True] * 2 + [False] * 3 + [True] * 2
    assert not chunks[3].keyframes[0].image and chunks == thriftily(batches)
    keyframes = keyframes_of(chunks)
    assert len(keyframes) == 43
    for keyframe in keyframes:
        assert keyframe.image.shape == truths[keyframe.t_us].shape
        assert psnr(keyframe.image, truths[keyframe.t_us]) > 33
    assert os.sched_getscheduler(0) == os.SCHED_OTHER


def test_a_frame_takes_few_bytes_besides_its_image():
    chunk = thriftily(passing_box(2, fps=25))[1]
    first_alone = len(seal(replace(chunk, keyframes=chunk.keyframes[:1])))
    assert parse_chunk(seal(chunk)) == chunk
    assert len(seal(chunk)) - first_alone - sum(len(each.image) for each in chunk.keyframes[1:]) < 24 * 8


def test_the_start_and_end_of_motion_go_at_once_and_nothing_is_held_for_long():
    packed = encoded(passing_box(20, still=[0, 1, 2, 17, 18, 19], fps=7))
    lags = {chunk.sequence: n - chunk.sequence for n, each in enumerate(packed) for chunk in each.chunks}
    assert list(lags) == list(range(20)) and (lags[3], lags[16]) == (0, 1)
    assert 0 < max(lags.values()) < MAX_HOLD_US / SECOND


def test_frames_that_flutter_are_no_change_and_a_step_in_the_light_is_shown_when_it_comes():
    batches = passing_box(4, grey=True, still=range(4), fps=10)
    for n, frame in enumerate(all_keyframes(batches)):
        frame.image[:] = np.minimum(frame.image, 140) + 2 * (n % 3 == 1) + 20 * (n >= 35)
    sent = [sum(bool(each.image) for each in chunk.keyframes) for chunk in thriftily(batches)]
    assert sent == [10, 0, 0, 10]


def test_the_form_follows_the_frame_rate_and_a_burst_keeps_its_place():
    batches = passing_box(8, fps=10)
    batches[3:5] = (replace(batch, keyframes=batch.keyframes[:1]) for batch in batches[3:5])
    encoder = Encoder(a_run(sensor=WALL), CaptureOptions("porch", profile="thrift"))
    packed = [
        encoder.pack(n, each, end="done" if n == 7 else None, is_burst=n == 6)
        for n, each in enumerate(batches)
    ]
    chunks = [chunk for each in packed for chunk in each.chunks]
    assert [chunk.keyframes[0].codec for chunk in chunks] == ["av1"] * 3 + ["hevc"] * 2 + [
        "av1",
        "picture",
        "av1",
    ]
    assert [each.t_us for each in keyframes_of(chunks)] == [each.t_us for each in all_keyframes(batches)]


def test_a_lost_or_repeated_chunk_costs_a_bounded_time_and_never_a_wrong_picture(monkeypatch):
    monkeypatch.setattr("evreel.capture.thrift.keyframes._TINY_CHANGES_US", 3 * SECOND)
    chunks = thriftily(passing_box(6, fps=10))
    right = {keyframe.t_us: keyframe.image for keyframe in keyframes_of(chunks)}
    for arrived, seconds in (chunks[:1] + chunks[2:], {0, 4, 5}), (chunks[:2] + chunks[1:], set(range(6))):
        keyframes = keyframes_of(arrived)
        assert len(keyframes) == 10 * len(seconds) and {(k.t_us - T0) // SECOND for k in keyframes} == seconds
        assert all(np.array_equal(keyframe.image, right[keyframe.t_us]) for keyframe in keyframes)


@pytest.mark.parametrize("size", [Sensor(32, 32), Sensor(33, 67), Sensor(20, 64)], ids=str)
def test_small_and_odd_pictures_keep_their_size(size):
    frames = tuple(
        Keyframe(T0 + n * 100_000, 0, np.full((*size.shape, 3), 9 * n, np.uint8)) for n in range(10)
    )
    encoder = Encoder(a_run(sensor=size), CaptureOptions("porch", profile="thrift"))
    chunks = encoder.pack(0, Batch(TimeRange(T0, T0 + SECOND), Events.empty(), frames), end="done").chunks
    for keyframe, frame in zip(keyframes_of(chunks, size), frames, strict=True):
        assert np.abs(keyframe.image.astype(int) - frame.image).max() < 6
