"""The commands that read or change a data folder, with a server and without."""

import json
import os
import re
import stat
import subprocess
import sys
import tempfile
import unicodedata
from pathlib import Path

import psutil
import pytest

from evreel.core.errors import EvreelError
from evreel.core.ranges import ALL_TIME
from evreel.core.time import SECOND
from evreel.formats.video import read_video, video_info
from evreel.server.changes.control import change
from evreel.server.changes.kinds import Protect, Retry
from evreel.store.archive import Archive
from evreel.store.control_socket import hurry
from evreel.store.writer import open_store
from support.chunks import at, between, make_run, seconds, store_and_render
from support.daemons import TIMEOUT_S, Server, wait_until

BRIDGE = "--engine", "bridge"


def time_range(start, end):
    return "--from", at(start) // SECOND, "--to", at(end) // SECOND


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    data = tmp_path_factory.mktemp("commands") / ("too long for a socket " * 5)
    cameras = "--for-camera", "slow:fps=5", "--for-camera", "unlucky:weights=none"
    with Server(data, *BRIDGE, "--workers", 1, *cameras) as server:
        yield server
        assert server.stop() == 0
        assert "Traceback" not in server.output


def wait_for_video(server, camera, length):
    server.send(*make_run(length, camera=camera))
    wait_until(lambda: seconds(span.period for span in server.archive.spans(camera)) == [(0, length)])
    return server.archive.clips(camera)


def test_a_camera_has_its_own_rate_and_one_whose_engine_cannot_load_stops_no_other(server, evreel):
    server.send(*make_run(1, camera="unlucky", clock="live"))
    (clip,) = wait_for_video(server, "slow", 2)
    assert (clip.fps, video_info(clip.path).frames) == (5, 10)
    wait_until(lambda: (status := server.archive.status()).server.problem and status.cameras[0].render_speed)
    text = evreel("status", "--url", server.url).stdout
    assert re.search(r"Server: running\. .*takes no weights. Leave out --weights", text)
    assert re.search(r"slow .* bridge, 5 fps +[\d.]+× real time +nothing\nunlucky .* 1 s\n", text)
    assert re.search(r"takes [\d.]+ \wB a day, and fills it in [\d,.]+ days", text)


def test_a_running_server_rerenders_and_keeps_the_old_video_if_it_cannot(server, evreel):
    old = wait_for_video(server, "gate", 8)
    command = "rerender", "--data", server.data, "--camera", "gate", *time_range(5, 6), *BRIDGE
    failed = evreel(*command, "--base", "none", check=False)
    assert (failed.returncode, server.archive.clips("gate")) == (1, old)
    assert "old video stays: The bridge engine takes no base. Leave out --base" in failed.stderr
    assert "Queued 1 failed clip again" in evreel("retry", "--data", server.data, "--camera", "gate").stdout

    assert "with bridge at 60 fps" in evreel(*command, "--fps", 60).stdout
    assert [video_info(clip.path).frames for clip in server.archive.clips("gate")] == [120, 240]
    assert evreel("check", "--data", server.data).stdout == "No problems.\n"


def test_a_running_server_answers_a_bad_command_and_keeps_repairs_out(server, evreel):
    with pytest.raises(EvreelError, match="no camera called 'gaet'"):
        change(server.data, Protect("gaet", ALL_TIME, ""))
    assert stat.S_IMODE((server.data / "control").stat().st_mode) == 0o600
    assert "in use" in evreel("check", "--data", server.data, "--repair", check=False).stderr


def test_a_range_that_a_command_asks_for_is_rendered_first(server):
    chunks = make_run(16, camera="hurried")
    worker = psutil.Process(wait_until(lambda: server.worker_pids)[0])
    worker.suspend()
    server.send(*make_run(1, camera="in the way"))
    wait_until(server.running_jobs)
    server.send(*chunks)
    hurry(server.archive.folder, "hurried", between(9, 10))
    change(server.data, Retry("hurried", ALL_TIME))  # which is answered after the wish
    worker.resume()
    wait_until(lambda: len(server.archive.clips("hurried")) == 4)
    with server.archive.snapshot() as db:
        assert db.execute("SELECT start_us FROM clips ORDER BY id DESC LIMIT 1 OFFSET 3").fetchone()[0] == at(
            8
        )


def test_without_a_server_commands_take_the_lock_and_a_server_then_obeys_them(tmp_path, evreel):
    with open_store(data := tmp_path / "data") as store:
        store_and_render(store, make_run(12))
    evreel("rerender", "--data", data, "--camera", "gate", *time_range(4, 8), *BRIDGE)
    assert sum(1 for _ in read_video(Archive(data).clips("gate")[1].path)) == 120
    listed = evreel("protect", "--data", data, *time_range(5, 6), "--note", "fox", "--json").stdout
    assert json.loads(listed) == [{"camera": "gate", "start_us": at(5), "end_us": at(6), "note": "fox"}]

    with Server(data, *BRIDGE, "--workers", 0, "--video-max-bytes", "1B") as server:
        wait_until(lambda: seconds(span.period for span in server.archive.spans()) == [(4, 8)])
        evreel("protect", "--data", data, *time_range(0, 12), "--remove")
        wait_until(lambda: not server.archive.spans())
    assert len(server.archive.recordings("gate")) == 1


@pytest.mark.parametrize(
    ("option", "text", "cause"),
    [
        ("--video-max-age", "6m", "minutes or months"),
        ("--originals-max-bytes", "500", "has no unit"),
        ("--still-clip", "1min", "from 4s to 20s"),
    ],
)
def test_a_limit_that_could_be_misread_is_refused(evreel, tmp_path, option, text, cause):
    free_ports = "--listen", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0"
    assert cause in evreel("serve", "--data", tmp_path, *free_ports, option, text, check=False).stderr


GROUP, MEMBER, STRANGER = 61_000, 61_001, 61_002

# Python may lie where only root can read it, so it is all imported before the user changes.
AS_USER = """
import os, sys
import ctypes, difflib, encodings.idna, multiprocessing.synchronize, tqdm
from evreel import api, cli
from evreel.footage.export import exporter
from evreel.server.changes import control
for name in "query", "export", "retry":
    cli.main.get_command(None, name)
os.setgroups([])
os.setgid(int(sys.argv[2]))
os.setuid(int(sys.argv[1]))
cli.main(sys.argv[3:])
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as other users")
def test_the_read_group_can_query_and_export_but_change_nothing_and_others_see_nothing():
    def run(user, group, *args):
        command = [sys.executable, "-c", AS_USER, *map(str, (user, group, *args, "--data", data))]
        return subprocess.run(command, capture_output=True, text=True, cwd=scratch, timeout=TIMEOUT_S)

    def assert_that_a_member_can_export():
        result = run(MEMBER, GROUP, "export", "--camera", "gate", *time_range(0, 2), "-o", "out.mp4")
        assert result.returncode == 0, result.stderr
        assert video_info(scratch / "out.mp4").frames == 60
        (scratch / "out.mp4").unlink()

    with tempfile.TemporaryDirectory() as name:
        (scratch := Path(name)).chmod(0o777)
        with open_store(data := scratch / "data") as store:
            store_and_render(store, make_run(1, camera="earlier"))
        with Server(data, *BRIDGE, "--workers", 1, "--read-group", GROUP) as server:
            wait_for_video(server, "gate", 2)
            assert {(path.stat().st_gid, path.stat().st_mode & 0o027) for path in data.rglob("*")} == {
                (GROUP, 0)
            }
            assert_that_a_member_can_export()
            assert "Only the owner" in run(MEMBER, GROUP, "retry").stderr
            assert "You may not read" in run(STRANGER, STRANGER, "query").stderr
            server.kill()
        assert_that_a_member_can_export()


@pytest.mark.parametrize("command", [["protect"], ["retry"], ["rerender", "--no-wait", *BRIDGE]], ids=str)
def test_a_cameras_accent_may_be_typed_either_way(evreel, tmp_path, command):
    with open_store(tmp_path) as store:
        store_and_render(store, make_run(2, camera="café"))
    typed = unicodedata.normalize("NFD", "café")
    assert evreel(*command, "--data", tmp_path, "--camera", typed, *time_range(0, 2)).returncode == 0


def test_a_rerender_does_not_guess_where_that_could_make_the_video_worse(evreel, tmp_path):
    with open_store(tmp_path) as store:
        store_and_render(store, make_run(8))
        store.db.execute("UPDATE clips SET engine = 'evdiff', fps = '5' WHERE start_us = ?", [at(0)])
    command = "rerender", "--data", tmp_path, "--no-wait"
    assert "video by evdiff" in evreel(*command, "--fps", 30, check=False).stderr
    assert "at 5 and 30 fps" in evreel(*command, *BRIDGE, check=False).stderr
    assert "with fusion at 30 fps" in evreel(*command, *time_range(4, 8)).stdout
