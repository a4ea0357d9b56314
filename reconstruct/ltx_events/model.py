"""The base with its event encoder and LoRA: injection (equation 7), the loss (equation 8) and sampling."""

from itertools import pairwise
from typing import Any

import torch
from peft import LoraConfig
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from evreel.core.errors import EvreelError
from evreel.reconstruct.acceleration import GraphedStep, compile_modules
from evreel.reconstruct.ie2video.pictures import padded
from evreel.reconstruct.ltx_events.base import Base
from evreel.reconstruct.ltx_events.design import Design
from evreel.reconstruct.ltx_events.encoder import EventEncoder


class LtxEvents(nn.Module):
    """Pictures are in −1…1, of any size. Histograms are N × T × channels × H × W, one for each new frame.

    The first latent frame is the keyframe's. A closing keyframe is encoded alone too, and follows the rest.
    """

    def __init__(self, base: Base, design: Design) -> None:
        super().__init__()
        self.base, self.design, self._is_frozen = base, design, False
        self._multiple = base.token_side * (design.window or 1)
        transformer = base.transformer
        every = range(1, len(transformer.transformer_blocks) + 1)
        blocks = every if design.inject is None else design.inject
        if not set(blocks) <= set(every):
            raise EvreelError(f"This base has {len(every)} blocks. Choose --inject from 1 to {len(every)}.")
        self.encoder = EventEncoder(design, base, blocks) if blocks else None
        if blocks:
            transformer.transformer_blocks = nn.ModuleList(map(_Injection, transformer.transformer_blocks))
        if design.lora_rank:
            rank = design.lora_rank
            transformer.add_adapter(LoraConfig(r=rank, lora_alpha=rank, target_modules="all-linear"))
            for parameter in self.adapter().values():
                parameter.data = parameter.data.float()  # small steps would be rounded away in bfloat16

    def adapter(self) -> dict[str, Tensor]:
        """The parameters that are trained, and that a checkpoint holds."""
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def recompute_activations(self) -> None:
        """Gradient checkpointing: a third more work, for a fraction of the memory."""
        for module in self.modules():
            if isinstance(module, EventEncoder | _Injection):
                module.recompute = True

    @torch.no_grad()
    def freeze(self, dtype: torch.dtype, compiled: bool = False) -> None:
        """Give up training for speed, on the device that the model is to run on."""
        if self.design.lora_rank:
            self.base.transformer.fuse_lora()
            self.base.transformer.unload_lora()
        self.base.fold_text()
        self.requires_grad_(False).eval()
        self._is_frozen = True
        if self.encoder:
            self.encoder.to(dtype)
        if compiled:
            compile_modules(injection.block for injection in self.base.transformer.transformer_blocks)

    def loss(self, video: Tensor, histograms: Tensor, with_last: bool = False) -> Tensor:
        """Equation 8, for N × (1 + T) × 3 × H × W of true video."""
        clean = self._encode(video)
        if with_last:
            clean = torch.cat([clean, self._encode(video[:, -1:])], 2)
        made = _made_frames(clean, with_last)
        sigmas = torch.rand(len(clean), 1, 1, 1, 1, device=clean.device) * made
        target = torch.randn_like(clean) - clean
        velocity = self.velocity(clean + sigmas * target, sigmas, self.features(histograms, with_last))
        return ((velocity - target).square() * made).mean() / made.mean()

    def noise_shape(self, frames: int, height: int, width: int) -> tuple[int, ...]:
        """C × F × h × w of the latents of this many new frames."""
        sides = (-(-side // self._multiple) * (self.design.window or 1) for side in (height, width))
        return self.base.vae.config.latent_channels, -(-frames // self.base.token_frames), *sides

    @torch.no_grad()
    def generate(
        self, first: Tensor, last: Tensor | None, histograms: Tensor, noise: Tensor, steps: int
    ) -> Tensor:
        """The N × T × 3 × H × W frames that follow `first`, by Euler steps along the rectified flow."""
        with_last, (frames, _, height, width) = last is not None, histograms.shape[1:]
        closing = [] if last is None else [self._encode(last[:, None])]
        latents = torch.cat([self._encode(first[:, None]), noise, *closing], 2)
        made = _made_frames(latents, with_last)
        features = self.features(histograms, with_last)

        def step(latents: Tensor, sigmas: Tensor) -> list[Tensor]:
            return [self.velocity(latents, sigmas, features)]

        predict = GraphedStep(step) if self._is_frozen else step
        for sigma, following in pairwise(self.base.sigmas(steps, self._grid(latents).numel())):
            (velocity,) = predict(latents, sigma * made)
            latents = latents + (following - sigma) * made * velocity
        video = self.base.decode(latents[:, :, :-1] if with_last else latents)
        return video[:, 1 : 1 + frames, :, :height, :width]

    def features(self, histograms: Tensor, with_last: bool) -> dict[int, Tensor]:
        """Tokens to add before each block. The keyframe has no events, nor have frames that are padding."""
        if not self.encoder:
            return {}
        idle = -histograms.shape[1] % self.base.token_frames + with_last * self.base.token_frames
        histograms = functional.pad(padded(histograms, self._multiple), (0, 0) * 3 + (1, idle))
        return {block: self._tokens(features) for block, features in self.encoder(histograms).items()}

    def velocity(self, latents: Tensor, sigmas: Tensor, features: dict[int, Tensor]) -> Tensor:
        """One pass of the transformer. `sigmas` must broadcast to the latents' shape."""
        blocks = self.base.transformer.transformer_blocks
        levels = self._tokens(sigmas.expand_as(latents[:, :1]))[..., 0]
        frames, rows, columns = self._grid(latents)
        try:
            for number, tokens in features.items():
                blocks[number - 1].features = tokens
            tokens = self.base.velocity(self._tokens(latents), levels, (frames, rows, columns))
        finally:
            for number in features:
                blocks[number - 1].features = None
        count, _, _, height, width = latents.shape
        windows = tokens.view(count, height // rows, width // columns, frames, rows, columns, -1)
        return windows.permute(0, 6, 3, 1, 4, 2, 5).reshape(latents.shape)

    def _encode(self, video: Tensor) -> Tensor:
        return self.base.encode(padded(video, self._multiple, "replicate"))

    def _grid(self, latents: Tensor) -> torch.Size:
        """The frames, rows and columns that attend to one another."""
        window = self.design.window
        return torch.Size([latents.shape[2], window, window]) if window else latents.shape[2:]

    def _tokens(self, latents: Tensor) -> Tensor:
        """N × C × F × h × w, to windows × tokens × C, with frames outermost and columns innermost."""
        _, rows, columns = self._grid(latents)
        windows: Tensor = latents.unflatten(4, (-1, columns)).unflatten(3, (-1, rows))
        return windows.permute(0, 3, 5, 2, 4, 6, 1).flatten(3, 5).flatten(0, 2).contiguous()


def _made_frames(latents: Tensor, with_last: bool) -> Tensor:
    """The mask of equation 8, as F × 1 × 1: 0 for a keyframe, and 1 for the rest."""
    return functional.pad(latents.new_ones(latents.shape[2] - 1 - with_last), (1, int(with_last)))[
        :, None, None
    ]


class _Injection(nn.Module):
    """Equation 7. Unlike a hook, it adds outside what is recomputed or compiled.

    So gradients cannot see another batch's features, and all blocks share one compiled program.
    """

    recompute = False
    features: Tensor | None = None

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, hidden_states: Tensor, **others: Any) -> Any:
        if self.features is not None:
            hidden_states = hidden_states + self.features
        if self.recompute:
            return checkpoint(self.block, hidden_states, use_reentrant=False, **others)
        return self.block(hidden_states, **others)
