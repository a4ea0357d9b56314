from itertools import pairwise

import pytest

from evreel.capture import chunker as chunking
from evreel.capture.chunker import Chunker
from evreel.capture.sources.keyframes import thin
from evreel.capture.sources.source import part_of
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch
from evreel.core.time import SECOND, TimeRange
from support import scripted
from support.edge import SENSOR, T0, all_events, all_keyframes, assert_contiguous, noise, rows
from support.scripted import SMALL


def cut(batches, sensor=SENSOR):
    chunker = Chunker(sensor, 1000, batches[0].period.start_us)
    pieces = [piece for batch in batches for piece in chunker.add(batch)] + [chunker.finish()]
    assert_contiguous(pieces)
    return pieces


def test_a_storm_is_cut_the_same_however_it_was_batched(monkeypatch):
    monkeypatch.setattr(chunking, "TARGET_EVENTS", 3000)
    (whole,) = noise()
    edges = [*range(T0, whole.period.end_us, 77_777), whole.period.end_us]
    pieces = cut([part_of(whole, TimeRange(*pair)) for pair in pairwise(edges)])
    assert [piece.period for piece in pieces] == [piece.period for piece in cut([whole])]
    assert max(len(piece.events) for piece in pieces) <= 3000
    assert rows(all_events(pieces)) == rows(whole.events)
    assert all_keyframes(pieces) == list(whole.keyframes)


def test_empty_time_is_cut_on_whole_seconds():
    pieces = cut([Batch(TimeRange(T0 + 400_000, T0 + 2_100_000), Events.empty())])
    assert [piece.period.duration_us for piece in pieces] == [600_000, SECOND, 100_000]


def test_large_keyframes_are_spread_over_chunks():
    assert max(len(piece.keyframes) for piece in cut(list(noise()), Sensor(1920, 1080))) == 4


def test_thinning_keeps_the_first_the_nearest_and_the_last():
    frames = all_keyframes(noise())
    assert [frames.index(frame) for frame in thin(iter(frames), SECOND + 40_000)] == [0, 10, 20, 29]
    assert list(thin(iter(frames), 0)) == frames


@pytest.mark.parametrize("hz", [0, 2])
def test_live_footage_is_cut_as_soon_as_something_moves_and_otherwise_by_the_second(hz):
    script = [(0, scripted.noise(SMALL, 6, hz)), (2.02, scripted.crossing(seconds=4))]
    chunker = Chunker(SMALL, 1000, 0)
    pieces = [it for batch in scripted.batches(script, 6, 0) for it in chunker.add(batch, is_urgent=True)]
    assert_contiguous(pieces)
    ends_s = [piece.period.end_us / SECOND for piece in pieces]
    assert ends_s[:4] == [1, 2, 2.2, 2.3] and ends_s[-4:] == [3, 4, 5, 6] and len(ends_s) <= 9
