"""LTX-Video as it was pretrained, with the conventions of diffusers' image-to-video pipeline."""

import hashlib
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from diffusers import AutoencoderKLLTXVideo, FlowMatchEulerDiscreteScheduler, LTXVideoTransformer3DModel
from safetensors import safe_open
from torch import Tensor, nn

from evreel.core.errors import EvreelError
from evreel.reconstruct.acceleration import Constant

_FRAME_RATE = 25
"""What the model is told, whatever the true rate: it is the events that say how far things move."""


class Base(nn.Module):
    """Video is N × T × 3 × H × W in −1…1, and latents are N × C × F × h × w."""

    def __init__(self, vae: Any, transformer: Any, scheduler: Any) -> None:
        super().__init__()
        self.vae, self.transformer, self.scheduler = vae, transformer, scheduler
        self.token_side: int = vae.spatial_compression_ratio
        self.token_frames: int = vae.temporal_compression_ratio
        self.requires_grad_(False)

    @classmethod
    def load(cls, folder: Path, dtype: torch.dtype) -> Self:
        kinds: list[Any] = [
            AutoencoderKLLTXVideo,
            LTXVideoTransformer3DModel,
            FlowMatchEulerDiscreteScheduler,
        ]
        vae, transformer, scheduler = kinds
        try:
            if transformer.load_config(folder / "transformer").get("_class_name") != transformer.__name__:
                raise ValueError("it is another kind of model")
            return cls(
                vae.from_pretrained(folder / "vae", torch_dtype=dtype),
                transformer.from_pretrained(folder / "transformer", torch_dtype=dtype),
                scheduler.from_pretrained(folder / "scheduler"),
            )
        except (OSError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise EvreelError(f"Cannot load {folder} as LTX-Video ({reason}).", "Check {base}.") from error

    def save(self, folder: Path) -> None:
        for part in "vae", "transformer", "scheduler":
            getattr(self, part).save_pretrained(folder / part)

    @torch.no_grad()
    def encode(self, video: Tensor) -> Tensor:
        latents = self.vae.encode(video.transpose(1, 2).to(self.vae.dtype)).latent_dist.mode()
        mean, deviation = self._statistics()
        return (latents.float() - mean) / deviation  # type: ignore[no-any-return]

    def decode(self, latents: Tensor) -> Tensor:
        mean, deviation = self._statistics()
        latents = (latents * deviation + mean).to(self.vae.dtype)
        # From 0.9.5 the decoder can remove noise too, and must be told that there is none.
        timestep = latents.new_zeros(len(latents)) if self.vae.config.timestep_conditioning else None
        return self.vae.decode(latents, timestep).sample.transpose(1, 2)  # type: ignore[no-any-return]

    def velocity(self, tokens: Tensor, sigmas: Tensor, grid: tuple[int, int, int]) -> Tensor:
        """Noise minus clean, for N × L × C tokens with N × L noise levels, on a `grid` of F × h × w."""
        transformer = self.transformer
        tokens = tokens.to(transformer.proj_in.weight.dtype)
        output: Tensor = transformer(
            hidden_states=tokens,
            encoder_hidden_states=self.no_text().expand(len(tokens), -1, -1),
            encoder_attention_mask=None,
            timestep=sigmas * self.scheduler.config.num_train_timesteps,
            num_frames=grid[0],
            height=grid[1],
            width=grid[2],
            rope_interpolation_scale=(self.token_frames / _FRAME_RATE, self.token_side, self.token_side),
        ).sample
        return output.float()

    def no_text(self) -> Tensor:
        """The transformer cannot do without a prompt, so it is always given one token of zeros."""
        weight: Tensor = self.transformer.proj_in.weight
        return weight.new_zeros(1, 1, self.transformer.config.caption_channels)

    def sigmas(self, steps: int, tokens: int) -> list[float]:
        """The noise levels from 1 to 0. Version 0.9 lingers at high ones, and more so on a large video."""
        config = self.scheduler.config
        slope = (config.max_shift - config.base_shift) / (
            config.max_image_seq_len - config.base_image_seq_len
        )
        if steps == 1:  # which the scheduler of 0.9 cannot stretch
            return [1.0, 0.0]
        self.scheduler.set_timesteps(
            sigmas=np.linspace(1, 1 / steps, steps),
            mu=config.base_shift + slope * (tokens - config.base_image_seq_len),
        )
        return list(self.scheduler.sigmas.tolist())

    def fold_text(self) -> None:
        """Attention to one fixed token has one fixed result. Storing it saves a seventh of every step."""
        text = self.transformer.caption_projection(self.no_text())
        for attended in [module for module in self.transformer.modules() if hasattr(module, "attn2")]:
            attended.attn2 = Constant(attended.attn2(text, text))

    def _statistics(self) -> tuple[Tensor, Tensor]:
        mean, deviation = self.vae.latents_mean, self.vae.latents_std / self.vae.config.scaling_factor
        return mean.float().view(-1, 1, 1, 1), deviation.float().view(-1, 1, 1, 1)


def digest(folder: Path) -> str:
    """Tells one base from another without reading gigabytes, even if a copy was saved in bfloat16."""
    hashed = hashlib.sha256()
    for part, name in ("transformer", "proj_out.weight"), ("vae", "decoder.conv_out.conv.weight"):
        for path in sorted((folder / part).glob("*.safetensors")):
            with safe_open(path, "pt") as file:
                if name in file.keys() and "fp16" not in path.name:  # noqa: SIM118
                    hashed.update(file.get_tensor(name).bfloat16().view(torch.uint8).numpy().tobytes())
    return hashed.hexdigest()[:12]
