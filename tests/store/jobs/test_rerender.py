from fractions import Fraction

import pytest

from evreel.core.engine_options import EngineOptions
from evreel.core.errors import EvreelError
from evreel.core.ranges import ALL_TIME
from evreel.core.time import SECOND
from evreel.store.archive import Archive
from evreel.store.jobs import rerender
from evreel.store.limits import Limit, Limits
from evreel.store.model import Rendering
from evreel.store.upkeep.check import check
from evreel.store.upkeep.retention import Retention
from evreel.store.writer import open_store
from support.chunks import (
    NOW_US,
    add,
    between,
    claim_all,
    finish,
    forget_index,
    make_run,
    queue_of,
    seconds,
    store_and_render,
)

BETTER = Rendering(EngineOptions("evdiff", "mine"), Fraction(60), SECOND)


def ask(store, period):
    return rerender.request(store.db, store.folder, "gate", period, BETTER)


def engines(archive):
    assert not list(check(archive))
    return "".join(clip.engine[0] for clip in archive.clips("gate"))


def test_whole_clips_are_replaced_and_each_old_one_stays_until_then(store, archive):
    store_and_render(store, make_run(16))
    old = archive.clips("gate")
    assert ask(store, between(5, 9)).period == between(4, 12)
    first, second = claim_all(queue := queue_of(store))
    assert (archive.clips("gate"), archive.status().rerenders[0].waiting_us) == (old, 8 * SECOND)
    finish(queue, [first])
    assert (engines(archive), old[1].path.exists(), old[2].path.exists()) == ("bebb", False, True)
    finish(queue, [second])
    assert (engines(archive), archive.status().rerenders) == ("beeb", [])
    assert [clip.fps for clip in archive.clips("gate")] == [30, 60, 60, 30]


@pytest.mark.parametrize("lose_index", [False, True])
def test_it_goes_on_after_a_restart_with_other_settings_or_a_rebuild(data, lose_index):
    with open_store(data) as store:
        store_and_render(store, make_run(16))
        ask(store, between(0, 12))
        finish(queue := queue_of(store), claim_all(queue)[1:2])
    if lose_index:
        forget_index(data)
    with open_store(data) as store:
        jobs = claim_all(queue := queue_of(store, fps=10))
        assert seconds(job.period for job in jobs) == [(0, 4), (8, 12)]
        finish(queue, jobs)
    assert engines(Archive(data)) == "eeeb"


def test_a_late_chunk_does_not_bring_the_old_engine_back(store, archive):
    chunks = make_run(12)
    late = chunks.pop(6)
    store_and_render(store, chunks)
    ask(store, ALL_TIME)
    finish(queue := queue_of(store), claim_all(queue))
    add(store, [late])
    finish(queue, claim_all(queue))
    assert (set(engines(archive)), archive.gaps()) == ({"e"}, [])


def test_cancelling_keeps_what_was_finished_and_renders_what_had_no_video_as_usual(store, archive):
    store_and_render(store, make_run(8))
    add(store, make_run(4, start=8, run=2))
    ask(store, ALL_TIME)
    first, *running = claim_all(queue := queue_of(store))
    finish(queue, [first])
    assert rerender.cancel(store.db, store.folder, "gate", between(1, 2)) == 1
    assert finish(queue, running + claim_all(queue)) == [False, False, True]
    assert engines(archive) == "ebb"


def test_it_brings_back_video_that_retention_deleted(store, archive):
    store_and_render(store, make_run(8))
    Retention(store, Limits(video=Limit(max_bytes=1)), renders=True).step(NOW_US)
    ask(store, between(0, 4))
    assert [gap.reason for gap in archive.gaps()] == ["queued", "deleted by retention"]
    finish(queue := queue_of(store), claim_all(queue))
    assert engines(archive) == "e"


def test_a_range_without_originals_is_refused(store):
    store_and_render(store, make_run(4))
    with pytest.raises(EvreelError, match="no originals of 'gate'"):
        ask(store, between(4, 8))
