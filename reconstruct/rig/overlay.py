"""Draws events over a frame, so that a rig can be checked by eye."""

import numpy as np

from evreel.core.colour import as_rgb, quantise
from evreel.core.events import Events
from evreel.core.recording import Image, size_of
from evreel.core.rig import Rig
from evreel.core.time import MILLISECOND, TimeRange
from evreel.reconstruct.rig.changes import Cells, Sample, grey, remap
from evreel.reconstruct.rig.view import view_of

WINDOW_US = 30 * MILLISECOND

_ON, _OFF = np.array([255, 60, 40], np.float32), np.array([0, 170, 255], np.float32)


def overlay(rig: Rig, frame: Image, events: Events) -> Image:
    """Return the video's part of a frame in grey, with ON events in red and OFF events in blue."""
    view = view_of(rig, size_of(frame))
    net = remap(Cells(view.sensor, 1).net(view.events(events)), view.sensor_points)[..., None]
    under = as_rgb(view.cut(grey(frame))) * np.float32(0.8)
    return quantise(under + (0.6 * np.abs(net)).clip(0, 0.85) * (np.where(net > 0, _ON, _OFF) - under))


def overlay_sheet(rig: Rig, sample: Sample) -> Image:
    """Return the overlays of the busiest frame in each quarter of the sample, two by two."""
    around = [
        sample.events.during(TimeRange.around(t_us + rig.delay_us, WINDOW_US))
        for t_us in sample.times.tolist()
    ]
    busiest = (max(part, key=lambda i: len(around[i])) for part in np.array_split(range(len(around)), 4))
    a, b, c, d = (overlay(rig, sample.frames[index], around[index]) for index in busiest)
    return np.vstack([np.hstack([a, b]), np.hstack([c, d])])
