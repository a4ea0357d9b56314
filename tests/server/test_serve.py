import json
import re
import socket
from http.client import HTTPConnection

import numpy as np
import psutil
import pytest

from evreel.formats.video import read_video
from evreel.store.model import QueueStatus
from evreel.transport.envelope import seal
from evreel.transport.protocol import Ack, Refusal
from support.chunks import at, between, make_run
from support.daemons import Server, has_gone, wait_until

FREE_PORTS = "--listen", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("serve") / "data", "--workers", 1, "--engine", "bridge") as server:
        yield server
        assert server.stop() == 0
        assert "Traceback" not in server.output


def frames_of(server, camera):
    return [image for clip in server.archive.clips(camera) for _, image in read_video(clip.path)]


def health_of(server):
    connection = HTTPConnection(server.url.removeprefix("http://"))
    connection.request("GET", "/healthz")
    with connection.getresponse() as response:
        return response.status, json.load(response)


def test_a_still_scene_is_footage_in_its_own_colour(server):
    chunks = make_run(9, keyframes=[0, 8.3], events=0, camera="still")
    assert server.send(*chunks) == [Ack()] * len(chunks)
    server.wait_until_rendered()
    assert [span.period for span in server.archive.spans("still")] == [between(0, 9)]
    frames = frames_of(server, "still")
    assert len(frames) == 270
    assert np.abs(np.int16(frames) - (200, 60, 30)).max() <= 4
    clips = server.archive.clips("still")
    assert [(clip.engine, clip.keyframe_times) for clip in clips] == [
        ("bridge", (at(0),)),
        ("bridge", (at(8.3),)),
    ]


def test_a_camera_without_frames_is_rendered(server):
    server.send(*make_run(5, camera="frameless"))
    server.wait_until_rendered()
    assert len(frames_of(server, "frameless")) == 150


def test_footage_shorter_than_a_frame_is_no_failure(server):
    server.send(*make_run(0.01, start=0.001, camera="brief"))
    assert server.wait_until_rendered() == QueueStatus(pending=0, failed=0)
    assert (len(server.archive.spans("brief")), server.archive.clips("brief")) == (1, [])


def test_malformed_messages_are_refused_and_counted_and_the_server_goes_on(server, evreel):
    good, end = make_run(1, camera="noisy")
    bad = [b"", b"not msgpack", seal(good)[:-9], b"\x91", Ack()]
    replies = server.send(*bad, good, end)
    assert [type(reply) for reply in replies] == [Refusal] * 5 + [Ack] * 2
    server.wait_until_rendered()
    wait_until(lambda: server.archive.refused_messages() >= 5)  # they are noted twice a second
    status = json.loads(evreel("status", "--data", server.data, "--json").stdout)
    assert (status["refused_messages"], status["queue"]) == (5, {"pending": 0, "failed": 0})
    (camera,) = (camera for camera in status["cameras"] if camera["name"] == "noisy")
    assert (camera["events"], camera["original_bytes"]) == (50, len(seal(good)) + len(seal(end)))
    assert re.search(
        r"noisy +50 .*Refused messages: 5", evreel("status", "--data", server.data).stdout, re.DOTALL
    )


def test_a_worker_that_is_killed_is_replaced(server):
    psutil.Process(victim := wait_until(lambda: server.worker_pids)[-1]).kill()
    server.send(*make_run(2, camera="bereaved"))
    assert server.wait_until_rendered().failed == 0
    assert len(frames_of(server, "bereaved")) == 60
    assert server.worker_pids[-1] != victim


def test_it_says_that_it_is_healthy(server):
    assert health_of(server) == (200, {"ok": True, "problem": None})


def test_what_was_acknowledged_outlives_a_kill_and_its_workers_do_not(tmp_path):
    with Server(tmp_path / "data", "--workers", 1, "--engine", "bridge") as server:
        (worker,) = wait_until(lambda: server.worker_pids)
        server.send(*make_run(12, keyframes=range(12)))
        server.kill()
        wait_until(lambda: has_gone(worker))
    assert server.archive.cameras()[0].events == 600
    with Server(tmp_path / "data", "--workers", 1, "--engine", "bridge") as server:
        assert server.wait_until_rendered().failed == 0
    assert len(frames_of(server, "gate")) == 360


def test_a_job_that_cannot_be_done_fails_by_itself(tmp_path, evreel):
    with Server(data := tmp_path / "data", "--workers", 0) as server:
        server.send(*make_run(1, camera="damaged"), *make_run(1, camera="sound"))
    assert server.archive.queue().pending == 2
    (log,) = data.glob("cameras/damaged/*/*/*.log")
    log.write_bytes(bytes(log.stat().st_size))
    with Server(data, "--workers", 1, "--engine", "bridge") as server:
        assert server.wait_until_rendered().failed == 1
    assert [span.camera for span in server.archive.spans()] == ["sound"]
    assert f"{log} is damaged" in evreel("status", "--data", data).stdout


def test_a_failing_disk_stops_acknowledgements_until_it_recovers(tmp_path):
    chunks = make_run(1)
    with Server(tmp_path / "data", "--workers", 0) as server:
        (obstacle := server.data / "cameras").touch()
        with server.connect() as edge:
            edge.send_multipart([b"1", seal(chunks[0])])
            wait_until(lambda: health_of(server)[0] == 503)
            assert not edge.poll(0)
        obstacle.unlink()
        assert server.send(*chunks) == [Ack(), Ack()]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--engine", "magic"], "no engine called 'magic'"),
        (["--engine", "bridge", "--device", "cuda"], "bridge"),
        (["--http", "127.0.0.1"], "names no port"),
        (["--listen", "5555"], "Cannot listen at 5555"),
        (["--listen", "tcp://{taken}"], "Address already in use"),
        (["--http", "{taken}"], "Address already in use"),
        (["--data", "{tmp}/file/data"], "Cannot write in"),
    ],
)
def test_it_stops_at_start_with_one_message(evreel, tmp_path, options, cause):
    (tmp_path / "file").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options = [
            option.format(taken=f"127.0.0.1:{taken.getsockname()[1]}", tmp=tmp_path) for option in options
        ]
        result = evreel("serve", "--data", tmp_path / "data", *FREE_PORTS, *options, check=False)
    assert result.returncode == 1
    assert re.fullmatch(f"Error: .*{cause}.*", result.stderr.splitlines()[-1])
