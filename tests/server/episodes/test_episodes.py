import io
import json

import numpy as np
import PIL.Image
import pytest

import evreel as api
from evreel.core.ranges import ALL_TIME
from evreel.core.time import SECOND
from evreel.footage.episodes import list_episodes
from evreel.server.episodes.tracker import Tracker
from evreel.store.edits import erase
from evreel.store.episodes import episodes_in
from evreel.store.limits import Limit, Limits
from evreel.store.upkeep.retention import Retention
from evreel.store.writer import open_store
from support.chunks import NOW_US, START_US, at, between, claim_all, finish, queue_of, seconds
from support.daemons import Server, wait_until
from support.examining import feed
from support.scripted import SMALL, chunks, crossing, light_change, wall
from support.web import ask


def two_visits(**more):
    return chunks(
        [(1, crossing()), (4, crossing()), (8, light_change()), (11, crossing())], 15, START_US, **more
    )


def test_an_episode_keeps_its_id_through_a_restart_and_a_resend(tmp_path):
    said, sent = [], two_visits()
    for part in sent[:3], sent[3:], sent:
        with open_store(tmp_path) as store:
            feed(store, Tracker(store, lambda _, episode: said.append((episode.id, episode.ongoing))), part)
    first, second = found = list(episodes_in(store.folder, "gate", ALL_TIME))
    assert seconds(episode.period for episode in found) == [(1, 6), (11, 13)]
    assert said == [(first.id, True), (first.id, False), (second.id, True), (second.id, False)]


def test_an_episode_that_is_erased_while_it_goes_on_still_ends(tmp_path):
    said, sent = [], two_visits()
    with open_store(tmp_path) as store:
        tracker = Tracker(store, lambda _, episode: said.append(episode.ongoing))
        feed(store, tracker, sent[:7])
        erase.request(store.db, store.folder, "gate", between(0, 7), None)
        list(erase.carry_out(store.db, store.folder, None))
        feed(store, tracker, sent[7:10])
    assert said == [True, False]
    assert not list(episodes_in(store.folder, "gate", ALL_TIME))


def test_an_episode_tells_nothing_of_what_moved_in_its_erased_time(tmp_path):
    def left_after_erasing(period, run=None):
        erase.request(store.db, store.folder, "gate", period, run)
        list(erase.carry_out(store.db, store.folder, None))
        return list_episodes(store.archive, "gate", ALL_TIME, None)

    script = [(1, crossing(radius=20, row=0.25)), (4, crossing(radius=6, row=0.8))]
    sent = chunks(script, 8, START_US) + chunks([], 8, START_US, run=2)
    with open_store(tmp_path) as store:
        feed(store, Tracker(store, lambda *_: None), sent)
        (whole,) = list_episodes(store.archive, "gate", ALL_TIME, None)
        (left,) = left_after_erasing(between(0, 2.9))
        assert (left.id, left.start_us, left.end_us) == (whole.id, at(2.9), whole.end_us)
        assert whole.region.top < 0.2 < 0.6 < left.region.top and 0 < left.strength < whole.strength / 2
        assert left.best_us > at(4)
        assert left_after_erasing(ALL_TIME, f"{1:032x}") == []


def test_episodes_go_with_their_footage_under_retention(tmp_path):
    with open_store(tmp_path) as store:
        feed(store, Tracker(store, lambda *_: None), two_visits())
        assert Retention(store, Limits(Limit(max_age_us=SECOND)), renders=False).step(NOW_US + 9 * SECOND)
    assert not list(tmp_path.rglob("episodes/*"))


def test_retention_can_keep_episodes_longer_than_quiet_time(tmp_path):
    limits = Limits(video=Limit(max_age_us=100 * SECOND), episodes_max_age_us=900 * SECOND)
    with open_store(tmp_path) as store:
        feed(store, Tracker(store, lambda *_: None), chunks([(17, crossing())], 40, START_US))
        finish(queue := queue_of(store), claim_all(queue))
        retention = Retention(store, limits, renders=True)
        retention.step(NOW_US + 800 * SECOND)
        ((start, end),) = seconds(span.period for span in store.archive.spans())
        assert 0 < start <= 16 < 20 <= end < 40
        retention.step(NOW_US + 1000 * SECOND)
        assert not store.archive.spans()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("episodes") / "data", "--workers=0") as server:
        yield server


def record(server, camera, count=2):
    server.send(*two_visits(camera=camera))

    def ended():
        found = ask(server, "/api/episodes", camera=camera).json
        return len(found) == count and not found[-1]["ongoing"] and found

    return wait_until(ended)


def test_every_interface_lists_whole_episodes(server, evreel):
    first, second = record(server, "gate")
    assert ask(server, "/api/episodes", camera="gate", start=at(2), end=at(3)).json == [first]
    assert ask(server, "/api/episode", id=second["id"]).json == second
    for place in ("--data", server.data), ("--url", server.url):
        assert json.loads(evreel("episodes", *place, "--camera=gate", "--json").stdout) == [first, second]
    assert [episode.id for episode in api.open(server.data).episodes("gate")] == [first["id"], second["id"]]
    assert ask(server, "/api/episode", id="../../evreel").status == 404


def test_a_thumbnail_shows_the_thing_and_is_erased_with_it(server, evreel):
    first, second = record(server, "yard")
    picture = np.asarray(PIL.Image.open(io.BytesIO(ask(server, "/api/episode.jpg", id=first["id"]).body)))
    assert picture.shape == (96, 128, 3)
    change = np.abs(picture[..., 1] - wall(SMALL))
    assert change[38:58].max() > 3 * change[:20].max()

    evreel("erase", "--data", server.data, "--camera=yard", "--from", at(0), "--to", at(12.5), "--yes")
    assert ask(server, "/api/episode.jpg", id=first["id"]).status == 404
    (left,) = ask(server, "/api/episodes", camera="yard").json
    assert (left["id"], left["start_us"]) == (second["id"], at(12.5))
    assert left["best_us"] >= at(12.5)
    assert "episodes" not in evreel("check", "--data", server.data).stdout.replace(str(server.data), "")


def test_zones_are_saved_and_heeded(server, evreel):
    server.send(*chunks([], 1, at(-9), camera="door", run=2))
    place = "--data", server.data, "--camera=door"
    listed = evreel("zones", *place, "--add", "the path=0,24,128,72", "--ignore=sky=0,0,100%,25%").stdout
    assert "0%,25%,100%,75%" in listed
    assert [episode["zones"] for episode in record(server, "door")] == [["the path"]] * 2
    assert ask(server, "/api/episodes", camera="door", zone="sky").json == []
    assert "from 1 to 7" in evreel("zones", *place, "--sensitivity=9", check=False).stderr
    assert ask(server, "/api/zones", camera="door").json["sensitivity"] == 5
