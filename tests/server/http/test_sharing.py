import shutil
from base64 import b64encode

import pytest

from evreel.core.time import now_us
from evreel.server.share import Share
from support.daemons import Server
from support.footage import CARD, seconds, shown
from support.web import TOKEN, ask

OWNER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def server(tmp_path_factory, numbered_archive):
    data = shutil.copytree(numbered_archive, tmp_path_factory.mktemp("sharing") / "data")
    with Server(data, "--workers=0", "--token", TOKEN) as server:
        yield server


@pytest.fixture(scope="module")
def where(server):
    span = ask(server, "/api/footage", OWNER).json[0]
    return {"camera": span["camera"], "start": span["start"], "end": span["start_us"] + 500_000}


def share(server, **parameters):
    return ask(server, "/api/share", OWNER, "POST", **parameters)


def test_the_token_may_come_as_a_password(server):
    for password, status in (TOKEN, 200), ("wrong", 401):
        login = b64encode(f"anyone:{password}".encode()).decode()
        assert ask(server, "/api/cameras", {"Authorization": f"Basic {login}"}).status == status


def test_a_link_must_be_to_one_range_for_a_limited_time(server, where):
    assert ask(server, "/api/share", method="POST", **where).status == 401
    assert "one range" in share(server, camera=where["camera"]).json["detail"]
    assert "90 days" in share(server, **where, expires="91d").json["detail"]


def test_a_link_that_is_altered_expired_or_of_another_token_opens_nothing(server, where):
    _, key, _ = share(server, **where).json["path"].split("/")
    genuine = Share.open(key, TOKEN)
    later = Share(genuine.expires_us + 1, genuine.camera, genuine.period)
    for path in (
        f"{later.path(TOKEN).partition('.')[0]}.{key.partition('.')[2]}/clip.mp4",
        later.path("another token"),
        Share(now_us(), genuine.camera, genuine.period).path(TOKEN),
        f"shared/{key}/picture.jpg",
        f"shared/{key}/originals.aedat4",
    ):
        assert ask(server, f"/{path}").status == 404
    assert ask(server, "/api/cameras", {"Authorization": f"Bearer {key}"}).status == 401


def test_an_export_after_an_erasure_lacks_it_though_the_same_process_makes_it(server, evreel, tmp_path):
    def frames():
        period = seconds(0, 2)
        reply = ask(server, "/api/clip.mp4", OWNER, camera="yard", start=period.start_us, end=period.end_us)
        (video := tmp_path / "a.mp4").write_bytes(reply.body)
        return [number for number in shown(video) if number != CARD]

    assert frames() == list(range(60))
    erased = "--from", str(seconds(0, 1).end_us), "--to", str(seconds(0, 1.5).end_us)
    evreel("erase", "--data", server.data, "--camera", "yard", *erased, "--yes")
    assert (left := set(frames())) and not left & set(range(30, 45))


def test_a_link_plays_its_clip_alone_until_that_is_erased(server, where, evreel):
    path = "/" + share(server, **where).json["path"]
    assert ask(server, path, last="9d").body == ask(server, path).body
    assert ask(server, path).body == ask(server, "/api/clip.mp4", OWNER, **where).body
    evreel("erase", "--data", server.data, "--camera", where["camera"], "--yes")
    for headers in {}, {"Range": "bytes=1-"}:
        assert ask(server, path, headers).json["detail"] == "This footage is not available."
