"""Real servers on small disks: limits that cannot be met, other programs' files, and no limit at all."""

import json
import os
import time
from unittest.mock import patch

from evreel.formats.video import video_info
from evreel.store.model import DELETED_FOR_ROOM
from evreel.transport.envelope import seal
from support.chunks import at, make_run
from support.daemons import TIMEOUT_S, Server, wait_until
from support.faults.disks import BRIDGE, fill, run_check, small_disk
from support.web import ask


def run(scratch):
    figures = {}
    for part in _shortages, _no_limit, _no_room_to_render:
        with small_disk(scratch / "disk") as disk:
            (home := scratch / part.__name__).mkdir()
            figures |= part(home, disk)
        disk.rmdir()
    return figures


def _problem(server):
    return json.loads(ask(server, "/healthz").body)["problem"] or ""


def _is_answered(server, chunk):
    """A full disk leaves a chunk unanswered, and an edge sends it again."""
    with server.connect() as socket:
        socket.send_multipart([b"0", seal(chunk)])
        return bool(socket.poll(1000))


def _shortages(home, disk):
    (data := home / "data").symlink_to(disk)
    for keep_free, alarm in ("50GB", "would not leave 50 GB free"), ("3MB", "Another program"):
        with Server(data, *BRIDGE, "--fps", 5, "--keep-free", keep_free) as server:
            server.send(*make_run(20, events=20_000))
            server.wait_until_rendered()
            before = server.archive.cameras()
            hog = fill(disk) if keep_free == "3MB" else None
            wait_until(lambda alarm=alarm, server=server: alarm in _problem(server))
            time.sleep(5)
            if hog:
                hog.unlink()
            assert server.archive.cameras() == before and before[0].events == 400_000
    return {
        "--keep-free beyond the disk, and a disk that another program fills": "an alarm, and nothing lost"
    }


def _no_limit(home, disk):
    (data := home / "data").symlink_to(disk)
    with Server(data, *BRIDGE, "--fps", 100) as server:
        chunks = make_run(120, events=300, keyframes=range(0, 120, 4), clock="live")
        for chunk in chunks[:80]:  # one by one, so that the index's journal reaches its full size
            server.send(chunk)
        server.wait_until_rendered()
        (disk / "ballast").write_bytes(bytes(server.archive.status().disk.free_bytes - 50_000))
        for chunk in chunks[80:]:
            wait_until(lambda chunk=chunk: _is_answered(server, chunk))
        server.wait_until_rendered()
        assert server.archive.cameras()[0].events == 300 * 120
        assert server.archive.gaps()[0].reason == DELETED_FOR_ROOM
        assert server.archive.status().warnings and "the disk is full, and it can be" in server.output
        assert video_info(ask(server, "/api/clip.mp4", start=at(0) / 1e6, end=at(2) / 1e6).body).frames == 200
        wait_until(lambda: server.archive.spans()[0].period.start_us == at(0))
    assert not run_check(data)["problems"]
    return {"a full disk with no limit": "old video made room for originals, and came back when asked for"}


def _no_room_to_render(home, disk):
    with (
        patch.dict(os.environ, TMPDIR=str(disk)),
        Server(home / "data", *BRIDGE, "--originals-max-age", "3s") as server,
    ):
        server.send(*make_run(1, camera="first"))
        server.wait_until_rendered()
        hog = fill(disk)
        server.send(*make_run(40))
        wait_until(lambda: "cannot be rendered" in _problem(server) and not server.archive.queue().pending)
        hog.unlink()
        server.wait_for(lambda: not _problem(server), TIMEOUT_S)
        assert [span.period.duration_us for span in server.archive.spans("gate")] == [40_000_000]
    return {"a full temporary folder": "an alarm; the originals were spared, and the clips healed"}
