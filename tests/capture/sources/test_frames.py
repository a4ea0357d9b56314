import logging
import time
from contextlib import closing
from io import BytesIO
from itertools import pairwise

import av
import numpy as np
import PIL.Image
import pytest

from evreel.capture.previewer import Previewer
from evreel.capture.sources.frames.address import shown
from evreel.capture.sources.frames.live import LiveFrames
from evreel.capture.sources.frames.opening import with_frames
from evreel.capture.sources.frames.picker import FrameClock, Picker
from evreel.capture.sources.source import Pacer, Source
from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, Keyframe
from evreel.core.time import SECOND, TimeRange, now_us
from evreel.server.ingest.listener import Caller
from evreel.server.ingest.live import Live
from evreel.transport.envelope import seal
from evreel.transport.greeting import Hello
from evreel.transport.keyframes import KeyframeDecoder, pack_keyframe
from evreel.transport.protocol import parse_request
from evreel.transport.steady import steady_us
from support.daemons import wait_until
from support.rtsp import PASSWORD, needs_mediamtx, publishing, rtsp_server, write_stream


class StillCamera(Source):
    live, sensor, has_frames, model = True, Sensor(32, 24), False, "still"

    def _batches(self, stop):
        pacer, t_us = Pacer(stop), now_us()
        self.lead_us = t_us - steady_us()
        while not stop.is_set():
            pacer.wait_out(period := TimeRange(t_us, t_us := t_us + 50_000))
            yield Batch(period, Events.empty())


def numbered(count, width=64):
    """Frames whose grey level tells their number."""
    return [np.full((48, width, 3), 20 + 2 * number, np.uint8) for number in range(count)]


def number_of(keyframe):
    return round((keyframe.image.mean() - 19.5) / 2)


def picked(path, spacing_us):
    with av.open(str(path)) as container:
        picker = Picker(container.streams.video[0])
        packets = (packet for packet in container.demux() if packet.size)
        found = (picker.offer(packet, picker.stamp_us(packet.pts), spacing_us) for packet in packets)
        return [keyframe for keyframe in found if keyframe]


@pytest.mark.parametrize(
    ("whole_every", "numbers", "as_they_are"),
    [
        (5, [0, 10, 20, 30, 40], [0, 10, 20, 30, 40]),
        (12, [0, 10, 12, 24, 36, 48], [0, 12, 24, 36, 48]),
        (20, [0, 10, 20, 30, 40], [0, 20, 40]),
        (50, [0, 10, 20, 30, 40], [0]),
    ],
)
def test_whole_frames_are_preferred_and_kept_as_they_are(tmp_path, whole_every, numbers, as_they_are):
    keyframes = picked(write_stream(tmp_path / "a.ts", numbered(50), 10, whole_every), SECOND)
    found = {round((each.t_us - keyframes[0].t_us) / 100_000): each for each in keyframes}
    assert list(found) == numbers
    assert [number for number, each in found.items() if each.coded] == as_they_are
    assert all(abs(number_of(each) - number) <= 1 for number, each in found.items())


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_cameras_own_frame_is_what_is_stored(tmp_path, codec):
    keyframe = picked(write_stream(tmp_path / "a.ts", numbered(25), 10, 10, codec), SECOND)[1]
    packed = pack_keyframe(keyframe, lossless=False)
    assert packed.codec == {"libx264": "h264", "libx265": "hevc"}[codec]
    assert np.array_equal(KeyframeDecoder(Sensor(64, 48)).decode(packed).image, keyframe.image)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_frame_that_is_decoded_has_the_colours_of_one_that_is_kept(tmp_path, codec):
    frames = [np.full((48, 64, 3), (150, 90, 60), np.uint8)] * 15
    kept, decoded = picked(write_stream(tmp_path / "a.ts", frames, 10, 20, codec), SECOND)
    stored = KeyframeDecoder(Sensor(64, 48)).decode(pack_keyframe(kept, lossless=False))
    assert not decoded.coded
    assert np.abs(decoded.image.mean((0, 1)) - stored.image.mean((0, 1))).max() < 0.25


def test_frames_after_a_damaged_one_are_right_again_from_the_next_whole_frame(tmp_path):
    with av.open(str(write_stream(tmp_path / "a.ts", numbered(50), 10, 20))) as container:
        picker, found = Picker(container.streams.video[0]), {}
        for number, packet in enumerate(packet for packet in container.demux() if packet.size):
            if number == 3:
                packet.update(bytes(packet)[:-6] + b"\xff" * 6)
            found[number] = picker.offer(packet, picker.stamp_us(packet.pts), SECOND)
    assert [number_of(found[number]) for number in (20, 30, 40)] == pytest.approx([20, 30, 40], abs=1)


def test_frames_that_were_held_up_are_timed_like_the_rest_and_drift_is_followed():
    clock, rng = FrameClock(), np.random.default_rng(0)
    for stamp_us in range(0, 600 * SECOND, 100_000):
        lag_us = 5 * SECOND + stamp_us // 20_000
        clock.note(stamp_us, stamp_us + lag_us + int(rng.exponential(40_000)))
        assert stamp_us < 20 * SECOND or abs(clock.lag_us - lag_us) < 2_500


def test_a_cameras_clock_may_be_set_back():
    clock = FrameClock()
    clock.note(100 * SECOND, 500 * SECOND)
    clock.note(90 * SECOND, 501 * SECOND)
    assert clock.lag_us == 411 * SECOND


@pytest.mark.parametrize(("late_s", "kept"), [(0.2, 30), (2, 28), (6, 1)])
def test_events_wait_longer_for_frames_that_come_late_or_else_status_says_so(monkeypatch, late_s, kept):
    """Thirty frames are taken a second apart, and all but the first are `late_s` on their way."""
    arrivals = {10 * number + round(10 * late_s) * bool(number): number * SECOND for number in range(30)}
    come = []

    class Camera(StillCamera):
        def _batches(self, stop):
            for step in range(400):
                come.extend([arrivals[step]] if step in arrivals else [])
                yield Batch(TimeRange(step * 100_000, (step + 1) * 100_000), Events.empty())

    monkeypatch.setattr(LiveFrames, "read_until", lambda *_: None)
    monkeypatch.setattr(
        LiveFrames, "take", lambda _: [Keyframe(come.pop(), 0, numbered(1)[0])] if come else []
    )
    source = with_frames(Camera(None), "/dev/null", None, None)
    times = [each.t_us for batch in source for each in batch.keyframes]
    assert len(times) == kept
    assert source.warnings == ("The frames from /dev/null come too late to be used.",) * (kept == 1)


def test_a_burst_is_whole_when_the_events_catch_up_after_a_hitch_before_the_frames_do(monkeypatch):
    """Ten frames a second, of which none is read from 1 s to 4 s."""
    taken = iter(range(60))
    come = []

    class Camera(StillCamera):
        def _batches(self, stop):
            for step in range(80):
                while not 10 <= step < 40 and (source._frames.read_us or 0) <= min(step, 59) * 100_000:
                    come.append(t_us := next(taken) * 100_000 + 1)
                    source._frames.read_us = t_us
                yield Batch(TimeRange(step * 100_000, (step + 1) * 100_000), Events.empty())

    monkeypatch.setattr(LiveFrames, "read_until", lambda *_: None)
    monkeypatch.setattr(
        LiveFrames, "take", lambda _: [Keyframe(come.pop(0), 0, numbered(1)[0]) for _ in come[:]]
    )
    source = with_frames(Camera(None), "/dev/null", None, None)
    assert sum(len(batch.keyframes) for batch in source) == 60


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://admin:secret@host:554/live",
        "rtsp://admin:se/c@r#et@host:554/live",
        "rtsp://host:554/user=admin&password=secret",
        "rtsp://host:554/live?password=se@cret",
        "rtsp:/admin:secret@host:554",
    ],
)
def test_no_part_of_a_password_is_shown(address):
    assert shown(address) in ("rtsp://host:554", "rtsp://…", "host:554")


def test_a_file_that_is_no_device_is_refused():
    with pytest.raises(EvreelError, match="No frames come from /dev/null"):
        next(iter(with_frames(StillCamera(None), "/dev/null", None, None)))


@needs_mediamtx
def test_events_go_on_while_an_rtsp_camera_is_away_and_comes_back_at_another_size(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    narrow, wide = (write_stream(tmp_path / f"{w}.mp4", numbered(100, w), 10, 10) for w in (64, 96))
    with rtsp_server(tmp_path) as address:
        source, played = with_frames(StillCamera(None), address, None, SECOND // 2, insist=False), []

        def play_until(condition):
            wait_until(condition, lambda: played.append(next(batches)))

        def keyframes(width):
            return [each for batch in played for each in batch.keyframes if each.image.shape[1] == width]

        with closing(iter(source)) as batches:
            with publishing(narrow, address, start_s := time.time()):
                play_until(lambda: len(keyframes(64)) >= 3)
            assert source.frame_camera.size == Sensor(64, 48)
            play_until(lambda: source.warnings)
            said = source.warnings[0]
            with publishing(wide, address):
                play_until(lambda: keyframes(96))
                assert source.frame_camera.size == Sensor(96, 48) and not source.warnings

    assert said.startswith("No frames come from rtsp://127.0.0.1:")
    assert PASSWORD not in f"{said} {caplog.text} {source.frame_camera}"
    assert all(a.period.end_us == b.period.start_us for a, b in pairwise(played))
    late_s = [each.t_us / SECOND - start_s - number_of(each) / 10 for each in keyframes(64)]
    assert -0.15 < np.median(late_s) < 0.5
    assert any(each.coded for each in keyframes(64))


@needs_mediamtx
def test_the_live_view_shows_a_second_cameras_frames_between_its_keyframes(tmp_path):
    stream, edge = write_stream(tmp_path / "a.mp4", numbered(100), 20, 10), Caller(b"route", b"hello", None)
    (live := Live()).greet(edge, Hello("gate", 0, previews=True))
    feed, previewer, numbers, keyframes = live.watch("gate"), Previewer(now_us), set(), []

    def look():
        keyframes.extend(next(batches).keyframes)
        if preview := previewer.make(feed.keyframe and feed.keyframe.t_us, is_thrifty=False):
            live.take(edge, parse_request(seal(preview)))
        if (glimpse := feed.newest) and glimpse.keyframe:
            picture, events = (
                PIL.Image.open(BytesIO(feed.jpeg(glimpse, it))) for it in ("picture", "events")
            )
            assert (picture.size, events.size) == ((64, 48), (32, 24))
            numbers.add(round(np.mean(picture)))

    with rtsp_server(tmp_path) as address, publishing(stream, address):
        source = with_frames(StillCamera(None), address, None, 8 * SECOND, insist=False)
        source.previewer, previewer.sensor = previewer, StillCamera.sensor
        with closing(iter(source)) as batches:
            wait_until(lambda: len(numbers) > len(keyframes) + 5, look)
