import numpy as np
import pytest

import evreel as api
from evreel.formats.video import read_video
from support.chunks import START_US, at
from support.daemons import Server, wait_until
from support.scripted import SMALL, chunks, crossing, wall


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("review") / "data", "--engine=bridge", "--fps=10") as server:
        server.send(*chunks([(2, crossing()), (22, crossing())], 26, START_US))
        wait_until(lambda: len(api.open(server.data).episodes()) == 2)
        server.wait_until_rendered()
        yield server


def test_episodes_play_in_full_and_the_rest_flies_by_under_the_clock(server, evreel, tmp_path):
    evreel("export", "--data", server.data, "--active", "-o", tmp_path / "local.mp4")
    images = [image[..., 1].astype(int) for _, image in read_video(tmp_path / "local.mp4")]
    assert 2 * 40 < len(images) <= 2 * 40 + 10
    moving = [np.abs(image - wall(SMALL))[36:60].max() > 25 for image in images]
    assert any(moving[10:30]) and any(moving[-30:-10]) and not any(moving[:5] + moving[38:42])
    assert all(np.abs(image - wall(SMALL))[85:].max() > 60 for image in images)
    assert np.abs(images[0] - images[-1])[85:].max() > 40

    remote = api.open(server.url).export(out=tmp_path / "remote.mp4", active=True)
    assert remote.frames == len(images)


def test_reels_that_are_encoded_side_by_side_are_joined_in_order(server, tmp_path, monkeypatch):
    def review(reel_frames):
        monkeypatch.setattr("evreel.footage.export.review._REEL_FRAMES", reel_frames)
        api.open(server.data).export(out=(path := tmp_path / "a.mp4"), active=True)
        return np.array([image for _, image in read_video(path)], int)

    assert np.abs(review(7) - review(1000)).mean(axis=(1, 2, 3)).max() < 3
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]


def test_a_review_that_cannot_be_made_says_why(server, tmp_path):
    footage = api.open(server.data)
    with pytest.raises(api.EvreelError, match="no episodes"):
        footage.export(None, at(8), at(16), out=tmp_path / "quiet.mp4", active=True)
    for more in {"out": tmp_path / "a.mp4", "slow": 2}, {"out": f"{tmp_path}/frames/"}:
        with pytest.raises(api.EvreelError, match="Leave out"):
            footage.export(active=True, **more)
