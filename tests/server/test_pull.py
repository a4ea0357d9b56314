import json
from contextlib import ExitStack, closing
from urllib.request import Request, urlopen

import numpy as np
import pytest

from evreel import open as open_footage
from evreel.capture.thrift.originals import Originals
from evreel.core.errors import EvreelError
from evreel.core.time import SECOND, TimeRange, now_us
from evreel.footage.thrift import thrifty_time
from evreel.formats.aedat4 import write_aedat4
from evreel.server.changes import pulling
from evreel.store.archive import Archive
from evreel.store.device_requests import ask, exchange, requests_of
from evreel.store.upkeep.check import check
from evreel.store.writer import open_store
from evreel.transport.chunk import parse_chunk
from evreel.transport.clock import Clock
from evreel.transport.codec import decode
from evreel.transport.envelope import seal
from evreel.transport.link import Link
from evreel.transport.requests import ERASE, PULL, Answer, DeviceRequest
from evreel.transport.sender import Sender
from evreel.transport.spool import Spool
from support.chunks import add, make_run, store_and_render
from support.daemons import TIMEOUT_S, Server, wait_until
from support.edge import T0, Played, all_events, all_keyframes, rows, vacant_address
from support.faults.link import FlakyLink
from support.thrift import WALL, encoded, passing_box

QUICK = "--engine", "bridge", "--fps", 2


def between(start, end):
    return TimeRange(T0 + start * SECOND, T0 + end * SECOND)


def flags(period):
    return "--from", f"@{period.start_us / SECOND}", "--to", f"@{period.end_us / SECOND}"


def originals(archive, camera, period):
    batches = [batch for stored in archive.recordings(camera, period) for batch in stored]
    return rows(all_events(batches)), [(each.t_us, each.image.tobytes()) for each in all_keyframes(batches)]


def test_a_pull_gives_the_default_profiles_originals_across_kills_of_both_sides(evreel, tmp_path):
    write_aedat4(file := tmp_path / "box.aedat4", Played(passing_box(20, fps=7), WALL))
    data, wanted = tmp_path / "data", between(3, 15)
    thrift = "--profile", "thrift", "--spool", tmp_path / "spool"
    with Server(data, *QUICK) as server:
        server.capture(file, "plain")
        server.capture(file, "porch", *thrift)
        server.wait_until_rendered()
        archive = server.archive
        assert originals(archive, "porch", wanted) != originals(archive, "plain", wanted)
        assert thrifty_time(archive, "porch", wanted).pullable == [wanted]
        pull = "pull", "--data", data, *flags(wanted), "--camera"
        assert "already has" in evreel(*pull, "plain").stdout
        evreel("pull", "--url", server.url, *flags(wanted), "--camera=porch", "--no-wait")
        assert thrifty_time(archive, "porch", wanted).requested == [wanted]
        # So slowly that the pull is only part of the way when both are killed.
        with server.start_capture(
            "camera:none-such", "porch", *thrift, "--wait-for-camera", "--max-uplink=9kB/s"
        ) as edge:
            edge.wait_for(lambda: len(archive.runs("porch")) == 2, TIMEOUT_S)
            server.kill()
            edge.process.kill()
    assert requests_of(archive.folder, "porch")[0].is_open
    with Server(data, *QUICK) as server, server.start_capture(file, "porch", *thrift):
        assert not open_footage(server.url).pull("porch", wanted).thrifty
        assert not thrifty_time(archive, "porch", wanted).thrifty
        server.wait_until_rendered()
    assert originals(archive, "porch", wanted) == originals(archive, "plain", wanted)
    (span,) = archive.spans("porch")
    assert not span.overlapping and not list(check(archive))
    assert thrifty_time(archive, "porch", span.period).thrifty == [
        between(0, 2),
        TimeRange(T0 + 16 * SECOND, span.period.end_us),
    ]


def test_a_live_camera_is_pulled_across_a_cut_link_and_at_once_though_it_greets_seldom(evreel, tmp_path):
    def all_are_answered():
        return not any(asked.is_open for asked in requests_of(archive.folder, "porch"))

    with ExitStack() as stack:
        server = stack.enter_context(Server(tmp_path / "data", "--workers", 0))
        link, archive = stack.enter_context(closing(FlakyLink())), server.archive
        link.target = server.endpoint
        thrift = "--profile=thrift", "--keyframe-every=1s"  # `sim` at video rate would lag on a busy machine
        edge = stack.enter_context(server.start_capture("sim", "porch", *thrift, "--server", link.endpoint))
        edge.wait_for(lambda: archive.cameras() and archive.recordings("porch"), TIMEOUT_S)
        link.set("cut")
        start_us = archive.recordings("porch")[0].period.start_us
        url = f"{server.url}/api/pull?camera=porch&to=@{start_us / SECOND + 1}"
        with urlopen(Request(url, method="POST")) as reply:
            assert reply.status == 202 and "requested" in json.load(reply)
        link.set("up")
        wait_until(all_are_answered)
        asked_us = now_us()
        evreel("protect", "--data", server.data, "--last", "1h")
        wait_until(all_are_answered)
        assert now_us() - asked_us < 55 * SECOND  # which is before it would next have greeted
        assert [asked.answer.state for asked in requests_of(archive.folder, "porch")] == ["done"] * 2
        (stored,) = archive.recordings("porch", TimeRange(start_us, asked_us))
        assert len(np.unique(all_events(stored).t // 1000)) > 200 and not stored.bases()
        (camera,) = archive.status().cameras
        assert (camera.health, camera.quality) == ("recording", 5) and camera.uplink.forecast_bytes
        erased = "--data", server.data, "--camera", "porch", *flags(TimeRange(start_us, start_us + SECOND))
        evreel("protect", *erased, "--remove")
        evreel("erase", *erased, "--yes")
        refusal = evreel("pull", *erased, check=False)
        assert refusal.returncode == 1 and "(erased)" in refusal.stderr and not refusal.stdout


def test_a_pulled_range_is_rendered_before_a_backlog(tmp_path, monkeypatch):
    with open_store(tmp_path) as store:
        add(store, make_run(1))
    archive, hurried = Archive(tmp_path), []
    period = archive.recordings("gate")[0].period
    monkeypatch.setattr(pulling, "change", lambda *_: 1)
    monkeypatch.setattr(pulling, "hurry", lambda _, *wish: hurried.append(wish))
    assert pulling.ask(archive, "gate", period).was_needed and hurried == [("gate", period)]


def test_a_pull_does_not_wait_for_the_device_once_the_originals_are_rendered(tmp_path):
    with open_store(tmp_path) as store:
        store_and_render(store, make_run(1))
    archive = Archive(tmp_path)
    (span,) = archive.spans("gate")
    ask(archive.folder, "gate", PULL, span.period)
    assert open_footage(tmp_path).pull("gate", span.period).state == "done"


def test_a_gap_is_asked_for_only_once(tmp_path, monkeypatch):
    with open_store(tmp_path) as store:
        store_and_render(store, make_run(1))
    footage, folder = open_footage(tmp_path), Archive(tmp_path).folder
    wider = TimeRange(footage.spans()[0].period.start_us - SECOND, footage.spans()[0].period.end_us)
    monkeypatch.setattr(pulling, "change", lambda *_: ask(folder, "gate", PULL, wider))
    assert footage.pull("gate", wider, wait=False).was_needed
    with pytest.raises(EvreelError, match="No server is running"):
        footage.pull("gate", wider)
    exchange(folder, "gate", [Answer(asked.request.id) for asked in requests_of(folder, "gate")])
    again = footage.pull("gate", wider)
    assert (again.state, again.was_needed) == ("done", False)


@pytest.fixture
def start(tmp_path):
    """Gives a function that starts a device's ring, with a spool of some quota."""
    with ExitStack() as stack:

        def start(quota_bytes=None):
            stack.close()
            spool = stack.enter_context(closing(Spool(tmp_path, quota_bytes)))
            link, clock = stack.enter_context(closing(Link(vacant_address()))), Clock(tmp_path)
            return Originals(spool, clock, Sender(link, "porch", spool, clock)), spool

        yield start


def test_the_ring_keeps_the_newest_within_the_quota_and_gives_way_to_the_spool(start):
    chunks = [each.original for each in encoded(passing_box(12, start_us=T0 + 250 * SECOND))]
    size_bytes = len(seal(chunks[0]))
    kept, spool = start(round(5.5 * size_bytes))
    for chunk in chunks:
        kept.keep(chunk)
    assert kept.ring.period == between(257, 262)
    spool.add(bytes(2 * size_bytes))
    kept.keep(None)
    again, _ = start()
    assert (again.ring.period, again.ring.size_bytes) == (between(259, 262), kept.ring.size_bytes)


def test_erasing_reaches_the_ring(start, tmp_path):
    kept, _ = start()
    for each in encoded(passing_box(6)):
        kept.keep(each.original)
    assert kept.handlers[ERASE](DeviceRequest(1, ERASE, between(0, 2))).state == "done"
    assert kept.ring.period == between(2, 6)
    kept.handlers[ERASE](DeviceRequest(2, ERASE, between(2, 6), {"run": "another"}))
    assert kept.ring.period == between(2, 6)
    kept.handlers[ERASE](DeviceRequest(3, ERASE))
    assert not kept.ring.size_bytes and not list((tmp_path / "ring").iterdir())


def test_the_ring_loses_exactly_what_is_erased_and_a_file_sent_again_does_not_refill_it(evreel, tmp_path):
    write_aedat4(file := tmp_path / "box.aedat4", Played(passing_box(6), WALL))
    erased, spool = TimeRange(T0 + 1_400_000, T0 + 3_600_000), tmp_path / "spool"

    def in_the_ring():
        batches = [decode(parse_chunk(path.read_bytes())) for path in sorted(spool.rglob("ring/*/*.chunk"))]
        return all_events(batches).t.tolist() + [each.t_us for each in all_keyframes(batches)]

    with Server(tmp_path / "data", "--workers", 0) as server:
        server.capture(file, "porch", "--profile", "thrift", "--spool", spool)
        expected = [t_us for t_us in in_the_ring() if t_us not in erased]
        evreel("erase", "--data", server.data, "--camera", "porch", *flags(erased), "--yes")
        for _ in range(2):  # The second time, the device has answered the owner's request already.
            server.capture(file, "porch", "--profile", "thrift", "--spool", spool)
            assert in_the_ring() == expected
