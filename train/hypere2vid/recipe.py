"""Section 6.2: truncated back-propagation, annealed teacher forcing, and perceptual and flow losses."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from evreel.reconstruct.hypere2vid.network import NAME, Design, HyperE2Vid, State
from evreel.reconstruct.ie2video.checkpoint import file_name
from evreel.reconstruct.ie2video.pictures import to_signed
from evreel.train.dry_run import Trainer
from evreel.train.ie2video.clips import Clips, Framing
from evreel.train.ie2video.recipe import ClipPreset, ClipRecipe, refuse_other_design, save_checkpoint
from evreel.train.loop import Schedule
from evreel.train.losses import TemporalLoss
from evreel.train.lpips import Lpips, Trunk

PRESETS = {
    "paper": ClipPreset(
        Design(),
        Framing(side=256, frames=40, flips_vertically=True),
        Schedule(steps=400 * 250, batch_size=10, learning_rate=1e-4, final_rate_share=1, loader_processes=8),
    ),
    "tiny": ClipPreset(
        Design(width=12, levels=2, kernel=3, residual_blocks=1, keeps_picture=True),
        Framing(side=24, frames=10, flips_vertically=True, validation_clips=48, pool=300),
        Schedule(steps=600, batch_size=4, learning_rate=4e-3, warm_up_steps=20, save_every=200),
        tiny=True,
    ),
}

_TRUNCATION = 5
_FORCED_SHARE = 0.25


class HyperE2VidRecipe(ClipRecipe):
    """Trains HyperE2VID.

    Without `lpips` the loss is the absolute error, and is cheap enough to take twice as often.
    """

    def __init__(
        self, design: Design, clips: Clips, tiny: bool, lpips: Lpips | None, temporal: TemporalLoss
    ) -> None:
        super().__init__(clips, tiny)
        self.network, self.lpips, self.temporal = HyperE2Vid(design), lpips, temporal
        self._loss_every = 2 * _TRUNCATION if lpips else _TRUNCATION

    def forward(self, batch: Mapping[str, Tensor], progress: float) -> dict[str, Tensor]:
        """Equation 2. Steps that no loss can reach back to are run without gradients."""
        truths, own_share = to_signed(batch["video"]).unbind(1), min(progress / _FORCED_SHARE, 1)
        picture, losses = truths[0], []
        state: State = []
        for step, histogram in enumerate(batch["histograms"].unbind(1), 1):
            earlier = picture
            previous = torch.lerp(truths[step - 1], earlier.float().clamp(-1, 1), own_share)
            with torch.set_grad_enabled(-step % self._loss_every < _TRUNCATION):
                picture, state = self._step(histogram, previous, state)
            if step % self._loss_every == 0:
                truth = truths[step]
                likeness = self.lpips(picture, truth) if self.lpips else (picture - truth).abs() * 5
                losses.append(
                    torch.stack([likeness.mean(), self.temporal(earlier, picture, truths[step - 1], truth)])
                )
                picture, state = picture.detach(), [memory.detach() for memory in state]
        return dict(
            zip(["lpips" if self.lpips else "error", "flow"], torch.stack(losses).mean(0), strict=True)
        )

    def predict(self, video: Tensor, histograms: Tensor) -> Tensor:
        pictures = [video[:, 0]]
        state: State = []
        for histogram in histograms.unbind(1):
            picture, state = self.network(histogram, pictures[-1], state)
            pictures.append(picture.clamp(-1, 1))
        return torch.stack(pictures[1:], 1)

    def save(self, folder: Path) -> None:
        save_checkpoint(folder / file_name(NAME), self.network.design, dict(self.network.named_parameters()))

    def _step(self, histogram: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        """Run the network for one frame.

        At full size, activations are computed again for the gradients, to save memory.
        """
        if self.tiny:
            return self.network.forward(histogram, previous, state)
        return checkpoint(self.network, histogram, previous, state, use_reentrant=False)  # type: ignore[no-any-return]


def train_hypere2vid(
    preset: ClipPreset[Design], data: Sequence[Path], out: Path, train: Trainer, trunk: Trunk
) -> None:
    refuse_other_design(out / file_name(NAME), preset.design)
    clips = Clips.open(data, preset.framing, preset.design)
    losses = None if preset.tiny else Lpips(trunk), TemporalLoss(raft=not preset.tiny)
    train(lambda: HyperE2VidRecipe(preset.design, clips, preset.tiny, *losses), preset.schedule, out)
