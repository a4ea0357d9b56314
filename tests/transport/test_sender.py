import time
from contextlib import ExitStack, closing

import pytest

from evreel.core.errors import EvreelError
from evreel.core.time import SECOND, TimeRange
from evreel.transport import sender as sending
from evreel.transport.chunk import Chunk
from evreel.transport.clock import Clock
from evreel.transport.envelope import seal
from evreel.transport.greeting import Hello
from evreel.transport.keys import is_loopback, parse_address
from evreel.transport.link import Link
from evreel.transport.protocol import Ack, Denial, Refusal
from evreel.transport.sender import WINDOW_CHUNKS, CaptureStatus, Sender
from evreel.transport.spool import Spool
from support.daemons import Server, wait_until
from support.edge import T0, Router, a_run
from support.faults.link import FlakyLink


@pytest.fixture
def spool(tmp_path):
    with closing(Spool(tmp_path)) as spool:
        for n in range(50):
            spool.add(seal(Chunk(a_run(), n, TimeRange(T0 + n, T0 + n + 1))))
        yield spool


@pytest.fixture
def connect(spool):
    """Gives a function that steps a sender until a condition holds."""
    with ExitStack() as stack:

        def connect(router):
            link = stack.enter_context(closing(Link(router.address)))
            sender = Sender(link, "porch", spool, Clock(spool.folder))
            return lambda condition: wait_until(
                condition, lambda: sender.step(CaptureStatus("ab" * 16), 0.01)
            )

        yield connect


def test_the_server_learns_the_backlog_and_clock_offset_before_any_chunk(spool, connect):
    with Router(ahead_us=3600 * SECOND) as router:
        connect(router)(lambda: not spool.count)
    hello = router.requests[router.requests.index(router.chunks[0]) - 1]
    assert (hello.backlog_chunks, hello.run_id) == (50, "ab" * 16)
    (clock,) = hello.clocks
    assert clock.measured and clock.offset_us == pytest.approx(3600 * SECOND, rel=0.01)


def test_a_window_that_a_dead_server_held_is_sent_to_its_successor(spool, connect, monkeypatch):
    monkeypatch.setattr(sending, "PATIENCE_S", 600)
    with Router(answer=lambda chunk: None) as first:
        step_until = connect(first)
        step_until(lambda: len(first.chunks) >= WINDOW_CHUNKS)
    assert len(first.chunks) == WINDOW_CHUNKS and spool.count == 50
    with Router(first.address) as second:
        step_until(lambda: not spool.count)
    assert {chunk.sequence for chunk in second.chunks} == set(range(50))


def test_a_chunk_that_gets_no_reply_is_sent_again(spool, connect, monkeypatch):
    monkeypatch.setattr(sending, "PATIENCE_S", 0.05)
    monkeypatch.setattr(sending, "HELLO_EVERY_S", 0.05)
    with Router(answer=lambda chunk: Ack() if router.chunks.count(chunk) > 1 else None) as router:
        connect(router)(lambda: not spool.count)
    assert len(router.chunks) >= 100


def test_a_refused_chunk_is_set_aside_and_the_rest_go_on(spool, connect, caplog):
    with Router(
        answer=lambda chunk: Refusal("no room at the inn") if chunk.sequence == 3 else Ack()
    ) as router:
        connect(router)(lambda: not spool.count)
    assert [path.name for path in spool.refused_folder.iterdir()] == ["000000000003.chunk"]
    assert "no room at the inn" in caplog.text


def test_a_slow_link_is_not_made_slower_by_sending_again(spool, connect, monkeypatch):
    def dawdle(chunk):
        time.sleep(0.3 if chunk.sequence < 3 else 0)
        return Ack()

    monkeypatch.setattr(sending, "PATIENCE_S", 0.05)
    monkeypatch.setattr(sending, "HELLO_EVERY_S", 0.1)
    with Router(answer=dawdle) as router:
        connect(router)(lambda: not spool.count)
    assert [chunk.sequence for chunk in router.chunks] == list(range(50))


def test_a_connection_that_is_left_half_open_is_replaced(spool, monkeypatch):
    monkeypatch.setattr(sending, "SILENCE_S", 1)
    with Router(answer=lambda chunk: None) as router, closing(FlakyLink()) as flaky:
        flaky.target = router.address
        with closing(Link(flaky.endpoint)) as link:
            sender = Sender(link, "porch", spool, Clock(spool.folder))
            wait_until(
                lambda: len(router.chunks) >= WINDOW_CHUNKS, lambda: sender.step(CaptureStatus(), 0.01)
            )
            flaky.set("half-open")
            flaky.set("up")
            router.answer = lambda chunk: Ack()
            wait_until(lambda: not spool.count, lambda: sender.step(CaptureStatus(), 0.01))
    assert {chunk.sequence for chunk in router.chunks} == set(range(50))


def test_a_camera_that_is_denied_keeps_its_chunks(spool, connect, caplog):
    with Router(answer=lambda chunk: Denial("go away")) as router:
        connect(router)(lambda: "go away" in caplog.text)
    assert (spool.count, spool.refused_count) == (50, 0)


def test_a_damaged_spool_file_is_named_and_the_rest_go_on(spool, tmp_path, caplog):
    (tmp_path / "000000000007.chunk").write_bytes(b"rot")
    with (
        Server(tmp_path / "server" / "data", "--workers", 0) as server,
        closing(Link(server.endpoint)) as link,
    ):
        sender = Sender(link, "porch", spool, Clock(tmp_path))
        wait_until(
            lambda: sender.refusal_count and not spool.first(), lambda: sender.step(CaptureStatus(), 0.01)
        )
    assert str(spool.refused_folder / "000000000007.chunk") in caplog.text
    assert spool.refused_count == 1


@pytest.mark.parametrize("text", ["tcp://127.0.0.1", "http://localhost:80", "localhost:x", "127.0.0.1:1;a:2"])
def test_a_malformed_address_is_explained(text):
    with pytest.raises(EvreelError, match="tcp://HOST:PORT"):
        parse_address(text)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "127.9.9.9", "[::1]"])
def test_loopback_is_known_in_its_spellings(host):
    assert is_loopback(parse_address(f"{host}:5555/"))


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]", "eth0", "localhost.example", "192.0.2.1"])
def test_nothing_else_passes_for_loopback(host):
    assert not is_loopback(f"tcp://{host}:5555")


def test_footage_is_not_sent_to_another_machine_without_keys(monkeypatch):
    monkeypatch.setattr(Link, "_open", lambda self: pytest.fail("a socket was opened"))
    with pytest.raises(EvreelError, match=r"only encrypted.*evreel enroll"):
        Link("tcp://192.0.2.1:5555")


def test_under_thrift_held_chunks_go_in_one_bundle_and_only_the_one_at_fault_is_refused(spool):
    def answer(chunk):
        return Refusal("not that one") if chunk.sequence == 55 else Ack()

    def step():
        sender.step(CaptureStatus(quality=5), 0.01)

    with Router(answer=answer) as router, closing(Link(router.address)) as link:
        sender = Sender(link, "porch", spool, Clock(spool.folder))
        wait_until(lambda: not spool.count, step)
        assert [len(each.messages()) for each in router.messages if not isinstance(each, Hello)] == [50]
        assert [each for each in router.messages if isinstance(each, Hello)][-1].next_us > 60 * SECOND
        for n in range(50, 60):
            spool.add(seal(Chunk(a_run(), n, TimeRange(T0 + n, T0 + n + 1))))
            sender.hold()
            step()
        assert len(router.chunks) == 50
        sender.release()
        wait_until(lambda: not spool.count, step)
    assert [path.name for path in spool.refused_folder.iterdir()] == ["000000000055.chunk"]
