"""Thrift's video from a live source: the frames that it asks for, and the footage that its encoder holds."""

import threading
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from evreel.capture.daemon import Capture
from evreel.capture.encoder import CaptureOptions
from evreel.capture.remote_settings import RemoteSettings
from evreel.capture.sources.source import Source
from evreel.core.time import SECOND, TimeRange
from evreel.transport.chunk import parse_chunk
from evreel.transport.link import Link
from evreel.transport.requests import PULL, DeviceRequest
from evreel.transport.settings import SETTINGS
from evreel.transport.spool import Spool
from support.daemons import wait_until
from support.edge import T0, all_keyframes, vacant_address
from support.scenes import psnr
from support.thrift import WALL, encoded, keyframes_of, with_extras

THRIFT = CaptureOptions("porch", profile="thrift", thrift_asks_for_video=True)
SECONDS = 7


class Filming(Source):
    """Gives its seconds at once, and then nothing until it is stopped."""

    sensor, has_frames, model, live = WALL, True, "filming", True

    def __init__(self, seconds=0):
        super().__init__(None)
        self.batches = with_extras(seconds)

    def _batches(self, stop):
        yield from self.batches
        stop.wait()


@pytest.fixture
def start(tmp_path):
    """Gives a function that starts a capture. The one before it gets no chance to finish."""
    with ExitStack() as stack:

        def start(seconds=0):
            stack.close()
            spool, stop = stack.enter_context(closing(Spool(tmp_path))), threading.Event()
            link = stack.enter_context(closing(Link(vacant_address())))
            capture = Capture(source := Filming(seconds), THRIFT, spool, link, stop)
            stack.callback(stop.set)
            events = sum(len(batch.events) for batch in source.batches)
            wait_until(lambda: capture.totals.events == events, capture.step)
            return capture, stop

        yield start


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    monkeypatch.setattr("evreel.capture.daemon.GRACE_S", 0)


def finish(capture, stop):
    stop.set()
    capture.run()


def spooled(folder):
    return [parse_chunk(path.read_bytes()) for path in sorted(folder.glob("*.chunk"))]


@pytest.mark.parametrize("note_is_behind", [False, True])
def test_what_the_encoder_held_at_a_kill_is_sent_small_by_the_next_start(start, tmp_path, note_is_behind):
    start(SECONDS)
    sent, note = spooled(tmp_path), tmp_path / "held.json"
    assert 0 < len(sent) < SECONDS - 2
    if note_is_behind:
        note.write_text(note.read_text().replace(str(sent[-1].period.end_us), str(sent[-1].period.start_us)))
    start()
    start()
    chunks, truths = spooled(tmp_path), {f.t_us: f.image for f in all_keyframes(with_extras(SECONDS))}
    assert [(chunk.run, chunk.sequence) for chunk in chunks] == [(sent[0].run, n) for n in range(SECONDS)]
    assert all(chunk.is_coarse and chunk.event_count for chunk in chunks)
    keyframes = keyframes_of(chunks)
    assert {(keyframe.t_us - T0) // SECOND for keyframe in keyframes} == set(range(SECONDS))
    assert all(psnr(keyframe.image, truths[keyframe.t_us]) > 30 for keyframe in keyframes)
    assert len(list(tmp_path.glob("ring/*/*.chunk"))) == SECONDS


def test_a_stop_sends_every_frame_that_was_held(start, tmp_path):
    finish(*start(SECONDS))
    assert len(keyframes_of(spooled(tmp_path))) == 10 * SECONDS and not (tmp_path / "held.json").exists()


def test_a_pull_sends_no_original_ahead_of_its_small_version(start, tmp_path):
    capture, stop = start(SECONDS)
    pull = capture._originals.handlers[PULL]
    request, count = DeviceRequest(1, PULL, TimeRange(T0, T0 + SECONDS * SECOND)), len(spooled(tmp_path))
    assert pull(request).state == "working" and len(spooled(tmp_path)) == 2 * count
    finish(capture, stop)
    pull(request)
    order = [(chunk.sequence, bool(chunk.run.original_of)) for chunk in spooled(tmp_path)]
    assert all(order.index((n, False)) < order.index((n, True)) for n in range(SECONDS))


@pytest.mark.parametrize(("options", "count"), [({}, 10), ({"profile": "default"}, 1)])
def test_extra_frames_are_in_thrifts_video_and_nowhere_else(options, count):
    packed = encoded(batches := with_extras(2), **options)
    assert [len(chunk.keyframes) for each in packed for chunk in each.chunks] == [count] * 2
    plain = encoded([batch.without_extras() for batch in batches], profile="default")
    for each, (expected,) in zip(packed, (each.chunks for each in plain), strict=True):
        assert replace(each.original or each.chunks[0], run=expected.run) == expected


@pytest.mark.parametrize(
    ("options", "from_the_server", "takes_video"),
    [
        (THRIFT, {}, True),
        (THRIFT, {"keyframe-every": "1s"}, False),
        (THRIFT, {"profile": "default"}, False),
        (replace(THRIFT, profile="default"), {}, False),
        (replace(THRIFT, profile="default"), {"profile": "thrift"}, True),
        (replace(THRIFT, thrift_asks_for_video=False), {}, False),
    ],
)
def test_thrift_asks_for_video_unless_keyframes_are_chosen(tmp_path, options, from_the_server, takes_video):
    settings = RemoteSettings(tmp_path, Filming(), options)
    settings.handle(DeviceRequest(1, SETTINGS, values=from_the_server))
    settings.apply()
    assert settings.wants_video == takes_video
