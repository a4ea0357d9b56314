"""Data, validation and checkpoints, for a model that goes on from a keyframe."""

from abc import abstractmethod
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

import cv2
import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.utils.data import default_collate

from evreel.core.errors import EvreelError
from evreel.core.replace import replacing
from evreel.reconstruct.ie2video.checkpoint import describe, read_design
from evreel.reconstruct.ie2video.histogram import Binning
from evreel.reconstruct.ie2video.pictures import to_images, to_signed
from evreel.train.ie2video.clips import Clips, Framing
from evreel.train.loop import Recipe, Sample, Schedule
from evreel.train.muon import Muon

_Design = TypeVar("_Design", bound=Binning)

_SHOWN_CLIPS = 12


@dataclass(frozen=True)
class ClipPreset(Generic[_Design]):
    """A `tiny` training downloads nothing, and uses Muon, which needs fewer steps than AdamW."""

    design: _Design
    framing: Framing
    schedule: Schedule
    tiny: bool = False


class ClipRecipe(Recipe):
    def __init__(self, clips: Clips, tiny: bool) -> None:
        super().__init__()
        self.clips, self.tiny = clips, tiny

    @abstractmethod
    def predict(self, video: Tensor, histograms: Tensor) -> Tensor:
        """The frames after the first of N × (1 + T) × 3 × H × W `video`, made as the engine makes them."""

    def sample(self, rng: np.random.Generator) -> Sample:
        return self.clips.draw(rng)

    def optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        parameters = list(self.trained().values())
        if not self.tiny:
            return torch.optim.AdamW(parameters, learning_rate, weight_decay=0)
        return Muon(
            [p for p in parameters if p.ndim > 1], [p for p in parameters if p.ndim <= 1], learning_rate
        )

    def validate(self, picture: Path) -> dict[str, float]:
        """PSNR with a clip's own events, with another clip's, and of holding its keyframe.

        The picture's rows are the keyframe, and then the last frame: true, with its events, and with others.
        """
        device = next(self.parameters()).device
        video = to_signed(self._validation["video"], device)
        histograms = self._validation["histograms"].to(device)
        made = {"psnr_db": self.predict(video, histograms)}
        made["shuffled_psnr_db"] = self.predict(video, histograms.roll(1, 0))
        rows = [video[:, 0], video[:, -1], *(frames[:, -1] for frames in made.values())]
        sheet = np.vstack([np.hstack(list(to_images(row[:_SHOWN_CLIPS]))) for row in rows])
        picture.write_bytes(cv2.imencode(".png", sheet[..., ::-1])[1].tobytes())
        made["held_psnr_db"] = video[:, :1]
        return {name: _psnr_db(frames, video[:, 1:]) for name, frames in made.items()}

    @cached_property
    def _validation(self) -> dict[str, Tensor]:
        return dict(default_collate(self.clips.validation()))


def save_checkpoint(path: Path, design: Binning, parameters: dict[str, Tensor]) -> None:
    with replacing(path) as partial:
        save_file(
            {name: each.detach().contiguous() for name, each in parameters.items()}, partial, describe(design)
        )
        open_like(partial, path.parent)


def open_like(path: Path, folder: Path) -> None:
    """safetensors makes its files private, which would hide them from a server that runs as another user."""
    path.chmod(folder.stat().st_mode & 0o666)


def refuse_other_design(path: Path, design: Binning) -> None:
    """Raise EvreelError if going on from the checkpoint at `path` would change what it means."""
    saved = asdict(read_design(path, type(design)) if path.exists() else design)
    for name, value in asdict(design).items():
        if saved[name] != value:
            raise EvreelError(
                f"{path.parent} holds a training with {name.replace('_', ' ')} {saved[name]}, not {value}. "
                "Give the options that it began with, or choose another --out."
            )


def _psnr_db(frames: Tensor, truths: Tensor) -> float:
    """Of all frames together, so that those in which nothing moves do not outweigh the rest."""
    return float(10 * (4 / (frames.float().clamp(-1, 1) - truths).square().mean()).log10())
