import json
from base64 import b64encode
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from evreel.core.errors import EvreelError
from evreel.core.time import SECOND, now_us
from evreel.server.alerts import outbox
from evreel.server.alerts.alert import Alert
from evreel.server.alerts.mqtt import Mqtt
from evreel.server.alerts.outbox import Outbox
from evreel.server.alerts.troubles import Troubles
from evreel.server.alerts.webhook import Webhook
from evreel.store.model import Failure
from evreel.store.status import CameraStatus
from evreel.transport.protocol import Ack
from support.chunks import START_US
from support.daemons import TIMEOUT_S, Server, wait_until
from support.receivers import Hook, broker, vacant_port
from support.scripted import chunks, crossing
from support.web import ODD_NAME, TOKEN, ask


def visit(camera, start_us=None):
    moving = crossing()
    return chunks([(0, moving)], 3, start_us or now_us() // SECOND * SECOND, camera)


@pytest.fixture(scope="module")
def hook():
    with Hook() as hook:
        yield hook


@pytest.fixture(scope="module")
def port():
    return vacant_port()


@pytest.fixture(scope="module")
def server(tmp_path_factory, hook, port):
    options = (
        f"--webhook=http://me:p%40ss-secret@{hook.host}/hook/path-secret?key=query-secret",
        f"--mqtt=mqtt://me:mqtt-secret@127.0.0.1:{port}/home/cams",
        "--public-url=https://cams.example/",
    )
    with Server(
        tmp_path_factory.mktemp("alerts") / "data", "--workers=0", "--token", TOKEN, *options
    ) as server:
        yield server
    assert "secret" not in server.output
    assert "Traceback" not in server.output


def test_a_webhook_hears_of_the_start_and_the_end_with_a_picture(server, hook):
    server.send(*visit("gate"))
    start, end = wait_until(lambda: len(hook.about("gate")) == 2 and hook.about("gate"))
    assert [(each["kind"], each["late"]) for each in (start, end)] == [
        ("episode_start", False),
        ("episode_end", False),
    ]
    assert start["episode"]["id"] == end["episode"]["id"]
    assert start["link"].startswith("https://cams.example/#camera=gate&t=")
    assert ask(server, urlsplit(start["picture"]).path).headers["Content-Type"] == "image/jpeg"
    login = "Basic " + b64encode(b"me:p@ss-secret").decode()
    assert hook.requests[0] == ("/hook/path-secret?key=query-secret", login)


def test_a_backlog_is_told_once_as_late_and_a_stuck_receiver_delays_nothing(server, hook):
    hook.awake.clear()
    assert set(server.send(*visit("old", START_US))) == {Ack()}
    assert set(server.send(*visit("older", START_US))) == {Ack()}
    hook.awake.set()
    wait_until(lambda: hook.about("older"))
    assert [(alert["kind"], alert["late"]) for alert in hook.about("old")] == [("episode_late", True)]


def test_the_event_stream_tells_of_one_camera(server):
    with closing(HTTPConnection(server.url.removeprefix("http://"), timeout=TIMEOUT_S)) as connection:
        connection.request("GET", "/api/alerts?camera=yard", headers={"Authorization": f"Bearer {TOKEN}"})
        (stream := connection.getresponse()).readline()
        server.send(*visit("shed"), *visit("yard"))
        alerts = (json.loads(line[5:]) for line in stream if line.startswith(b"data:"))
        first = next(alert for alert in alerts if alert["camera"])
    assert (first["kind"], first["camera"]) == ("episode_start", "yard")
    assert ask(server, "/api/alerts").status == 401


def test_a_broker_that_starts_late_gets_discovery_motion_and_a_picture(server, port, tmp_path):
    with broker(tmp_path, port) as heard:
        wait_until(lambda: ("home/cams/status", b"online") in heard)
        server.send(*visit("stale", START_US), *visit(ODD_NAME))

        def config(name):
            configs = (json.loads(body) for topic, body in list(heard) if topic.endswith(f"/{name}/config"))
            return next((each for each in configs if each["device"]["name"] == ODD_NAME), None)

        def said(topic):
            return [body for each, body in list(heard) if each == topic]

        picture = wait_until(lambda: config("picture"))["topic"]
        wait_until(lambda: len(said(picture)) == 2)
        assert said(picture)[0].startswith(b"\xff\xd8")
        assert said(config("motion")["state_topic"])[-2:] == [b"ON", b"OFF"]
        assert b"ON" not in said("home/cams/stale/motion")
        assert json.loads(said("home/cams/alerts")[-1])["kind"] == "episode_end"


def test_a_camera_that_is_renamed_leaves_no_motion_on_at_the_broker(server, port, tmp_path, evreel):
    with broker(tmp_path, port) as heard:
        wait_until(lambda: ("home/cams/status", b"online") in heard)
        server.send(*visit("before")[:2])
        wait_until(lambda: ("home/cams/before/motion", b"ON") in heard)
        evreel("rename", "before", "after", "--data", server.data)
        wait_until(lambda: ("homeassistant/camera/home_cams_before/picture/config", b"") in heard)
        assert [body for topic, body in heard if topic == "home/cams/before/motion"][-2:] == [b"OFF", b""]

        wait_until(lambda: ("home/cams/after/motion", b"OFF") in heard)
        with closing(Mqtt(f"mqtt://127.0.0.1:{port}/home/cams", server.archive)) as restarted:
            wait_until(lambda: restarted.follow([]) or ("home/cams/after/motion", b"") in heard)


def test_delivery_is_retried_in_order_but_not_after_a_refusal_or_for_ever(monkeypatch):
    with Hook([503, 204, 404]) as hook, closing(Outbox(Webhook(f"http://{hook.host}"))) as box:
        for message in "retried", "refused", "taken":
            box.put(Alert("disk_filling", message))
        with monkeypatch.context() as patch:
            patch.setattr(outbox, "GIVE_UP_S", 0)
            box.put(Alert("disk_filling", "too old"))
        box.put(Alert("disk_filling", "last"))
        wait_until(lambda: len(hook.alerts) == 3)
    assert [alert["message"] for alert in hook.alerts] == ["retried", "taken", "last"]


@pytest.mark.parametrize(
    "url", ["secret", "ftp://secret", "http://me:secret/@host", "http://me:1#secret@host"]
)
def test_a_bad_address_is_refused_without_being_repeated(url):
    with pytest.raises(EvreelError, match="--webhook needs") as caught:
        Webhook(url)
    assert "secret" not in str(caught.value)


def test_each_trouble_is_told_once(server):
    troubles, well = Troubles(), server.archive.status()

    def news(health, **more):
        cameras = [CameraStatus(name=name, health=how, warnings=[]) for name, how in health.items()]
        status = replace(well, **{"cameras": cameras, "warnings": []} | more)
        return [(alert.kind, alert.camera) for alert in troubles.news(status)]

    assert news({"gate": "recording", "file": "connected"}) == []
    assert news({"gate": "offline", "file": "offline"}) == [("camera_silent", "gate")]
    assert news({"gate": "offline"}) == []
    assert news({"gate": "recording"}) == [("camera_back", "gate")]
    bad = {
        "failures": [Failure("gate", 0, 1, "no"), Failure("gate", 1, 2, "no")],
        "warnings": ["full"],
    }
    assert news({}, **bad) == [("render_failing", "gate"), ("disk_filling", None)]
    assert news({}, **bad) == []
