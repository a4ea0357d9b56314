from dataclasses import replace

import pytest
import zmq

import evreel
from evreel.capture.buffer import OVERLOADED
from evreel.core.recording import Batch
from evreel.core.time import SECOND, now_us
from evreel.transport.chunk import SPLIT_VERSION, Loss
from evreel.transport.codec import pack
from evreel.transport.envelope import MAX_MESSAGE_BYTES, seal
from evreel.transport.greeting import ClockOffset, Hello
from evreel.transport.protocol import Ack, Refusal, parse_reply
from support.chunks import at, between, make_run
from support.daemons import TIMEOUT_S, Server
from support.edge import random_events


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("ingest") / "data", "--workers", 1, "--engine", "bridge") as server:
        yield server


def timed_by(clock_id, camera, run, clock="live"):
    chunks = make_run(1, camera=camera, start=10 * run, run=run, clock=clock)
    return [replace(chunk, run=replace(chunk.run, clock_id=clock_id)) for chunk in chunks]


def test_each_live_run_is_placed_by_its_own_clock_and_flagged_if_that_was_guessed(server):
    clocks = (
        ClockOffset("earlier", 100 * SECOND, measured=True),
        ClockOffset("offline", 200 * SECOND),
        ClockOffset("current", 300 * SECOND, measured=True),
    )
    chunks = [
        c for n, clock in enumerate(["forgotten", *(c.id for c in clocks)]) for c in timed_by(clock, "a", n)
    ]
    before_us = now_us()
    welcome, *acks = server.send(
        Hello("a", 7, clocks=clocks), *chunks, *timed_by("current", "a", 4, "recorded")
    )
    assert welcome.edge_us == 7 and before_us <= welcome.server_us <= now_us() and set(acks) == {Ack()}
    server.wait_until_rendered()
    assert [(span.period, span.doubtful_clock) for span in server.archive.spans("a")] == [
        (between(start, start + 1), doubtful)
        for start, doubtful in [(0, True), (40, False), (110, False), (220, True), (330, False)]
    ]


def test_a_live_chunk_that_overtakes_its_hello_is_not_misplaced(server):
    chunks, hello = timed_by("boot", "b", 0), Hello("b", 0, clocks=(ClockOffset("boot", 60 * SECOND, True),))
    with server.connect() as edge:
        for ticket, request in enumerate([chunks[0], hello, *chunks]):
            edge.send_multipart([b"%d" % ticket, seal(request)])
        assert [edge.recv_multipart()[0] for _ in range(3)] == [b"1", b"2", b"3"]
    assert [recording.period for recording in server.archive.recordings("b")] == [between(60, 61)]


def test_what_the_edge_lost_is_a_gap_with_its_reason(server):
    first, _, last, end = make_run(3, camera="c")
    server.send(first, replace(last, losses=(Loss(between(1, 2), OVERLOADED, 50),)), end)
    server.wait_until_rendered()
    assert [(gap.period, gap.reason) for gap in server.archive.gaps("c")] == [(between(1, 2), OVERLOADED)]


def test_a_device_is_told_that_it_may_split_events_and_they_are_stored_whole(server):
    (welcome,) = server.send(Hello("split", 0))
    run, period = replace(make_run(1, camera="split")[0].run, bin_us=1000), between(0, 1)
    events = random_events(200_000, period, run.sensor)
    chunk = pack(run, 0, Batch(period, events), may_split=welcome.reads >= SPLIT_VERSION)
    assert chunk.is_split
    assert server.send(replace(chunk, end="the recording ended")) == [Ack()]
    server.wait_until_rendered()
    assert sum(map(len, evreel.open(server.data).events("split"))) == 200_000


def test_a_message_beyond_the_limit_costs_its_connection_and_nothing_else(server):
    with server.connect() as edge, edge.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
        edge.send_multipart([b"0", bytes(MAX_MESSAGE_BYTES + 1024)])
        assert monitor.poll(TIMEOUT_S * 1000)
    with server.connect() as edge:
        for frames in [b"alone"], [b"a", b"b", b"c"], [bytes(65), b""], [b"0", bytes(MAX_MESSAGE_BYTES)]:
            edge.send_multipart(frames)
        assert isinstance(parse_reply(edge.recv_multipart()[1]), Refusal)
    assert server.send(*make_run(1, camera="d")) == [Ack(), Ack()]


def test_a_chunk_whose_events_prove_bad_is_a_gap_and_its_device_is_told(server):
    first, *rest = make_run(2, camera="e")
    assert set(server.send(replace(first, events=b"not events"), *rest)) == {Ack()}
    assert server.wait_until_rendered().failed == 0
    (gap,) = server.archive.gaps("e")
    assert gap.period == between(0, 1) and gap.reason.startswith("set aside: the events cannot be decomp")
    assert "was set aside" in server.send(Hello("e", 0))[0].notices[0]


def test_a_bad_picture_is_refused_by_its_header_or_else_costs_only_itself(server):
    def with_image(chunk, cut):
        return replace(chunk, keyframes=(replace(chunk.keyframes[0], image=chunk.keyframes[0].image[cut]),))

    first, second, *rest = make_run(3, keyframes=[0, 1, 2], camera="f")
    replies = server.send(with_image(first, slice(9, None)), first, with_image(second, slice(-9)), *rest)
    assert replies == [Refusal("a keyframe is not a whole JPEG or PNG image"), *[Ack()] * 4]
    assert server.wait_until_rendered().failed == 0
    (clip,) = server.archive.clips("f")
    assert (clip.period, list(clip.keyframe_times)) == (between(0, 3), [at(0), at(2)])
    assert "Left out the keyframe" in server.output
