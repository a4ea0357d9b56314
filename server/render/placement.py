"""How many workers a model gets, and where they run."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

from evreel.core.tuning import usable_cores
from evreel.reconstruct.engine import EngineOptions
from evreel.reconstruct.registry import kind_of
from evreel.server.render.job import Renderer
from evreel.server.render.worker import Backend, Worker

_DEFAULT_WORKERS = 2


class Placement(Protocol):
    def workers(self, options: EngineOptions, *, on_demand: bool) -> list[Worker]:
        """Workers for one model, which are yet to be loaded."""


def wants_gpu(options: EngineOptions) -> bool:
    return options.device.lower().startswith("cuda") if options.device else kind_of(options.name).needs_gpu


@dataclass(frozen=True)
class LocalPlacement:
    """Processes on this machine: `count` for each model, or a default, but never two on one GPU."""

    count: int | None
    backend: Callable[[EngineOptions], Backend] = Renderer

    def workers(self, options: EngineOptions, *, on_demand: bool) -> list[Worker]:
        cores = usable_cores()
        devices = devices_for(options, self.count, cores, count_gpus() if wants_gpu(options) else 0)
        # They share the cores, so that their engines' thread pools do not fight over them.
        threads = options.threads or max(1, cores // max(1, len(devices)))
        return [Worker(replace(options, device=device, threads=threads), self.backend) for device in devices]


def devices_for(options: EngineOptions, count: int | None, cores: int, gpus: int) -> list[str | None]:
    """One for each worker. With no GPU in sight, the engine is left to say what it makes of that."""
    if wants_gpu(options):
        any_will_do = gpus and ":" not in (options.device or "")
        devices: list[str | None] = [f"cuda:{index}" for index in range(gpus)]
        return (devices if any_will_do else [options.device])[:count]
    if count is None:
        count = 1 if kind_of(options.name).needs_gpu else min(_DEFAULT_WORKERS, cores)
    return [options.device] * count


def count_gpus() -> int:
    """Asks the driver, since importing torch would cost the server seconds, and hundreds of megabytes."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value
