"""Settings from the server, with the real daemons and the real driver."""

import json

import numpy as np
import pytest

from evreel.core.errors import EvreelError
from evreel.core.time import MILLISECOND, SECOND, TimeRange, now_us
from evreel.server.changes.configuring import configure
from evreel.store.originals import PackedRecording
from support.daemons import Server, wait_until
from support.edge import all_keyframes, vacant_address
from support.usb_camera import GREY_DAVIS


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("settings") / "data", "--workers", 0) as server:
        yield server


def settings(server, name):
    found = (setting for it in server.archive.status().cameras if it.name == name for setting in it.settings)
    return {setting.name: (setting.value, setting.state) for setting in found}


def change(server, camera, **values):
    configure(server.data, camera, {name.replace("_", "-"): value for name, value in values.items()})
    wait_until(lambda: all(state != "waiting" for _, state in settings(server, camera).values()))
    return settings(server, camera)


def from_now():
    return TimeRange(now_us(), now_us() + 3600 * SECOND)


def next_keyframes(server, camera, count):
    def stored():
        return [frame for each in server.archive.recordings(camera, period) for frame in all_keyframes(each)]

    period = from_now()
    wait_until(lambda: len(stored()) >= count)
    return stored()


def test_a_camera_takes_refuses_keeps_and_gives_back_settings(server, usb, tmp_path, monkeypatch, evreel):
    def capture(spool, *options):
        camera = usb.plug_in(GREY_DAVIS)
        options = "--refractory=1ms", f"--spool={tmp_path / spool}", *options
        with monkeypatch.context() as patch:
            for name, value in usb.environment.items():
                patch.setenv(name, value)
            return camera, server.start_capture("camera", "porch", *options)

    camera, edge = capture("first")
    with edge:
        assert wait_until(lambda: settings(server, "porch"))["refractory"] == ("1 ms", "own")
        usual_biases = camera.biases
        change(server, "porch", exposure="2ms", refractory="2ms", noise_filter="1ms", bias="On=6,200")
        biases = camera.biases
        assert camera.filter_steps == (4, 8) and biases != usual_biases
        assert next_keyframes(server, "porch", 1)[0].exposure_us == 2000

        wrong = "bias=Off=3,3", "bias=Gain=1,1", "contrast_threshold=3"
        refusal = evreel("configure", "--data", server.data, "--camera", "porch", *wrong, check=False)
        assert refusal.returncode == 1 and "no bias 'Gain'" in refusal.stdout
        assert settings(server, "porch")["bias"] == ("On=6,200", "refused") and camera.biases == biases
        assert "no setting for --contrast-threshold" in evreel("status", "--data", server.data).stdout
        assert len(server.archive.runs("porch")) == 1

    camera, edge = capture("first", f"--server={vacant_address()}")
    with edge:
        wait_until(lambda: camera.filter_steps == (4, 8) and camera.biases == biases)

    camera, edge = capture("emptied")
    with edge:
        wait_until(lambda: camera.filter_steps == (4, 8))
        assert change(server, "porch", refractory=None, noise_filter=None)["refractory"] == ("1 ms", "own")
        assert camera.filter_steps == (0, 4)


def test_a_change_waits_for_the_device_and_alters_what_it_sends(server, tmp_path, evreel):
    def is_thrifty(period):
        recordings = map(PackedRecording.of, server.archive.recordings("street", period))
        return [bool(recording.thrifty_parts(period)) for recording in recordings]

    server.capture("sim", "street", "--duration=100ms")
    asked = "--data", server.data, "--camera", "street", "keyframe-every=200ms", "--json"
    (waiting,) = (it for it in json.loads(evreel("configure", *asked).stdout) if it["state"] != "own")
    assert (waiting["value"], waiting["asked"], waiting["state"]) == ("1 s", "200ms", "waiting")

    with server.start_capture("sim", "street", "--profile=thrift"):
        assert change(server, "street", profile="default")["keyframe-every"] == ("200ms", "applied")
        period, times = from_now(), [keyframe.t_us for keyframe in next_keyframes(server, "street", 3)]
        assert np.diff(times) == pytest.approx(200 * MILLISECOND, rel=0.02) and is_thrifty(period) == [False]
        assert change(server, "street", profile=None)["profile"] == ("thrift", "own")
        period = from_now()
        wait_until(lambda: any(is_thrifty(period)))

    for camera, values, problem in [
        ("stret", {}, "no camera called 'stret'"),
        ("street", {"gain": "3"}, "no setting 'gain'"),
        ("street", {"refractory": "20s"}, "at most 1.02s"),
        ("street", {"bias": "On=1,1 " * 100}, "cannot be sent"),
    ]:
        with pytest.raises(EvreelError, match=problem):
            configure(server.data, camera, values)
