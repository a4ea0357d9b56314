import shutil
import subprocess
import threading
from contextlib import ExitStack, closing
from pathlib import Path
from subprocess import PIPE

import pytest

from evreel.capture import buffer
from evreel.capture.buffer import OVERLOADED
from evreel.capture.daemon import SPOOL_FULL, Capture
from evreel.capture.encoder import CaptureOptions
from evreel.capture.reader import CLOCK_STEPPED
from evreel.capture.sources.opening import open_source
from evreel.capture.sources.source import Source
from evreel.core.errors import EvreelError
from evreel.core.recording import Batch
from evreel.core.time import SECOND, TimeRange, now_us
from evreel.transport.codec import decode
from evreel.transport.link import Link
from evreel.transport.protocol import Refusal
from evreel.transport.spool import Spool
from evreel.transport.steady import steady_us
from support.daemons import wait_until
from support.edge import SENSOR, T0, Router, random_events, vacant_address
from support.usb_camera import GREY_DAVIS

SECONDS, RATE = 20, 1000


class Hurried(Source):
    """Plays at once, however far behind its reader is."""

    sensor, has_frames, model = SENSOR, False, "hurried"

    def __init__(self, live):
        super().__init__(None)
        self.live, self.played = live, threading.Event()

    def _batches(self, stop):
        for start_us in range(T0, T0 + SECONDS * SECOND, SECOND):
            period = TimeRange(start_us, start_us + SECOND)
            yield Batch(period, random_events(RATE, period))
        self.played.set()


@pytest.fixture
def stop():
    yield (event := threading.Event())
    event.set()


@pytest.fixture
def start(tmp_path, stop):
    with ExitStack() as stack:

        def start(source, address, quota_bytes=None, folder=tmp_path):
            spool = stack.enter_context(closing(Spool(folder, quota_bytes)))
            link = stack.enter_context(closing(Link(address)))
            return Capture(source, CaptureOptions("porch"), spool, link, stop), spool

        yield start


def assert_all_accounted_for(chunks, reason):
    losses = [loss for chunk in chunks for loss in chunk.losses]
    assert losses and all(reason in loss.reason for loss in losses)
    assert sum(chunk.event_count + chunk.dropped_count for chunk in chunks) == SECONDS * RATE
    for t_us in range(T0, T0 + SECONDS * SECOND, SECOND):
        assert any(t_us in record.period for record in (*chunks, *losses))


def test_a_file_waits_for_an_absent_server_within_its_quota_and_loses_nothing(start, monkeypatch):
    monkeypatch.setattr(buffer, "FILE_BYTES", 1)
    capture, spool = start(Hurried(live=False), address := vacant_address(), quota_bytes=8000)
    wait_until(lambda: spool.shortfall(1), capture.step)
    for _ in range(10):
        capture.step()
    assert spool.size_bytes < 12_000
    with Router(address) as router:
        capture.run()
    assert [chunk.event_count for chunk in router.chunks] == [RATE] * SECONDS + [0]
    assert [chunk.sequence for chunk in router.chunks if chunk.end] == [SECONDS]
    assert router.requests[-1].backlog_chunks == 0


def test_a_live_source_never_waits_and_what_it_drops_is_reported(start, monkeypatch):
    monkeypatch.setattr(buffer, "LIVE_BYTES", 50_000)
    with Router() as router:
        capture, _ = start(source := Hurried(live=True), router.address)
        assert source.played.wait(30)
        capture.run()
    assert_all_accounted_for(router.chunks, OVERLOADED)


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("reads", [1, 3])
def test_busy_chunks_are_split_only_for_a_server_that_reads_that(start, live, reads):
    welcomed = threading.Event()

    class Busy(Hurried):
        def _batches(self, stop):
            welcomed.wait(30)
            yield Batch(period := TimeRange(T0, T0 + SECOND), random_events(200_000, period))

    with Router(reads=reads) as router:
        capture, _ = start(Busy(live), router.address)
        wait_until(lambda: capture.summary.endswith("connected"), capture.step)
        welcomed.set()
        capture.run()
    assert router.chunks[0].version == reads
    assert len(decode(router.chunks[0]).events) == capture.totals.events == 200_000


def test_a_full_spool_drops_its_oldest_and_reports_them(start):
    capture, spool = start(Hurried(live=True), address := vacant_address(), quota_bytes=10_000)
    wait_until(lambda: capture.totals.chunks > SECONDS, capture.step)
    assert spool.size_bytes < 10_500
    with Router(address) as router:
        capture.run()
    assert_all_accounted_for(router.chunks, SPOOL_FULL)
    assert router.chunks[0].sequence > 10


def test_refused_chunks_make_the_capture_fail_with_the_reason(start):
    with Router(answer=lambda chunk: Refusal("not today")) as router:
        capture, spool = start(Hurried(live=False), router.address)
        with pytest.raises(EvreelError, match="refused 21 chunks: not today"):
            capture.run()
    assert spool.refused_count == 21


def test_a_replugged_camera_is_set_up_again_and_starts_a_new_run(start, stop, usb):
    camera = usb.plug_in(GREY_DAVIS)
    with Router() as router:
        capture, _ = start(open_source("camera", endless=True), router.address)
        wait_until(lambda: router.chunks, capture.step)
        camera.plugged_in = False
        wait_until(lambda: any(getattr(hello, "problem", None) for hello in router.requests), capture.step)
        camera.plugged_in = True
        wait_until(lambda: len({chunk.run.id for chunk in router.chunks}) == 2, capture.step)
        assert not camera.imu_runs and not camera.frames_run
        stop.set()
        capture.run()
    ends = [chunk.end for chunk in router.chunks if chunk.end]
    assert ends == ["The camera was unplugged.", "capture was stopped"]


def test_a_step_of_the_cameras_clock_starts_a_new_run_on_the_right_time(start):
    class Stepping(Hurried):
        def _batches(self, stop):
            for number, batch in enumerate(super()._batches(stop)):
                self.lead_us = T0 - booted_us + (0 if number < 10 else 5 * SECOND)
                yield batch

    booted_us, started_us = steady_us(), now_us()
    with Router() as router:
        start(Stepping(live=True), router.address)[0].run()
    assert [chunk.end for chunk in router.chunks if chunk.end] == [CLOCK_STEPPED, "capture was stopped"]
    starts = [chunk.period.start_us - started_us for chunk in router.chunks if chunk.sequence == 0]
    assert starts == pytest.approx([0, 5 * SECOND], abs=SECOND)
    assert sum(chunk.event_count for chunk in router.chunks) == SECONDS * RATE


def test_a_camera_that_hangs_starves_the_watchdog(start, stop, monkeypatch):
    class Hanging(Hurried):
        def _batches(self, stop):
            yield from super()._batches(stop)
            stop.wait()

    def step(step=Capture.step):
        step(capture)
        steps.append(source.played.is_set())
        if steps[-30:] == [True] * 30:
            stop.set()

    with Router() as router:
        capture, _ = start(source := Hanging(live=True), router.address)
        steps, fed_at = [], []
        monkeypatch.setattr(capture, "step", step)
        capture.run(lambda: stop.is_set() or fed_at.append(sum(steps)))
    assert fed_at and max(fed_at) <= 1


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 4 MiB, mounted where only a process of this test's sees it."""
    (disk := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=4m tmpfs "$0" && echo mounted && read -r _'
    if not shutil.which("unshare"):
        pytest.skip("needs unshare")
    with subprocess.Popen(["unshare", "-rm", "sh", "-c", script, disk], stdin=PIPE, stdout=PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("may not mount a tmpfs")
        yield Path(f"/proc/{holder.pid}/root{disk}")


def test_a_disk_that_is_really_full_costs_only_that_time_and_says_why(start, small_disk, caplog):
    with pytest.raises(OSError, match="No space"):
        (hog := small_disk / "hog").write_bytes(bytes(2**23))
    with Router() as router:
        capture, spool = start(Hurried(live=True), router.address, folder=small_disk / "spool")
        wait_until(lambda: capture.totals.dropped_events == 5 * RATE, capture.step)
        assert "No space left" in capture.summary and str(spool.folder) in caplog.text
        hog.unlink()
        capture.run()
    assert_all_accounted_for(router.chunks, "No space left")
    assert sum(chunk.event_count for chunk in router.chunks) == (SECONDS - 5) * RATE


def test_a_file_that_cannot_be_spooled_names_the_folder(start, small_disk):
    with pytest.raises(OSError, match="No space"):
        (small_disk / "hog").write_bytes(bytes(2**23))
    capture, _ = start(Hurried(live=False), vacant_address(), folder=small_disk / "spool")
    with pytest.raises(EvreelError, match="disk/spool: No space left"):
        capture.run()


def test_spools_share_a_disk_without_filling_it_and_a_fuller_disk_does_not_empty_them(small_disk):
    def add(spool, count):
        for _ in range(count):
            if spool.shortfall(2**16):
                spool.remove(spool.first()[0])
            spool.add(bytes(2**16))

    with closing(Spool(small_disk / "a")) as first, closing(Spool(small_disk / "b")) as second:
        add(first, 100)
        add(second, 100)
        assert (first.size_bytes, second.size_bytes) == (2**21, 2**20)
        with pytest.raises(OSError, match="No space"):
            (small_disk / "hog").write_bytes(bytes(2**23))
        add(first, 100)
        assert first.size_bytes == 2**21
