"""Chunks are acknowledged first, and decoded afterwards."""

import multiprocessing
import os
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

import evreel
from evreel.cli import main
from evreel.core.errors import EvreelError
from evreel.core.ranges import ALL_TIME
from evreel.core.time import SECOND
from evreel.footage.client import MISSING_HEADER
from evreel.footage.local import LocalFootage
from evreel.server.alerts.dispatcher import Dispatcher
from evreel.server.episodes.tracker import Tracker
from evreel.server.health import Health
from evreel.server.http.serving import serving_http
from evreel.server.ingest import examiner_pool
from evreel.server.ingest.examiner import Examiner, Task
from evreel.server.ingest.examiner_pool import ExaminerPool
from evreel.server.ingest.findings import enter_findings
from evreel.server.ingest.live import Live
from evreel.server.settings import AlertSettings
from evreel.store.edits import erase
from evreel.store.edits.rename import rename
from evreel.store.episodes import episodes_in
from evreel.store.index import activity, unexamined
from evreel.store.model import StoredRun
from evreel.store.upkeep.check import check
from evreel.store.writer import open_store
from support.chunks import (
    NOW_US,
    START_US,
    add_unexamined,
    at,
    between,
    claim_all,
    finish,
    forget_index,
    make_run,
    queue_of,
    seconds,
)
from support.daemons import wait_until
from support.examining import examine, feed
from support.scripted import chunks, crossing
from support.web import ask

VISITS = chunks([(1, crossing()), (4, crossing()), (11, crossing())], 15, START_US)
EPISODES = [(1, 6), (11, 13)]


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path) as store:
        yield store


def tracker_of(store):
    return Tracker(store, lambda *_: None)


def episodes_of(store, camera="gate"):
    return seconds(each.period for each in episodes_in(store.folder, camera, ALL_TIME))


def counted_events(store):
    return sum(
        second[2] for second in activity.seconds(store.db, StoredRun.load(store.db, 1), between(0, 99))
    )


def drain(pool, store):
    wait_until(lambda: pool.step() or not (pool.pipes or unexamined.backlogs(store.db, 1)))


def test_footage_is_planned_once_it_is_examined(store):
    add_unexamined(store, make_run(9))
    assert (claim_all(queue_of(store)), store.archive.queue().pending) == ([], 1)
    examine(store, tracker_of(store))
    assert seconds(job.period for job in claim_all(queue_of(store))) == [(0, 4), (4, 8), (8, 9)]


def test_a_search_says_how_much_footage_it_has_not_examined(store, caplog):
    feed(store, tracker_of(store), VISITS[:8])
    add_unexamined(store, VISITS[8:])
    footage, sentence = LocalFootage(store.folder.root), "is left out, until `evreel serve` has examined it."
    with (
        closing(Dispatcher(AlertSettings(), footage.archive, None)) as alerts,
        serving_http("127.0.0.1:0", footage, Health(), None, alerts, Live()) as url,
    ):
        for route in "activity", "episodes":
            assert sentence in ask(SimpleNamespace(url=url), f"/api/{route}").headers[MISSING_HEADER]
        for flag, place in ("--data", str(store.folder.root)), ("--url", url):
            said = CliRunner().invoke(main, ["query", flag, place, "--active", "--from", f"{at(12)}"])
            assert f"3 s of this range {sentence}" in said.stderr and "as far as" in said.stdout
            for search in evreel.open(place).active, evreel.open(place).episodes:
                caplog.clear()
                assert search("gate", between(0, 8)) and not caplog.messages
                assert search("gate") and caplog.messages == [f"7 s of this range {sentence}"]


@pytest.mark.parametrize("examined", [0, 3, 5, 12])
def test_a_kill_at_any_point_changes_neither_episodes_nor_counts(tmp_path, examined):
    with open_store(tmp_path) as store:
        feed(store, tracker_of(store), VISITS[:examined])
        add_unexamined(store, VISITS[examined:])
    with open_store(tmp_path) as store, closing(ExaminerPool(store, tracker_of(store))) as pool:
        drain(pool, store)
        assert episodes_of(store) == EPISODES
        assert counted_events(store) == sum(chunk.event_count for chunk in VISITS)
        assert not store.db.execute("SELECT * FROM unexamined").fetchall()


def test_a_rebuilt_index_searches_what_has_no_video(tmp_path):
    with open_store(tmp_path) as store:
        feed(store, tracker_of(store), VISITS[:10])
        finish(queue := queue_of(store), claim_all(queue)[:2])
        add_unexamined(store, VISITS[10:])
    forget_index(tmp_path)
    with open_store(tmp_path) as store:
        assert next(unexamined.waiting(store.db, 1, 1)).period == between(8, 9)
        examine(store, tracker_of(store))
        assert episodes_of(store) == EPISODES
        assert counted_events(store) == sum(chunk.event_count for chunk in VISITS)


def test_a_bad_chunk_is_set_aside_with_its_reason_and_a_sound_one_may_take_its_place(tmp_path):
    def gaps(store):
        finish(queue := queue_of(store), claim_all(queue, NOW_US + 60 * SECOND))
        assert not list(check(store.archive))
        return [(gap.period, gap.reason) for gap in store.archive.gaps("gate")]

    first, second, *rest = make_run(3)
    with open_store(tmp_path) as store:
        feed(store, tracker_of(store), [first, replace(second, event_count=51), *rest])
        expected = [(between(1, 2), "set aside: the events do not match their count")]
        assert (gaps(store), store.archive.refused_messages(), store.sent_bad) == (expected, 1, {"gate"})
        assert store.archive.cameras()[0].events == counted_events(store) == 100
    forget_index(tmp_path)
    with open_store(tmp_path) as store:
        assert gaps(store) == expected
        feed(store, tracker_of(store), [second])
        assert gaps(store) == []
    forget_index(tmp_path)
    with open_store(tmp_path) as store:
        assert (gaps(store), counted_events(store)) == ([], 150)


def test_a_rename_and_an_erasure_during_an_examination_lose_nothing_else(store):
    add_unexamined(store, VISITS)
    tasks, tracker = [Task(chunk) for chunk in unexamined.waiting(store.db, 1, 99)], tracker_of(store)
    rename(store.db, store.folder, "gate", "door")
    erase.request(store.db, store.folder, "door", between(0, 8), None)
    list(erase.carry_out(store.db, store.folder, None))
    enter_findings(store, tracker, [(task.chunk, Examiner(store.folder).examine(task)) for task in tasks])
    examine(store, tracker)
    assert episodes_of(store, "door") == EPISODES[1:]
    assert counted_events(store) == sum(chunk.event_count for chunk in VISITS[8:])


def test_damaged_zones_are_reported_and_hold_up_no_video(store):
    add_unexamined(store, VISITS)
    store.folder.zones("gate").write_text("[")
    with pytest.raises(EvreelError, match=r"zones\.json is damaged"):
        examine(store, tracker_of(store))
    assert claim_all(queue_of(store))[-1].period.end_us == VISITS[-1].period.end_us


def test_backlogs_are_shared_among_processes_which_come_and_go_as_needed(store, monkeypatch):
    others = set(multiprocessing.active_children())

    def examiners():
        return set(multiprocessing.active_children()) - others

    with closing(ExaminerPool(store, tracker_of(store), most=2)) as pool:
        pool.step()
        assert not examiners()
        for camera in "abc":
            add_unexamined(store, [replace(each, run=replace(each.run, camera=camera)) for each in VISITS])
        pool.wake()
        pool.step()
        assert len(pool.pipes) == 2
        examiners().pop().kill()
        drain(pool, store)
        assert [episodes_of(store, camera) for camera in "abc"] == [EPISODES] * 3
        monkeypatch.setattr(examiner_pool, "_REVIEW_EVERY_S", 0)
        for _ in range(3):
            pool.step()
        assert len(examiners()) == 1
    assert not examiners()


def test_a_live_cameras_quiet_chunks_wake_no_examiner_and_its_episodes_are_the_same(store):
    woke = []
    with closing(ExaminerPool(store, tracker_of(store))) as pool:
        for chunk in VISITS:
            add_unexamined(store, [chunk])
            pool.wake()
            pool.step()
            woke.append(bool(pool.pipes))
            drain(pool, store)
    assert episodes_of(store) == EPISODES and woke[7:12] == [False] * 4 + [True]
    assert counted_events(store) == sum(chunk.event_count for chunk in VISITS)


def test_a_chunk_that_kills_its_examiners_is_passed_on_and_reported(store, monkeypatch):
    class Fatal:
        def __reduce__(self):
            return os._exit, (9,)

    monkeypatch.setattr(examiner_pool, "Task", lambda chunk, _: Task(chunk, Fatal()))
    add_unexamined(store, make_run(1, ends=False))
    with closing(ExaminerPool(store, tracker_of(store))) as pool, pytest.raises(EvreelError, match="3 times"):
        drain(pool, store)
    assert not unexamined.backlogs(store.db, 1) and store.archive.cameras()[0].events == 50
