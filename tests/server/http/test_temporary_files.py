"""However a command or a server ends, no footage stays behind in a temporary folder."""

import asyncio
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from evreel.server.http.access import Guard
from support.daemons import Server, wait_until
from support.web import ask


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """$TMPDIR, with a path that is too long for a socket's address."""
    (folder := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_server_that_ends_during_an_export_leaves_nothing(numbered_archive, tmp_path, temporary, number):
    def footage():
        return subprocess.run(["find", temporary, "-name", "*.mp4"], capture_output=True).stdout.split()

    data = shutil.copytree(numbered_archive, tmp_path / "data")
    with Server(data, "--workers", "0") as server, ThreadPoolExecutor() as client:
        assert ask(server, "/api/clip.mp4", camera="door").status == 200
        slow = client.submit(ask, server, "/api/clip.mp4", camera="door", fps=700)
        wait_until(lambda: len(footage()) > 1)
        server.process.send_signal(number)
        server.process.wait()
    wait_until(lambda: not list(temporary.iterdir()))
    assert "Traceback" not in server.output
    assert number == signal.SIGKILL or slow.result().status in (200, 503)


def test_a_killed_servers_finished_exports_do_not_stay(numbered_archive, tmp_path, temporary):
    with Server(shutil.copytree(numbered_archive, tmp_path / "data"), "--workers", "0") as server:
        assert ask(server, "/api/clip.mp4", camera="door").status == 200
        server.kill()
    wait_until(lambda: not list(temporary.iterdir()))


def test_a_request_that_is_cut_off_by_a_stop_is_told_so():
    async def cancelled(*_):
        raise asyncio.CancelledError

    async def send(message):
        sent.append(message)

    sent = []
    asyncio.run(Guard(cancelled, has_token=True)({"type": "http", "headers": []}, None, send))
    assert sent[0]["status"] == 503 and b"stopping" in sent[1]["body"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_command_cleans_up_or_else_the_next_one_does(evreel, tmp_path, number):
    command = "reconstruct", "sim", "--engine", "bridge", "-o", "a.mp4", "--duration"
    with subprocess.Popen([sys.executable, "-m", "evreel", *command, "1h"], cwd=tmp_path) as process:
        wait_until(lambda: list(tmp_path.glob(".evreel-*/*")))
        process.send_signal(number)
    if number == signal.SIGKILL:
        evreel(*command, "100ms", cwd=tmp_path)
        (tmp_path / "a.mp4").unlink()
    assert list(tmp_path.iterdir()) == []
