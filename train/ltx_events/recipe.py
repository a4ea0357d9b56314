"""Sections 3.3.3 and 6.1: the event encoder and LoRA learn on a frozen base."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from evreel.core.errors import EvreelError
from evreel.core.replace import scratch_in
from evreel.reconstruct.hub import is_small
from evreel.reconstruct.ie2video.checkpoint import file_name
from evreel.reconstruct.ie2video.pictures import to_signed
from evreel.reconstruct.ltx_events.base import Base, digest
from evreel.reconstruct.ltx_events.design import NAME, OWN_BASE, Design
from evreel.reconstruct.ltx_events.files import base_named, base_of
from evreel.reconstruct.ltx_events.model import LtxEvents
from evreel.train.dry_run import Trainer
from evreel.train.ie2video.clips import Clips, Framing
from evreel.train.ie2video.recipe import (
    ClipPreset,
    ClipRecipe,
    open_like,
    refuse_other_design,
    save_checkpoint,
)
from evreel.train.loop import Schedule
from evreel.train.ltx_events.small_base import VaeRecipe, untrained_base

log = logging.getLogger(__name__)

PRESETS = {
    "paper": ClipPreset(
        Design(),
        Framing(side=256, frames=32, flips_vertically=False),
        Schedule(
            steps=400 * 250,
            batch_size=4,
            learning_rate=1e-4,
            warm_up_steps=250,
            final_rate_share=0.1,
            precision="bf16",
            loader_processes=8,
        ),
    ),
    "tiny": ClipPreset(
        Design(
            base=OWN_BASE, lora_rank=16, widths=(32,) * 4, depths=(0,) * 4, steps=4, longest_pass=8, window=4
        ),
        Framing(side=16, frames=8, flips_vertically=True, validation_clips=64, pool=600),
        Schedule(steps=600, batch_size=8, learning_rate=8e-3, warm_up_steps=20, save_every=200),
        tiny=True,
    ),
}

_WITH_LAST_SHARE = 0.8
"""A model for both keyframes also meets segments that have only one, and so trains on some."""


class LtxEventsRecipe(ClipRecipe):
    def __init__(self, model: LtxEvents, clips: Clips, tiny: bool) -> None:
        super().__init__(clips, tiny)
        self.model, self._both = model, model.design.keyframes == "both"
        if not tiny:
            model.recompute_activations()

    def forward(self, batch: Mapping[str, Tensor], progress: float) -> dict[str, Tensor]:
        with_last = self._both and float(torch.rand(())) < _WITH_LAST_SHARE
        return {"flow": self.model.loss(to_signed(batch["video"]), batch["histograms"], with_last)}

    def predict(self, video: Tensor, histograms: Tensor) -> Tensor:
        shape = self.model.noise_shape(histograms.shape[1], *video.shape[3:])
        noise = torch.randn(len(video), *shape, generator=torch.Generator().manual_seed(0)).to(video.device)
        last = video[:, -1] if self._both else None
        return self.model.generate(video[:, 0], last, histograms, noise, self.model.design.steps)

    def save(self, folder: Path) -> None:
        if self.model.encoder:  # without one, this is the small base's pretraining
            save_checkpoint(folder / file_name(NAME), self.model.design, self.model.adapter())


def train_ltx_events(preset: ClipPreset[Design], data: Sequence[Path], out: Path, train: Trainer) -> None:
    design = preset.design
    clips = Clips.open(data, preset.framing, design)
    if design.base != OWN_BASE:
        files = base_named(design.base)
        if not (torch.cuda.is_available() or is_small(files.size_bytes())):
            raise EvreelError(
                f"The data is usable, but training on {files.name} needs an NVIDIA GPU, and torch finds "
                "none. Run `evreel doctor` to see why, or try --preset tiny without --base."
            )
        design = replace(design, base=files.name if files.is_on_hub else str(files.locate().resolve()))
    elif not (out / OWN_BASE).exists():
        _pretrain(preset, clips, out, train)
    folder = base_of(design, out).locate()
    base = Base.load(
        folder, torch.bfloat16 if torch.cuda.is_available() and not preset.tiny else torch.float32
    )
    design = replace(design, base_digest=digest(folder))
    refuse_other_design(out / file_name(NAME), design)
    log.info("Training the event encoder and a LoRA of rank %d on %s.", design.lora_rank, folder)
    train(lambda: LtxEventsRecipe(LtxEvents(base, design), clips, preset.tiny), preset.schedule, out)


def _pretrain(preset: ClipPreset[Design], clips: Clips, out: Path, train: Trainer) -> None:
    """The small base learns to compress video, and then to go on from a keyframe without any events."""
    torch.manual_seed(preset.schedule.seed)
    base, schedule = untrained_base(), preset.schedule
    autoencoder = VaeRecipe(base, clips)
    longer = replace(schedule, steps=2 * schedule.steps, learning_rate=2 * schedule.learning_rate)
    log.info("Pretraining a small base: first its VAE.")
    train(lambda: autoencoder, longer, out / "pretraining" / "vae")
    autoencoder.finish()
    base.transformer.requires_grad_(True)
    model = LtxEvents(base, replace(preset.design, inject=(), lora_rank=0))
    log.info("Pretraining a small base: now its transformer, without events.")
    train(lambda: LtxEventsRecipe(model, clips, tiny=True), schedule, out / "pretraining" / "transformer")
    with scratch_in(out) as scratch:
        base.save(scratch / OWN_BASE)
        for path in scratch.rglob("*.safetensors"):
            open_like(path, out)
        (scratch / OWN_BASE).rename(out / OWN_BASE)
