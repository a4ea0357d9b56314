"""Footage in which a box passes a wall, for tests of the thrift profile."""

from dataclasses import replace

import numpy as np

from evreel.capture.encoder import CaptureOptions, Encoder
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, Keyframe
from evreel.core.time import SECOND, TimeRange
from evreel.transport.chunk import parse_chunk
from evreel.transport.codec import decode
from evreel.transport.envelope import seal
from evreel.transport.keyframes import KeyframeDecoder
from support.edge import T0, a_run, random_events

WALL = Sensor(130, 90)


def passing_box(seconds, grey=False, still=(), start_us=T0, fps=1):
    """A batch for each second, with `fps` keyframes and noise. The box rests in those of `still`."""
    wall = np.random.default_rng(0).integers(60, 140, WALL.shape, np.uint8)
    batches, left = [], 0
    for second in range(seconds):
        period = TimeRange(start_us + second * SECOND, start_us + (second + 1) * SECOND)
        events = random_events(500, period, WALL, seed=second)
        keyframes = []
        for n in range(fps):
            image = wall.copy() if grey else np.dstack([wall, wall + 30, wall - 40])
            edge = left + (second not in still) * 4 * n // fps
            image[20:32, edge : edge + 12] = 255
            keyframes.append(Keyframe(period.start_us + n * SECOND // fps, 0, image))
        if second not in still:
            x, y, n, is_front = (axis.ravel() for axis in np.mgrid[:4, 20:32, :4, :2])
            t = period.start_us + (4 * x + n) * SECOND // 16
            events = Events.join([events, Events.of(t, left + x + 12 * is_front, y, is_front)])
            left = (left + 4) % 112
        events = events[events.t.argsort(kind="stable")]
        batches.append(Batch(period, events, tuple(keyframes)))
    return batches


def with_extras(seconds):
    """The same at 10 frames a second, of which all but the first are extra."""
    return [
        replace(batch, keyframes=tuple(replace(f, is_extra=bool(f.t_us % SECOND)) for f in batch.keyframes))
        for batch in passing_box(seconds, fps=10)
    ]


def encoded(batches, **options):
    encoder = Encoder(a_run(sensor=WALL), CaptureOptions("porch", **{"profile": "thrift"} | options))
    *packed, last = map(encoder.pack, range(len(batches)), batches)
    return [*packed, replace(last, chunks=last.chunks + encoder.finish())]


def keyframes_of(chunks, size=WALL):
    """Those that a reader gets from their messages."""
    decoder = KeyframeDecoder(size)
    return [keyframe for chunk in chunks for keyframe in decode(parse_chunk(seal(chunk)), decoder).keyframes]


def thriftily(batches, **options):
    return [chunk for each in encoded(batches, **options) for chunk in each.chunks]
