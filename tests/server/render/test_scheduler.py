import time
from contextlib import closing
from fractions import Fraction

import pytest

from evreel.core.errors import EvreelError
from evreel.reconstruct.engine import EngineOptions
from evreel.server.render.placement import devices_for
from evreel.server.render.scheduler import Scheduler
from evreel.server.settings import renderings_by_camera
from evreel.store.archive import Archive
from evreel.store.writer import open_store
from support.backends import MoodyStaffing
from support.chunks import NOW_US, add, make_run, queue_of
from support.daemons import wait_until


def test_jobs_that_hang_crash_or_are_refused_are_set_aside_and_the_rest_are_done(tmp_path):
    with open_store(tmp_path) as store:
        for camera in "hangs", "crashes", "refused", "slow", "sound":
            add(store, make_run(1.2, camera=camera))
        archive, queue = Archive(tmp_path), queue_of(store)
        queue.plan(NOW_US)
        store.db.execute("UPDATE jobs SET failures = 20")  # so that each rests for long after one try
        with closing(
            Scheduler(store, queue, MoodyStaffing(), [EngineOptions("bridge")], lease_s=3)
        ) as scheduler:
            wait_until(
                lambda: not store.db.execute("SELECT 1 FROM jobs WHERE state != 'failed'").fetchone(),
                lambda: (scheduler.step(), time.sleep(0.02)),
            )
    assert [span.camera for span in archive.spans()] == ["slow", "sound"]
    assert {failure.camera: failure.error for failure in archive.status().failures} == {
        "hangs": "its worker made no frame for 3 s, and was stopped",
        "crashes": "its worker was killed, perhaps for want of memory",
        "refused": "This engine needs keyframes.",
    }


@pytest.mark.parametrize(
    ("options", "count", "gpus", "devices"),
    [
        (EngineOptions("evdiff"), None, 2, ["cuda:0", "cuda:1"]),
        (EngineOptions("evdiff"), 8, 2, ["cuda:0", "cuda:1"]),
        (EngineOptions("evdiff"), 1, 2, ["cuda:0"]),
        (EngineOptions("evdiff"), 0, 2, []),
        (EngineOptions("evdiff"), 4, 0, [None]),
        (EngineOptions("evdiff", device="cuda:1"), 4, 2, ["cuda:1"]),
        (EngineOptions("evdiff", device="cpu"), None, 2, ["cpu"]),
        (EngineOptions("fusion", device="cuda"), None, 1, ["cuda:0"]),
        (EngineOptions("fusion"), None, 2, [None, None]),
    ],
)
def test_no_gpu_gets_two_copies_of_a_model(options, count, gpus, devices):
    assert devices_for(options, count, 16, gpus) == devices


def test_a_camera_inherits_the_engines_options_only_with_the_engine():
    default = EngineOptions("evdiff", weights="someone/weights", settings={"size": "pad"})
    texts = "gate:fps=10", "dock: east_1: engine = bridge", "yard:weights=a,b, colour=guess", "yard:fps=29.97"
    found = renderings_by_camera(texts, default, Fraction(30))
    assert {camera: (how.engine, how.fps) for camera, how in found.items()} == {
        "gate": (default, 10),
        "dock: east_1": (EngineOptions("bridge"), 30),
        "yard": (
            EngineOptions("evdiff", "a,b", settings={"size": "pad", "colour": "guess"}),
            Fraction("29.97"),
        ),
    }
    with pytest.raises(EvreelError, match="not of the form NAME:KEY=VALUE"):
        renderings_by_camera(("gate=evdiff",), default, Fraction(30))
