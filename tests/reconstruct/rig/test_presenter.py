"""A patterned square crosses a scene. The scene itself stands in for a faultless engine."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from evreel.capture.simulator.camera import SimulatedCamera
from evreel.core.colour import as_rgb
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, Keyframe
from evreel.core.rig import FrameCamera, Rig
from evreel.core.segment import Segment
from evreel.core.time import SECOND, TimeRange
from evreel.reconstruct.engine import Engine, Frame, Stream
from evreel.reconstruct.rendering import render
from evreel.reconstruct.rig.alignment import align
from evreel.reconstruct.rig.presenter import Presenter
from evreel.reconstruct.rig.rectangles import rectangles
from evreel.reconstruct.rig.rendering import credit
from evreel.reconstruct.rig.view import View

SENSOR, SIZE = Sensor(160, 96), Sensor(480, 288)
VIEW = View(Rig.centred(SENSOR, SIZE), SIZE)
HALF_WAY = slice(114, 174), slice(210, 270)


def texture(seed, shape, level):
    noise = np.random.default_rng(seed).standard_normal(shape).astype(np.float32)
    return level + 400 * cv2.GaussianBlur(noise, (0, 0), 5) + 40 * cv2.GaussianBlur(noise, (0, 0), 1)


SCENE, SQUARE = texture(0, SIZE.shape, 280) / 4, texture(1, (72, 72), 170)


def picture(progress, shift=0):
    image, left = SCENE.copy(), round(84 + 240 * progress + shift)
    image[108:180, left : left + 72] = SQUARE
    return image.clip(5, 250).astype(np.uint8)


def presenter(shift):
    """The events see the square `shift` of the frames' pixels further right."""

    def light(t_us):
        return VIEW.to_sensor(picture(t_us / SECOND - 0.1, shift)).astype(np.float32)

    camera = SimulatedCamera(light, SENSOR, SECOND, 1_200_000, -100_000, 12_500, has_frames=False)
    events = Events.join([batch.events for batch in camera])
    ends = (Keyframe(end * SECOND, 0, picture(end)) for end in (0, 1))
    return align(Segment(TimeRange(0, SECOND), events, *ends), VIEW, Presenter(VIEW, [], [])).presenter


def error(image, area):
    return np.abs(image[area].astype(int) - as_rgb(picture(0.5))[area]).mean()


def test_still_parts_are_the_keyframes_and_what_moves_keeps_its_detail():
    made = as_rgb(VIEW.to_sensor(picture(0.5)))
    shown, plain = presenter(0).show(made, 0.5), Presenter(VIEW, [], []).show(made, 0.5)
    assert error(shown, np.s_[:80]) == 0
    assert error(shown, HALF_WAY) < 0.8 * error(plain, HALF_WAY)


def test_a_near_things_parallax_stays_with_it_between_keyframes():
    near = presenter(9)
    moves = near.tracks.moves(0, 0.5)
    assert np.median(moves[42:54, 77:89], axis=(0, 1)) == pytest.approx((-40, 0), abs=3)
    made = as_rgb(VIEW.to_sensor(picture(0.5, 9)))
    plain = Presenter(VIEW, [], []).show(made, 0.5)
    assert error(near.show(made, 0.5), HALF_WAY) < 0.5 * error(plain, HALF_WAY)


def test_a_hurried_large_sensor_is_halved_and_the_video_stays_in_place():
    sensor, size = Sensor(640, 480), Sensor(800, 600)
    rig = replace(Rig.centred(sensor, size), event_lens=0.05)
    x, y = np.mgrid[300:340, 200:240].reshape(2, -1)
    events = Events.of(np.full(len(x), 1000), x, y, x > 0)

    class Paired(list):
        has_frames, frame_camera = True, FrameCamera(size, rig=rig)

    class Marking(Engine):
        def render(self, stream, requests):
            for request in requests:
                image, events = np.zeros((*stream.sensor.shape, 3), np.uint8), request.segment.events
                image[events.y, events.x] = 200
                yield from (Frame(t_us, image) for t_us in request.times.tolist())
            stream.profile["width"] = stream.sensor.width

    keyframe = Keyframe(0, 0, np.zeros((*size.shape, 3), np.uint8))
    recording = Paired([Batch(TimeRange(0, 2000), events, (keyframe,))])
    recording.sensor, profile = sensor, {}
    streams = (Stream(sensor, True, profile=profile, is_hurried=each) for each in (False, True))
    (full,), (hurried,) = (render(Marking(), recording, np.array([1500]), stream=each) for each in streams)
    assert profile["halved"]["width"] == pytest.approx(profile["width"] / 2, abs=1)
    assert full.image.shape == hurried.image.shape
    assert np.argwhere(hurried.image > 100).mean(0) == pytest.approx(
        np.argwhere(full.image > 100).mean(0), abs=1
    )
    assert "half size" in credit(Marking(), recording, is_hurried=True)


def test_rectangles_cover_the_marks_once_and_little_else():
    marked, covered = np.zeros((2, 180, 320), np.uint8)
    assert rectangles(marked) == []
    marked[3:9, 5:300] = marked[9:170, 290:300] = marked[179, 0] = 1
    for area in rectangles(marked):
        covered[area] += 1
    assert covered.max() == 1 and covered[marked > 0].all() and covered.mean() < 0.15
