import os
import shutil

import pytest

from evreel.core.time import SECOND
from evreel.store.archive import Archive
from evreel.store.files.lock import locked
from evreel.store.files.rigs import note_second_camera
from evreel.store.upkeep.check import check
from evreel.store.upkeep.repair import repair
from evreel.store.writer import open_store
from support.chunks import NOW_US, add, claim_all, finish, forget_index, make_run, queue_of, store_and_render


@pytest.fixture
def archive(data):
    with open_store(data) as store:
        add(store, make_run(8, clock="live"), offset_us=5 * SECOND)
        store_and_render(store, [])
    return Archive(data)


def problems(archive):
    return [finding.path for finding in check(archive) if finding.is_problem]


def mend(archive):
    with locked(archive.folder):
        repair(archive, list(check(archive)), lambda: None)


def overwrite(path):
    path.write_bytes(b"\xff" + path.read_bytes()[1:])


def shorten(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize("harm", [overwrite, shorten, os.unlink])
@pytest.mark.parametrize("pattern", ["*.log", "*.mp4", "run.json", "index.sqlite"])
def test_a_harmed_file_is_named_and_repair_leaves_no_problem(archive, data, pattern, harm):
    before = archive.clips("gate")
    harm(victim := min(data.rglob(pattern)))
    assert problems(archive) == [victim]
    assert str(victim) in next(check(archive)).text
    mend(archive)
    assert problems(archive) == []
    assert (archive.clips("gate"), archive.queue().pending) == (
        (before[1:], 1) if "mp4" in pattern else (before, 0)
    )
    if pattern == "run.json":
        assert archive.recordings("gate")[0].run.offset_us == 5 * SECOND


@pytest.mark.parametrize("lose_index", [False, True])
def test_video_outlives_originals_that_were_removed_by_hand(archive, data, lose_index):
    before = archive.clips("gate")
    shutil.rmtree(data / "cameras/gate/originals")
    if lose_index:
        forget_index(data)
    mend(archive)
    assert (problems(archive), archive.clips("gate"), archive.recordings("gate")) == ([], before, [])


def test_files_that_are_not_ours_are_mentioned_and_never_touched(archive, data):
    clip = archive.clips("gate")[0].path
    strangers = [data / "notes.txt", clip.with_name("copy.mp4"), next(data.rglob("*.log")).with_name("x.log")]
    for stranger in strangers:
        shutil.copy(clip, stranger)
    forget_index(data)
    mend(archive)
    assert sorted((it.path, it.is_problem) for it in check(archive)) == [
        (path, False) for path in sorted(strangers)
    ]


def test_a_second_cameras_rigs_are_ours(archive):
    note_second_camera(archive.folder, "gate")
    assert not list(check(archive))


def test_footage_that_was_restored_behind_the_indexs_back_is_found_and_indexed(archive, data, tmp_path):
    with open_store(tmp_path / "backup") as store:
        store_and_render(store, make_run(4, camera="yard"))
    shutil.copytree(tmp_path / "backup/cameras/yard", data / "cameras/yard")
    assert sorted(path.suffix for path in problems(archive)) == [".log", ".mp4"]
    mend(archive)
    assert (problems(archive), len(archive.clips("yard"))) == ([], 1)


def test_a_rebuild_does_not_take_damage_in_the_last_record_for_a_torn_write(archive, data):
    (log,) = data.rglob("*.log")
    content = bytearray(log.read_bytes())
    content[content.rindex(b"EVL1") + 10] = 0x7F  # its length now reaches beyond the file
    log.write_bytes(content)
    forget_index(data)
    with open_store(data) as store:
        add(store, make_run(8, clock="live"))
    assert log.read_bytes().startswith(content) and log.stat().st_size > len(content)
    assert [(it.path, it.is_problem) for it in check(archive)] == [(log, False)]


@pytest.mark.parametrize(("module", "step"), [("jobs.queue", "add_clip"), ("files.trash", "empty")])
def test_a_crash_while_a_clip_is_replaced_leaves_no_stray_file(data, monkeypatch, module, step):
    def crash(*_):
        raise KeyboardInterrupt

    chunks = make_run(3)
    with open_store(data) as store, monkeypatch.context() as patch:
        store_and_render(store, chunks[:1])
        add(store, chunks[1:], NOW_US + 100 * SECOND)
        jobs = claim_all(queue := queue_of(store))
        patch.setattr(f"evreel.store.{module}.{step}", crash)
        with pytest.raises(KeyboardInterrupt):
            finish(queue, jobs)
    assert len(list(data.rglob("*.mp4"))) == 2
    with open_store(data):
        assert list(data.rglob("*.mp4")) == [clip.path for clip in Archive(data).clips("gate")]


def test_footage_that_has_fallen_out_of_the_queue_is_noticed(data):
    with open_store(data) as store:
        add(store, make_run(2))
        store.db.execute("DELETE FROM unplanned")
    assert problems(Archive(data)) == [data / "index.sqlite"]
