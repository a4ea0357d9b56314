"""A still scene costs one picture, and whatever is real still reaches the engine."""

import weakref
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import evreel
from evreel.capture.sources.source import part_of
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, BatchRecording, Keyframe
from evreel.core.time import SECOND, TimeRange, frame_times
from evreel.reconstruct.engine import Engine, Frame
from evreel.reconstruct.rendering import render
from evreel.reconstruct.stillness import differ_by_noise, is_only_noise
from support.edge import Played

SENSOR = Sensor(346, 260)
ONE_SECOND = TimeRange(0, SECOND)
FPS = Fraction(30)
rng = np.random.default_rng(0)
WALL = rng.uniform(40, 200, (26, 35)).repeat(10, 0).repeat(10, 1)[:, :346]


def events_at(t, x, y):
    t, x, y = (np.ravel(each) for each in np.broadcast_arrays(t, x, y))
    return Events.of(t, x, y, rng.random(len(t)) < 0.5)


def together(*parts):
    return Events.join(parts).in_time_order()


def noise(hz, width=SENSOR.width, height=SENSOR.height):
    """A second of background noise in a corner of the sensor, with 20 hot pixels."""
    background = rng.integers([SECOND, width, height], size=(round(hz * width * height), 3)).T
    hot = np.random.default_rng(1).integers([width, height], size=(20, 1, 2))
    return together(
        events_at(*background), events_at(rng.integers(SECOND, size=(20, 300)), *hot.T[:, 0, :, None])
    )


def mover(side, pixels, seconds=0.9, events=2, share=1.0):
    """A square that passes over so many pixels, at each of which it makes some events."""
    x, y, n = np.meshgrid(np.arange(pixels), np.arange(side), np.arange(events))
    made = events_at((x + n / events) / pixels * seconds * SECOND, 101 + x, 53 + y)
    return made[rng.random(len(made)) < share]


def keyframe(scene=WALL, deviation=2.0):
    grain = rng.normal(0, deviation, scene.shape) * np.sqrt(scene / 128)
    return (scene + grain + rng.uniform(-0.8, 0.8)).round().clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("hz", [0, 0.003, 0.1, 0.5, 1.5])
def test_noise_and_hot_pixels_are_still(hz):
    assert all(is_only_noise(noise(hz), SENSOR, ONE_SECOND) for _ in range(4))


def test_a_dark_corner_may_be_noisier():
    assert is_only_noise(together(noise(0.02), noise(0.6, 150, 110)), SENSOR, ONE_SECOND)


@pytest.mark.parametrize(
    ("hz", "thing"),
    [
        (0.003, mover(1, 8)),
        (0.003, mover(2, 4)),
        (0.003, mover(1, 200, seconds=0.1, events=1)),
        (0.1, mover(2, 10)),
        (0.1, mover(20, 2)),
        (0.1, mover(1, 200)),
        (0.1, mover(100, 200, events=1, share=0.15)),
        (1, mover(4, 30, events=4)),
    ],
    ids=["a speck", "slow", "a streak", "small", "a slow edge", "thin", "large and faint", "in loud noise"],
)
def test_small_slow_and_faint_things_move(hz, thing):
    assert not is_only_noise(together(noise(hz), thing), SENSOR, ONE_SECOND)


def test_a_faint_flash_is_not_noise():
    x, y = rng.integers([SENSOR.width, SENSOR.height], size=(9000, 2)).T
    assert not is_only_noise(together(noise(0.1), events_at(400_000, x, y)), SENSOR, ONE_SECOND)


@pytest.mark.parametrize("deviation", [0, 1, 2, 4])
def test_keyframes_may_differ_by_grain_and_flickering_pixels(deviation):
    first, last = keyframe(deviation=deviation), keyframe(deviation=deviation)
    last[[20, 80, 80, 200], [30, 170, 171, 99]] = 255
    assert differ_by_noise(first, last)


@pytest.mark.parametrize(("side", "levels"), [(2, 25), (4, 12), (10, 5), (30, 3), (400, 5)])
def test_a_small_or_faint_change_between_keyframes_is_real(side, levels):
    changed = WALL.copy()
    changed[33 : 33 + side, 45 : 45 + side] += levels
    assert not differ_by_noise(keyframe(), keyframe(changed))


def test_a_change_of_colour_alone_is_real():
    first = np.dstack([keyframe()] * 3)
    last = first.copy()
    last[50:60, 50:60, 2] += 12
    assert differ_by_noise(first, first)
    assert not differ_by_noise(first, last)


class Noting(Engine):
    """Draws black, and notes for each call the seconds that it was shown and how many frames of each."""

    def __init__(self):
        self.calls, self.openings = [], []

    def render(self, stream, requests):
        requests = list(requests)
        self.calls.append({each.segment.period.start_us // SECOND: len(each.times) for each in requests})
        self.openings.append(requests[0].segment.first)
        times = [t_us for each in requests for t_us in each.times.tolist()]
        return (Frame(t_us, np.zeros((*SENSOR.shape, 3), np.uint8)) for t_us in times)


def scene(seconds, moving=(), pictures=None):
    """`pictures` gives the scene at those seconds that have a keyframe."""
    batches = []
    for second in range(seconds):
        events = together(noise(0.01), *[mover(6, 40)] * (second in moving))
        period = TimeRange(second * SECOND, (second + 1) * SECOND)
        frames = (
            [Keyframe(period.start_us, 0, keyframe(pictures[second]))] if second in (pictures or {}) else []
        )
        batches.append(Batch(period, replace(events, t=events.t + period.start_us), tuple(frames)))
    return Played(batches, SENSOR, bool(pictures))


def rendered(recording, engine=None, **options):
    frames = list(render(engine := engine or Noting(), recording, FPS, **options))
    period = options.get("within") or TimeRange(0, recording.batches[-1].period.end_us)
    assert [frame.t_us for frame in frames] == frame_times(period, FPS).tolist()
    return [frame.image for frame in frames], engine


def test_an_engine_gets_only_what_moves_and_its_warm_up():
    images, engine = rendered(recording := scene(12, [4, 5, 7], dict.fromkeys(range(12), WALL)))
    assert engine.calls == [{2: 0, 3: 0, 4: 30, 5: 30}, {6: 0, 7: 30}]
    assert all(image is images[0] for image in images[:120])
    assert np.array_equal(images[-1][..., 0], recording.batches[8].keyframes[0].image)


def test_a_still_range_needs_no_engine():
    recording = scene(7, [], dict.fromkeys(range(1, 7), WALL))
    assert rendered(recording, within=TimeRange(3 * SECOND, 5 * SECOND))[1].calls == []


def test_light_that_changes_only_in_keyframes_is_drawn():
    _, engine = rendered(scene(6, [], {second: WALL * (1.1 if second > 3 else 1) for second in range(6)}))
    assert engine.calls == [{1: 0, 2: 0, 3: 30}]


def test_a_slow_dusk_never_builds_up_unseen():
    images, engine = rendered(scene(20, [], {second: WALL - 0.6 * second for second in range(20)}))
    assert engine.calls == []
    assert max(abs(images[30 * n].mean() - WALL.mean() + 0.6 * n) for n in range(20)) < 3.5


def test_a_keyframe_is_held_while_the_next_is_overdue_and_then_given_to_the_engine():
    images, engine = rendered(recording := scene(40, [33], {0: WALL}))
    assert engine.calls == [{20: 0, 30: 300}]
    assert engine.openings[0].image is recording.batches[0].keyframes[0].image
    assert images[899] is images[0]


def test_from_events_alone_one_frame_is_held_once_the_engine_has_forgotten_the_motion():
    images, engine = rendered(scene(10, [3]))
    assert engine.calls == [{0: 1}, {1: 0, 2: 0, 3: 30, 4: 30, 5: 30}, {6: 1}]
    assert images[-1] is images[180]


def test_no_segment_is_kept_while_the_next_is_read():
    class Forgetful(Engine):
        def render(self, stream, requests):
            for request in requests:
                seen.append(weakref.ref(request.segment.context.t.base))
                yield from (Frame(t_us, keyframe()) for t_us in request.times[:1].tolist())
                del request

    def batches():
        for batch in scene(4, range(4)).batches:
            for tenth in range(0, SECOND, SECOND // 10):
                assert not any(events() is not None for events in seen)
                yield part_of(batch, TimeRange.around(batch.period.start_us + tenth + 50_000, 100_000))

    seen = []
    assert len(list(render(Forgetful(), BatchRecording(SENSOR, batches, False), FPS))) == 4


def test_an_engine_may_ask_for_every_frame():
    (engine := Noting()).draws_still_scenes = True
    assert rendered(scene(2, [], {0: WALL, 1: WALL}), engine)[1].calls == [{0: 30, 1: 30}]


def test_each_frame_from_python_may_be_drawn_on():
    frames, times = [keyframe(), keyframe()], [0, SECOND]
    recording = evreel.recording(
        t=[9], x=[1], y=[1], p=[1], size=(346, 260), frames=frames, frame_times=times
    )
    first, second, *_ = evreel.reconstruct_frames(recording, engine="bridge")
    first.image[:] = 0
    assert np.array_equal(second.image[..., 0], frames[0])
