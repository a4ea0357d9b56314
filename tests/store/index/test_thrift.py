import io
import json

import numpy as np
import PIL.Image
import pytest

from evreel.core.time import SECOND, TimeRange
from evreel.formats.aedat4 import write_aedat4
from evreel.server.http.latest import latest_keyframe
from evreel.store.archive import Archive
from evreel.store.device_requests import ask
from evreel.store.originals import PackedRecording
from evreel.store.upkeep.check import check
from evreel.store.writer import open_store
from evreel.transport.requests import PULL
from support.chunks import add, between, forget_index
from support.daemons import Server
from support.edge import T0, Played, all_keyframes
from support.scenes import psnr
from support.thrift import WALL, encoded, passing_box, thriftily, with_extras

BATCHES = passing_box(25)


@pytest.fixture
def short_chains(monkeypatch):
    monkeypatch.setattr("evreel.capture.thrift.keyframes._TINY_CHANGES_US", 10 * SECOND)


def keyframe_seconds(recording):
    """Each is checked against the picture that the camera took."""
    keyframes = all_keyframes(recording)
    seconds = [(keyframe.t_us - recording.period.start_us) // SECOND for keyframe in keyframes]
    for keyframe in keyframes:
        assert psnr(keyframe.image, BATCHES[(keyframe.t_us - T0) // SECOND].keyframes[0].image) > 36
    return seconds


def test_readers_get_the_chain_from_before_their_range(data):
    with open_store(data) as store:
        add(store, thriftily(BATCHES[:8]), offset_us=7)
    archive = Archive(data)
    (stored,) = archive.recordings("porch", TimeRange(T0 + 5 * SECOND + 7, T0 + 9 * SECOND))
    packed = PackedRecording.of(stored)
    assert keyframe_seconds(stored) == keyframe_seconds(packed) == [0, 1, 2]
    assert len(packed.keyframe_times()) == 3
    latest = np.array(PIL.Image.open(io.BytesIO(latest_keyframe(archive, "porch"))))
    assert psnr(latest, BATCHES[7].keyframes[0].image) > 33


def test_video_is_read_from_any_time_and_without_its_traces(data):
    with open_store(data) as store:
        add(store, thriftily(batches := passing_box(6, still=[2], fps=10)))
    (stored,) = Archive(data).recordings("porch", batches[4].period)
    (batch,) = packed = PackedRecording.of(stored)
    assert packed.keyframe_times() == [frame.t_us for frame in batches[4].keyframes] and not len(batch.events)
    for keyframe, frame in zip(batch.keyframes, batches[4].keyframes, strict=True):
        assert psnr(keyframe.image, frame.image) > 33


@pytest.mark.parametrize("is_pulled", [False, True])
def test_originals_with_fewer_frames_replace_video_only_if_they_were_pulled(data, is_pulled):
    packed, period = encoded(with_extras(3)), TimeRange(T0, T0 + 3 * SECOND)
    with open_store(data) as store:
        add(store, [chunk for each in packed for chunk in each.chunks])
        if is_pulled:
            ask(store.folder, "porch", PULL, period)
        add(store, [each.original for each in packed])
    (stored,) = Archive(data).recordings("porch")
    assert stored.period == period and len(all_keyframes(stored)) == (3 if is_pulled else 30)


def test_a_lost_base_costs_only_the_keyframes_up_to_the_next_whole_one(data, short_chains):
    with open_store(data) as store:
        add(store, thriftily(BATCHES[:13])[1:])
    (stored,) = Archive(data).recordings("porch")
    assert keyframe_seconds(stored) == [10, 11]
    assert PackedRecording.of(stored).keyframe_times() == [T0 + 11 * SECOND, T0 + 12 * SECOND]


def test_each_log_starts_with_a_base_so_that_retention_parts_no_keyframe_from_its_own(data, short_chains):
    chunks = thriftily(BATCHES)
    with open_store(data) as store:
        store.max_log_bytes = sum(len(chunk.keyframes[0].image) for chunk in chunks[:11])
        add(store, chunks[:9])
        add(store, chunks[9:])
        starts = [start_us for (start_us,) in store.db.execute("SELECT start_us FROM logs ORDER BY number")]
    assert starts == [T0, T0 + 11 * SECOND, T0 + 22 * SECOND]


def test_a_query_says_what_was_given_up_even_after_a_rebuild(evreel, data, tmp_path):
    write_aedat4(file := tmp_path / "box.aedat4", Played(BATCHES[:6], WALL))
    with Server(data, "--engine", "bridge", "--fps", 2) as server:
        server.capture(file, "porch", "--profile", "thrift")
        assert not server.wait_until_rendered().failed
    archive = Archive(data)
    assert sum(len(clip.keyframe_times) for clip in archive.clips("porch")) == 6
    assert not list(check(archive))
    assert "thrift" in evreel("query", "--data", data).stdout
    forget_index(data)
    with open_store(data):
        (span,) = json.loads(evreel("query", "--data", data, "--json").stdout)
    assert span["thrift"] == [{"start_us": span["start_us"], "end_us": span["end_us"], "bin_us": 100_000}]
    assert archive.spans("porch", between(2, 3))[0].thrift[0].end_us == T0 + 3 * SECOND
