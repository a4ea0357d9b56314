import json
import math
from dataclasses import asdict

import msgspec
import pytest

from evreel.core.time import DAY, now_us
from evreel.store.forecast import days_until_full
from evreel.store.limits import Limit, Limits
from evreel.store.status import SILENCE_US, EngineStatus, Pace, ServerReport, Status, write_report
from evreel.transport.greeting import Hello
from support.chunks import add, make_run, store_and_render


def test_each_camera_has_its_health_backlog_and_last_contact(store, archive):
    before_us = now_us()
    for hello in (
        Hello("gate", 0, backlog_bytes=900, run_id="1", warnings=("flicker",)),
        Hello("roof", 0, problem="unplugged"),
        Hello("shed", 0),
        Hello("yard", 0, run_id="2"),
    ):
        store.note_contact(hello)
    store.flush_notes()
    store.db.execute("UPDATE contacts SET contact_us = contact_us - ? WHERE camera_id = 4", [SILENCE_US])
    gate, roof, *_ = cameras = (status := archive.status()).cameras
    assert [camera.health for camera in cameras] == ["recording", "trouble", "connected", "offline"]
    assert (gate.backlog_bytes, gate.warnings, roof.problem) == (900, ["flicker"], "unplugged")
    assert before_us <= gate.contact_us <= now_us()
    assert msgspec.convert(json.loads(json.dumps(asdict(status))), Status) == status


def test_the_days_until_full_follow_from_the_size_of_recent_footage(store, archive, data):
    store_and_render(store, make_run(8, clock="live"), now_us())
    store_and_render(store, make_run(8, camera="retired", clock="live"), now_us() - 2 * DAY)
    store_and_render(store, make_run(1, camera="a file"), now_us())
    size = sum(
        path.stat().st_size for kind in ("log", "mp4") for path in data.glob(f"cameras/gate/**/*.{kind}")
    )
    disk = archive.status().disk
    assert disk.bytes_per_day == pytest.approx(size * 86_400 / 8, rel=0.01)
    assert disk.days_until_full == pytest.approx(disk.free_bytes / disk.bytes_per_day, abs=0.01)
    write_report(
        store.db, ServerReport(limits=Limits(Limit(max_bytes=10**6), Limit(max_age_us=DAY))), running=False
    )
    assert archive.status().disk.days_until_full is None


def test_a_first_moment_with_its_keyframe_is_forecast_as_a_second(store, archive):
    add(store, make_run(0.01, keyframes=[0], clock="live", ends=False), now_us())
    status = archive.status()
    assert status.disk.bytes_per_day == pytest.approx(status.cameras[0].original_bytes * 86_400, rel=0.1)


@pytest.mark.parametrize(
    ("growth", "days"),
    [
        ([(30, math.inf), (20, math.inf)], 2),
        ([(30, 1), (10, math.inf)], 7),
        ([(30, 5), (20, 5)], 2),
        ([(30, 2), (10, 3)], None),
        ([(0, 0), (0, 0)], None),
    ],
)
def test_retention_puts_off_the_day_that_the_disk_is_full(growth, days):
    assert days_until_full(100, growth) == days


def test_an_engine_is_overloaded_when_its_live_cameras_need_more_workers_than_it_has(store, archive):
    add(store, make_run(6, camera="file"))
    for camera in "gate", "yard":
        store.note_contact(Hello(camera, 0, run_id="1"))
    store.flush_notes()
    paces = {name: Pace("evdiff", "30", speed) for name, speed in {"gate": 1, "yard": 0.5, "file": 1}.items()}
    write_report(store.db, ServerReport(engines=[EngineStatus("evdiff", 2, 2, 2)], paces=paces), running=True)
    status = archive.status()
    assert (status.server.running, status.server.engines[0].load) == (True, 1.5)
    assert [camera.waiting_us for camera in status.cameras] == [6_000_000, 0, 0]
