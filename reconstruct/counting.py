"""Counts events at each pixel."""

import numpy as np

from evreel.core.colour import Picture
from evreel.core.events import Events


def add_events(counts: Picture, events: Events, weight: float | Picture = 1) -> None:
    """Add to the `counts` of OFF and of ON events, which are 2 × H × W. The weight may vary by event."""
    _, height, width = counts.shape
    weights = np.asarray(weight, np.float32)
    for block in events.blocks():
        cells = events.p[block] * np.intp(height)
        cells += events.y[block]
        cells *= width
        cells += events.x[block]
        np.add.at(counts.reshape(-1), cells, weights[block] if weights.ndim else weights)
