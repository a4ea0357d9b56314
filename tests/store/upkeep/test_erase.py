"""Erasing and renaming, in the store alone."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from evreel.core.errors import EvreelError
from evreel.core.events import Events
from evreel.core.ranges import ALL_TIME
from evreel.core.time import SECOND, TimeRange, now_us
from evreel.store.archive import Archive
from evreel.store.edits import deletion, erase, rename
from evreel.store.files import log, trash
from evreel.store.files.protection import Protection, protect, protections, unprotect
from evreel.store.index import activity
from evreel.store.model import DELETED, ERASED, QUEUED
from evreel.store.originals import PackedRecording
from evreel.store.upkeep.check import check
from evreel.store.writer import open_store
from evreel.transport.chunk import parse_chunk
from evreel.transport.codec import decode_events
from evreel.transport.video import AV1_GROUP
from support.chunks import (
    START_US,
    add,
    at,
    between,
    claim_all,
    finish,
    forget_index,
    make_run,
    queue_of,
    seconds,
    store_and_render,
)
from support.edge import all_keyframes
from support.footage import field_run
from support.scenes import psnr
from support.thrift import passing_box, thriftily

CHUNKS = make_run(12, keyframes=np.arange(0, 12, 0.5))
RANGE = between(2.25, 6.75)


def cut_video(*_):
    return b"part"


def erase_now(store, period, camera="gate", run=None):
    erase.request(store.db, store.folder, camera, period, run)
    list(erase.carry_out(store.db, store.folder, cut_video))


def on_disk(data):
    """The times of all events and keyframes in any log."""
    chunks = [parse_chunk(record.message) for path in data.rglob("*.log") for _, record in log.scan(path, 0)]
    times = [decode_events(chunk).t.tolist() + [it.t_us for it in chunk.keyframes] for chunk in chunks]
    return sorted(t_us for each in times for t_us in each)


def assert_erased(store, expected):
    archive = Archive(data := store.folder.root)
    assert not any(clip.period.overlap(RANGE) for clip in archive.clips("gate"))
    store_and_render(store, [])
    assert on_disk(data) == expected
    for found in archive.recordings("gate"), archive.spans():
        assert seconds(each.period for each in found) == [(0, 2.25), (6.75, 12)]
    assert [(gap.period, gap.reason) for gap in archive.gaps()] == [(RANGE, ERASED)]
    assert len(list(data.rglob("*.mp4"))) == len(archive.clips("gate"))
    assert not list(check(archive))


@pytest.fixture
def expected(data):
    with open_store(data) as store:
        store_and_render(store, CHUNKS)
    return [t_us for t_us in on_disk(data) if t_us not in RANGE]


def test_exactly_the_range_goes_and_no_resend_rebuild_or_old_backup_brings_it_back(data, expected, tmp_path):
    shutil.copytree(data / "cameras", backup := tmp_path / "backup")
    with open_store(data) as store:
        erase_now(store, RANGE)
        assert_erased(store, expected)
        assert add(store, CHUNKS) == [None] * len(CHUNKS)
        assert_erased(store, expected)
    for restores in False, True:
        if restores:
            shutil.copytree(backup, data / "cameras", dirs_exist_ok=True)
        forget_index(data)
        with open_store(data, cut_video=cut_video) as store:
            assert_erased(store, expected)


@pytest.mark.parametrize("has_originals", [True, False])
def test_the_frames_that_were_drawn_from_the_range_go_at_once(store, archive, has_originals):
    store_and_render(store, CHUNKS)
    store.db.execute("UPDATE clips SET keyframes = ?", [str([at(half / 2) for half in range(24)])])
    if not has_originals:
        logs = store.db.execute("SELECT *, 'originals' AS kind FROM logs").fetchall()
        deletion.delete_files(store.db, store.folder, logs)
        protect(store.folder, Protection("gate", at(8), at(9)))
        with pytest.raises(EvreelError, match="Lift the protection first"):
            erase_now(store, RANGE)
        unprotect(store.folder, "gate", ALL_TIME)
    erase_now(store, RANGE)
    assert seconds(span.period for span in archive.spans()) == [(0, 2), (9, 12)]
    assert [gap.reason for gap in archive.gaps()][::2] == [QUEUED if has_originals else DELETED] * 2


def test_a_clip_that_was_being_made_from_an_erased_keyframe_is_not_kept(store, archive):
    add(store, make_run(200, keyframes=[0.5], events=2))
    running = claim_all(queue := queue_of(store))
    erase_now(store, between(0, 1))
    assert not any(finish(queue, running))
    store_and_render(store, [])
    assert seconds(span.period for span in archive.spans()) == [(1, 200)]


def test_a_backlog_that_arrives_afterwards_is_cut_too(data, expected):
    shutil.rmtree(data)
    with open_store(data) as store:
        add(store, CHUNKS[:1])
        erase_now(store, RANGE)
        store_and_render(store, CHUNKS)
        assert_erased(store, expected)


@pytest.mark.parametrize("calls", range(5))
@pytest.mark.parametrize("step", ["forget", "empty"])
def test_the_next_start_finishes_an_erasure_that_a_crash_cut_short(data, expected, monkeypatch, step, calls):
    left, real = iter(range(calls)), getattr(trash, step)

    def crash(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        real(*arguments)

    with open_store(data) as store, monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trash, step, crash)
        erase_now(store, RANGE)
        raise KeyboardInterrupt
    with open_store(data, cut_video=cut_video) as store:
        assert_erased(store, expected)


def test_thrifty_keyframes_outlive_the_erased_one_that_they_were_coded_against(store, archive):
    add(store, thriftily(batches := passing_box(6)))
    erase_now(store, replace(batches[0].period, end_us=batches[1].period.end_us), "porch")
    (recording,) = archive.recordings("porch")
    for keyframe, batch in zip(all_keyframes(recording), batches[2:], strict=True):
        assert psnr(keyframe.image, batch.keyframes[0].image) > 30


def test_no_frame_of_thrifty_video_is_left_that_may_hold_an_erased_one_unshown(store, archive):
    add(store, thriftily(batches := passing_box(6, fps=10)))
    erase_now(store, batches[4].period, "porch")
    before, after = archive.recordings("porch")
    assert len(all_keyframes(before)) == 40 and len(all_keyframes(after)) == 10
    codecs = [each.codec for chunk in PackedRecording.of(before).chunks for each in chunk.keyframes]
    assert codecs[0] == "av1" and "av1" not in codecs[-AV1_GROUP:]


def test_erased_motion_is_not_found_at_any_scale(store, archive):
    add(store, chunks := list(field_run("gate", 6, {3: (20, 20)})))
    erase_now(store, chunks[3].period)
    for bin_s in activity.STEPS_S:
        assert not any(
            each.motion for each in activity.bins(store.db, 1, TimeRange(0, 2**56), bin_s * SECOND)
        )
    assert activity.bins(store.db, 1, TimeRange(0, 2**56), 65536 * SECOND)[0].events_per_second


def test_one_run_can_be_erased_alone_which_shows_the_one_under_it(store, archive):
    store_and_render(store, make_run(4, run=1) + (second := make_run(4, run=2)))
    erase_now(store, ALL_TIME, run=f"{1:032x}")
    (recording,) = archive.recordings("gate")
    found = Events.join([batch.events for batch in recording])
    assert found.t.tolist() == Events.join([decode_events(chunk) for chunk in second]).t.tolist()
    assert archive.gaps() == []


def test_protected_footage_is_not_erased(store, data):
    store_and_render(store, CHUNKS)
    protect(store.folder, Protection("gate", at(6), at(7)))
    before = on_disk(data)
    for period in RANGE, ALL_TIME:
        with pytest.raises(EvreelError, match="Lift the protection first"):
            erase_now(store, period)
    assert on_disk(data) == before


def test_a_removed_camera_leaves_nothing_and_its_name_can_record_anew(store, archive, data):
    store_and_render(store, (old := make_run(4, clock="live")) + make_run(1, camera="yard"))
    erase_now(store, ALL_TIME)
    add(store, old + make_run(2, start=100, run=2, clock="live"))  # a resend, and a backlog
    assert archive.camera_names() == [path.name for path in (data / "cameras").iterdir()] == ["yard"]
    add(store, make_run(1, start=(now_us() - START_US) // SECOND + 1, run=3, clock="live"))
    assert (len(archive.recordings("gate")), list(check(archive))) == (1, [])


@pytest.mark.parametrize("crashes", [False, True])
def test_a_renamed_camera_keeps_all_that_it_had_even_after_a_rebuild(data, expected, monkeypatch, crashes):
    with open_store(data) as store, monkeypatch.context() as patch:
        erase_now(store, RANGE)
        store_and_render(store, [])
        protect(store.folder, Protection("gate", at(0), at(1)))
        add(store, make_run(1, camera="yard"))
        with pytest.raises(EvreelError, match="called 'yard' already"):
            rename.rename(store.db, store.folder, "gate", "yard")
        before = [(clip.period, clip.path.name) for clip in Archive(data).clips("gate")]
        if crashes:
            patch.setattr(rename, "_rename_files", None)
        with pytest.raises(TypeError) if crashes else monkeypatch.context():
            rename.rename(store.db, store.folder, "gate", "Front door")
    for _ in range(2):
        with open_store(data):
            archive = Archive(data)
            assert [(clip.period, clip.path.name) for clip in archive.clips("Front door")] == before
            assert [gap.reason for gap in archive.gaps("Front door")] == [ERASED]
            assert [kept.camera for kept in protections(archive.folder)] == ["Front door"]
            assert (archive.camera_names(), list(check(archive))) == (["Front door", "yard"], [])
        forget_index(data)


def test_a_renamed_cameras_clips_are_rebuilt_after_another_has_taken_its_old_name(data):
    with open_store(data) as store:
        store_and_render(store, make_run(1) + make_run(1, camera="yard"))
        for old, new in ("gate", "Front door"), ("yard", "gate"):
            rename.rename(store.db, store.folder, old, new)
    forget_index(data)
    with open_store(data):
        assert [span.camera for span in Archive(data).spans()] == ["Front door", "gate"]
