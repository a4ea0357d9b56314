"""The work that SQLite does for a query, counted in its own instructions, as the archive grows."""

from contextlib import contextmanager

import pytest

from evreel.core.time import SECOND, TimeRange
from evreel.footage.listing import answer
from evreel.footage.motion import MotionRegion
from evreel.footage.timeline import timeline
from evreel.store.archive import Archive
from evreel.store.writer import open_store
from support.daemons import Server
from support.long_archive import START_S, extend
from support.web import ask

DAY_S = 86_400
HOUR = TimeRange((START_S + 9000) * SECOND, (START_S + 12_600) * SECOND)


class CountingArchive(Archive):
    steps = 0

    @contextmanager
    def snapshot(self):
        with super().snapshot() as db:
            db.set_progress_handler(self._count, 10)
            yield db

    def _count(self):
        self.steps += 10


def cost(data, work):
    archive = CountingArchive(data)
    assert work(archive)
    return archive.steps


def days(count):
    return TimeRange(START_S * SECOND, (START_S + count * DAY_S) * SECOND)


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    """Two days of one camera, and the same followed by 38 more."""
    folders = [tmp_path_factory.mktemp("scale") for _ in range(2)]
    for folder, length in zip(folders, (2, 40), strict=True):
        with open_store(folder) as store:
            extend(store.db, ["gate"], 0, 2 * DAY_S, clip_s=20)
            if length > 2:
                extend(store.db, ["gate"], 2 * DAY_S, length * DAY_S, clip_s=20, steps_s=(256, 4096, 65536))
    return folders


@pytest.mark.parametrize(
    "work",
    [
        lambda archive: answer(archive, None, HOUR, None).gaps,
        lambda archive: answer(archive, None, HOUR, None, MotionRegion()).episodes,
        lambda archive: archive.clips("gate", HOUR),
        lambda archive: timeline(archive, None, days(1), 500, MotionRegion()).lanes[0].doubtful,
    ],
    ids=["spans and gaps", "motion", "clips", "timeline"],
)
def test_a_query_costs_the_same_however_much_lies_outside_its_range(archives, work):
    small, large = (cost(folder, work) for folder in archives)
    assert large <= 1.1 * small + 50


def test_a_long_timeline_is_no_larger_than_its_bins_and_reads_no_clips(archives):
    (lane,) = timeline(Archive(archives[1]), None, days(40), 50, MotionRegion()).lanes
    assert all(0 < len(layer) <= 52 for layer in (lane.spans, lane.doubtful, lane.activity))
    clips = 40 * DAY_S // 20
    assert (
        cost(archives[1], lambda archive: timeline(archive, None, days(40), 50, MotionRegion())) < clips / 2
    )


def test_a_search_through_days_of_motion_is_refused_over_http_and_a_jump_to_it_is_not(tmp_path):
    with open_store(tmp_path / "data") as store:
        extend(store.db, ["gate"], 0, 2 * DAY_S + 3600, clip_s=30)
    with Server(tmp_path / "data", "--workers", "0") as server:
        assert ask(server, "/api/activity").status == 413
        assert len(ask(server, "/api/activity", end=START_S + 200).json) == 10
        assert (
            ask(server, "/api/neighbour", what="motion", at="2020-01-01").json["start_us"] == START_S * SECOND
        )
