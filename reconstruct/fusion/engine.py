"""Draws each frame as a still picture, with the networks' work laid over the regions that move."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import Picture, as_rgb
from evreel.core.events import Area
from evreel.core.recording import Image
from evreel.core.segment import Segment
from evreel.core.time import Times
from evreel.core.tuning import release_freed_memory
from evreel.reconstruct.bridge.engine import BridgeEngine, Drawn, Survey, is_video
from evreel.reconstruct.engine import EngineOptions, Frame, Request, Stream
from evreel.reconstruct.filters import mix
from evreel.reconstruct.fusion.activity import Activity
from evreel.reconstruct.fusion.blind import BLIND_INPUTS, BLIND_MEMORIES_S, draw_blind, foresight
from evreel.reconstruct.fusion.clipped import clipped_parts
from evreel.reconstruct.fusion.doubt import checked
from evreel.reconstruct.fusion.pacing import blending, worth_drawing
from evreel.reconstruct.fusion.planes import KEYED_INPUTS, KeyedPlanes, is_sharpened
from evreel.reconstruct.fusion.runtime import SHIPPED_WEIGHTS, Network
from evreel.reconstruct.fusion.things.finder import find_things
from evreel.reconstruct.fusion.tiles import Region, regions

_LANDING_US = 1_000
"""This near a keyframe, the picture fades into the keyframe itself, unless it is to be sharper."""

_MOST_THREADS = 8
_PIXELS_AHEAD, _FEWEST_AHEAD, _MOST_AHEAD = 3_000_000, 10, 30
_FEW_FRAMES = 2
_HEAVY_EVENTS = 3_000_000
"""A segment with more is finished before the next is read, since two would take too much memory."""


class FusionEngine(BridgeEngine):
    memories_s = BLIND_MEMORIES_S

    def __init__(self, options: EngineOptions) -> None:
        options.refuse("base", "settings")
        folder = Path(options.weights).expanduser() if options.weights else SHIPPED_WEIGHTS
        self._keyed = Network(folder / "keyed", KEYED_INPUTS, options.device)
        self._blind = Network(folder / "blind", BLIND_INPUTS, options.device)
        self.device = self._keyed.device
        self.weights = hashlib.sha256(self._keyed.model + self._blind.model).hexdigest()[:12]
        # Whole frames go to each thread, which wastes less than sharing out every small operation.
        self._threads = options.threads or min(os.cpu_count() or 1, _MOST_THREADS)
        self._pool = ThreadPoolExecutor(self._threads, "fusion")
        cv2.setNumThreads(1)

    def render(self, stream: Stream, requests: Iterable[Request]) -> Iterator[Frame]:
        return checked(self._draw_ahead(stream, requests), stream)

    def _draw_ahead(self, stream: Stream, requests: Iterable[Request]) -> Iterator[Frame]:
        """The threads draw some frames ahead, which keeps them busy while the next segment is prepared."""
        ahead: deque[tuple[int, Future[Drawn]]] = deque()
        pauses_us: set[int] = set()
        lead = min(max(_PIXELS_AHEAD // stream.sensor.pixels, _FEWEST_AHEAD), _MOST_AHEAD) + self._threads

        def noted(request: Request) -> Request:
            if len(request.segment.context) > _HEAVY_EVENTS:
                pauses_us.update(request.times[-1:].tolist())
                release_freed_memory()
            return request

        def finished(all_but: int) -> Iterator[Frame]:
            while len(ahead) > all_but:
                yield Frame(ahead[0][0], *ahead.popleft()[1].result())

        for t_us, draw in self._plan(stream, map(noted, requests)):
            ahead.append((t_us, self._pool.submit(draw)))
            del draw
            yield from finished(0 if t_us in pauses_us else lead)
        yield from finished(0)

    def _painter(
        self, stream: Stream, surveyed: Survey, times: Times, exposure_us: int
    ) -> Callable[[int], Drawn]:
        """Preparing is most of the work of a segment with few frames, so that is left to the threads."""
        prepared, lock = cache(partial(self._prepare, stream, surveyed, times, exposure_us)), Lock()

        def draw(t_us: int) -> Drawn:
            with lock:
                painter = prepared()
            return painter(t_us)

        return draw if len(times) <= _FEW_FRAMES else prepared()

    def _prepare(
        self, stream: Stream, surveyed: Survey, times: Times, exposure_us: int
    ) -> Callable[[int], Drawn]:
        segment = surveyed.segment
        keyframes = [keyframe for keyframe in (segment.first, segment.last) if keyframe]
        first, last = surveyed.ends()
        if is_video(segment):
            ends = {keyframes[0].t_us: Drawn(as_rgb(first)), keyframes[-1].t_us: Drawn(as_rgb(last))}
            return blending(ends.__getitem__, np.array([*ends]))
        drawn_times = worth_drawing(surveyed, times)
        scene = find_things(surveyed, drawn_times)
        sharpens = is_sharpened(keyframes[0], exposure_us)
        if scene and sharpens:  # Things have their keyframe's blur, which only the network can remove.
            scene = replace(scene, strays=[np.ones_like(tiles) for tiles in scene.strays])
        activity = Activity(surveyed, scene)
        clipped = [] if stream.keeps_clipping else list(clipped_parts(surveyed))

        def track(area: Area) -> KeyedPlanes:
            part = scene and replace(scene, area=area)
            return KeyedPlanes(surveyed.integral(area), drawn_times, exposure_us, part)

        tracked = [(region, track(region.area)) for region in regions(activity.busy, *surveyed.hot.shape)]

        def draw(t_us: int) -> Drawn:
            distance_us = min(abs(t_us - keyframe.t_us) for keyframe in keyframes)
            strength = 1 if sharpens else min(distance_us / _LANDING_US, 1)
            image, doubt = mix(first, last, activity.progress(t_us)), np.zeros(first.shape[:2], np.uint8)
            if scene:
                image, doubt = scene.lay_over(image, t_us, strength)
            unsettled = activity.unsettled(t_us)
            for region, planes in tracked if strength else ():
                canvas = image[region.area]
                parts = regions(region.part_of(unsettled), *canvas.shape[:2])
                for part, made in self._networked(planes.at(t_us), parts) if parts else ():
                    share = part.cover() * np.float32(strength)
                    canvas[part.area] = mix(canvas[part.area], _like(first, made), share)
                    for expected in made[3:]:
                        known = doubt[region.area][part.area]
                        known[:] = mix(known, expected, share)
            if image.ndim == 2:
                image = cast(Image, cv2.cvtColor(image, cv2.COLOR_GRAY2RGB))
            for patch in clipped:
                patch.reveal(image, t_us, self._blind)
            return Drawn(image, doubt if self._keyed.channels > 3 else None)

        return draw if len(drawn_times) == len(times) else blending(draw, drawn_times)

    def _networked(self, planes: list[Image], parts: list[Region]) -> list[tuple[Region, Image]]:
        return [(part, self._keyed([plane[part.area] for plane in planes])) for part in parts]

    def _draw_blind(self, segment: Segment, hot: NDArray[np.bool_], t_us: int, counts: Picture) -> Drawn:
        return Drawn(as_rgb(draw_blind(self._blind, counts, foresight(segment.context, t_us, hot), hot)))


def _like(model: Image, made: Image) -> Image:
    """Return the network's Y, Cr and Cb in grey or in RGB, as the `model` is."""
    return cast(
        Image, made[0] if model.ndim == 2 else cv2.cvtColor(cv2.merge([*made[:3]]), cv2.COLOR_YCrCb2RGB)
    )
