"""What an owner can do with the server running, and what one device cannot do to the rest."""

import json
import os
from contextlib import closing
from urllib.request import urlopen

import pytest

from evreel.core.time import TimeRange
from evreel.transport.envelope import seal
from evreel.transport.greeting import Hello
from evreel.transport.link import Link
from evreel.transport.protocol import Ack, parse_reply
from support.chunks import make_run
from support.daemons import Server, wait_until
from support.footage import FRAME_TIMES, START_US, seconds, shown
from support.intruders import ask, enroll
from support.pictures import numbered_file


def time_range(period: TimeRange):
    return "--from", f"{period.start_us / 1e6:.6f}", "--to", f"{period.end_us / 1e6:.6f}"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("owner")
    (scratch := folder / "tmp").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(scratch))
        with Server(folder / "data", "--engine", "bridge", "--workers", 1) as server:
            patch.undo()
            yield server


def test_a_range_is_erased_from_video_and_cached_exports_and_stays_so(server, evreel, tmp_path):
    file = numbered_file(tmp_path / "a.aedat4", START_US, range(90))
    options = "--keyframe-every", "1us", "--bin", "1us"
    server.capture(file, "door", *options)
    server.wait_until_rendered()
    url, scratch = f"{server.url}/api/clip.mp4?camera=door", server.data.parent / "tmp"
    assert shown(urlopen(url).read()) == list(range(90))
    assert list(scratch.rglob("export.mp4"))
    command = "erase", "--data", server.data, "--camera", "door", *time_range(seconds(1.01, 1.99))
    assert "cannot be undone" in evreel(*command, check=False).stderr
    assert len(server.archive.spans("door")) == 1
    evreel(*command, "--yes")
    assert not list(scratch.rglob("export.mp4"))
    kept = [number for number in range(90) if FRAME_TIMES[number] not in seconds(1.01, 1.99)]

    def stored():
        return [number for clip in server.archive.clips("door") for number in shown(clip.path)]

    with server.start_capture(file, "door", *options) as edge:
        server.wait_for(edge.has_finished, 120)
    assert "was erased, and was not stored" in edge.output
    server.wait_until_rendered()
    assert stored() == kept
    assert "gap: erased" in evreel("query", "--data", server.data, "--camera", "door").stdout


def test_a_renamed_camera_keeps_its_footage_and_its_devices_backlog_until_it_is_removed(server, evreel):
    chunks = make_run(4, camera="gate")
    server.send(*chunks[:2])
    evreel("rename", "gate", "Front gate", "--data", server.data)
    assert set(server.send(*chunks)) == {Ack()}
    assert [it.period.duration_us for it in server.archive.recordings("Front gate")] == [4_000_000]
    evreel("erase", "--data", server.data, "--camera", "Front gate", "--yes")
    server.send(*chunks)
    assert not {"gate", "Front gate"} & set(server.archive.camera_names())
    assert evreel("check", "--data", server.data).stdout == "No problems.\n"


def test_two_devices_that_record_under_one_name_are_told_so(server):
    with server.connect() as one, server.connect() as two:

        def greet(socket, run_id):
            socket.send_multipart([b"0", seal(Hello("twin", 0, run_id=run_id))])
            return parse_reply(socket.recv_multipart()[1]).notices

        assert greet(one, "1") == greet(two, "2") == greet(two, "2") == ()  # it may have been restarted
        assert "Two devices" in greet(one, "1")[0] and "Two devices" in greet(two, "2")[0]
    wait_until(lambda: [it for it in server.archive.status().cameras if it.name == "twin" and it.warnings])


def test_a_note_that_is_not_utf_8_gets_a_message(server, evreel):
    server.send(*make_run(1, camera="shed"))
    result = evreel(
        "protect", "--data", server.data, "--last", "1h", "--note", os.fsdecode(b"caf\xe9"), check=False
    )
    assert "is not UTF-8 text" in result.stderr


def test_a_key_follows_a_rename_and_brings_in_a_backlog_from_before_it_was_enrolled(tmp_path, evreel):
    keys, _ = (enroll(tmp_path / "data", name) for name in ("gate", "roof"))
    with Server(tmp_path / "data", "--workers", 0) as server, closing(Link(server.endpoint, keys)) as link:
        cameras = json.loads(evreel("status", "--url", server.url, "--json").stdout)["cameras"]
        assert [(it["name"], it["health"]) for it in cameras] == [
            (name, "never connected") for name in ("gate", "roof")
        ]
        ask(link, Hello("gate", 0))
        assert ask(link, make_run(1, camera="earlier")[0]) == Ack()
        assert "not for 'roof'" in ask(link, make_run(1, camera="roof")[0]).reason
        evreel("rename", "gate", "door", "--data", server.data)
        assert ask(link, make_run(1, start=1, run=2)[0]) == Ack()
        assert [(camera.name, camera.events) for camera in server.archive.cameras()] == [("door", 100)]
    assert sorted(server.archive.folder.enrolled().values()) == ["door", "roof"]


def test_a_second_file_of_the_same_time_hides_nothing_and_can_be_exported(server, evreel, tmp_path):
    for first in 0, 100:
        server.capture(numbered_file(tmp_path / "a.aedat4", START_US, range(first, first + 30)), "both")
    server.wait_until_rendered()
    assert "more than one run overlaps" in evreel("status", "--data", server.data).stdout
    for place in ("--data", server.data), ("--url", server.url):
        where, out = (*place, "--camera", "both"), tmp_path / "out.mp4"
        _, second = json.loads(evreel("query", *where, "--runs", "--json").stdout)
        assert f"ask for the run {second['id']}" in evreel("export", *where, "-o", out).stderr
        assert shown(out) == list(range(30))
        assert "overlaps" not in evreel("export", *where, "--run", second["id"][:12], "-o", out).stderr
        assert shown(out) == list(range(100, 130))
