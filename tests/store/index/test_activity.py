from dataclasses import replace

import numpy as np
import pytest

from evreel.core.errors import EvreelError
from evreel.core.events import Events
from evreel.core.motion import Motion, measure
from evreel.core.ranges import ALL_TIME
from evreel.core.time import SECOND, TimeRange
from evreel.footage.motion import MotionRegion, episodes
from evreel.footage.timeline import timeline
from evreel.formats.aedat4 import Aedat4Reader
from evreel.store.edits import erase
from evreel.store.index import activity
from evreel.store.index.reading import kept_open
from evreel.store.model import StoredRun
from support.chunks import add, between, make_run, store_and_render
from support.footage import FIELD, START_US, field_run, in_order, noise, seconds, sliding_edge

PERIOD = seconds(0, 1)
TICKS = np.arange(PERIOD.start_us, PERIOD.end_us, 500)[:, None]


@pytest.mark.parametrize("per_pixel", [0.01, 0.5, 5, 30])
def test_noise_is_not_motion(per_pixel):
    for seed in range(5):
        assert measure(in_order(noise(PERIOD, per_pixel, seed)), FIELD, PERIOD) == Motion()


def test_hot_pixels_are_not_motion_even_in_a_clump():
    clump = TICKS, [40, 41, 40, 41, 90], [30, 30, 31, 31, 7]
    assert measure(in_order(noise(PERIOD, 1), clump), FIELD, PERIOD) == Motion()


def test_a_flash_of_the_whole_picture_is_not_motion():
    flash = noise(seconds(0.5, 0.51), 1)
    assert measure(in_order(flash), FIELD, PERIOD) == Motion()


def test_a_patterned_patch_under_a_flickering_lamp_is_not_motion():
    t, x, y = noise(PERIOD, 10)
    is_lit = (x // 3 + y // 3) % 4 == 0
    assert measure(in_order((t[is_lit] // 10_000 * 10_000, x[is_lit], y[is_lit])), FIELD, PERIOD) == Motion()


def test_a_small_edge_is_found_in_its_cell_among_noise_and_hot_pixels():
    events = in_order(noise(PERIOD, 0.5), (TICKS, 50, 40), sliding_edge(PERIOD, 48, 36))
    assert measure(events, FIELD, PERIOD).cells == 1 << 8 * 3 + 3


@pytest.mark.parametrize("slope", [0, 1 / 3, 0.7, 3])
def test_a_long_straight_edge_is_found_at_any_angle(slope):
    step, along = np.meshgrid(np.arange(16), np.arange(0, 25, 0.1))
    edge = PERIOD.start_us + step * SECOND // 16, 10 + step + slope * along, 10 + along
    assert measure(in_order(edge), FIELD, PERIOD).cells


def test_real_cars_move_and_the_sky_above_them_does_not(recordings):
    road = Aedat4Reader(recordings / "road.aedat4")
    events = Events.join([batch.events for batch in road])
    period = TimeRange(int(events.t[0]), int(events.t[0]) + SECOND)
    cells = measure(events.during(period), road.sensor, period).cells
    assert cells and not cells & 2**24 - 1


@pytest.fixture
def field(store, archive):
    """Motion at the top left in seconds 2, 3 and 5, and at the bottom right in second 30."""
    chunks = list(field_run("field", 40, {2: (0, 0), 3: (0, 0), 5: (0, 0), 30: (112, 84)}))
    add(store, [*chunks[::-1], *chunks])
    return archive


@pytest.mark.parametrize(
    ("region", "within", "expected"),
    [
        (MotionRegion(), ALL_TIME, [(2, 6), (30, 31)]),
        (MotionRegion(), seconds(2.5, 30.25), [(2.5, 6), (30, 30.25)]),
        (MotionRegion(), seconds(6, 30), []),
        (MotionRegion.parse("0, 0, 20, 20"), ALL_TIME, [(2, 6)]),
        (MotionRegion.parse("50% 50% 50% 50%"), ALL_TIME, [(30, 31)]),
        (MotionRegion.parse("64,0,999,48"), ALL_TIME, []),
    ],
)
def test_motion_is_found_by_time_and_place(field, region, within, expected):
    assert episodes(field, "field", within, region) == [seconds(*pair) for pair in expected]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3", "not a region"),
        ("200,0,9,9", "128 × 96"),
        ("1,1,0,5", "none"),
        ("0,0.5,1,0.5", "with %"),
        ("0,0,1,1", "with %"),
    ],
)
def test_a_region_that_means_nothing_is_refused(field, text, cause):
    with pytest.raises(EvreelError, match=cause):
        episodes(field, "field", ALL_TIME, MotionRegion.parse(text))


def test_every_step_counts_each_event_once(field, store):
    totals = store.db.execute("SELECT DISTINCT sum(events), sum(covered_us) FROM activity GROUP BY step_s")
    assert [tuple(row) for row in totals] == [(field.cameras()[0].events, 40 * SECOND)]


@pytest.mark.parametrize("length_s", [40, 3600, 365 * 86_400])
def test_any_range_is_read_in_a_bounded_number_of_bins(field, store, length_s):
    within = TimeRange(START_US, START_US + length_s * SECOND)
    bin_us = activity.bin_length_us(within, 100)
    bins = activity.bins(store.db, 1, within, bin_us)
    assert within.duration_us / bin_us <= 100
    assert {each.start_us for each in bins if each.motion} == {
        (START_US + second * SECOND) // bin_us * bin_us for second in (2, 3, 5, 30)
    }
    assert all(each.events_per_second == pytest.approx(0.2 * FIELD.pixels, rel=0.1) for each in bins)


def test_forgotten_seconds_can_be_restored_but_not_twice(field, store):
    run = StoredRun.load(store.db, 1)
    rows = activity.seconds(store.db, run, seconds(0, 40))
    before = [tuple(row) for row in store.db.execute("SELECT * FROM activity")]
    activity.forget(store.db, 1, run.id, ALL_TIME, ALL_TIME)
    assert not episodes(field, "field", ALL_TIME, MotionRegion())
    activity.restore(store.db, run, rows * 2)
    assert [tuple(row) for row in store.db.execute("SELECT * FROM activity")] == before


@pytest.fixture
def reusing_connections(store):
    with kept_open(store.folder):
        yield


def test_only_the_motion_of_the_run_that_is_shown_counts(field, store, reusing_connections):
    def moving(archive):
        (lane,) = timeline(archive, "field", seconds(0, 64), 64, MotionRegion()).lanes
        bars = [(each.start_us - START_US) // SECOND for each in lane.activity if each.motion]
        found = episodes(archive, "field", ALL_TIME, MotionRegion())
        assert all(any(seconds(at, at + 1).overlap(each) for at in bars) for each in found)
        return bars

    later = field_run("field", 44, {20: (0, 0), 42: (0, 0)})
    add(store, [replace(chunk, run=replace(chunk.run, id="e" * 32)) for chunk in later])
    assert moving(field) == [2, 3, 5, 30, 42]
    assert moving(field.of_run("e")) == [20, 42]
    erase.request(store.db, store.folder, "field", seconds(4, 40), "f")
    list(erase.carry_out(store.db, store.folder, None))
    assert moving(field) == [2, 3, 20, 42]


def test_only_clips_that_fail_a_self_check_are_doubtful(store):
    store_and_render(store, make_run(16))
    for clip_start, worst_db in ((0, 24), (4, 21.9), (8, 15)):
        start_us = between(clip_start, 16).start_us
        store.db.execute("UPDATE clips SET worst_db = ? WHERE start_us = ?", [worst_db, start_us])
    assert activity.doubtful(store.db, 1, between(0, 11)) == [between(4, 11)]
