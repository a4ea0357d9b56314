import random
from dataclasses import replace

import numpy as np
import pytest

from evreel.core.motion import Motion
from evreel.core.segment import MAX_SEGMENT_EVENTS, segments
from evreel.core.time import SECOND
from evreel.store.index import activity
from evreel.store.index.chunks import ChunkHeader
from evreel.store.jobs.plan import CLIP_US, QUIET_US, STILL_CLIP_US, cut_clips
from evreel.store.originals import StoredRecording
from support.chunks import (
    NOW_US,
    ServedQueue,
    add,
    between,
    claim_all,
    finish,
    make_run,
    queue_of,
    seconds,
    store_and_render,
)

EVERY_SECOND = np.arange(0.5, 40)


def periods(items):
    return seconds(item.period for item in items)


@pytest.mark.parametrize(
    ("keyframes", "clips"),
    [
        (EVERY_SECOND, [(0, 4.5), (4.5, 8.5), (8.5, 12.5), (12.5, 16.5), (16.5, 20.5), (20.5, 24)]),
        ([0, 8.3, 16.6], [(0, 8.3), (8.3, 16.6), (16.6, 24)]),
        ([0.5, 23], [(0, 10), (10, 20), (20, 24)]),
        ([], [(0, 4), (4, 8), (8, 12), (12, 16), (16, 20), (20, 24)]),
    ],
)
def test_a_job_sees_the_same_segments_as_the_whole_recording(store, archive, keyframes, clips):
    def describe(recording, within):
        return [
            (segment.period, bool(segment.first), bool(segment.last), segment.context.t.tolist())
            for segment in segments(recording)
            if segment.period.overlap(within)
        ]

    queue, jobs = queue_of(store), []
    for chunk in make_run(24, keyframes=keyframes):
        add(store, [chunk])
        jobs += claim_all(queue)
    jobs = [job for job, kept in zip(jobs, finish(queue, jobs), strict=True) if kept]
    assert periods(jobs) == clips
    (whole,) = archive.recordings("gate")
    for job in jobs:
        assert describe(StoredRecording(archive, job.run, job.context), job.period) == describe(
            whole, job.period
        )


def test_a_job_reaches_back_through_its_warm_up_to_a_keyframe_but_not_for_ever(store):
    add(store, make_run(100, keyframes=[2, 10], events=0))
    contexts = {seconds([job.period])[0]: seconds([job.context])[0] for job in claim_all(queue_of(store))}
    assert contexts[10, 20] == (1.9, 20.1)
    assert contexts[60, 70] == (9.9, 70.1)
    assert contexts[90, 100] == (28.9, 100)


def test_a_clip_is_longer_while_nothing_moves(store):
    queue, jobs = ServedQueue(store, 30, STILL_CLIP_US), []
    for second, chunk in enumerate(make_run(40, keyframes=range(40))):
        add(store, [chunk])
        if 17 <= second < 23:
            activity.add(store.db, jobs[0].run, chunk.period, 0, Motion(amount=1, cells=1))
        jobs += claim_all(queue)
    assert periods(jobs) == [(0, 10), (10, 17), (17, 21), (21, 25), (25, 35), (35, 40)]


def test_a_storm_of_events_makes_short_clips():
    storm = [
        ChunkHeader(between(n / 10, (n + 1) / 10), MAX_SEGMENT_EVENTS // 6, [], "", 0) for n in range(20)
    ]
    clips = cut_clips(
        storm, between(0, 2), has_frames=True, due_us=lambda start_us: start_us + CLIP_US, closed=True
    )
    assert seconds(clips) == [(0, 0.7), (0.7, 1.4), (1.4, 2)]


def test_a_quiet_run_is_rendered_as_it_stands_and_replaced_when_more_arrives(store, archive):
    chunks, queue = make_run(4, keyframes=EVERY_SECOND), queue_of(store)
    add(store, chunks[:2])
    assert (claim_all(queue), archive.queue().pending) == ([], 1)
    finish(queue, claim_all(queue, NOW_US + QUIET_US))
    (early,) = archive.clips("gate")
    add(store, chunks[2:])
    jobs = claim_all(queue)
    assert archive.clips("gate") == [early]
    finish(queue, jobs)
    assert (periods([early]), periods(archive.clips("gate"))) == ([(0, 2)], [(0, 4)])
    assert not early.path.exists()


def test_a_late_chunk_renders_again_only_the_clips_that_missed_it(store, archive):
    chunks = make_run(30, keyframes=EVERY_SECOND)
    late = chunks.pop(14)
    store_and_render(store, chunks)
    assert periods(archive.spans()) == [(0, 14), (15, 30)]
    add(store, [late])
    jobs = claim_all(queue := queue_of(store))
    assert periods(jobs) == [(12.5, 16.5), (16.5, 19.5)]
    finish(queue, jobs[:1])
    assert [(span.period, span.overlapping) for span in archive.spans()] == [(between(0, 30), False)]
    finish(queue, jobs[1:])
    assert all(clip.shown == clip.period for clip in archive.clips("gate"))


def test_the_result_of_a_job_that_was_withdrawn_is_dropped(store, archive, data):
    chunks, queue = make_run(3), queue_of(store)
    add(store, chunks[:1])
    running = claim_all(queue, NOW_US + QUIET_US)
    add(store, chunks[1:])
    assert finish(queue, running) == [False]
    assert (archive.queue().pending, list(data.rglob("*.mp4"))) == (1, [])


@pytest.mark.parametrize("seed", range(8))
def test_chunks_in_any_order_end_as_one_span_with_no_clip_left_over(store, archive, data, seed):
    chance = random.Random(seed)
    chunks = make_run(30, keyframes=[EVERY_SECOND, [0, 8.3, 16.6], [3], []][seed % 4], events=1)
    queue, running = queue_of(store), []
    for step, chunk in enumerate(chance.sample(chunks, len(chunks))):
        add(store, [chunk], now_us := NOW_US + step * 3 * SECOND)
        running += claim_all(queue, now_us)
        chance.shuffle(running)
        finish(queue, [running.pop() for _ in range(chance.randint(0, len(running)))])
    finish(queue, running + claim_all(queue, now_us + QUIET_US))
    clips = archive.clips("gate")
    assert (periods(archive.spans()), archive.queue().pending) == ([(0, 30)], 0)
    assert sum(clip.shown.duration_us for clip in clips) == 30 * SECOND
    assert set(data.rglob("*.mp4")) == {clip.path for clip in clips}


def test_a_backlog_is_rendered_with_the_settings_of_the_server_that_renders_it(store):
    add(store, make_run(2))
    (before,) = claim_all(queue_of(store, fps=30))
    (after,) = claim_all(queue_of(store, fps=60))
    assert after == replace(before, id=after.id, queued_us=after.queued_us, fps=60)
