"""The two networks, in torch. Users run their ONNX exports, so only training imports this.

Both take N × planes × H × W bytes, with sides that are multiples of 16, and give levels of 0 to 255.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from evreel.reconstruct.fusion.blind import BLIND_GREY, BLIND_PLANES
from evreel.reconstruct.fusion.planes import (
    CUES,
    HINTS,
    KEYED_PLANES,
    LUMAS,
    SIGNED_CUES,
    SIGNED_HINTS,
    VIEWS,
)

_CHROMAS = slice(LUMAS + CUES, LUMAS + CUES + 2 * VIEWS)
_OUTPUTS = [4 * LUMAS, 4, VIEWS + 1, 2 * 4]
"""For each square of four pixels: scores and a correction for the brightness, and the same for the colour."""


def half_precision(device: torch.device, wanted: bool = True) -> torch.autocast:
    """Return a context that computes in bfloat16, where the processor does that twice as fast as float32."""
    is_fast = (
        torch.cuda.is_bf16_supported(False)
        if device.type == "cuda"
        else torch.cpu._is_avx512_bf16_supported()
    )
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and is_fast)


class _Residual(nn.Conv2d):
    """With the ReLU after the sum instead, training silences the deepest level early and for good."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, 3, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        return input + functional.relu(super().forward(input))


class _Entry(nn.Conv2d):
    """Halves the size of `mixing @ planes - centres`, with that arithmetic folded into the kernel."""

    bias: nn.Parameter
    mixing: Tensor
    centres: Tensor

    def __init__(self, mixing: Tensor, centres: Tensor, width: int) -> None:
        super().__init__(len(mixing), width, 2, 2)
        self.register_buffer("mixing", mixing, persistent=False)
        self.register_buffer("centres", centres, persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        kernel = (self.weight.movedim(1, -1) @ self.mixing).movedim(-1, 1)
        bias = self.bias - self.weight.sum((2, 3)) @ self.centres
        return functional.conv2d(input.contiguous(memory_format=torch.channels_last).float(), kernel, bias, 2)


class UNet(nn.Module):
    """Halves the size for each of its `widths`, in operations that ONNX Runtime fuses."""

    def __init__(self, entry: _Entry, outputs: int, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        entries = [entry, *(nn.Conv2d(a, b, 3, 2, 1) for a, b in pairwise(widths))]
        self.down = nn.ModuleList(
            nn.Sequential(entry, nn.LeakyReLU(0.1), *(_Residual(width) for _ in range(depth)))
            for entry, width, depth in zip(entries, widths, depths, strict=True)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(_Residual(width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], outputs, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs, and the features that they are made from."""
        # The entry takes small differences of large levels, so it needs all 32 bits.
        entry, *layers = cast(nn.Sequential, self.down[0])
        x, skips = entry(x), []
        with half_precision(x.device, self.training):
            x = x.bfloat16() if torch.is_autocast_enabled(x.device.type) else x
            for stage in nn.Sequential(*layers), *self.down[1:]:
                skips.append(x := stage(x))
            for level in reversed(range(len(self.up))):
                x = self.up[level](skips[level] + _doubled(self.narrow[level](x)))
            return self.head.forward(x).float().contiguous(), x.float()


def _doubled(x: Tensor) -> Tensor:
    """Repeats each pixel 2 × 2 times. In 8 bits, ONNX Runtime's own resizing is several times slower."""
    if not torch.compiler.is_exporting():
        return functional.interpolate(x, scale_factor=2.0)
    pixels = x.permute(0, 2, 3, 1)
    for axis in 2, 1:
        pixels = pixels.index_select(axis, torch.arange(2 * pixels.shape[axis]) // 2)
    return pixels.permute(0, 3, 1, 2)


def _folded(x: Tensor) -> Tensor:
    """Does what `pixel_unshuffle` by 2 does, one axis at a time, which is quicker in ONNX Runtime."""
    count, _, height, width = x.shape
    x = x.reshape(-1, 2).T.reshape(-1, height // 2, 2, width // 2).transpose(1, 2)
    x = x.reshape(2, -1, height // 2 * (width // 2)).transpose(0, 1)
    return x.reshape(count, -1, height // 2, width // 2).float()


def _total(x: Tensor, terms: int) -> Tensor:
    """Sums the channels of `x`, which come in `terms` blocks. ONNX Runtime's own sum is four times slower."""
    ones = torch.eye(x.shape[1] // terms, dtype=x.dtype, device=x.device).repeat(1, terms)
    return torch.unflatten(ones @ x.flatten(2), 2, x.shape[2:])


class KeyedNetwork(nn.Module):
    """Chooses among the candidates at each pixel, and corrects the result.

    Gives Y, Cr and Cb, and then the RMS error that it expects.
    """

    planes = KEYED_PLANES

    def __init__(self) -> None:
        super().__init__()
        # The other candidates are seen as differences from the first, and signed cues about their zero.
        scales = [1 / 64] + [1 / 16] * (LUMAS - 1) + [1 / 48] * CUES + [1 / 16] * 2 * VIEWS + [1 / 48] * HINTS
        mixing, centres = torch.diag(torch.tensor(scales)), torch.zeros(KEYED_PLANES)
        mixing[1:LUMAS, 0], centres[0] = -1 / 16, 1.5
        for first in range(_CHROMAS.start, _CHROMAS.start + 2):
            mixing[first + 2 : _CHROMAS.stop : 2, first] = -1 / 16
            mixing[first, first], centres[first] = 1 / 32, 4
        centres[_CHROMAS.start - SIGNED_CUES : _CHROMAS.start] = centres[-SIGNED_HINTS:] = 128 / 48
        self.unet = UNet(_Entry(mixing, centres, 32), sum(_OUTPUTS), (32, 48, 80, 96), (1, 2, 3, 2))
        self.doubt = nn.Sequential(nn.Conv2d(32, 16, 2, 2), nn.LeakyReLU(0.1), nn.Conv2d(16, 1, 3, padding=1))

    def forward(self, planes: Tensor) -> Tensor:
        outputs, features = self.unet(planes)
        scores, correction, choice, tint = outputs.split(_OUTPUTS, 1)
        # The blending is at half size too, with the four pixels of each square side by side.
        lumas, weights = _folded(planes[:, :LUMAS]), scores.clamp(-30, 30).exp()
        luma = _total(weights * lumas, LUMAS) / _total(weights, LUMAS) + 8 * correction

        # The last choice is no colour at all, for things that neither keyframe shows.
        weights = choice.clamp(-30, 30).exp()
        shares, grey = (weights / _total(weights, VIEWS + 1)).split(VIEWS, 1)
        chromas = torch.unflatten(_folded(planes[:, _CHROMAS]), 1, (VIEWS, -1))
        chroma = _total((shares[:, :, None] * chromas).flatten(1, 2), VIEWS) + 128 * grey + 4 * tint

        # Learning to doubt must not change the picture.
        error = (1.5 + self.doubt(features.detach())).clamp(max=5.5).exp()
        error = functional.interpolate(error, scale_factor=4.0, mode="bilinear")
        return torch.cat([*(functional.pixel_shuffle(x, 2) for x in (luma, chroma)), error], 1)


class BlindNetwork(nn.Module):
    """Guesses the brightness from events alone."""

    planes = BLIND_PLANES

    def __init__(self) -> None:
        super().__init__()
        entry = _Entry(torch.eye(BLIND_PLANES) / 24, torch.tensor([128 / 24, 0] * (BLIND_PLANES // 2)), 32)
        self.unet = UNet(entry, 4, (32, 48, 64), (1, 2, 4))

    def forward(self, planes: Tensor) -> Tensor:
        return BLIND_GREY + 50 * functional.pixel_shuffle(self.unet(planes)[0], 2)
