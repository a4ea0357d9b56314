"""One device's chunks harm no other's."""

import sqlite3
from dataclasses import replace

from evreel.core.time import END_OF_TIME_US, SECOND, TimeRange
from evreel.store.archive import Archive
from evreel.store.upkeep.check import check
from evreel.store.writer import open_store
from evreel.transport.chunk import Loss
from evreel.transport.envelope import MAX_COUNT
from support.chunks import NOW_US, add, at, between, forget_index, make_run, queue_of


def test_a_loss_that_the_clocks_offset_moves_off_the_calendar_is_refused(store, archive):
    chunk = replace(make_run(1)[0], losses=(Loss(TimeRange(0, END_OF_TIME_US - 1), "lost"),))
    assert add(store, [chunk], offset_us=END_OF_TIME_US // 2) == ["the clock's offset is impossible"]
    assert archive.cameras() == []


def test_such_a_loss_in_an_old_index_is_found_and_breaks_no_query(store, archive):
    add(store, make_run(1))
    store.db.execute("INSERT INTO stretches VALUES (9, 1, 1, ?, ?, 'lost')", [at(5), 2 * END_OF_TIME_US])
    assert archive.status().cameras[0].end_us == archive.gaps()[-1].period.end_us == at(1)
    assert "impossible time" in next(check(archive)).text


def test_counts_stay_whole_numbers(store, archive):
    losses = (Loss(between(-2, -1), "lost", MAX_COUNT - 1),) * 64
    add(store, [replace(chunk, losses=losses) for chunk in make_run(520, events=0)])
    assert isinstance(archive.cameras()[0].dropped_events, int)


def test_a_chunk_from_the_far_future_is_not_the_newest(store, archive):
    add(store, make_run(1, start=10**10, run=2) + make_run(3))
    assert archive.newest_us("gate") == at(3)


def test_the_work_of_checking_rebuilding_and_planning_grows_no_faster_than_a_runs_gaps(tmp_path, monkeypatch):
    """Counted in steps of SQLite's virtual machine, which unlike time do not depend on the load."""
    steps, connect = [], sqlite3.connect

    def counting(*arguments, **options):
        (db := connect(*arguments, **options)).set_progress_handler(lambda: steps.append(1), 100)
        return db

    def work(gaps):
        with open_store(data := tmp_path / str(gaps)) as store:
            add(store, make_run(2 * gaps, events=0)[::2])
        forget_index(data)
        steps.clear()
        with open_store(data) as store:
            queue = queue_of(store)
            while store.db.execute("SELECT 1 FROM unplanned").fetchone():
                queue.plan(NOW_US + 60 * SECOND)
            assert not list(check(Archive(data)))
        return len(steps)

    monkeypatch.setattr(sqlite3, "connect", counting)
    assert work(800) < 4.6 * work(200)
