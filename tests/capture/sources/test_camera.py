"""The camera source on dv-processing's real driver, over the mock libusb."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import closing
from itertools import pairwise, takewhile

import numpy as np
import pytest

from evreel.capture.sources import read_ahead
from evreel.capture.sources.camera import open_camera
from evreel.capture.sources.keyframe_trigger import Auto
from evreel.capture.sources.opening import open_source
from evreel.capture.sources.source import STALLED
from evreel.core.capture_settings import CameraSettings
from evreel.core.errors import EvreelError
from evreel.core.time import MILLISECOND, SECOND, now_us
from support.daemons import wait_until
from support.edge import Router, all_events, all_keyframes, assert_contiguous
from support.usb_camera import COLOUR_DAVIS, DVXPLORER, GREY_DAVIS


def record(duration_us=300 * MILLISECOND, **options):
    batches = list(open_source("camera", duration_us=duration_us, **options))
    assert_contiguous(batches)
    return batches


def playing(**options):
    return closing(open_source("camera", endless=True, **options).play(threading.Event()))


def next_keyframe(batches, after_us=0):
    return next(frame for batch in batches for frame in batch.keyframes if frame.t_us > after_us)


def wait_out(duration_us):
    end_us = now_us() + duration_us
    wait_until(lambda: now_us() > end_us)


def assert_well_exposed(keyframe):
    assert 70 < keyframe.image.mean() < 160 and (keyframe.image >= 250).mean() < 0.1


def assert_has_all_the_noise(batches, camera):
    expected = sum(batch.period.duration_us for batch in batches) / MILLISECOND * camera.noise_per_ms
    assert len(all_events(batches)) == pytest.approx(expected, abs=2 * camera.noise_per_ms)


def test_a_davis_takes_only_the_frames_that_are_needed_with_its_imu_off(usb):
    camera = usb.plug_in(GREY_DAVIS)
    with playing(keyframe_every_us=400 * MILLISECOND) as batches:
        next_keyframe(batches)
        frames_before, keyframes = camera.frames_taken, [next_keyframe(batches) for _ in range(3)]
        assert not camera.imu_runs and not camera.frames_run and camera.frames_taken - frames_before <= 4
    assert np.median(np.diff([frame.t_us for frame in keyframes])) == pytest.approx(400_000, rel=0.25)
    assert keyframes[0].image.shape == (260, 346)


def test_dense_keyframes_are_timed_by_the_sensor_and_a_colour_davis_gives_rgb(usb):
    usb.plug_in(COLOUR_DAVIS, light_us=300)
    keyframes = all_keyframes(record(1200 * MILLISECOND, keyframe_every_us=100 * MILLISECOND))
    assert np.median(np.diff([frame.t_us for frame in keyframes])) == pytest.approx(100_000, abs=1000)
    for keyframe in keyframes:
        assert_well_exposed(keyframe)
        red, green, blue = keyframe.image[130, 173]
        assert red > green > blue


@pytest.mark.parametrize(("light_us", "later_us"), [(100, 2500), (30_000, 1200)])
@pytest.mark.parametrize(("senses_light", "every_us"), [(False, SECOND), (True, 60 * SECOND)])
def test_keyframes_are_well_exposed_from_the_first_and_soon_after_a_25_fold_change(
    usb, light_us, later_us, senses_light, every_us
):
    camera = usb.plug_in(GREY_DAVIS, light_us=light_us, senses_light=senses_light)
    with playing(keyframe_every_us=every_us) as batches:
        assert_well_exposed(keyframe := next_keyframe(batches))
        camera.light_us, changed_us = later_us, now_us()
        while keyframe.exposure_us != pytest.approx(later_us, rel=0.5):
            assert_well_exposed(keyframe := next_keyframe(batches))
    assert keyframe.t_us - changed_us < 2 * SECOND


def test_motion_calls_for_a_keyframe_and_for_a_shorter_exposure(usb):
    camera = usb.plug_in(GREY_DAVIS, light_us=20_000)
    with playing(keyframe_every_us=Auto()) as batches:
        still = next_keyframe(batches)
        camera.moving = True
        moving = next_keyframe(batches, now_us() + 200 * MILLISECOND)
    assert moving.t_us - still.t_us < 6 * SECOND and moving.exposure_us < 0.85 * still.exposure_us


@pytest.mark.parametrize("every_us", [200 * MILLISECOND, 60 * SECOND])
def test_a_keyframe_can_be_asked_for_and_stops_no_later_one(usb, every_us):
    camera = usb.plug_in(GREY_DAVIS)
    source = open_source("camera", keyframe_every_us=every_us, duration_us=30 * SECOND)
    with closing(source.play(threading.Event())) as batches:
        next_keyframe(batches)
        source.ask_for_keyframe()
        next_keyframe(batches, now_us())
        assert camera.frames_run == (every_us < SECOND)


def test_a_davis_takes_extra_frames_for_video_while_there_is_light_enough(usb):
    camera, source = usb.plug_in(GREY_DAVIS), open_source("camera", duration_us=60 * SECOND)
    source.ask_for_video(True)
    with closing(source.play(threading.Event())) as batches:
        frames = (frame for batch in batches for frame in batch.keyframes)
        first = next(frames)
        extras = list(takewhile(lambda frame: frame.is_extra, frames))
        assert not first.is_extra and 0.9 * SECOND < extras[-1].t_us - first.t_us < SECOND
        assert np.median(np.diff([frame.t_us for frame in extras])) == pytest.approx(40_000, abs=1000)
        camera.light_us = 70_000
        assert_well_exposed(
            next(frame for frame in frames if frame.exposure_us > 50_000 and not frame.is_extra)
        )
        assert not camera.frames_run
        camera.light_us = 4000
        wait_until(lambda: camera.frames_run, lambda: next(batches))
        source.adjust(CameraSettings(50_000), SECOND)
        assert not camera.frames_run


def test_a_davis_takes_exposure_biases_and_filters(usb):
    camera = usb.plug_in(GREY_DAVIS, light_us=300)
    settings = CameraSettings(15_000, biases=(("on", 6, 200),), noise_filter_us=2000, refractory_us=100)
    assert {keyframe.exposure_us for keyframe in all_keyframes(record(settings=settings))} == {15_000}
    assert camera.filter_steps == (8, 1)
    assert 200 in [bias >> 4 & 255 for bias in camera.biases]


def test_a_playing_camera_can_be_adjusted_and_put_back(usb):
    camera = usb.plug_in(GREY_DAVIS)
    source, usual_biases = open_source("camera", duration_us=30 * SECOND), camera.biases
    with closing(source.play(threading.Event())) as batches:
        next_keyframe(batches)
        source.adjust(CameraSettings(500, biases=(("Off", 3, 3),), refractory_us=1000), 100 * MILLISECOND)
        assert next_keyframe(batches, now_us()).exposure_us == 500
        assert camera.frames_run and camera.filter_steps == (0, 4) and camera.biases != usual_biases
        source.adjust(CameraSettings(), 60 * SECOND)
        assert_well_exposed(next_keyframe(batches, now_us()))
        assert not camera.frames_run and camera.filter_steps == (0, 0) and camera.biases == usual_biases


def test_a_dvxplorer_takes_a_threshold_and_gives_every_event(usb):
    camera = usb.plug_in(DVXPLORER)
    batches = record(settings=CameraSettings(contrast_threshold=4))
    assert_has_all_the_noise(batches, camera)
    assert not all_keyframes(batches) and all_events(batches).x.max() > 600


def test_a_storm_is_polled_often_for_as_long_as_it_lasts(usb, monkeypatch):
    usb.plug_in(DVXPLORER)
    with closing(open_camera.OpenCamera(None)) as camera:
        camera.configure(CameraSettings(), SECOND)
        for events_per_us, pause_s in (0, 0.01), (1000, 0.05):
            monkeypatch.setattr(open_camera, "_STORM_EVENTS_PER_US", events_per_us)
            wait_until(lambda pause_s=pause_s: camera.poll() == pause_s)


def test_a_still_scene_is_footage_until_the_camera_has_been_silent_for_long(usb, monkeypatch):
    monkeypatch.setattr(open_camera, "SILENCE_US", 500 * MILLISECOND)
    usb.plug_in(DVXPLORER, noise_per_ms=0)
    batches = []
    with pytest.raises(EvreelError, match="silent"):
        batches += open_source("camera", endless=True)
    assert sum(batch.period.duration_us for batch in batches) > 300 * MILLISECOND


def test_stopping_gives_up_what_was_held_back(usb):
    camera, stop, batches = usb.plug_in(GREY_DAVIS), threading.Event(), []
    for batch in open_source("camera", endless=True).play(stop):
        batches.append(batch)
        stop.set()
    assert batches[-1].period.end_us - batches[0].period.end_us > 400 * MILLISECOND
    assert_has_all_the_noise(batches, camera)


def test_the_camera_is_chosen_by_serial_and_never_by_chance(usb):
    usb.plug_in(DVXPLORER)
    usb.plug_in(GREY_DAVIS, port=1)
    assert open_source("camera:00000002").model == "DAVIS346_00000002"
    for src, problem in ("camera", "Several .* 00000001, 00000002"), ("camera:C3", "No camera has .* C3"):
        with pytest.raises(EvreelError, match=problem):
            open_source(src)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (GREY_DAVIS | {"plugged_in": False}, {}, r"No camera was found\. Check its cable"),
        (GREY_DAVIS | {"forbidden": True}, {}, r"This user may not open the camera\. Install .* udev rule"),
        (GREY_DAVIS | {"claimed": True}, {}, r"Another program is using the camera\. Close"),
        (
            GREY_DAVIS | {"firmware": 3},
            {},
            r"The camera has firmware version 3, .* needs 6\. Update the camera",
        ),
        (GREY_DAVIS | {"firmware": 7}, {}, r"The camera has firmware version 7, .* Upgrade dv-processing"),
        (GREY_DAVIS | {"logic": 17}, {}, r"The camera has logic version 17, .* Update the camera"),
        (
            DVXPLORER,
            {"exposure_us": 10},
            r"DVXplorer_00000001 has no setting for --exposure, .* Leave it out",
        ),
        (GREY_DAVIS, {"biases": (("gain", 1, 1),)}, r"This camera has no bias 'gain'\. Choose from .*Diff"),
    ],
)
def test_a_failure_is_told_plainly_with_its_cure(usb, model, settings, message):
    usb.plug_in(model)
    for src in "camera", "camera:00000001":
        with pytest.raises(EvreelError, match=f"^{message}") as failure:
            open_source(src, settings=CameraSettings(**settings))
        assert len(str(failure.value)) < 300 and "::" not in str(failure.value)


@pytest.mark.parametrize(
    "option", ["--refractory=20s", "--noise-filter=1025ms", "--exposure=5s", "--contrast-threshold=18"]
)
def test_a_value_beyond_the_cameras_range_is_refused_with_the_range(evreel, option):
    refusal = evreel("capture", "--camera=porch", option, check=False)
    assert refusal.returncode == 2 and ". Give " in refusal.stderr


def test_a_pause_longer_than_the_drivers_own_queue_loses_nothing(usb):
    camera = usb.plug_in(GREY_DAVIS)
    with playing() as batches:
        played = [next(batches)]
        wait_out(2800 * MILLISECOND)
        resumed_us = now_us()
        while played[-1].period.end_us < resumed_us:
            played.append(next(batches))
    assert_contiguous(played)
    assert_has_all_the_noise(played, camera)


@pytest.mark.parametrize("has_room", [True, False])
def test_a_slow_consumer_loses_nothing_or_is_told_where_it_ends(usb, monkeypatch, caplog, has_room):
    monkeypatch.setattr(open_camera, "PACKET_US", 4 * MILLISECOND)  # so the driver keeps 1 s
    if not has_room:
        monkeypatch.setattr(read_ahead, "MAX_WAITING_BYTES", 0)
    camera, batches = usb.plug_in(GREY_DAVIS), []
    for batch in open_source("camera", duration_us=2 * SECOND):
        wait_out(0 if len(batches) != 1 else 1300 * MILLISECOND)
        batches.append(batch)
    assert_contiguous(batches)
    assert_has_all_the_noise(batches, camera)
    is_whole = batches[-1].period.end_us - batches[0].period.start_us == 2 * SECOND
    assert is_whole == has_room == ("could not be read in time" not in caplog.text)


def test_a_frozen_capture_reports_the_gap_and_goes_on_in_the_same_run(usb, tmp_path):
    camera = usb.plug_in(GREY_DAVIS)
    with Router() as router:
        command = [sys.executable, "-m", "evreel", "capture", "--camera=porch", f"--server={router.address}"]
        with subprocess.Popen([*command, f"--spool={tmp_path}"], env=os.environ | usb.environment) as capture:
            try:
                wait_until(lambda: router.chunks)
                capture.send_signal(signal.SIGSTOP)
                wait_out(2 * SECOND)
                capture.send_signal(signal.SIGCONT)
                resumed_us = now_us()
                wait_until(lambda: any(c.keyframes for c in router.chunks if c.period.end_us > resumed_us))
            finally:
                capture.terminate()
    (loss,) = (loss for chunk in router.chunks for loss in chunk.losses)
    assert loss.reason == STALLED and loss.period.duration_us >= 1.9 * SECOND
    ends = [(one.period.end_us, following.period.start_us) for one, following in pairwise(router.chunks)]
    assert [gap for gap in ends if gap[0] != gap[1]] == [(loss.period.start_us, loss.period.end_us)]
    assert len({chunk.run.id for chunk in router.chunks}) == 1
    recorded_ms = sum(chunk.period.duration_us for chunk in router.chunks) / MILLISECOND
    events = sum(chunk.event_count for chunk in router.chunks)
    assert events == pytest.approx(recorded_ms * camera.noise_per_ms, rel=0.02)
