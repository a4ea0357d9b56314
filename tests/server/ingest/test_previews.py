import io
from contextlib import closing
from http.client import HTTPConnection, parse_headers

import numpy as np
import PIL.Image
import pytest

from evreel.capture.previewer import Previewer
from evreel.core.colour import luma
from evreel.core.events import Sensor
from evreel.core.time import SECOND, now_us
from evreel.reconstruct.forward import Forward
from evreel.server.ingest.listener import Caller
from evreel.server.ingest.live import Live
from evreel.transport.envelope import MalformedError
from evreel.transport.greeting import Hello
from evreel.transport.preview import Preview, Watched, pack_counts
from evreel.transport.preview_window import PreviewWindow
from evreel.transport.protocol import Ack
from evreel.transport.uplink import UplinkMeter, parse_limit
from support.daemons import TIMEOUT_S, Server, wait_until
from support.scenes import psnr, sliding_disc
from support.usb_camera import GREY_DAVIS
from support.web import ask

EDGE = Caller(b"route", b"hello", None)


def opened(jpeg):
    return np.asarray(PIL.Image.open(io.BytesIO(jpeg)))


def test_the_picture_follows_the_events_whichever_previews_are_lost():
    camera, previewer, live = sliding_disc(), Previewer(now_us), Live()
    previewer.sensor, truths = camera.sensor, []
    live.greet(EDGE, Hello("gate", 0, previews=True))
    feed = live.watch("gate")
    for batch in camera:
        previewer.add(batch.events, () if truths else batch.keyframes)
        truths += batch.keyframes
        if batch.keyframes and len(truths) <= 10:
            preview = wait_until(
                lambda: previewer.make(feed.keyframe and feed.keyframe.t_us, is_thrifty=False)
            )
            assert bool(preview.keyframe) == (len(truths) == 1)
            if len(truths) in (1, 10):
                live.take(EDGE, preview)
                drawn = opened(feed.jpeg(feed.newest, "picture"))
    first, truth = luma(truths[0].image), luma(truths[9].image)
    assert psnr(luma(drawn), truth) > psnr(first, truth) + 6


def test_a_keyframe_that_the_last_events_do_not_lead_to_leaves_changes_as_strong_as_they_were():
    forward, counts = Forward(), np.zeros((48, 64), np.int8)
    counts[8:40, 8:40] = 5
    wall = np.random.default_rng(0).normal(60, 2, (4, *counts.shape)).astype(np.uint8)
    assert np.ptp([forward.draw(keyframe, counts)[12:36, 12:36].mean() for keyframe in wall]) < 2


def test_only_a_watched_edge_that_can_preview_is_asked_to():
    live, old = Live(), Caller(b"old", b"hello", None)
    live.greet(EDGE, Hello("gate", 0, previews=True))
    live.greet(old, Hello("yard", 0))
    assert not list(live.reminders())
    assert live.take(EDGE, Preview(1, Sensor(2, 2), b"")) == Ack()
    assert live.watch("gate") and not live.watch("yard")
    assert list(live.reminders()) == [(EDGE, Watched())]


@pytest.mark.parametrize("counts", [b"junk", pack_counts(np.zeros(10**7, np.int8))], ids=["junk", "too many"])
def test_bad_counts_are_refused(counts):
    with pytest.raises(MalformedError):
        Preview(1, Sensor(2, 2), counts).unpack_counts()


def test_previews_wait_for_answers_and_for_the_uplink(tmp_path):
    window = PreviewWindow(meter := UplinkMeter(tmp_path, lambda: SECOND, parse_limit("100kB/s")))
    assert not window.is_open
    window.note_watched(Watched())
    for _ in range(3):
        assert window.is_open
        window.note_sent(None)
    assert not window.is_open
    window.note_answered()
    assert window.is_open and not window.admits(200_000)
    meter.charge(10_000)
    assert not window.is_open


def test_a_camera_streams_what_it_has_not_yet_stored(tmp_path, usb):
    usb.plug_in(GREY_DAVIS)
    with Server(tmp_path / "data", "--workers=0") as server, pytest.MonkeyPatch.context() as patch:
        for name, value in usb.environment.items():
            patch.setenv(name, value)
        with server.start_capture("camera", "gate"):
            server.wait_for(lambda: ask(server, "/api/live.jpg", camera="gate").status == 200, TIMEOUT_S)
            server.wait_for(lambda: server.archive.newest_us("gate"), TIMEOUT_S)
            assert opened(ask(server, "/api/live.jpg", view="events").body).shape == (260, 346, 3)
            with closing(HTTPConnection(server.url.removeprefix("http://"), timeout=TIMEOUT_S)) as connection:
                connection.request("GET", "/api/live.mjpeg?camera=gate")
                stream, times = connection.getresponse(), []
                while len(times) < 5 or times[-1] <= server.archive.newest_us("gate"):
                    assert stream.readline() == b"--frame\r\n"
                    headers = parse_headers(stream)
                    assert opened(stream.read(int(headers["Content-Length"]) + 2)).shape == (260, 346)
                    times.append(int(headers["Evreel-Time-Us"]))
            assert times == sorted(set(times))
        assert "sends no live picture" in ask(server, "/api/live.jpg").json["detail"]
