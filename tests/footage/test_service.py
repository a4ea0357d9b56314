"""The same requests, by --data, by --url, by HTTP and in Python, get the same frames and the same causes."""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from click.testing import CliRunner

import evreel
from evreel.cli import main
from evreel.core.errors import EvreelError, as_flag, as_parameter
from evreel.core.time import SECOND
from evreel.footage.remote import EXPORTED_HEADER
from evreel.formats.aedat4 import Aedat4Reader
from evreel.formats.video import read_video, video_info
from support.daemons import Server
from support.footage import FRAME_TIMES, START_US, seconds
from support.pictures import number_of, numbered_file
from support.web import ask

ROUTES = {
    "a.mp4": "clip.mp4",
    "a/": "frames.zip",
    "a.png": "still.png",
    "a.aedat4": "originals.aedat4",
}


@pytest.fixture(scope="module")
def server(numbered_archive, tmp_path_factory):
    """`door` has the bridge engine, `yard` has fusion, and `zero` is timed from zero."""
    folder = tmp_path_factory.mktemp("service")
    data = shutil.copytree(numbered_archive, folder / "data")
    engines = "--engine", "bridge", "--for-camera", "yard:engine=fusion"
    with Server(data, *engines, "--workers", "0") as server:
        file = numbered_file(folder / "zero.aedat4", 0, range(90))
        server.capture(file, "zero", "--keyframe-every", "1us", "--bin", "1us")
        yield server


def during(start, end, camera="door"):
    return {"camera": camera, "from": START_US + round(start * SECOND), "to": START_US + round(end * SECOND)}


def contents(path):
    """The engine that a file names, and its times and pictures."""
    if path.suffix == ".mp4":
        return video_info(path).tags["engine"], [(t_us, image.tobytes()) for t_us, image in read_video(path)]
    if path.suffix == ".aedat4":
        return "", [
            (keyframe.t_us, keyframe.image.tobytes())
            for batch in Aedat4Reader(path)
            for keyframe in batch.keyframes
        ]
    pictures = [PIL.Image.open(each) for each in (sorted(path.glob("*.png")) if path.is_dir() else [path])]
    return pictures[0].info["engine"], [(int(each.info["time_us"]), each.tobytes()) for each in pictures]


def run(*args, env=None):
    return CliRunner().invoke(main, list(map(str, args)), env=env, catch_exceptions=False)


def flags(request):
    return [f"--{key}" if value is True else f"--{key}={value}" for key, value in request.items()]


def keywords(request):
    return {{"from": "start", "to": "end"}.get(key, key): value for key, value in request.items()}


def warnings(caplog):
    said = [record.message for record in caplog.records if record.levelno == logging.WARNING]
    caplog.clear()
    return "".join(said)


@pytest.mark.parametrize(
    ("out", "asked", "engine", "count", "missing"),
    [
        ("a.mp4", during(1, 1.2), "bridge", 6, ""),
        ("a.mp4", during(1, 2) | {"fps": 4}, "bridge", 4, ""),
        ("a.mp4", during(1, 1.5, "yard") | {"fps": 4}, "fusion", 2, ""),
        ("a.mp4", during(1, 1.1) | {"fps": 90, "slow": 3, "clock": True}, "bridge", 9, ""),
        ("a.mp4", during(0, 10) | {"slow": 0.01}, "bridge", 3, ""),
        ("a.mp4", during(13.9, 68.9), "bridge", 3, "54.9 s of this range is missing (nothing received)."),
        ("a/", during(-5, 0.1), "bridge", 3, "5 s of this range is missing (nothing received)."),
        ("a/", during(1, 1.1) | {"exposure": "1ms"}, "bridge", 3, ""),
        ("a/", during(1, 1.1) | {"engine": "fusion"}, "fusion", 3, ""),
        ("a/", {"camera": "zero", "from": 1_000_000, "to": 1_100_000, "fps": 30}, "bridge", 3, ""),
        ("a.png", {"camera": "door", "at": START_US + 13 * SECOND - 999}, "bridge", 1, ""),
        ("a.png", {"camera": "zero", "at": 33_333}, "bridge", 1, ""),
        ("a.aedat4", during(1, 1.1), "", 3, ""),
    ],
)
def test_a_request_has_one_answer(server, tmp_path, caplog, out, asked, engine, count, missing):
    answers = []
    for option, place in ("--data", server.data), ("--url", server.url):
        result = run("export", option, place, *flags(asked), "-o", path := f"{tmp_path}/cli{option}/{out}")
        assert result.exit_code == 0, result.stderr
        answers.append((*contents(Path(path)), warnings(caplog)))
        evreel.open(place).export(out=(path := f"{tmp_path}/python{option}/{out}"), **keywords(asked))
        answers.append((*contents(Path(path)), warnings(caplog)))
    reply = ask(server, f"/api/{ROUTES[out]}", **asked)
    (path := tmp_path / ("a.zip" if out == "a/" else out)).write_bytes(reply.body)
    if out == "a/":
        shutil.unpack_archive(path, path := tmp_path / "a")
    answers.append((*contents(path), json.loads(reply.headers[EXPORTED_HEADER])["missing"]))
    assert all(answer == answers[0] for answer in answers)
    assert (answers[0][0].partition(" ")[0], len(answers[0][1]), answers[0][2]) == (engine, count, missing)


@pytest.mark.parametrize(
    ("out", "asked", "cause"),
    [
        ("a.mp4", {}, "several cameras"),
        ("a.mp4", {"camera": "{fps}"}, "no camera called '{fps}'"),
        ("a.mp4", during(100, 200), "The nearest footage"),
        ("a.mp4", during(100, 101, "yard"), "still in the queue"),
        ("a.mp4", during(1.001, 1.002), "shorter than one frame"),
        ("a.mp4", during(1.2, 1.8) | {"slow": 0.001}, "At this speed"),
        ("a.mp4", during(2, 1), "reversed"),
        ("a.mp4", during(1, 2) | {"last": "1s"}, "two starts"),
        ("a.mp4", {"camera": "door", "from": "10min"}, "is a duration"),
        ("a.mp4", {"camera": "door", "at": START_US}, "One instant makes a still"),
        ("a.mp4", during(1, 2) | {"fps": "fast"}, "not a frame rate"),
        ("a.mp4", during(1, 2) | {"engine": "best"}, "no engine called 'best'"),
        ("a/", during(1, 2) | {"slow": 2}, "Only an .mp4 has a speed"),
        ("a.aedat4", during(1, 2) | {"fps": 4}, "The originals come as they were stored"),
        ("a.png", during(1, 2), "holds one picture"),
        ("a.png", during(1, 2) | {"at": START_US}, "one instant"),
        ("a.png", {"camera": "door", "at": START_US, "fps": 4}, "no frame rate"),
        ("a.png", {"camera": "door", "at": 1589163152.5}, "nothing received"),
    ],
)
def test_a_bad_request_has_one_cause_and_a_cure_in_each_interfaces_terms(server, tmp_path, out, asked, cause):
    errors, out_path = [], f"{tmp_path}/{out}"
    for option, place in ("--data", server.data), ("--url", server.url):
        with pytest.raises(EvreelError) as raised:
            evreel.open(place).export(out=out_path, **keywords(asked))
        errors.append((raised.value.cause, raised.value.cure))
        assert (
            raised.value.worded(as_flag) in run("export", option, place, *flags(asked), "-o", out_path).stderr
        )
    said = ask(server, f"/api/{ROUTES[out]}", **asked).json
    assert errors == [(said["cause"], said["cure"])] * 2 and cause in said["cause"]
    assert said["detail"] == raised.value.worded(as_parameter)
    assert "--" not in said["detail"] + str(raised.value)
    assert not list(tmp_path.iterdir())


def test_python_reads_a_server_as_it_reads_its_folder(server):
    def read(footage):
        period = seconds(11.9, 13.1)
        pictures = [
            *footage.frames("door", period),
            *footage.keyframes("door", period),
            footage.still("door", FRAME_TIMES[7] + 1),
        ]
        events = evreel.Events.join(list(footage.events("door", period)))
        listings = footage.cameras(), footage.spans(), footage.gaps("yard"), footage.active("door")
        return listings, [(each.t_us, each.image.tobytes()) for each in pictures], events.t.tolist()

    here = read(evreel.open(server.data))
    assert here == read(evreel.open(server.url)) and len(here[1]) == 13


@pytest.mark.parametrize("place", ["data", "url"])
def test_a_time_that_evreel_gave_means_the_same_when_handed_back(server, place):
    footage = evreel.open(getattr(server, place))
    for frame in footage.frames("zero", 0, 3000, fps=1000):
        assert footage.still("zero", np.int64(frame.t_us)).t_us == frame.t_us
    assert frame.t_us == 2000
    assert [number_of(footage.still("zero", at).image) for at in (2.0, "2", "2000000")] == [60] * 3


def test_settings_that_are_meant_for_the_server_leave_an_export_as_it_is_stored(server, tmp_path):
    (config := tmp_path / "evreel.toml").write_text("fps = 4\nengine = 'fusion'\nexposure = '5ms'")
    env = {"EVREEL_DEVICE": "cpu", "EVREEL_FPS": "4", "EVREEL_CONFIG": str(config)}

    def export(*place, env):
        assert not run("export", *place, *flags(during(1, 2)), "-o", tmp_path / "a.mp4", env=env).exit_code
        return contents(tmp_path / "a.mp4")

    stored = export("--data", server.data, env=None)
    assert export("--data", server.data, env=env) == export("--url", server.url, env=env) == stored
    config.write_text("[export]\nfps = 4")
    assert len(export("--data", server.data, env=env)[1]) == 4


def test_an_option_that_would_be_ignored_is_refused(server):
    assert "given twice" in run("serve", "--data", server.data, "--engine=bridge", "--engine=fusion").stderr
    assert "given twice" in ask(server, "/api/clip.mp4?engine=bridge&engine=fusion").json["cause"]
    assert "no parameter called 'fps'" in ask(server, "/api/footage?fps=4").json["cause"]


def test_an_address_that_is_nearly_the_servers_is_named(server):
    with pytest.raises(evreel.EvreelError, match="port for cameras"):
        evreel.open(server.endpoint.replace("tcp://", "http://")).cameras()
    with pytest.raises(evreel.EvreelError, match=f"{server.url}/api has no /api/cameras"):
        evreel.open(f"{server.url}/api").cameras()
