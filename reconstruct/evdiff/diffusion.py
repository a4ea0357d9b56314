"""The one diffusion step and the decoder (equations 6 and 7). Each frame is treated by itself."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.reconstruct.acceleration import Constant
from evreel.reconstruct.evdiff import lora
from evreel.reconstruct.evdiff.checkpoint import Prompt
from evreel.reconstruct.evdiff.encoder import LATENT_CHANNELS
from evreel.reconstruct.evdiff.voxels import SIDE_MULTIPLE

TIMESTEP = 680.0
SIGMA = 3 * 0.415 / (1 + 2 * 0.415)
"""The level of SD3's training schedule (shift 3) that is nearest to the timestep."""


class OneStepDiffusion(nn.Module):
    """An SD3Transformer2DModel and its AutoencoderKL. Latents are scaled as SD3's are, but not shifted."""

    tokens: Tensor
    pooled: Tensor

    def __init__(self, transformer: Any, vae: Any, prompt: Prompt) -> None:
        super().__init__()
        config = transformer.config
        given = prompt.tokens.shape[-1], prompt.pooled.shape[-1], LATENT_CHANNELS
        needed = config.joint_attention_dim, config.pooled_projection_dim, config.in_channels
        if given != needed:
            raise EvreelError(
                f"The weights do not fit the base model: their prompt, pooled prompt and latents are {given} "
                f"wide, and it needs {needed}.",
                "Give {base} the model that they were trained on.",
            )
        self.transformer, self.vae = transformer, vae
        self.latent_scale: float = vae.config.scaling_factor
        self.register_buffer("tokens", prompt.tokens, persistent=False)
        self.register_buffer("pooled", prompt.pooled, persistent=False)

    def check_size(self, size: Sensor) -> None:
        """Refuse pictures that are larger than the transformer's table of positions covers."""
        longest = self.transformer.config.pos_embed_max_size * SIDE_MULTIPLE
        if not (min(size.shape) and max(size.shape) <= longest):
            raise EvreelError(
                f"This base model makes pictures of {SIDE_MULTIPLE} to {longest} pixels a side, not {size}. "
                "Use another base or engine."
            )

    def refine(self, latents: Tensor) -> Tensor:
        """N × 16 × h × w. SD3 predicts a velocity, so equation 6 comes to z − σ·v."""
        count = len(latents)
        velocity: Tensor = self.transformer(
            hidden_states=latents.to(self.tokens.dtype),
            encoder_hidden_states=self.tokens.expand(count, -1, -1),
            pooled_projections=self.pooled.expand(count, -1),
            timestep=torch.full([count], TIMESTEP, device=latents.device),
        ).sample
        return latents - SIGMA * velocity.float()

    def decode(self, latents: Tensor) -> Tensor:
        """N × 3 × 8h × 8w, nominally in −1…1."""
        pictures: Tensor = self.vae.decode((latents / self.latent_scale).to(self.tokens.dtype)).sample
        return pictures.float()

    @torch.no_grad()
    def freeze(self, factors: Mapping[str, Tensor], device: torch.device, dtype: torch.dtype) -> None:
        """Merge the LoRA and move to `device`, a layer at a time, rounding each weight to `dtype` once.

        The timestep and prompt never change, so the layers that turn them into each block's shifts, scales
        and gates give way to their results. Those layers are a third of the transformer.
        """
        lora.check_fit(self.transformer, factors)
        embed = self.transformer.time_text_embed.to(device, torch.float32)
        condition = functional.silu(embed(torch.tensor([TIMESTEP], device=device), self.pooled.to(device)))
        for name in list(lora.adapted_layers(self.transformer)):
            layer = self.transformer.get_submodule(name).to(device, torch.float32)
            layer.weight += lora.update(factors, name, layer.weight)
            layer = Constant(layer(condition)) if name.endswith(".linear") else layer
            self.transformer.set_submodule(name, layer.to(dtype))
        self.vae.encoder = None
        self.to(device, dtype)
