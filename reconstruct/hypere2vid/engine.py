"""Makes each frame from the one before, starting afresh at every keyframe."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from evreel.core.recording import Image
from evreel.reconstruct.acceleration import GraphedStep
from evreel.reconstruct.devices import Precision, place
from evreel.reconstruct.engine import EngineOptions
from evreel.reconstruct.hypere2vid.network import NAME, Design, HyperE2Vid, State
from evreel.reconstruct.ie2video.chains import Chain, ChainEngine
from evreel.reconstruct.ie2video.checkpoint import file_name, load_parameters, read_design, weights_of
from evreel.reconstruct.ie2video.pictures import to_histogram, to_images, to_signed

_FRAMES_AT_ONCE = 8
"""Fetching a picture waits for the GPU, which then stands idle while the next events are sorted."""


@dataclass(frozen=True)
class Settings:
    """What `--set` takes."""

    precision: Precision = "float32"


class HyperE2VidEngine(ChainEngine):
    name = NAME

    def __init__(self, options: EngineOptions) -> None:
        options.refuse("base")
        settings, weights = options.parse_settings(Settings), weights_of(options, NAME)
        path = weights.locate() / file_name(NAME)
        self._placement = placement = place(options, weights.size_bytes(), settings.precision)
        self._network = HyperE2Vid(read_design(path, Design)).to(placement.device).eval()
        load_parameters(path, dict(self._network.named_parameters()))
        if placement.device.type == "cuda":
            self._network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._replayed = GraphedStep(self._step)
        self.weights, self.device = weights.label(), str(placement.device)

    def follow(self, chains: Sequence[Chain], seed: int) -> Iterable[Iterator[Image]]:
        return map(self._follow, chains)

    @torch.no_grad()
    def _follow(self, chain: Chain) -> Iterator[Image]:
        device, intervals = self._placement.device, chain.intervals
        picture = to_signed(chain.first[None], device)
        state: State = []
        for start in range(0, len(intervals), _FRAMES_AT_ONCE):
            pictures = []
            for interval in intervals[start : start + _FRAMES_AT_ONCE]:
                histogram = to_histogram(self._network.design, chain, interval, device)
                picture, *state = self._replayed(histogram[None], picture, *state)
                pictures.append(picture)
            yield from to_images(torch.cat(pictures))

    def _step(self, histogram: Tensor, previous: Tensor, *state: Tensor) -> list[Tensor]:
        device, dtype = self._placement.device, self._placement.dtype
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            picture, memories = self._network(histogram, previous, list(state))
        return [picture.float().clamp(-1, 1), *memories]
