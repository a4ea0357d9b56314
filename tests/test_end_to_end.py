"""The whole path, with the camera, the server and each command in a process of its own."""

import json
from pathlib import Path
from subprocess import PIPE, STDOUT
from threading import Timer

import numpy as np
import psutil
import pytest

from evreel.core.colour import as_rgb
from evreel.core.time import TimeRange, frame_times
from evreel.formats.aedat4 import Aedat4Reader, write_aedat4
from evreel.formats.video import read_video, video_info
from evreel.server.subprocesses import Subprocess
from support.daemons import TIMEOUT_S, Server, has_gone, wait_until
from support.scenes import psnr, sliding_disc


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("end-to-end") / "data", "--workers", 1) as server:
        yield server


@pytest.fixture(scope="module")
def disc(tmp_path_factory):
    write_aedat4(path := tmp_path_factory.mktemp("disc") / "disc.aedat4", sliding_disc(speed=10, seconds=6))
    return path


def find_and_export(evreel, server, camera, out):
    """The camera's one span, and its frames."""
    assert server.wait_until_rendered().failed == 0
    where = "--data", server.data, "--camera", camera
    (span,) = json.loads(evreel("query", *where, "--json").stdout)
    evreel("export", *where, "--from", span["start"], "--to", span["end"], "-o", out)
    return TimeRange(span["start_us"], span["end_us"]), np.stack([image for _, image in read_video(out)])


def beside_the_truth(path, period, frames):
    """The file's own frames, most of which were never sent, and the exported frame nearest to each."""
    truths = [keyframe for batch in Aedat4Reader(path) for keyframe in batch.keyframes]
    times = frame_times(period, 30)
    assert len(frames) == len(times)
    nearest = [np.abs(times - truth.t_us).argmin() for truth in truths]
    return frames[nearest], np.stack([as_rgb(truth.image) for truth in truths]), truths


def test_the_road_recording_is_one_span_in_which_the_cars_move(evreel, server, recordings, tmp_path):
    server.capture(road := recordings / "road.aedat4", "road", "--keyframe-every", "1s")
    period, frames = find_and_export(evreel, server, "road", tmp_path / "road.mp4")
    assert 69 <= len(frames) <= 72
    assert frames.shape[1:] == (260, 346, 3)

    # Where something passes, the video must be much nearer the truth than the keyframes alone could be.
    made, true, truths = beside_the_truth(road, period, frames)
    sent = {t_us for clip in server.archive.clips("road") for t_us in clip.keyframe_times}
    assert len(sent) <= 4
    held = true[np.maximum.accumulate([n * (truth.t_us in sent) for n, truth in enumerate(truths)])]
    moving = np.abs(np.int16(held) - true) > 20
    assert psnr(made[moving], true[moving]) > psnr(held[moving], true[moving]) + 3


def test_a_file_comes_back_as_its_own_pictures_across_clips(evreel, server, disc, tmp_path):
    server.capture(disc, "Porte d'entrée / 1", "--keyframe-every", "1s")
    period, frames = find_and_export(evreel, server, "Porte d'entrée / 1", tmp_path / "disc.mp4")
    assert len(server.archive.clips("Porte d'entrée / 1")) == 2
    made, true, _ = beside_the_truth(disc, period, frames)
    assert min(map(psnr, made, true)) > 25


def test_sending_a_file_twice_stores_it_once(server, disc):
    def stored():
        server.wait_until_rendered()
        (camera,) = (camera for camera in server.archive.cameras() if camera.name == "twice")
        files = server.archive.folder.camera("twice").rglob("*")
        return camera, {path: path.read_bytes() for path in files if path.is_file()}

    server.capture(disc, "twice")
    once = stored()
    server.capture(disc, "twice")
    assert stored() == once
    assert once[0].events == sum(len(batch.events) for batch in Aedat4Reader(disc))


def test_cameras_go_on_while_the_server_is_killed_and_lose_nothing(disc, tmp_path):
    with (
        Server(tmp_path / "data", "--workers", 0) as first,
        first.start_capture(disc, "north", "--realtime") as north,
        first.start_capture(disc, "south", "--realtime") as south,
    ):
        first.wait_for(lambda: len(first.archive.cameras()) == 2, TIMEOUT_S)
        first.kill()
        with Server(first.data, "--workers", 1, "--listen", first.endpoint) as second:
            second.wait_for(lambda: north.has_finished() and south.has_finished(), TIMEOUT_S)
            assert second.wait_until_rendered().failed == 0
    events = sum(len(batch.events) for batch in Aedat4Reader(disc))
    assert [camera.events for camera in second.archive.cameras()] == [events, events]
    assert [span.camera for span in second.archive.spans()] == ["north", "south"]


def test_the_demo_leaves_a_video(evreel, tmp_path):
    video = Path(evreel("demo", "--once", cwd=tmp_path).stdout.strip())
    assert video == tmp_path / "evreel-demo" / "demo.mp4"
    assert 179 <= video_info(video).frames <= 181
    first, *_, last = (image for _, image in read_video(video))
    assert psnr(first, last) < 30


def test_the_demo_stopped_the_moment_it_says_how_ends_well_and_takes_its_processes_with_it(disc, tmp_path):
    command = [*Subprocess.program, "demo", "--data", tmp_path / "data", "--source", disc]
    said = []

    def says(words):
        for line in demo.stdout:
            said.append(line)
            if words in line:
                return True
        return False

    with psutil.Popen(command, stdout=PIPE, stderr=STDOUT, text=True) as demo:
        (patience := Timer(TIMEOUT_S, demo.terminate)).start()
        try:
            assert says("Rendering")
            children = demo.children(recursive=True)
            assert says("until Ctrl-C")
        finally:
            demo.terminate()
            patience.cancel()
        children += demo.children(recursive=True)  # listing them first would delay the signal
        assert demo.wait(TIMEOUT_S) == 0
        said += demo.stdout
    assert len(set(children)) >= 2
    wait_until(lambda: all(has_gone(child.pid) for child in children))
    assert "Traceback" not in "".join(said)


def test_the_demo_says_why_its_source_cannot_be_read(evreel, tmp_path):
    result = evreel("demo", "--source", "missing.aedat4", "--once", cwd=tmp_path, check=False)
    assert result.returncode == 1
    assert "missing.aedat4" in result.stderr.splitlines()[-1]
