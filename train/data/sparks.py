"""Flashes that are too quick for the simulator's steps, drawn straight into a take's events and frames.

A pixel cannot keep up with a spark's rise, but follows all of its fall. So it gives fewer ON events than OFF,
and a network that has not seen this draws sparks in black.
"""

from dataclasses import replace

import cv2
import numpy as np

from evreel.core.colour import quantise
from evreel.core.events import Events
from evreel.train.data.cameras import log_uniform
from evreel.train.data.take import Take


def with_sparks(take: Take, rng: np.random.Generator) -> Take:
    """Each spark is a straight streak, and shows in the frame after it."""
    times = np.array([frame.t_us for frame in take.frames])
    glow = np.zeros((len(times), *take.sensor.shape), np.float32)
    parts, off_per_on = [take.events], rng.uniform(1, 2.6)
    for _ in range(round(len(times) * log_uniform(rng, 0.5, 8))):
        start = rng.uniform(0, take.sensor.shape[::-1])
        end = start + rng.normal(0, log_uniform(rng, 8, 70), 2)
        ends, width = np.array([start, end], int).tolist(), int(rng.choice([1, 1, 2, 3, 4]))
        y, x = cv2.line(np.zeros(take.sensor.shape, np.uint8), ends[0], ends[1], [1], width).nonzero()
        travel_us = np.hypot(x - start[0], y - start[1]) * rng.uniform(20, 400)
        lit_us = rng.uniform(times[0], times[-1]) + travel_us
        strength = log_uniform(rng, 0.7, 7)
        glow[times.searchsorted(lit_us).clip(max=len(times) - 1), y, x] += 70 * strength**0.6
        for polarity, mean, delay_us in (True, strength, 100), (False, strength * off_per_on, 800):
            pixel = np.repeat(np.arange(len(x)), rng.poisson(mean, len(x)))
            t = (lit_us[pixel] + rng.exponential(delay_us, len(pixel))).astype(np.int64)
            parts.append(Events.of(t, x[pixel], y[pixel], np.full(len(t), polarity)))
    events = Events.join(parts)
    frames = (
        replace(frame, image=quantise((0.6 * frame.image.T + light.T).T))
        for frame, light in zip(take.frames, glow, strict=True)
    )
    return replace(take, events=events[events.t.argsort(kind="stable")], frames=tuple(frames))
