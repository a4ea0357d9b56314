from dataclasses import replace

import numpy as np
import pytest

from evreel.capture.sources.frames.opening import aligned
from evreel.capture.sources.opening import open_source
from evreel.core.events import Events, Sensor
from evreel.core.segment import Segment, segments
from evreel.core.time import SECOND, TimeRange
from evreel.reconstruct.rig.calibration import calibrate
from evreel.reconstruct.rig.layers import layered
from evreel.reconstruct.rig.near import NearThings
from evreel.reconstruct.rig.parallax import Matcher, Parallax
from evreel.reconstruct.rig.tracks import Tracks
from evreel.reconstruct.rig.view import View
from support.pairs import make_pair

SENSOR, SHIFT = Sensor(128, 64), 4


def test_parallax_is_measured_where_things_move(tmp_path):
    pair = make_pair(tmp_path, duration_us=1_300_000)
    source = aligned(open_source(str(pair.events)), pair.frames, pair.rig_file, SECOND, calibrate)
    (segment,) = (each for each in segments(source) if each.first and each.last)
    view, events = View(pair.rig, pair.rig.frame_size), segment.context
    nearer = replace(events, x=events.x + np.uint16(3))[events.x < 125]
    matcher = Matcher(view.sensor, Segment(segment.period, nearer))
    found, _ = matcher.measure(view.to_sensor(segment.first.image), view.to_sensor(segment.last.image))
    assert np.median(found.shifts, axis=(0, 1)) == pytest.approx((3, 0), abs=0.3)


def test_the_lag_of_real_events_is_not_taken_for_parallax(recordings):
    source = open_source(str(recordings / "road.aedat4"), keyframe_every_us=400_000)
    none = Parallax(np.zeros((4, 4, 2), np.float32), np.ones((4, 4), np.float32))
    keyed = (each for each in segments(source) if each.first and each.last)
    found = (Matcher(source.sensor, it).refine(none, it.first.image, it.last.image) for it in keyed)
    assert np.mean([np.average(np.hypot(*each.shifts.T), weights=each.trust.T) for each in found]) < 0.24


def test_real_events_that_are_aligned_are_left_alone(recordings):
    source = open_source(str(recordings / "road.aedat4"), keyframe_every_us=800_000)
    first, second, *_ = (each for each in segments(source) if each.first and each.last)
    for each in first, second:
        found, agreement = Matcher(source.sensor, each).measure(each.first.image, each.last.image)
        assert found is None and agreement > 0.7


def scene(x, colour, background_shift=0):
    """A square with a dark rim, before a wall that is ribbed lower down."""
    image = np.full((*SENSOR.shape, 3), 150, np.uint8)
    image[50:, background_shift::8] = 60
    image[20:40, x : x + 20] = 40
    image[22:38, x + 2 : x + 18] = colour
    return image


def passing(colour):
    """The square goes from 20 to 80. Returns the keyframes as each camera sees them, and the events."""
    plain, seen = ([scene(x + shift, colour) for x in (20, 80)] for shift in (0, SHIFT))
    greys = [np.log(scene(x + SHIFT, colour) @ (0.299, 0.587, 0.114) + 20) / 0.2 for x in range(20, 81)]
    steps, blocks = np.diff(np.round(greys), axis=0).astype(int), []
    for number, step in enumerate(steps):
        y, x = np.repeat(np.argwhere(step), np.abs(step[step != 0]), axis=0).T
        blocks.append(Events.of(np.full(len(x), number * SECOND // 60), x, y, step[y, x] > 0))
    tracks = Tracks(Segment(TimeRange(0, SECOND), Events.join(blocks)), SENSOR)
    return plain, seen, steps.sum(axis=0).astype(np.float32), tracks


@pytest.mark.parametrize("colour", [(220, 115, 150), (160, 160, 160)], ids=["as bright", "faint"])
def test_a_near_thing_is_moved_whole_both_ways_and_the_background_stays(colour):
    plain, seen, net, tracks = passing(colour)
    parallax = Parallax(np.full((8, 16, 2), (SHIFT, 0), np.float32), np.ones((8, 16), np.float32))
    given = layered(plain, [scene(x + SHIFT, colour, SHIFT) for x in (20, 80)], parallax.shifts, net, tracks)
    wrong = np.abs(np.array(given, int) - seen)
    assert wrong.max() < 30 and wrong.mean() < 0.3
    placed = NearThings(plain, given, tracks, parallax).placed(scene(50 + SHIFT, colour), 0.5)
    assert np.abs(placed.astype(int) - scene(50, colour)).max() <= 2
