import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from evreel.capture.simulator.builtin import builtin_scene
from evreel.capture.simulator.camera import Flicker, FrameModel
from evreel.capture.simulator.pixels import PixelModel
from evreel.core.colour import as_rgb, luma, quantise
from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.core.recording import Keyframe
from evreel.core.segment import Segment, segments
from evreel.core.time import SECOND, TimeRange
from evreel.formats.aedat4 import Aedat4Reader
from evreel.reconstruct.engine import EngineOptions, Request, Stream
from evreel.reconstruct.filters import grown, shrunk
from evreel.reconstruct.fusion import runtime
from evreel.reconstruct.fusion.planes import KeyedPlanes
from evreel.reconstruct.fusion.runtime import SHIPPED_WEIGHTS
from evreel.reconstruct.fusion.tiles import regions
from evreel.reconstruct.registry import load_engine
from evreel.reconstruct.schedule import at_rate
from support.scenes import START_US, psnr, render_withheld, sliding_disc, withhold


@pytest.fixture(scope="module")
def fusion():
    return load_engine(EngineOptions())


def play(engine, camera, fps=30, within=None):
    requests = at_rate(segments(camera), fps, within)
    return np.stack(
        [frame.image for frame in engine.render(Stream(camera.sensor, camera.has_frames), requests)]
    )


def in_grey(camera):
    """Grey things are left to the network."""
    return replace(camera, scene=lambda t_us: luma(camera.scene(t_us)))


def test_is_the_default_and_its_weights_are_small():
    assert EngineOptions().name == "fusion"
    assert 1e6 < sum(path.stat().st_size for path in SHIPPED_WEIGHTS.iterdir()) < 12e6


def test_carries_colour_with_what_moves(fusion):
    bridge = load_engine(EngineOptions("bridge"))
    assert psnr(*render_withheld(fusion, sliding_disc())) > psnr(*render_withheld(bridge, sliding_disc())) + 3


def test_what_does_not_move_stays_exactly_still(fusion):
    frames, truths = render_withheld(fusion, sliding_disc(Sensor(160, 120), pixels=PixelModel(shot_hz=1)))
    assert np.array_equal(frames[:, :24], truths[:, :24])


def test_lamp_flicker_does_not_show(fusion):
    camera = sliding_disc(speed=0, flicker=Flicker(0.25), longest_step_us=1000)
    frames, truths = render_withheld(fusion, camera)
    assert len(withhold(camera)[0].events) > 20 * camera.sensor.pixels
    assert psnr(frames, truths) > 35


def test_without_keyframes_silence_is_plain_grey(fusion):
    silent = PixelModel(leak_hz=0, shot_hz=0, hot_share=0)
    frames = play(
        fusion, sliding_disc(Sensor(240, 180), speed=0, seconds=0.1, pixels=silent, has_frames=False)
    )
    assert 100 < frames.mean() < 140 and frames.std() < 1.5


def test_without_keyframes_real_sparks_are_bright(fusion, recordings):
    frame = play(fusion, Aedat4Reader(recordings / "sparklers.aedat4"))[-1]
    assert (frame > 220).mean() > max(0.002, 10 * (frame < 30).mean())


def test_nothing_jumps_at_a_keyframe(fusion):
    camera = replace(sliding_disc(speed=30, seconds=2), frame_interval_us=SECOND)
    steps = np.abs(np.diff(np.float32(play(fusion, camera, fps=60)), axis=0)).mean((1, 2, 3))
    assert steps[58:62].max() < 1.5 * np.median(steps)


@pytest.mark.parametrize("has_frames", [True, False])
def test_a_clip_rendered_alone_matches_the_same_frames_of_the_whole(fusion, has_frames):
    camera = replace(sliding_disc(speed=15, seconds=4), frame_interval_us=SECOND, has_frames=has_frames)
    warm_up_and_clip = list(segments(camera))[1:]
    clip = TimeRange(START_US + 3 * SECOND, START_US + 4 * SECOND)
    alone = fusion.render(Stream(camera.sensor, has_frames), at_rate(warm_up_and_clip, 10, clip))
    assert psnr([frame.image for frame in alone], play(fusion, camera, 10, clip)) > 38


@pytest.mark.parametrize("count", [1, 400])
def test_a_frame_does_not_depend_much_on_how_many_are_wanted(fusion, count):
    camera = sliding_disc()
    segment, truths = withhold(camera)
    times = truths[9].t_us + 1000 * (np.arange(count) - count // 2)
    frames = list(fusion.render(Stream(camera.sensor, True), [Request(segment, times)]))
    usual, _ = render_withheld(fusion, camera)
    truth = as_rgb(truths[9].image)
    assert psnr(frames[count // 2].image, truth) > psnr(usual[9], truth) - 1.5


def test_bridges_keyframes_eight_seconds_apart(fusion):
    camera = sliding_disc(speed=7, seconds=8, longest_step_us=25_000)
    frames, truths = render_withheld(fusion, camera)
    assert psnr(frames, truths) > psnr(truths[0], truths) + 10


@pytest.mark.parametrize("sensor", [Sensor(1280, 720), Sensor(640, 33), Sensor(35, 300)], ids=str)
def test_takes_large_and_narrow_sensors(fusion, sensor):
    camera = sliding_disc(sensor, speed=100, seconds=0.1, longest_step_us=25_000)
    assert psnr(*render_withheld(fusion, camera)) > 30


def test_a_large_picture_shows_no_seams(fusion, monkeypatch):
    camera = in_grey(sliding_disc(Sensor(200, 150), speed=100, seconds=0.3))
    whole, _ = render_withheld(fusion, camera)
    monkeypatch.setattr(runtime, "_PIECE_SIDE", 40)
    assert 50 < psnr(render_withheld(fusion, camera)[0], whole) < 100


def test_doubts_what_it_gets_wrong_and_not_what_stays_still(fusion):
    camera = in_grey(sliding_disc(Sensor(160, 120)))
    segment, truths = withhold(camera)
    request, stream = Request(segment, np.array([truths[9].t_us])), Stream(camera.sensor, True)
    (frame,) = fusion.render(stream, [request])
    error = np.abs(np.float32(frame.image) - as_rgb(truths[9].image)).mean(-1)
    assert frame.doubt[:24].max() == 0
    assert frame.doubt[error > 8].mean() > 2 * frame.doubt[(error <= 2) & (frame.doubt > 0)].mean()
    assert stream.checks[-1].period.start_us == frame.t_us


def test_weights_that_were_trained_with_the_first_release_still_render():
    engine = load_engine(EngineOptions(weights=str(Path(__file__).with_name("weights-0.1")), device="cpu"))
    segment, truths = withhold(camera := sliding_disc())
    (frame,) = engine.render(Stream(camera.sensor, True), [Request(segment, np.array([truths[9].t_us]))])
    assert psnr(frame.image, truths[9].image) > 28 and frame.doubt is None
    assert play(engine, replace(camera, has_frames=False), fps=5)[-1].std() > 5


def test_in_the_demo_each_thing_is_in_its_place_and_colour_and_nowhere_else(fusion):
    """The ball is as bright as the sky, and the last second has no keyframe at its end."""
    camera = builtin_scene(0, SECOND, 3 * SECOND)
    frames = list(fusion.render(Stream(camera.sensor, True), at_rate(segments(camera), 10)))
    assert len(frames) == 31
    for frame in frames:
        truth = camera.scene(frame.t_us)
        near = np.zeros(camera.sensor.shape, np.uint8)
        for colour in (250, 130, 30), (215, 50, 45), (245, 200, 50):
            thing = np.abs(truth - colour).max(-1) < 30
            assert np.abs(frame.image[thing].mean(0) - colour).max() < 50, (frame.t_us, colour)
            near |= grown(thing.view(np.uint8), 5)
        wrong = np.abs(frame.image - truth).max(-1) > 40
        assert not shrunk(wrong & ~near, 2).any(), frame.t_us


def test_sharpens_blurred_keyframes(fusion):
    camera = sliding_disc(speed=150, seconds=0.4)
    segment, truths = withhold(replace(camera, frames=FrameModel(exposure_us=100_000)))
    request = Request(segment, np.array([truths[5].t_us]))
    (blurred,), (sharp,) = (fusion.render(Stream(camera.sensor, True, us), [request]) for us in (None, 0))
    truth = as_rgb(quantise(camera.scene(truths[5].t_us - START_US)))
    assert psnr(sharp.image, truth) > psnr(blurred.image, truth) + 2


def test_without_keyframes_the_first_frame_is_not_blank(fusion):
    frames = play(fusion, sliding_disc(has_frames=False), fps=10)
    assert frames[0].std() > 0.6 * frames[-1].std() > 3


@pytest.mark.parametrize("keeps_clipping", [False, True])
def test_shows_what_moves_where_the_keyframes_are_plain_white(fusion, keeps_clipping):
    dark_disc = sliding_disc(frames=FrameModel(gain=50))
    camera = replace(dark_disc, scene=lambda t_us: 900 - 5 * luma(dark_disc.scene(t_us)).clip(max=150))
    segment, truths = withhold(camera)
    stream = Stream(camera.sensor, True, keeps_clipping=keeps_clipping)
    (frame,) = fusion.render(stream, [Request(segment, np.array([truths[9].t_us]))])
    assert truths[9].image.min() == 255
    assert ((frame.image < 235).mean() > 0.01) != keeps_clipping


def test_slow_motion_draws_only_as_often_as_things_move(fusion, monkeypatch):
    drawn, at = [], KeyedPlanes.at
    monkeypatch.setattr(KeyedPlanes, "at", lambda self, t_us: drawn.append(t_us) or at(self, t_us))
    segment, truths = withhold(camera := in_grey(sliding_disc()))
    request = Request(segment, truths[9].t_us + 1000 * np.arange(100))
    frames = np.float32([frame.image for frame in fusion.render(Stream(camera.sensor, True), [request])])
    steps = np.abs(np.diff(frames, axis=0)).mean((1, 2, 3))
    assert 6 <= len(set(drawn)) < 34
    assert steps.max() < np.abs(frames[-1] - frames[0]).mean() / 8


def test_frames_of_plain_video_are_faded_into_one_another_and_teach_nothing(fusion):
    first, last = (
        Keyframe(t_us, 0, np.full((32, 32, 3), level, np.uint8)) for t_us, level in ((0, 50), (40_000, 150))
    )
    request = Request(Segment(TimeRange(0, 40_000), Events.empty(), first, last), np.array([0, 10_000]))
    frames = list(fusion.render(stream := Stream(Sensor(32, 32), True), [request]))
    assert [np.unique(frame.image).tolist() for frame in frames] == [[50], [75]]
    assert not stream.checks and "calibration" not in stream.profile


def test_the_result_does_not_depend_on_the_threads():
    one, four = (load_engine(EngineOptions(threads=threads)) for threads in (1, 4))
    assert np.array_equal(play(one, sliding_disc()), play(four, sliding_disc()))


def test_distant_patches_get_regions_of_their_own():
    tiles = np.zeros((30, 40), bool)
    tiles[1:3, 2:5] = tiles[27:, 38:] = True
    assert [region.area for region in regions(tiles, 237, 315)] == [
        np.s_[8:24, 16:40],
        np.s_[216:237, 304:315],
    ]
    assert regions(np.zeros((3, 3), bool), 24, 24) == []


def test_names_weights_that_are_missing_damaged_or_swapped(tmp_path):
    options = EngineOptions(weights=str(tmp_path), device="cpu")
    with pytest.raises(EvreelError, match=r"keyed\.onnx does not exist"):
        load_engine(options)
    (tmp_path / "keyed.int8.onnx").write_text("hello")
    with pytest.raises(EvreelError, match="damaged"):
        load_engine(options)
    shutil.copy(SHIPPED_WEIGHTS / "blind.onnx", tmp_path / "keyed.int8.onnx")
    with pytest.raises(EvreelError, match="not one of fusion's networks"):
        load_engine(options)


def test_never_gives_the_cpu_in_place_of_cuda():
    try:
        assert load_engine(EngineOptions(device="cuda")).device == "cuda"
    except EvreelError as error:
        assert "{device:cpu}" in error.cure


def test_onnx_runtime_keeps_no_telemetry(tmp_path):
    code = "import evreel.reconstruct.fusion.engine as e; e.FusionEngine(e.EngineOptions())"
    subprocess.run([sys.executable, "-c", code], env={"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.iterdir()) == []
