"""A sensor's size, from a header's words or from where its events lie."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evreel.core.events import Events, Sensor
from evreel.core.sensor import MAX_SIDE

KNOWN_SENSORS = [
    Sensor(128, 128),  # DVS128
    Sensor(240, 180),  # DAVIS240
    Sensor(304, 240),  # ATIS, Prophesee Gen1
    Sensor(320, 240),  # DVXplorer Lite
    Sensor(346, 260),  # DAVIS346
    Sensor(320, 320),  # GenX320
    Sensor(480, 360),  # Prophesee Gen3 HVGA
    Sensor(640, 480),  # DVXplorer, Prophesee Gen3
    Sensor(1280, 720),  # Prophesee Gen4, IMX636
    Sensor(1280, 800),  # CeleX-V
    Sensor(1280, 960),  # Samsung Gen4
]

_NEARLY = 0.95
_EVENTS_PER_OUTLIER = 5000

Counts = NDArray[np.int64]


def size_in(header: str) -> Sensor | None:
    """Return the size that a header states, as in `width=640;height=480` or `geometry 640x480`."""
    header = header.lower()
    width, height = (
        re.search(rf"(?<![a-z]){side}[ \t=:,;\"']+(\d+)", header) for side in ("width", "height")
    )
    if not (width and height):  # as in faery's heading, t,x@640,y@480,on
        width, height = (re.search(rf"\b{axis}@(\d+)", header) for axis in "xy")
    if width and height:
        return Sensor(int(width[1]), int(height[1]))
    pair = re.search(r"(geometry|resolution|sensor.?size|\bsize)[ \t=:\[(\"']+(\d+)[ \tx×,]+(\d+)", header)
    # Programs disagree on the order of a bare pair, and no sensor is taller than it is wide.
    return Sensor(*sorted(map(int, pair.group(2, 3)), reverse=True)) if pair else None


def infer_size(blocks: Iterable[Events], of_frames: Sensor | None) -> tuple[Sensor | None, str]:
    """Return the sensor's size, or None if there are no events, and the reason for it.

    Reading stops once the events have touched the far edges of a known sensor, as a real camera's soon do.
    Frames settle it after one block: they have the sensor's size unless the events show another's.
    """
    columns, rows = np.zeros((2, 2**16), np.int64)
    for events in filter(len, blocks):
        for counts, values in (columns, events.x), (rows, events.y):
            seen = np.bincount(values)
            counts[: len(seen)] += seen
        if known := _known_sensor(columns, rows, reach=1):
            return known, "the sensor that its events fill"
        if of_frames:
            break
    if of_frames:
        return of_frames, "that of its frames"
    if known := _known_sensor(columns, rows, reach=_NEARLY):
        return known, "the sensor that its events nearly fill"
    used = [np.flatnonzero(counts[:MAX_SIDE]) for counts in (columns, rows)]
    size = Sensor(*(int(indices[-1]) + 1 for indices in used)) if all(map(len, used)) else None
    return size, "as far as its events reach; give --size if the sensor is larger"


def fits_only_turned(x: NDArray[Any], y: NDArray[Any], size: Sensor) -> bool:
    """Whether the events lie inside a sensor only if its width and height change places."""
    width, height = float(x.max()) + 1, float(y.max()) + 1
    return (width > size.width or height > size.height) and height <= size.width and width <= size.height


def _known_sensor(columns: Counts, rows: Counts, reach: float) -> Sensor | None:
    """Return the first known sensor that holds all but strays, with some events this far along each side."""

    def spans(counts: Counts, side: int) -> bool:
        reaches = counts[int(side * reach) - 1 : side].any()
        return bool(reaches and counts[:side].sum() >= total - total // _EVENTS_PER_OUTLIER)

    total = int(columns.sum())
    return next((s for s in KNOWN_SENSORS if spans(columns, s.width) and spans(rows, s.height)), None)
