import pytest

from evreel.core.errors import EvreelError
from evreel.core.ranges import ALL_TIME
from evreel.core.time import DAY, SECOND
from evreel.store.archive import Archive
from evreel.store.files.protection import Protection, protect, protections, unprotect
from evreel.store.index import activity
from evreel.store.limits import Limit, Limits
from evreel.store.model import DELETED
from evreel.store.upkeep.check import check
from evreel.store.upkeep.retention import Retention
from evreel.store.writer import open_store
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
)

TWO_DAYS = Limit(max_age_us=2 * DAY)
LAST_DAY_US = NOW_US + 4 * DAY + SECOND


def five_days(store, render=True):
    """One run of 40 s, of which 8 s arrive each day, and so make a log and two clips."""
    chunks = make_run(40)
    for day in range(5):
        add(store, chunks[8 * day : 8 * day + 8 + (day == 4)], NOW_US + day * DAY)
    if render:
        finish(queue := queue_of(store), claim_all(queue))


def apply(store, now_us=LAST_DAY_US, renders=True, **limits):
    keeper = Retention(store, Limits(**limits), renders=renders)
    while keeper.step(now_us):
        pass
    assert not list(check(Archive(store.folder.root)))


def kept(archive):
    return tuple(seconds(it.period for it in found("gate")) for found in (archive.recordings, archive.spans))


def test_nothing_is_deleted_unless_a_limit_is_set(store, archive):
    five_days(store)
    apply(store, NOW_US + 10_000 * DAY)
    assert kept(archive) == ([(0, 40)], [(0, 40)])


def test_originals_and_video_each_have_their_own_age(store, archive, data):
    five_days(store)
    apply(store, originals=TWO_DAYS, video=Limit(max_age_us=4 * DAY))
    assert kept(archive) == ([(24, 40)], [(8, 40)])
    (camera,) = archive.cameras()
    assert (camera.events, camera.period) == (16 * 50, between(8, 40))
    assert camera.video_bytes == sum(path.stat().st_size for path in data.rglob("*.mp4"))
    assert len(list(data.rglob("*.log"))) == 2


def test_age_counts_from_arrival_whatever_the_footages_clock_says(store, archive):
    add(store, make_run(4, start=-1_780_000_000))
    finish(queue := queue_of(store), claim_all(queue))
    apply(store, NOW_US + DAY, originals=TWO_DAYS, video=TWO_DAYS)
    assert len(archive.recordings("gate")) == len(archive.clips("gate")) == 1


def test_the_oldest_go_until_the_rest_fit(store, archive):
    five_days(store)
    (camera,) = archive.cameras()
    apply(
        store,
        originals=Limit(max_bytes=camera.original_bytes // 2),
        video=Limit(max_bytes=camera.video_bytes - 1),
    )
    assert kept(archive) == ([(24, 40)], [(4, 40)])


def test_the_oldest_of_both_kinds_go_to_keep_the_disk_free_even_if_it_is_slow_to_show_it(
    store, archive, monkeypatch
):
    five_days(store)
    (camera,) = archive.cameras()
    monkeypatch.setattr("evreel.store.upkeep.room.room_bytes", lambda _: 0)
    apply(store, keep_free_bytes=(camera.original_bytes + camera.video_bytes) * 39 // 100)
    assert kept(archive) == ([(16, 40)], [(16, 40)])


def test_a_protected_range_stays_until_its_protection_is_lifted(store, archive):
    five_days(store)
    protect(store.folder, Protection("gate", at(9), at(19), "the fox"))
    protect(store.folder, Protection("yard", at(0), at(40)))
    assert unprotect(store.folder, "gate", between(11, 30)) == 1
    assert protections(store.folder)[0] == Protection("gate", at(9), at(11), "the fox")
    keeper = Retention(store, Limits(TWO_DAYS, TWO_DAYS), renders=True)
    assert (keeper.step(LAST_DAY_US), keeper.step(LAST_DAY_US)) == (True, False)
    assert kept(archive) == ([(8, 16), (24, 40)], [(8, 12), (24, 40)])
    assert [(gap.period, gap.reason) for gap in archive.gaps()] == [
        (between(0, 8), DELETED),
        (between(12, 24), DELETED),
    ]
    unprotect(store.folder, "gate", ALL_TIME)
    keeper.step(LAST_DAY_US)
    assert kept(archive) == ([(24, 40)], [(24, 40)])


def test_nothing_is_deleted_while_the_list_of_protected_ranges_is_damaged(store, archive):
    five_days(store)
    store.folder.protected.write_text('[{"camera": "gate", "start')
    with pytest.raises(EvreelError, match=r"protected\.json is damaged"):
        apply(store, originals=TWO_DAYS)
    assert kept(archive)[0] == [(0, 40)]


def test_originals_wait_for_their_video_unless_nothing_renders(store, archive):
    five_days(store, render=False)
    apply(store, originals=TWO_DAYS)
    running = claim_all(queue := queue_of(store))
    apply(store, originals=TWO_DAYS)
    assert kept(archive)[0] == [(0, 40)]
    apply(store, originals=TWO_DAYS, renders=False)
    finish(queue, running + claim_all(queue))
    assert kept(archive) == ([(24, 40)], [(24, 40)])


@pytest.mark.parametrize("kind", ["originals", "video"])
def test_a_rebuild_brings_back_what_is_kept_and_renders_nothing_that_was_deleted(data, kind):
    def everything():
        with (archive := Archive(data)).snapshot() as db:
            bins = activity.bins(db, 1, between(0, 40), SECOND)
        return kept(archive), archive.gaps(), archive.cameras(), archive.queue(), bins

    with open_store(data) as store:
        five_days(store)
        apply(store, **{kind: TWO_DAYS})
    before = everything()
    forget_index(data)
    with open_store(data):
        assert everything() == before
    assert len(before[-1]) == 40


def test_a_run_that_is_wholly_deleted_leaves_nothing_and_can_be_sent_again(store, archive, data):
    five_days(store)
    apply(store, NOW_US + 9 * DAY, originals=TWO_DAYS, video=TWO_DAYS)
    assert [path.name for path in data.glob("cameras/**/*") if path.is_file()] == ["deleted.json"]
    assert not store.db.execute("SELECT 1 FROM runs UNION ALL SELECT 1 FROM activity").fetchone()
    five_days(store)
    assert (kept(archive), archive.gaps()) == (([(0, 40)], [(0, 40)]), [])


def test_a_chunk_that_follows_deleted_originals_is_rendered_alone(store, archive):
    chunks, queue = make_run(4), queue_of(store)
    add(store, chunks[:2])
    finish(queue, claim_all(queue, NOW_US + DAY))
    apply(store, originals=TWO_DAYS)
    add(store, chunks[2:], LAST_DAY_US)
    finish(queue, claim_all(queue))
    assert kept(archive) == ([(2, 4)], [(0, 4)])


def test_an_export_that_retention_overtakes_says_so(store, archive):
    five_days(store)
    (recording,) = archive.recordings("gate")
    apply(store, originals=TWO_DAYS)
    with pytest.raises(EvreelError, match="Retention deleted"):
        list(recording)
