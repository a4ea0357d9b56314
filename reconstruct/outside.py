"""Engines from outside evreel: those that packages register, and those named as `module:Class`."""

import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from inspect import isabstract
from pkgutil import resolve_name

import numpy as np

from evreel.core.colour import as_rgb
from evreel.core.errors import EvreelError
from evreel.reconstruct.engine import Engine, Frame, Request, Stream

ENTRY_POINTS = "evreel.engines"


def names_code(name: str) -> bool:
    return ":" in name


@cache
def installed_engines() -> dict[str, str]:
    """Return the `module:Class` of each engine that an installed package registers, by its name."""
    from importlib.metadata import entry_points  # slow to import

    return {point.name: f"{point.module}:{point.attr}" for point in entry_points(group=ENTRY_POINTS)}


def import_engine(implementation: str) -> type[Engine]:
    """Import `module:Class`. The current folder is searched last, so that it shadows nothing."""
    if (folder := os.getcwd()) not in sys.path:  # noqa: PTH109
        sys.path.append(folder)
    try:
        found = resolve_name(implementation.replace(".py:", ":"))
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise EvreelError(
            f"Cannot import the engine {implementation!r}: {error}.",
            "Name it as module:Class, with the module installed, in the current folder or on PYTHONPATH.",
        ) from error
    if not (isinstance(found, type) and issubclass(found, Engine)) or isabstract(found):
        raise EvreelError(f"{implementation!r} is not a subclass of evreel.Engine with a `render` method.")
    return found


class Checked(Engine):
    """Holds an engine to the interface, so that a slip in it is named and not stored. Grey becomes RGB."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._name = engine, type(engine).__name__
        self.weights, self.device = str(engine.weights or ""), str(engine.device)
        self.warm_up_us, self.draws_still_scenes = engine.warm_up_us, engine.draws_still_scenes

    def render(self, stream: Stream, requests: Iterable[Request]) -> Iterator[Frame]:
        due: deque[int] = deque()

        def noted(request: Request) -> Request:
            due.extend(request.times.tolist())
            return request

        unread, shapes = map(noted, requests), (stream.sensor.shape, (*stream.sensor.shape, 3))
        for frame in self._engine.render(stream, unread):
            if not (isinstance(frame, Frame) and due and frame.t_us == due[0]):
                raise self._out_of_step()
            if (image := np.asarray(frame.image)).dtype != np.uint8 or image.shape not in shapes:
                raise EvreelError(
                    f"{self._name} made an image of {image.dtype} and shape {image.shape}.",
                    f"It must be uint8, of shape {shapes[0]} or {shapes[1]}.",
                )
            yield replace(frame, t_us=due.popleft(), image=as_rgb(image.copy()))
        if due or any(len(request.times) for request in unread):
            raise self._out_of_step()

    def _out_of_step(self) -> EvreelError:
        return EvreelError(
            f"{self._name} must yield one evreel.Frame for each time of each request, in order."
        )
