"""What `bridge` and `fusion` both promise."""

import json
from dataclasses import replace

import numpy as np
import pytest

from evreel.capture.simulator.camera import FrameModel
from evreel.capture.simulator.pixels import PixelModel
from evreel.core.colour import luma
from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.core.segment import Segment, segments
from evreel.core.time import SECOND, TimeRange
from evreel.reconstruct.engine import EngineOptions, Request, Stream
from evreel.reconstruct.registry import load_engine
from evreel.reconstruct.schedule import at_rate, at_times
from support.scenes import START_US, psnr, render_withheld, sliding_disc, withhold


@pytest.fixture(scope="module", params=["bridge", "fusion"])
def engine(request):
    return load_engine(EngineOptions(request.param))


def brightness(images):
    return np.stack([luma(image) for image in images])


@pytest.mark.parametrize("missing", [{}, {"last": None}, {"first": None}], ids=["both", "first", "last"])
def test_follows_motion_far_better_than_a_held_frame(engine, missing):
    frames, truths = map(brightness, render_withheld(engine, sliding_disc(), **missing))
    assert psnr(frames, truths) > psnr(truths[0], truths) + 6


def test_without_keyframes_shows_the_moving_thing_in_grey(engine):
    frames, truths = render_withheld(engine, sliding_disc(), first=None, last=None)
    disc = truths[-1, ..., 1] < 30
    assert np.ptp(frames, axis=-1).max() == 0
    assert frames[-1][disc].mean() < frames[-1][~disc].mean() - 20


def test_a_still_scene_stays_still_despite_noise_and_hot_pixels(engine):
    camera = sliding_disc(speed=0, pixels=PixelModel(shot_hz=0.5, hot_share=0.002))
    frames, truths = render_withheld(engine, camera)
    assert psnr(frames, truths) > 42


def test_a_segment_without_events_holds_the_picture(engine):
    frames, truths = render_withheld(engine, sliding_disc(speed=0), context=Events.empty(), last=None)
    assert np.array_equal(frames, truths)


def test_lands_on_both_keyframes(engine):
    camera = sliding_disc()
    segment, _ = withhold(camera)
    times = np.array([segment.period.start_us, segment.period.end_us - 1])
    first, last = engine.render(Stream(camera.sensor, True), [Request(segment, times)])
    assert psnr(first.image, segment.first.image) > 45
    assert psnr(last.image, segment.last.image) > 45


def test_learns_the_thresholds_and_checks_itself(engine):
    model = PixelModel(threshold_on=0.12, threshold_off=0.15, dark_level=20, refractory_us=0)
    good, starved = Stream(Sensor(96, 64), True), Stream(Sensor(96, 64), True)
    render_withheld(engine, sliding_disc(pixels=model), good)
    render_withheld(engine, sliding_disc(), starved, context=Events.empty())
    calibration = json.loads(json.dumps(good.profile))["calibration"]
    # A scene of two tones cannot tell the dark level from the steps, only what they come to at mid-grey.
    levels = [calibration[step] * (100 + calibration["dark"]) for step in ("on", "off")]
    assert levels == pytest.approx([0.12 * 120, 0.15 * 120], rel=0.15)
    assert good.checks[0].psnr_db > starved.checks[0].psnr_db + 10


def test_a_thing_that_swings_back_leaves_no_ghost_where_the_keyframes_have_it(engine):
    camera = sliding_disc(speed=90, pixels=PixelModel(threshold_on=0.3, threshold_off=0.3))
    swinging = replace(camera, scene=lambda t_us: camera.scene(min(t_us, SECOND - t_us)))
    frames, truths = map(brightness, render_withheld(engine, swinging))
    home = np.s_[26:38, 14:26]
    ghost, contrast = (truths[9][home].mean() - picture[home].mean() for picture in (frames[9], truths[0]))
    assert abs(ghost) < 0.2 * contrast


def test_a_shorter_exposure_removes_the_keyframes_blur(engine):
    blurred = sliding_disc(speed=120, seconds=0.5, frames=FrameModel(exposure_us=90_000))
    _, sharp = render_withheld(engine, replace(blurred, frames=FrameModel()))
    default, _ = render_withheld(engine, blurred)
    short, _ = render_withheld(engine, blurred, Stream(blurred.sensor, True, exposure_us=0))
    assert psnr(brightness(short), brightness(sharp)) > psnr(brightness(default), brightness(sharp)) + 1


def test_slow_motion_is_as_sharp_as_its_frame_rate(engine):
    camera = sliding_disc(speed=120, seconds=0.3, frames=FrameModel(exposure_us=90_000))
    segment, truths = withhold(camera)
    times = np.array([truths[2].t_us])
    (usual,), (slow,), (short,) = (
        engine.render(Stream(camera.sensor, True, exposure_us), [Request(segment, times, fps)])
        for exposure_us, fps in ((None, 10), (None, 1_000), (1_000, 10))
    )
    assert np.array_equal(slow.image, short.image) and not np.array_equal(slow.image, usual.image)


def test_a_change_of_exposure_between_keyframes_is_spread_out(engine):
    camera = sliding_disc()
    segment, _ = withhold(camera)
    darker = replace(segment.last, image=(segment.last.image * 0.6).astype(np.uint8))
    levels = brightness(render_withheld(engine, camera, last=darker)[0]).mean((1, 2))
    whole = luma(segment.first.image).mean() - luma(darker.image).mean()
    assert np.abs(np.diff(levels)).max() < 0.15 * whole and levels[0] - levels[-1] > 0.75 * whole


def test_keeps_the_picture_when_a_keyframe_is_overdue(engine):
    camera = sliding_disc()
    whole, truths = withhold(camera)
    middle_us = truths[9].t_us
    warm_up = Segment(TimeRange(START_US, middle_us), whole.context, whole.first)
    rest = Segment(TimeRange(middle_us, whole.period.end_us), whole.context)
    requests = [Request(warm_up, np.array([], np.int64)), Request(rest, np.array([truths[14].t_us]))]
    (frame,) = engine.render(Stream(camera.sensor, True), requests)
    assert psnr(luma(frame.image), luma(truths[14].image)) > 25
    assert frame.image[:8, :, 2].mean() > frame.image[:8, :, 0].mean() + 50


@pytest.mark.parametrize("has_frames", [True, False])
@pytest.mark.parametrize("sensor", [Sensor(5, 3), Sensor(67, 41)], ids=str)
def test_gives_one_frame_for_each_time_at_any_size(engine, sensor, has_frames):
    camera = sliding_disc(sensor, seconds=0.2, has_frames=has_frames)
    times = START_US + np.array([-SECOND, 0, 70_000, 70_000, 200_000, SECOND])
    frames = list(engine.render(Stream(sensor, has_frames), at_times(segments(camera), times)))
    assert [frame.t_us for frame in frames] == times.tolist()
    assert {frame.image.shape for frame in frames} == {(*sensor.shape, 3)}


def test_renders_only_the_range_asked_for(engine):
    camera, wanted = sliding_disc(), TimeRange(START_US + SECOND // 2, START_US + 700_000)
    frames = engine.render(Stream(camera.sensor, True), at_rate(segments(camera), 10, wanted))
    assert [frame.t_us - START_US for frame in frames] == [500_000, 600_000]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (EngineOptions("brigde"), "Choose from"),
        (EngineOptions("bridge", weights="x"), "takes no weights. Leave out `weights`"),
    ],
)
def test_refuses_what_it_cannot_do(options, message):
    with pytest.raises(EvreelError, match=message):
        load_engine(options)
