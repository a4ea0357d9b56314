from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from evreel.core.errors import EvreelError
from evreel.core.events import Events
from evreel.core.time import SECOND
from evreel.store.archive import Archive
from evreel.store.files.log import Record
from evreel.store.model import FAILED, INTERRUPTED, MAX_FAILURES, NOT_RECEIVED, QUEUED
from evreel.store.writer import Arrival, open_store
from evreel.transport.chunk import Loss
from evreel.transport.codec import decode
from evreel.transport.envelope import seal
from support.chunks import (
    NOW_US,
    add,
    at,
    between,
    claim_all,
    finish,
    forget_index,
    make_run,
    queue_of,
    seconds,
    store_and_render,
)


def test_spans_and_clips_are_cut_to_the_range(store, archive):
    store_and_render(store, make_run(12) + make_run(2, start=20, run=2) + make_run(4, camera="yard"))
    assert [(span.camera, span.period) for span in archive.spans(within=between(3, 21))] == [
        ("gate", between(3, 12)),
        ("gate", between(20, 21)),
        ("yard", between(3, 4)),
    ]
    clips = archive.clips("gate", between(3, 8))
    assert seconds(clip.period for clip in clips) == [(0, 4), (4, 8)]
    assert seconds(clip.shown for clip in clips) == [(3, 4), (4, 8)]
    assert archive.spans("gate", between(12, 20)) == []


def test_each_gap_has_its_reason(store, archive):
    chunks = make_run(5)
    chunks[3] = replace(chunks[3], losses=(Loss(between(1, 2), "the spool was full", 50),))
    store_and_render(store, chunks[:1] + chunks[3:])
    add(store, make_run(1, start=5, run=2))
    (job,) = claim_all(queue := queue_of(store))
    for _ in range(MAX_FAILURES):
        queue.fail(job, "no luck")
    add(store, make_run(1, start=6, run=3))
    assert [(gap.period, gap.reason) for gap in archive.gaps("gate", between(1.5, 100))] == [
        (between(1.5, 2), "the spool was full"),
        (between(2, 3), NOT_RECEIVED),
        (between(5, 6), FAILED),
        (between(6, 7), QUEUED),
    ]
    assert archive.cameras()[0].dropped_events == 50


def test_the_gap_after_a_live_run_says_how_it_ended(store, archive):
    killed = make_run(4, clock="live", ends=False)
    del killed[1]
    stopped = make_run(1, start=6, run=2, clock="live")
    store_and_render(store, killed + stopped + make_run(1, start=8, run=3) + make_run(1, start=10, run=4))
    assert [gap.reason for gap in archive.gaps()] == [NOT_RECEIVED, INTERRUPTED, "finished", NOT_RECEIVED]
    assert [gap.reason for gap in archive.gaps("gate", between(5, 5.5))] == [INTERRUPTED]


def test_a_doubtful_clock_marks_its_span_even_after_a_rebuild(data):
    with open_store(data) as store:
        store.add([Arrival(chunk, Record(NOW_US, seal(chunk)), doubtful=True) for chunk in make_run(1)])
        store_and_render(store, make_run(1) + make_run(1, start=5, run=2))
    forget_index(data)
    with open_store(data):
        assert [span.doubtful_clock for span in Archive(data).spans()] == [True, False]


def test_a_coarse_grain_merges_what_is_too_fine_to_show(store, archive):
    runs = [make_run(1, start=start, run=start + 1, events=0) for start in (0, 2, 4, 100, 102)]
    store_and_render(store, [chunk for run in runs for chunk in run])
    assert seconds(span.period for span in archive.spans(grain_us=10 * SECOND)) == [(0, 5), (100, 103)]
    assert seconds(gap.period for gap in archive.gaps(grain_us=10 * SECOND)) == [(5, 100)]


def test_a_clip_too_short_for_a_frame_does_not_break_a_span(store, archive):
    runs = make_run(1.001), make_run(0.01, start=1.001, run=2), make_run(1, start=1.011, run=3)
    store_and_render(store, [chunk for run in runs for chunk in run])
    assert [span.period for span in archive.spans()] == [between(0, 2.011)]
    assert [len(clip.frame_times) for clip in archive.clips("gate")] == [31, 30]


def test_originals_come_back_cut_to_the_range_and_on_the_archives_clock(store, archive):
    chunks = make_run(300, keyframes=[0.2, 1.5], events=3, clock="live")
    add(store, chunks, offset_us=1000 * SECOND)
    (recording,) = archive.recordings("gate", between(1000.5, 1299.5))
    batches = list(recording)
    sent = Events.join([decode(chunk).events for chunk in chunks]).during(between(0.5, 299.5))
    got = Events.join([batch.events for batch in batches])
    np.testing.assert_array_equal(
        [got.t - 1000 * SECOND, got.x, got.y, got.p], [sent.t, sent.x, sent.y, sent.p]
    )
    assert all(a.period.end_us == b.period.start_us for a, b in pairwise(batches))
    assert [keyframe.t_us for batch in batches for keyframe in batch.keyframes] == [at(1001.5)]


def test_reading_a_stopped_servers_folder_writes_nothing(data):
    with open_store(data) as store:
        store_and_render(store, make_run(2))
    before = sorted(data.iterdir())
    data.chmod(0o555)
    try:
        with Archive(data).snapshot() as db:
            assert len(db.execute("SELECT * FROM clips").fetchall()) == 1
            assert sorted(data.iterdir()) == before
    finally:
        data.chmod(0o755)


def test_a_wrong_folder_or_camera_is_named(store, archive, tmp_path):
    add(store, make_run(1))
    with pytest.raises(EvreelError, match="is not an evreel data folder"):
        Archive(tmp_path)
    with pytest.raises(EvreelError, match=r"no camera called 'Gate'\. Choose from 'gate'"):
        archive.spans("Gate")


class CountingArchive(Archive):
    """Counts the steps of SQLite's virtual machine, which unlike time do not depend on the load."""

    steps = 0

    @contextmanager
    def snapshot(self):
        with super().snapshot() as db:
            db.set_progress_handler(lambda: setattr(self, "steps", self.steps + 1), 1)
            yield db


def test_the_work_of_a_range_query_does_not_grow_with_the_archive(store, data):
    def steps():
        archive = CountingArchive(data)
        for query in (archive.spans, archive.gaps, archive.clips, archive.recordings):
            query("gate", between(2, 10))
        archive.cameras()
        archive.spans()
        return archive.steps

    store_and_render(store, make_run(12))
    small = steps()
    store_and_render(
        store, make_run(600, start=-700, events=0, run=2) + make_run(600, start=20, events=0, run=3)
    )
    queue = queue_of(store)
    finish(queue, claim_all(queue))
    assert len(Archive(data).clips("gate")) == 303
    assert steps() < 1.5 * small
