import numpy as np
import pytest

from evreel.core import motion
from evreel.core.events import Events, Sensor
from evreel.core.time import SECOND, TimeRange


@pytest.mark.parametrize("sensor", [Sensor(346, 260), Sensor(61, 47)])
def test_the_shortcut_for_few_events_misses_nothing_even_on_the_corner_of_four_cells(sensor, monkeypatch):
    random, period, cases = np.random.default_rng(0), TimeRange(7, SECOND + 7), []
    for count in range(15, 90):
        corner = random.integers(1, 7, 2) * sensor.shape // motion.GRID
        y, x = (corner + random.integers(-3, 3, (count, 2)) + random.integers(-2, 3, 2)).T
        cases.append(Events.of(np.sort(random.integers(7, SECOND // 16, count)), x, y, x > 0))
    found = [motion.measure(events, sensor, period) for events in cases]
    monkeypatch.setattr(motion, "_SPARSE", sensor.pixels)
    assert found == [motion.measure(events, sensor, period) for events in cases]
    assert 0 < sum(bool(each.cells) for each in found) < len(found)
