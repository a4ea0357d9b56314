from collections import Counter
from types import SimpleNamespace

from evreel.core.engine_options import EngineOptions
from evreel.core.ranges import ALL_TIME
from evreel.core.time import SECOND
from evreel.store.jobs.queue import retry
from evreel.store.model import MAX_FAILURES
from evreel.store.writer import open_store
from support.chunks import NOW_US, START_US, add, between, claim_all, make_run, queue_of

BRIDGE = EngineOptions("bridge")


def planned(store, **lengths):
    for camera, length in lengths.items():
        add(store, make_run(length, camera=camera, events=0))
    queue = queue_of(store)
    for _ in range(3):
        queue.plan(NOW_US)
    return queue


def starts(jobs):
    return [(job.period.start_us - START_US) // SECOND for job in jobs]


def test_cameras_take_turns(store):
    queue = planned(store, gate=12, yard=8)
    assert [job.run.camera for job in iter(queue.claim, None)] == ["gate", "yard", "gate", "yard", "gate"]


def test_a_camera_whose_jobs_are_slow_gets_no_more_of_the_workers_time(store):
    queue, cost_s, spent_s = planned(store, slow=100, quick=400), {"slow": 10, "quick": 1}, Counter()
    for _ in range(90):
        run = queue.claim().run
        queue.fair_queue.note_cost(BRIDGE, run.camera_id, cost_s[run.camera])
        spent_s[run.camera] += cost_s[run.camera]
    assert abs(spent_s["slow"] - spent_s["quick"]) <= 20


def test_a_camera_that_was_idle_has_saved_up_no_turns(store):
    queue = planned(store, gate=100)
    for _ in range(15):
        queue.claim()
    add(store, make_run(40, camera="yard", events=0))
    queue.plan(NOW_US)
    assert Counter(queue.claim().run.camera for _ in range(6)) == {"gate": 3, "yard": 3}


def test_neither_the_backlog_nor_the_newest_footage_waits_for_the_other(store):
    assert starts(iter(planned(store, gate=20).claim, None)) == [0, 16, 4, 12, 8]


def test_a_range_that_is_asked_for_goes_first_but_cannot_starve_the_rest(store):
    queue = planned(store, gate=8, yard=200)
    queue.fair_queue.hurry("yard", between(41, 200))
    jobs = [queue.claim() for _ in range(16)]
    assert starts(jobs[:15]) == list(range(40, 100, 4))
    assert jobs[15].run.camera == "gate"
    queue.fair_queue.hurry(None, between(150, 151))
    assert starts([queue.claim()]) == [148]


def test_a_failing_job_rests_ever_longer_and_is_never_given_up(data, monkeypatch):
    for _ in range(MAX_FAILURES + 1):  # Restarts count as no failure.
        with open_store(data) as store:
            add(store, make_run(2))
            (job,) = claim_all(queue_of(store))
    now_s, rests_s = 0, []
    monkeypatch.setattr("evreel.store.jobs.queue.time", SimpleNamespace(monotonic=lambda: now_s))
    with open_store(data) as store:
        queue = queue_of(store)
        assert queue.claim() == job
        for failures in range(1, 11):
            assert queue.fail(job, "no luck") == failures
            assert store.archive.queue().failed == queue.has_failed_footage() == (failures >= MAX_FAILURES)
            failed_s = now_s
            while not queue.claim():
                now_s += 1
            rests_s.append(now_s - failed_s)
        assert rests_s == [1, 4, 10, 20, 40, 80, 300, 900, 3600, 3600]
        queue.fail(job, "no luck")
        assert retry(store.db, None, between(5, 6)) == 0
        assert retry(store.db, None, ALL_TIME) == 1
        assert (queue.claim(), queue.fail(job, "no luck")) == (job, 1)
