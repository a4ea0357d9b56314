import json
from dataclasses import replace
from fractions import Fraction

import numpy as np
import PIL.Image
import pytest

from evreel.capture.simulator.pair import Mount
from evreel.capture.sources.frames.opening import aligned, for_calibration, with_frames
from evreel.capture.sources.opening import open_source
from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, BatchRecording, Keyframe, size_of
from evreel.core.rig import AGREEMENTS, FrameCamera, Rig, pixel_grid
from evreel.core.time import SECOND, TimeRange
from evreel.formats.aedat4 import write_aedat4
from evreel.formats.rig import read_rig, write_rig
from evreel.formats.video import read_video, video_info, write_video
from evreel.reconstruct.engine import EngineOptions, Stream
from evreel.reconstruct.registry import load_engine
from evreel.reconstruct.rendering import render
from evreel.reconstruct.rig.alignment import as_one_camera, retimed
from evreel.reconstruct.rig.backdrop import OnBackdrop
from evreel.reconstruct.rig.calibration import UndeterminedError, calibrate
from evreel.reconstruct.rig.exposure import Exposure
from evreel.reconstruct.rig.view import View
from support.doubting import Doubting
from support.pairs import ASKEW, error_px, make_pair


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return make_pair(tmp_path_factory.mktemp("pair"))


@pytest.fixture(scope="module")
def engine():
    return load_engine(EngineOptions("bridge"))


def psnr(a, b):
    return 10 * np.log10(255**2 / np.mean((np.asarray(a, float) - b) ** 2))


def between_keyframes(engine, pair, rig_file):
    """The PSNR of two seconds' frames, on the part that the true rig shows, and the engine's stream."""
    rig, truth = read_rig(rig_file), list(read_video(pair.frames))[1:20:2]
    source = aligned(open_source(str(pair.events)), pair.frames, rig_file, SECOND, calibrate)
    times = np.array([source.period.start_us + t_us + rig.delay_us for t_us, _ in truth])
    stream, view = Stream(source.sensor, True), View(rig, rig.frame_size)
    made = [frame.image for frame in render(engine, source, times, stream=stream)]
    return psnr(made, [view.cut(image) for _, image in truth]), stream


def test_a_rig_maps_points_there_and_back():
    rig = replace(ASKEW.rig(Sensor(346, 260), Sensor(1280, 720)), frame_lens=(-0.2, 0.04))
    points = pixel_grid(rig.sensor, 13)
    assert np.abs(rig.to_events(rig.to_frame(points)) - points).max() < 0.01


def test_the_command_calibrates_and_its_video_is_as_good_as_the_true_rigs(evreel, engine, pair, tmp_path):
    said = evreel("calibrate", pair.events, "--frames-from", pair.frames, "-o", tmp_path / "rig.json").stdout
    found = read_rig(tmp_path / "rig.json")
    assert error_px(found, pair.rig) < 0.5
    assert abs(found.delay_us - pair.rig.delay_us) < 3_000
    assert "turned by 5.0°" in said and f"about {found.error_px} event pixels" in said
    assert PIL.Image.open(tmp_path / "rig.overlay.png").mode == "RGB"
    true_db, _ = between_keyframes(engine, pair, pair.rig_file)
    assert between_keyframes(engine, pair, tmp_path / "rig.json")[0] > true_db - 1 > 22


def test_frames_that_are_mirrored_on_their_side_and_late_are_calibrated(pair, tmp_path):
    turned = [np.rot90(image)[:, ::-1] for _, image in read_video(pair.frames)][8:]
    write_video(tmp_path / "turned.mp4", turned, 10)
    found, _ = calibrate(for_calibration(open_source(str(pair.events)), str(tmp_path / "turned.mp4")))
    points = pixel_grid(pair.rig.sensor, 8)
    expected = (191, 255) - pair.rig.to_frame(points)[..., ::-1]
    assert np.linalg.norm(found.to_frame(points) - expected, axis=-1).mean() < 1
    assert abs(found.delay_us - 860_000) < 3_000


def test_things_at_two_distances_bend_the_rig_little(tmp_path):
    pair = make_pair(tmp_path, replace(ASKEW, parallax=2.5, readout_us=25_000))
    found, _ = calibrate(for_calibration(open_source(str(pair.events)), str(pair.frames)))
    assert error_px(found, pair.rig) < 0.95 and abs(found.delay_us - pair.rig.delay_us) < 5_000


def test_cars_along_one_line_are_declined(recordings):
    with pytest.raises(UndeterminedError, match="Walk across the whole view"):
        calibrate(open_source(str(recordings / "road.aedat4")))


def test_a_still_scene_is_declined():
    frames = tuple(Keyframe(t_us, 0, np.full((48, 64), 90, np.uint8)) for t_us in range(0, SECOND, 100_000))
    with pytest.raises(UndeterminedError, match="no motion in common"):
        calibrate(
            BatchRecording(
                Sensor(64, 48), lambda: iter([Batch(TimeRange(0, SECOND), Events.empty(), frames)])
            )
        )


def test_video_has_the_frames_view_and_is_the_keyframe_at_its_time(engine, pair):
    source = aligned(open_source(str(pair.events)), pair.frames, pair.rig_file, SECOND, calibrate)
    (frame,) = render(engine, source, np.array([source.period.start_us + SECOND + pair.rig.delay_us]))
    keyframe = View(pair.rig, pair.rig.frame_size).cut(dict(read_video(pair.frames))[SECOND])
    assert frame.image.shape[1] > 1.6 * source.sensor.width
    assert np.abs(frame.image.astype(int) - keyframe).mean() < 0.5


def test_doubt_is_in_the_frames_view_too(pair):
    rig = replace(ASKEW, mirror=True).rig(pair.rig.sensor, pair.rig.frame_size)
    source = with_frames(open_source(str(pair.events), duration_us=SECOND), str(pair.frames), rig, SECOND)
    (frame,) = render(Doubting(None), source, np.array([source.period.start_us + SECOND // 2]))
    assert frame.doubt.shape == frame.image.shape[:2]
    assert (frame.doubt[:, :80] == 2).all() and (frame.doubt[:, -80:] == 40).all()


def test_views_that_are_alike_are_not_cut_and_large_ones_are_shrunk():
    for size, expected in (Sensor(1280, 960), Sensor(1280, 960)), (Sensor(2560, 1920), Sensor(1440, 1080)):
        assert View(Rig.centred(Sensor(64, 48), size), size).size == expected


def test_the_agreement_shows_a_knocked_rig(engine, pair, tmp_path):
    write_rig(
        tmp_path / "knocked.json",
        replace(ASKEW, rotation=-20, tilt=0.2).rig(pair.rig.sensor, pair.rig.frame_size),
    )
    good, bad = (
        between_keyframes(engine, pair, path)[1].profile[AGREEMENTS]
        for path in (pair.rig_file, tmp_path / "knocked.json")
    )
    assert min(value for _, value in good) > 0.7 and max(value for _, value in bad) < 0.5


@pytest.mark.parametrize("delay_us", [-250_000, 250_000])
def test_a_corrected_delay_moves_the_keyframes_and_nothing_else(pair, delay_us):
    source = open_source("sim", duration_us=2 * SECOND + 1, keyframe_every_us=SECOND)
    camera = FrameCamera(source.sensor, rig=replace(pair.rig, delay_us=delay_us + 7), delayed_us=7)
    source = list(source)
    batches = list(retimed(BatchRecording(pair.rig.sensor, lambda: source), camera))
    start_us = source[0].period.start_us
    times = [keyframe.t_us - start_us for batch in batches for keyframe in batch.keyframes]
    assert times == ([750_000, 1_750_000] if delay_us < 0 else [250_000, 1_250_000])
    assert sum(len(batch.events) for batch in batches) == sum(len(batch.events) for batch in source)


def test_one_picture_shows_what_moves_and_says_that_it_is_old(evreel, pair, tmp_path):
    frames = [image for _, image in read_video(pair.frames)]
    backdrop = np.median(frames, axis=0).astype(np.uint8)
    PIL.Image.fromarray(backdrop).save(tmp_path / "empty.png")
    options = (
        "--frames-from",
        tmp_path / "empty.png",
        "--rig",
        pair.rig_file,
        "--engine",
        "bridge",
        "--fps",
        2,
    )
    evreel("reconstruct", pair.events, *options, "-o", tmp_path / "out.mp4")
    assert "old picture" in video_info(tmp_path / "out.mp4").tags["comment"]
    view, (_, made) = View(pair.rig, pair.rig.frame_size), list(read_video(tmp_path / "out.mp4"))[7]
    truth = view.cut(frames[39]) * 0.6 + view.cut(frames[40]) * 0.4
    changes = [(picture.mean(axis=2) - view.cut(backdrop).mean(axis=2)).ravel() for picture in (made, truth)]
    assert np.corrcoef(changes)[0, 1] > 0.4


def test_a_backdrop_does_not_drift_in_minutes_of_one_sided_events():
    rng, sensor = np.random.default_rng(0), Sensor(32, 24)
    picture = rng.integers(40, 200, (24, 32, 3), np.uint8)

    def batches():
        for second in range(303):
            count, period = 5000 * (second < 300), TimeRange(second * SECOND, (second + 1) * SECOND)
            columns = (rng.integers(limit, size=count) for limit in (32, 24, 5))
            yield Batch(
                period, Events.of(np.sort(rng.integers(period.start_us, period.end_us, count)), *columns)
            )

    *_, last = OnBackdrop(BatchRecording(sensor, batches), picture)
    assert np.array_equal(last.keyframes[-1].image, picture)


def test_wrong_rigs_and_frames_are_explained(pair, tmp_path):
    events = open_source(str(pair.events))
    write_rig(other := tmp_path / "other.json", Rig.centred(Sensor(346, 260), Sensor(256, 192)))
    (flat := tmp_path / "flat.json").write_text(
        json.dumps(json.loads(other.read_text()) | {"homography": [0] * 9})
    )
    for frames, rig, message in [
        (pair.frames, other, "The rig is for events of 346 × 260"),
        (pair.frames, flat, "must have an inverse"),
        (pair.frames, pair.frames, "is not a rig"),
        (None, other, "does nothing alone"),
        (other, None, "not a video"),
        ("rtsp://admin:secret@127.0.0.1/live", None, r"^rtsp://127.0.0.1 is live"),
        ("rstp://admin:secret@127.0.0.1/live", None, r"^rstp://127.0.0.1 is not a file"),
    ]:
        with pytest.raises(EvreelError, match=message):
            aligned(events, frames, rig, None, calibrate)


def test_simulate_writes_a_pair_with_every_fault(evreel, tmp_path):
    faults = "--mirror --rotation 3 --parallax 2 --readout-ms 20 --delay-ms -40 --auto-exposure 0.1"
    sizes = "--size 64x48 --frames-size 128x72 --duration 0.2s --exposure 10ms --white-balance 0.1"
    evreel(
        "simulate",
        "sim",
        "-o",
        tmp_path / "a.aedat4",
        "--frames-to",
        tmp_path / "a.mp4",
        *f"{faults} {sizes}".split(),
    )
    expected = Mount(rotation=3, mirror=True, readout_us=20_000, delay_us=-40_000)
    assert read_rig(tmp_path / "a.rig.json") == expected.rig(Sensor(64, 48), Sensor(128, 72))
    assert (video_info(tmp_path / "a.mp4").size, video_info(tmp_path / "a.mp4").fps) == (
        Sensor(128, 72),
        Fraction(30),
    )
    assert not open_source(str(tmp_path / "a.aedat4")).has_frames


def test_a_pair_saved_as_one_file_is_rendered_trained_on_and_evaluated(evreel, pair, tmp_path):
    source = aligned(
        open_source(str(pair.events), duration_us=SECOND), pair.frames, pair.rig_file, None, calibrate
    )
    write_aedat4(saved := tmp_path / "saved.aedat4", source)
    opened = open_source(str(saved))
    assert opened.frame_camera == source.frame_camera
    one = as_one_camera(opened)
    assert [size_of(frame.image) for batch in one for frame in batch.keyframes] == [one.sensor] * 10
    assert 0.9 * 128 * 96 < one.sensor.pixels <= 128 * 96
    said = evreel("evaluate", saved, "--engine", "bridge", "--gap", 4, "--lpips", "off", "--json").stdout
    assert '"psnr' in said


def test_a_change_of_exposure_and_colour_is_taken_out_and_put_back(pair):
    first = next(read_video(pair.frames))[1] // 2 + 30
    last = (first * (1.3, 1.1, 0.9)).round().astype(np.uint8)
    exposure = Exposure.between(first, last, Events.empty())
    evened = exposure.evened(first, 0)
    assert np.abs(evened.astype(int) - exposure.evened(last, 1)).max() <= 2
    assert np.abs(exposure.restored(evened, 1).astype(int) - last).max() <= 2
