"""Muon (Jordan et al., 2024), which trains a small convolutional network in far fewer steps than AdamW.

torch's own takes only two-dimensional parameters, and works in a precision that most CPUs emulate.
"""

from collections import defaultdict
from typing import cast

import torch
from torch import Tensor, nn

from evreel.reconstruct.fusion.networks import half_precision

_MOMENTUM = 0.95


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for the `kernels`, and AdamW for the `others`, at one learning rate."""

    def __init__(self, kernels: list[nn.Parameter], others: list[nn.Parameter], learning_rate: float) -> None:
        groups = [{"params": kernels, "weight_decay": 0.03}, {"params": others, "weight_decay": 0.0}]
        super().__init__(groups, learning_rate, betas=(0.9, 0.99))

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        alike: defaultdict[torch.Size, list[Tensor]] = defaultdict(list)
        for kernel in group["params"]:
            if not self.state[kernel]:
                self.state[kernel].update(step=torch.zeros(()), momentum=torch.zeros_like(kernel))
            alike[kernel.shape].append(kernel)
        for shape, kernels in alike.items():
            gradients = cast(list[Tensor], [kernel.grad for kernel in kernels])
            momenta = [self.state[kernel]["momentum"] for kernel in kernels]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            ahead = torch.stack(torch._foreach_lerp(gradients, momenta, _MOMENTUM)).flatten(2)
            # Scaled to the usual size of an AdamW step.
            moves = _orthogonalise(ahead) * (group["lr"] * 0.2 * max(ahead.shape[1:]) ** 0.5)
            torch._foreach_mul_(kernels, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(kernels, moves.view(-1, *shape).unbind())
            for kernel in kernels:
                kernel.grad = None  # so that AdamW passes over it
        super().step()


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Newton-Schulz iterations, which bring every singular value of each matrix near 1."""
    x: Tensor = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    with half_precision(x.device):
        for _ in range(5):
            gram = x @ x.mT
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.float()
