"""An engine whose frames are grey, and which doubts their left half."""

import numpy as np

import evreel


class Doubting(evreel.Engine):
    draws_still_scenes = True

    def __init__(self, options):
        pass

    def render(self, stream, requests):
        doubt = np.full(stream.sensor.shape, 2, np.uint8)
        doubt[:, : stream.sensor.width // 2] = 40
        for request in requests:
            for t_us in request.times.tolist():
                yield evreel.Frame(t_us, np.full(stream.sensor.shape, 100, np.uint8), doubt)
