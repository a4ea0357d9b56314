"""Retention on a made-up disk, among several cameras, and under a clock that is set."""

import logging
import shutil
from types import SimpleNamespace

import pytest

from evreel.cli.status_tables import print_status
from evreel.core.ranges import ALL_TIME
from evreel.core.time import DAY, SECOND, now_us
from evreel.store.files.clock import ArrivalClock, lag_us
from evreel.store.files.protection import Protection, protect
from evreel.store.jobs import rerender
from evreel.store.limits import CameraLimits, Limit, Limits
from evreel.store.model import DELETED, DELETED_FOR_ROOM, MAX_FAILURES
from evreel.store.status import ServerReport, write_report
from evreel.store.upkeep.retention import Retention
from evreel.store.upkeep.room import Room
from evreel.transport.steady import Host
from support.chunks import NOW_US, add, at, between, claim_all, finish, make_run, queue_of, seconds

MB = 10**6


@pytest.fixture
def disk(store, monkeypatch):
    """20 MB, of which 2 are the reserve. It holds the footage, and `others` bytes of other programs'."""
    disk = SimpleNamespace(total=20 * MB, others=0)

    def usage(_):
        footage = sum(path.stat().st_size for path in store.folder.cameras.rglob("*") if path.is_file())
        return SimpleNamespace(total=disk.total, free=max(0, disk.total - disk.others - footage))

    monkeypatch.setattr(shutil, "disk_usage", usage)
    monkeypatch.setattr(type(store.folder), "index_files", lambda _: [])
    monkeypatch.setattr("evreel.store.upkeep.room._SETTLE_S", 0)
    return disk


def settle(retention, now_us=NOW_US):
    while retention.step(now_us):
        pass


def record(store, retention, length, *, start=0, video=b"video", renders=("gate",), **runs):
    """Deliver each camera's run four seconds at a time, with retention and rendering in between."""
    runs = runs or {"gate": {}}
    chunks = {
        camera: make_run(
            length, start=start, camera=camera, run=abs(start) + 1, **{"events": 10_000} | options
        )
        for camera, options in runs.items()
    }
    queue = queue_of(store)
    for first in range(0, length + 1, 4):
        for camera in runs:
            settle(retention)
            offered = chunks[camera][first : first + 4], NOW_US + start + first
            try:
                add(store, *offered)
            except OSError:  # An edge sends again what is not acknowledged.
                settle(retention)
                add(store, *offered)
        finish(queue, [job for job in claim_all(queue) if job.run.camera in renders], video)
    settle(retention)


def originals(archive, camera="gate"):
    return seconds(recording.period for recording in archive.recordings(camera))


def sizes(archive):
    return {camera.name: camera.original_bytes for camera in archive.cameras()}


def test_free_space_that_the_disk_cannot_have_raises_an_alarm_and_deletes_nothing(store, archive, disk):
    record(store, retention := Retention(store, Limits(keep_free_bytes=50_000 * MB), renders=True), 12)
    assert originals(archive) == [(0, 12)]
    assert "would not leave 50 GB free" in retention.alarms[0]


@pytest.mark.parametrize("keep_free", [None, 17 * MB])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_program_that_fills_the_disk_wipes_nothing(store, archive, disk, keep_free, restarts):
    retention = Retention(store, limits := Limits(keep_free_bytes=keep_free), renders=True)
    record(store, retention, 16, video=bytes(50_000))
    before = archive.cameras()
    for disk.others in 900_000, 20 * MB:
        settle(retention := Retention(store, limits, renders=True) if restarts else retention)
        assert archive.cameras() == before
    assert retention.alarms
    disk.others = 0
    settle(retention)
    assert (archive.cameras(), retention.alarms) == (before, [])


def test_a_program_that_takes_each_byte_that_is_freed_gets_only_a_little(store, archive, disk):
    record(store, retention := Retention(store, Limits(keep_free_bytes=17 * MB), renders=True), 40)
    before = sizes(archive)["gate"]
    for _ in range(100):
        disk.others += 20_000
        settle(retention)
    assert 0.8 * before < sizes(archive)["gate"] < before


def test_recording_goes_on_at_the_limit_and_deletions_are_logged(store, archive, disk, caplog):
    caplog.set_level(logging.INFO)
    record(store, retention := Retention(store, Limits(keep_free_bytes=17_500_000), renders=True), 40)
    ((start, end),) = originals(archive)
    assert (start > 0, end, retention.alarms) == (True, 40, [])
    assert archive.gaps()[0].reason == DELETED
    assert "of originals of 'gate', from 2026-05-28T20:26:40+00:00" in caplog.text


def test_with_no_limit_a_full_disk_costs_only_video_which_comes_back_when_asked_for(store, archive, disk):
    retention = Retention(store, Limits(), renders=True)
    write_report(store.db, ServerReport(renders_on_request=True), running=False)
    record(store, retention, 100, video=bytes(700_000))
    assert originals(archive) == [(0, 100)]
    (gap,) = archive.gaps()
    assert (gap.period.start_us, gap.reason) == (at(0), DELETED_FOR_ROOM)
    queue = queue_of(store)
    (part,) = rerender.restore(store.db, store.folder, "gate", between(0, 4), queue.rendering_of("gate"))
    retention.spare_video("gate", part)
    finish(queue, claim_all(queue), bytes(MB))
    settle(retention)
    assert archive.spans()[0].period == between(0, 4)


@pytest.mark.parametrize("limits", [Limits(Limit(max_bytes=MB)), Limits(keep_free_bytes=2 * MB)], ids=str)
def test_a_camera_that_is_not_rendered_takes_no_others_share(store, archive, disk, limits):
    disk.others = 15 * MB
    runs = {"gate": {"events": 1000}, "slow": {"clock": "live", "events": 30_000}}
    record(store, Retention(store, limits, renders=True), 40, **runs)
    assert originals(archive) == [(0, 40)]
    assert originals(archive, "slow")[-1][1] == 40
    assert sizes(archive)["slow"] < 2.2 * MB


def test_a_camera_that_is_not_rendered_keeps_nothing_beyond_its_age_once_the_disk_is_full(
    store, archive, disk
):
    disk.others = 16 * MB
    limits = Limits(by_camera={"slow": CameraLimits(Limit(max_age_us=1))})
    runs = {"gate": {"events": 1000}, "slow": {"events": 30_000}}
    record(store, Retention(store, limits, renders=True), 40, start=-100, **runs)
    assert originals(archive) == [(-100, -60)]


def test_with_no_limit_the_last_of_the_disk_is_kept_for_the_cameras_that_have_least(store, archive, disk):
    record(store, retention := Retention(store, Limits(), renders=True), 8, gate={}, yard={"events": 10})
    assert store.held_back == set()
    disk.others = archive.status().disk.free_bytes - 2000
    settle(retention)
    assert store.held_back == {"gate"}
    assert "'gate' has more than its share" in retention.alarms[-1]


def test_a_file_that_is_sent_faster_than_it_is_rendered_loses_nothing_to_a_limit(store, archive):
    record(store, Retention(store, Limits(Limit(max_bytes=10_000)), renders=True), 12, renders=())
    assert originals(archive) == [(0, 12)]


def test_a_camera_has_its_own_limits(store, archive):
    own = {"yard": CameraLimits(Limit(max_age_us=9 * DAY)), "roof": CameraLimits(video=Limit(max_bytes=1))}
    retention = Retention(store, Limits(Limit(max_age_us=DAY), by_camera=own), renders=True)
    record(store, retention, 4, renders=("gate", "yard", "roof"), gate={}, yard={}, roof={})
    settle(retention, NOW_US + 2 * DAY)
    assert [name for name, size in sizes(archive).items() if size] == ["yard"]
    assert [span.camera for span in archive.spans()] == ["gate", "yard"]


def test_protected_footage_beyond_a_limit_raises_an_alarm_and_wipes_no_other(store, archive):
    protect(store.folder, Protection("gate", at(0), at(16)))
    record(store, Retention(store, Limits(), renders=True), 16)
    record(store, retention := Retention(store, Limits(Limit(max_bytes=200_000)), renders=True), 4, start=20)
    assert originals(archive) == [(0, 16), (20, 24)]
    assert "Protected footage alone exceeds" in retention.alarms[0]


def test_the_originals_of_a_failed_job_outlive_their_age(store, archive):
    add(store, make_run(2))
    (job,) = claim_all(queue := queue_of(store))
    for _ in range(MAX_FAILURES):
        queue.fail(job, "No space left on device")
    settle(Retention(store, Limits(Limit(max_age_us=DAY)), renders=True), NOW_US + 2 * DAY)
    assert originals(archive) == [(0, 2)]


def test_video_that_is_rendered_again_ages_from_then(store, archive):
    record(store, retention := Retention(store, Limits(video=Limit(max_age_us=DAY)), renders=True), 4)
    settle(retention, now_us())
    queue = queue_of(store)
    rerender.request(store.db, store.folder, "gate", ALL_TIME, queue.rendering_of("gate"))
    finish(queue, claim_all(queue))
    settle(retention, now_us() + DAY // 2)
    assert [span.period for span in archive.spans()] == [between(0, 4)]


@pytest.mark.parametrize("jump_us", [40 * DAY, -40 * DAY])
@pytest.mark.parametrize(("when", "most_us"), [("running", 0), ("stopped", 0), ("rebooting", DAY)])
def test_setting_the_servers_clock_ages_nothing(store, jump_us, when, most_us):
    def host(boot):
        return Host(boot, lambda: now.steady_us, lambda: now.wall_us)

    now = SimpleNamespace(steady_us=0, wall_us=NOW_US)
    (clock := ArrivalClock(store.folder, host("first"))).keep()
    now.steady_us, now.wall_us = 5 * SECOND, NOW_US + 5 * SECOND + jump_us
    if when != "running":
        clock = ArrivalClock(store.folder, host("second" if when == "rebooting" else "first"))
    clock.keep()
    assert NOW_US + 5 * SECOND <= clock.now_us() <= NOW_US + 5 * SECOND + most_us
    assert clock.now_us() + lag_us(store.folder) == now.wall_us


def test_status_says_how_much_fits_and_warns_days_ahead(store, archive, disk, capsys):
    add(store, make_run(8, clock="live"), now_us())
    assert "The disk will be full in 0.5 days" in archive.status().warnings[0]
    limits = Limits(Limit(max_age_us=30 * DAY), keep_free_bytes=MB)
    write_report(store.db, ServerReport(limits=limits), running=False)
    print_status(archive.status())
    assert "holds about 10 h of originals, not 30 d" in capsys.readouterr().out


def test_room_that_a_disk_frees_late_is_counted_and_room_that_is_used_again_is_not(store, disk, monkeypatch):
    monkeypatch.setattr("evreel.store.upkeep.room._SETTLE_S", 30)
    room = Room(store, None)
    before = room.free_bytes()
    room.note_deleted(before, MB)
    assert room.free_bytes() == before + MB
    disk.others += 3 * MB
    assert room.free_bytes() == before - 2 * MB
    disk.others -= 4 * MB
    assert room.free_bytes() == before + MB
