import json
import re
import subprocess
import sys
import time
from pathlib import Path

import dv_processing as dv
import pytest

from evreel.core.time import SECOND, TimeRange
from evreel.formats.aedat4 import write_aedat4
from evreel.server.subprocesses import Subprocess
from evreel.transport.chunk import Chunk
from evreel.transport.codec import decode
from evreel.transport.envelope import seal
from evreel.transport.protocol import Ack
from support.daemons import TIMEOUT_S, wait_until
from support.edge import Played, Router, a_run, all_events, all_keyframes, noise, rows, vacant_address


@pytest.fixture
def file(tmp_path):
    write_aedat4(path := tmp_path / "Café #1.AEDAT4", noise())
    return path


@pytest.fixture
def send(evreel, tmp_path):
    def send(source, *options):
        with Router() as router:
            where = "--server", router.address, "--spool", tmp_path / "spool"
            evreel("capture", "--source", source, "--camera", "porch", *where, *options)
        return router.chunks

    return send


def test_a_file_arrives_exactly_at_the_finest_bin(send, file):
    batches = list(map(decode, send(file, "--bin", "1us")))
    assert rows(all_events(batches)) == rows(all_events(noise()))
    times = [keyframe.t_us for keyframe in all_keyframes(noise())]
    assert [keyframe.t_us for keyframe in all_keyframes(batches)] == times


@pytest.mark.parametrize(
    ("options", "sent", "said"),
    [
        ([], 30, "Events are timed to 1 ms"),
        (["--keyframe-every=1s"], 4, "Left out 26 of the file's frames"),
        (["--keyframe-every=1s", "--duration=1.5s"], 2, "Left out 13 of the file's frames"),
        (["--profile=thrift"], 12, "The originals wait here"),  # the first second, and then one a second
    ],
)
def test_a_file_keeps_all_its_frames_unless_asked_and_says_what_is_left_out(
    evreel, file, tmp_path, options, sent, said
):
    with Router() as router:
        where = "--server", router.address, "--spool", tmp_path / "spool"
        log = evreel("capture", "--source", file, "--camera", "porch", *where, *options).stderr
    count = sum(len(chunk.keyframes) for chunk in router.chunks)
    assert count == sent
    assert said in log and ("Left out" in log) == ("Left out" in said)


def test_a_file_repeats_its_chunks_under_any_name_unless_the_options_differ(send, file):
    first = send(file)
    assert send(renamed := file.rename(file.with_name("other.aedat4"))) == first
    assert send(renamed, "--keyframe-every", "2s")[0].run.id != first[0].run.id


@pytest.mark.parametrize("name", ["road", "cradle", "flicker", "sparklers"])
def test_events_take_a_quarter_of_the_bytes_of_aedat4_zstd(send, recordings, tmp_path, name):
    original = dv.io.MonoCameraRecording(str(recordings / f"{name}.aedat4"))
    config = dv.io.MonoCameraWriter.EventOnlyConfig(
        "c", original.getEventResolution(), dv.CompressionType.ZSTD
    )
    writer = dv.io.MonoCameraWriter(str(peer := tmp_path / "zstd.aedat4"), config)
    start_us, end_us = original.getTimeRange()
    writer.writeEvents(original.getEventsTimeRange(start_us, end_us + 1))
    del writer
    assert sum(len(seal(chunk)) for chunk in send(peer)) <= peer.stat().st_size / 4


def test_sigterm_flushes_and_the_next_start_delivers_the_backlog(send, file, tmp_path):
    options = (
        "--source",
        "sim",
        "--camera",
        "street",
        "--server",
        vacant_address(),
        "--spool",
        tmp_path / "spool",
    )
    with subprocess.Popen([sys.executable, "-m", "evreel", "capture", *options]) as process:
        try:
            wait_until(lambda: any(tmp_path.glob("spool/*.chunk")))
        finally:
            process.terminate()
    assert process.returncode == 0
    chunks = [chunk for chunk in send(file) if chunk.run.camera == "street"]
    assert (chunks[0].sequence, chunks[0].run.clock, chunks[-1].end) == (0, "live", "capture was stopped")


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["--source", "missing.aedat4"], "missing.aedat4 does not exist"),
        (["--source", "camera:none-such"], "No camera"),
        (["--key", "00" * 32], "go together"),
        (["--bin", "2s"], "bin must be"),
        (["--camera", ""], "name must be"),
        (["--exposure", "1ms"], "sim is not one"),
        (["--spool", "file/spool"], "Cannot write in file/spool"),
    ],
)
def test_bad_input_gets_one_message(evreel, tmp_path, options, problem):
    (tmp_path / "file").touch()
    usual = "--source", "sim", "--camera", "porch", "--server", vacant_address(), "--spool", "spool"
    result = evreel("capture", *usual, *options, check=False, cwd=tmp_path)
    assert result.returncode == 1 and problem in result.stderr and result.stderr.count("\n") == 1


def test_inspect_describes_a_file(evreel, file):
    found = json.loads(evreel("inspect", file, "--json").stdout)
    expected = {"width": 64, "height": 48, "events": 30_000, "frames": 30, "colour": True}
    assert found.items() >= expected.items() and found["streams"] == ["events", "frames"]
    assert found["events_per_second"] == pytest.approx(10_000, rel=0.01)
    assert "30 in colour" in evreel("inspect", file).stdout


def test_a_clock_jump_in_a_file_starts_a_new_run(send, evreel, tmp_path):
    write_aedat4(path := tmp_path / "reset.aedat4", Played(noise().batches + noise(start_us=SECOND).batches))
    chunks = send(path)
    assert [chunk.end for chunk in chunks if chunk.end] == ["the clock stepped", "the recording ended"]
    assert len({chunk.run.id for chunk in chunks}) == 2 and sum(c.event_count for c in chunks) == 60_000
    assert send(path) == chunks
    assert json.loads(evreel("inspect", path, "--json").stdout)["clock_jumps"] == 1


def peak_bytes_to_deliver(count, spool):
    """By a capture that has no camera, and so nothing else to do."""
    spool.mkdir()
    message = seal(Chunk(a_run(), 0, TimeRange(0, SECOND), 1, bytes(50_000)))
    for number in range(count):
        (spool / f"{number:012}.chunk").write_bytes(message)
    with Router() as router:
        options = "--source=camera:none-such", "--wait-for-camera", "--camera=porch", f"--spool={spool}"
        with Subprocess(spool / "log", "capture", *options, f"--server={router.address}") as edge:
            edge.wait_for(lambda: not any(spool.glob("*.chunk")), TIMEOUT_S)
            status = Path(f"/proc/{edge.process.pid}/status").read_text()
    assert len(router.chunks) == count
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


def test_ten_times_the_backlog_takes_no_more_memory(tmp_path, record_property):
    usual, tenfold = (peak_bytes_to_deliver(count, tmp_path / str(count)) for count in (200, 2000))
    record_property("peak_bytes", (usual, tenfold))
    assert tenfold < usual + 5e6


def test_no_more_is_sent_than_the_cap_allows(evreel, tmp_path, file):
    arrivals = []

    def answer(chunk):
        arrivals.append((time.monotonic(), len(seal(chunk))))
        return Ack()

    with Router(answer=answer) as router:
        where = "--server", router.address, "--spool", tmp_path / "spool"
        evreel("capture", "--source", file, "--camera", "porch", *where, "--max-uplink", "20kB/s")
    # A busy machine can only stretch this time, so the bound holds on any.
    assert sum(size for _, size in arrivals[:-1]) <= 20_000 * (arrivals[-1][0] - arrivals[0][0] + 1)
    assert len(arrivals) == 3 and sum(size for _, size in arrivals[:-1]) > 20_000
