"""Every release must open this folder, so never make it again: 0.3 s of `sim`, rerendered and protected."""

import shutil
from pathlib import Path

import pytest

from evreel.core.ranges import ALL_TIME
from evreel.footage.motion import MotionRegion
from evreel.footage.timeline import timeline
from evreel.formats.video import read_video
from evreel.store.archive import Archive
from evreel.store.upkeep.check import check
from evreel.store.writer import open_store
from support.chunks import add, forget_index, make_run


@pytest.mark.parametrize("how", ["read", "written", "rebuilt"])
def test_a_folder_of_format_1_holds_what_it_did(data, how):
    shutil.copytree(Path(__file__).with_name("format-1"), data)
    if how == "rebuilt":
        forget_index(data)
    if how != "read":
        with open_store(data) as store:
            assert add(store, make_run(1, camera="new")) == [None, None]
    archive = Archive(data)
    (recording,) = archive.recordings("gate")
    batches, clips, status = list(recording), archive.clips("gate"), archive.status()
    assert [span.period for span in archive.spans("gate")] == [recording.period]
    assert (recording.period.start_us, recording.period.duration_us) == (1_767_225_600_000_000, 300_001)
    assert sum(len(batch.events) for batch in batches) == status.cameras[0].events == 23_491
    assert sum(len(batch.keyframes) for batch in batches) == 2
    assert [(clip.engine, clip.fps, len(list(read_video(clip.path)))) for clip in clips] == [
        ("bridge", 20, 7)
    ]
    assert ([kept.note for kept in status.protected], status.cameras[0].pending) == (["kept"], 0)
    assert timeline(archive, "gate", ALL_TIME, 10, MotionRegion()).lanes[0].activity[0].motion
    assert not list(check(archive))
