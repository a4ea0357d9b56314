"""Time that retention has deleted is called deleted."""

import pytest

from evreel.core.time import DAY
from evreel.store.limits import Limit, Limits
from evreel.store.upkeep.retention import Retention
from evreel.store.writer import open_store
from support.chunks import NOW_US, add, at, forget_index, make_run


@pytest.fixture
def kept_for(tmp_path):
    """Makes a folder that got 4 s of footage on each of two days, and keeps it for so many."""

    def make(days):
        chunks = make_run(8, camera="Front gate")
        with open_store(tmp_path) as store:
            add(store, chunks[:4], NOW_US - 4 * DAY)
            add(store, chunks[4:], NOW_US - 2 * DAY)
            retention = Retention(store, Limits(Limit(max_age_us=days * DAY)), renders=False)
            while retention.step(NOW_US):
                pass
        return "--data", tmp_path

    return make


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_a_query_says_so_when_all_has_been_deleted(evreel, kept_for, tmp_path, is_rebuilt):
    place = kept_for(1)
    if is_rebuilt:
        forget_index(tmp_path)
        assert "No problems" in evreel("check", *place, "--repair").stdout
    result = evreel("query", *place, check=False)
    assert "deleted by retention" in result.stdout + result.stderr


def test_an_export_says_so_when_its_start_has_been_deleted(evreel, kept_for, tmp_path):
    wanted = "--from", at(0), "--to", at(8), "--engine", "bridge", "--fps", 1, "-o", tmp_path / "out.mp4"
    assert (
        "4 s of this range is missing (deleted by retention)"
        in evreel("export", *kept_for(3), *wanted).stderr
    )
