"""PIE-Net as an engine. Install it with `pip install --no-deps event-pienet`."""

import sys
from collections.abc import Iterable, Iterator

import numpy as np
import torch

from evreel.core.colour import as_rgb, quantise
from evreel.core.events import Events, Sensor
from evreel.reconstruct.engine import Engine, EngineOptions, Frame, Request, Stream

BINS = 5


class PieNet(Engine):
    """The full model, fed as its own demo feeds it: the events since the last frame, in five bins."""

    draws_still_scenes = True

    def __init__(self, options: EngineOptions) -> None:
        try:
            from pie_net import load_model
        except ModuleNotFoundError:
            sys.exit("PIE-Net is missing. Add it with: pip install --no-deps event-pienet")
        self._model = load_model(pretrained=True, device="cpu").eval()

    def render(self, stream: Stream, requests: Iterable[Request]) -> Iterator[Frame]:
        self._model.reset_states()
        waiting = Events.empty()
        for request in requests:
            waiting = Events.join([waiting, request.segment.events])
            for t_us in request.times.tolist():
                due = waiting.t.searchsorted(t_us)
                with torch.inference_mode():
                    picture = self._model(voxels(waiting[:due], stream.sensor))["image"][0, 0].numpy()
                waiting = waiting[due:]
                yield Frame(t_us, as_rgb(quantise(255 * picture)))


def voxels(events: Events, sensor: Sensor) -> torch.Tensor:
    """1 × 5 × H × W. Each event's polarity is shared between the two nearest bins."""
    grid = np.zeros((BINS + 1) * sensor.pixels)
    if len(events):
        share, before = np.modf((BINS - 1) * (events.t - events.t[0]) / max(events.t[-1] - events.t[0], 1))
        cells, signs = before.astype(np.intp) * sensor.pixels + events.addresses(sensor), 2.0 * events.p - 1
        grid += np.bincount(cells, signs * (1 - share), len(grid))
        grid += np.bincount(cells + sensor.pixels, signs * share, len(grid))
    return torch.from_numpy(grid.reshape(1, -1, *sensor.shape)[:, :BINS]).float()
