import io
import urllib.request
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

from evreel.capture.sources.opening import open_source
from evreel.core.events import Sensor
from evreel.core.recording import BatchRecording
from evreel.core.time import SECOND
from evreel.formats.aedat4 import write_aedat4
from evreel.formats.batches import shifted
from evreel.formats.rig import write_rig
from evreel.formats.video import read_video, video_info
from evreel.reconstruct.rig.view import View
from evreel.server.render.rig_keeper import KNOCKED, NO_RIG
from evreel.store.files.rigs import stored_rigs
from support.daemons import Server, wait_until
from support.pairs import ASKEW, error_px, make_pair
from support.rtsp import PASSWORD, needs_mediamtx, publishing, rtsp_server, write_stream


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return make_pair(tmp_path_factory.mktemp("pair"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("paired") / "data", "--engine", "bridge", "--fps", 5) as server:
        yield server


def warnings(server, camera):
    return " ".join(
        w for each in server.archive.status().cameras if each.name == camera for w in each.warnings
    )


def test_a_recording_is_calibrated_rendered_corrected_and_exported(evreel, server, pair, tmp_path):
    server.capture(pair.events, "yard", "--frames-from", pair.frames, "--keyframe-every", "1s")
    (stored,) = wait_until(lambda: stored_rigs(server.archive.folder, "yard"))
    assert error_px(stored.rig, pair.rig) < 0.5 and abs(stored.rig.delay_us - pair.rig.delay_us) < 3_000
    assert server.wait_until_rendered().failed == 0
    place = "--data", server.data, "--camera", "yard"
    evreel("rerender", *place, "--rig", pair.rig_file)
    evreel("export", *place, "-o", tmp_path / "out.mp4")
    view = View(pair.rig, pair.rig.frame_size)
    assert video_info(tmp_path / "out.mp4").size == view.size
    made, truth = list(read_video(tmp_path / "out.mp4"))[16][1], list(read_video(pair.frames))[33][1]
    assert np.abs(made.astype(int) - view.cut(truth)).mean() < 6

    with urllib.request.urlopen(f"{server.url.rstrip('/')}/api/overlay.jpg?camera=yard") as reply:
        assert PIL.Image.open(io.BytesIO(reply.read())).size == (view.size.width, view.size.height)
    evreel("export", *place, "-o", tmp_path / "out.aedat4")
    exported = open_source(str(tmp_path / "out.aedat4"))
    assert exported.frame_camera.rig == pair.rig
    assert next(frame for batch in exported for frame in batch.keyframes).image.shape == (192, 256, 3)


def test_until_there_is_a_rig_the_keyframes_are_shown_and_status_says_so(server, pair):
    server.capture(pair.events, "brief", "--frames-from", pair.frames, "--duration", "1s")
    server.wait_until_rendered()
    wait_until(lambda: NO_RIG in warnings(server, "brief"))
    (clip,) = server.archive.clips("brief")
    assert "keyframes alone" in clip.weights and video_info(clip.path).size == Sensor(256, 192)


def test_a_knocked_rig_is_noticed(server, pair, tmp_path):
    write_rig(
        tmp_path / "old.json",
        replace(ASKEW, rotation=-20, tilt=0.2).rig(pair.rig.sensor, pair.rig.frame_size),
    )
    options = "--frames-from", pair.frames, "--rig", tmp_path / "old.json", "--keyframe-every", "0.5s"
    server.capture(pair.events, "knocked", *options, "--duration", "3.7s")
    wait_until(lambda: KNOCKED in warnings(server, "knocked"))


def test_a_backdrop_is_rendered_under_thrift_and_has_no_real_frames(server, pair, tmp_path):
    PIL.Image.fromarray(next(read_video(pair.frames))[1]).save(tmp_path / "old.jpg")
    server.capture(
        pair.events, "fixed", "--frames-from", tmp_path / "old.jpg", "--duration", "1s", "--profile", "thrift"
    )
    assert server.wait_until_rendered().failed == 0
    (clip,) = server.archive.clips("fixed")
    assert "old picture" in clip.weights and not clip.keyframe_times


@needs_mediamtx
def test_the_server_asks_an_rtsp_camera_for_a_burst_and_calibrates_it(server, pair, tmp_path):
    """Both cameras repeat five seconds, so they agree at some delay however long capture takes to start."""
    stream = write_stream(
        tmp_path / "stream.mp4", [image for _, image in read_video(pair.frames)][:50], 10, 10
    )
    source = open_source(str(pair.events), duration_us=5 * SECOND - 5_000)
    turns = [shifted(batch, turn * 5 * SECOND) for turn in range(16) for batch in source]
    write_aedat4(tmp_path / "long.aedat4", BatchRecording(source.sensor, lambda: turns))
    with (
        rtsp_server(tmp_path) as address,
        publishing(stream, address),
        server.start_capture(tmp_path / "long.aedat4", "live", "--frames-from", address, "--realtime"),
    ):
        (stored,) = wait_until(lambda: stored_rigs(server.archive.folder, "live"))
    assert error_px(stored.rig, pair.rig) < 1
    assert server.wait_until_rendered().failed == 0
    files = [path.read_bytes() for path in server.data.parent.rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in content for content in files)
