"""Ways to speed a model up: compiling its kernels, replaying their launches, and folding constants."""

import logging
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from evreel.reconstruct.toolchain import why_not_compile
from evreel.reconstruct.trial import on_progress

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")
_Step = Callable[..., Sequence[Tensor]]


def compile_modules(modules: Iterable[nn.Module]) -> None:
    """Compile each module at its first call. Name repeated blocks one by one: alike ones compile once.

    A module that cannot be compiled runs as it is, with a warning.
    """
    if reason := why_not_compile():
        log.warning("%s", reason)
        return
    log.info("The first frames will wait for the compiler. --set compile=false skips that.")
    torch._dynamo.config.suppress_errors = True
    torch._dynamo.config.cache_size_limit = 64  # blocks of one class count together, whatever their widths
    for module in modules:
        # Not `module.compile()`, which silently skips torch's own classes, such as Sequential.
        module.forward = _for_any_batch(torch.compile(module.forward, dynamic=False))


def _for_any_batch(compiled: Callable[..., _Result]) -> Callable[..., _Result]:
    """Kernels are made for one size of picture, which is faster, and for batches of every size."""

    def call(*args: object, **kwargs: object) -> _Result:
        on_progress.get()()
        for value in *args, *kwargs.values():
            if isinstance(value, Tensor) and value.ndim:
                torch._dynamo.maybe_mark_dynamic(value, 0)
        return compiled(*args, **kwargs)

    return call


class GraphedStep:
    """Runs `step` as a CUDA graph, for one whose kernels take less time to run than to launch.

    The first call with each set of shapes is a plain one, and the second is recorded. So `step` must read
    its tensors' values only inside kernels, and change nothing else. Off CUDA it is just called.
    """

    def __init__(self, step: _Step) -> None:
        self._step = step
        self._replays: dict[tuple[torch.Size, ...], _Step | None] = {}

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        shapes = tuple(each.shape for each in inputs)
        if not inputs[0].is_cuda or shapes not in self._replays:
            outputs = self._step(*inputs)
            self._replays[shapes] = None
            return outputs
        replay = self._replays[shapes] = self._replays[shapes] or self._record(inputs)
        return replay(*inputs)

    def _record(self, examples: Sequence[Tensor]) -> _Step:
        graph, slots = torch.cuda.CUDAGraph(), [each.clone() for each in examples]
        try:
            # A recording that fails does not put the stream back by itself.
            with (
                torch.cuda.stream(torch.cuda.current_stream()),
                torch.cuda.graph(graph, capture_error_mode="thread_local"),
            ):
                outputs = self._step(*slots)
        except RuntimeError as error:
            log.warning("A step could not be recorded as a CUDA graph, so it runs slower: %s", error)
            return self._step

        def replay(*inputs: Tensor) -> list[Tensor]:
            for slot, given in zip(slots, inputs, strict=True):
                slot.copy_(given)
            graph.replay()
            return [each.clone() for each in outputs]

        return replay


class Constant(nn.Module):
    """Takes the place of a layer whose input never changes, and gives its result."""

    value: Tensor

    def __init__(self, value: Tensor) -> None:
        super().__init__()
        self.register_buffer("value", value.detach())

    def forward(self, *args: object, **kwargs: object) -> Tensor:
        return self.value
