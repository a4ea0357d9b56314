"""The data and the losses of the two networks."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from evreel.core.colour import quantise
from evreel.reconstruct.bridge.calibration import DARK_LEVEL
from evreel.reconstruct.fusion.blind import BLIND_GREY, BLIND_PLANES, blind_planes
from evreel.reconstruct.fusion.networks import BlindNetwork, KeyedNetwork, half_precision
from evreel.reconstruct.fusion.planes import HINTS, KEYED_PLANES
from evreel.train.fusion.examples import Examples
from evreel.train.fusion.weights import load_weights, save_weights, upgraded
from evreel.train.loop import Recipe, Sample
from evreel.train.lpips import Lpips
from evreel.train.muon import Muon

_VALIDATION_SHARE = 0.03
_QUIET_SHARE = 0.02
_COVER = KEYED_PLANES - HINTS + 1


class FusionRecipe(Recipe):
    """Trains one network on the examples in `out`. The first few of their `takes` are held out.

    `start` is a folder of weights to begin from. With a `perceptual_weight`, LPIPS is one of the losses.
    """

    name: str
    architecture: type[KeyedNetwork | BlindNetwork]
    crop: int

    def __init__(self, out: Path, takes: int, start: Path | None, perceptual_weight: float) -> None:
        super().__init__()
        self.network = self.architecture().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if start:
            load_weights(self.network, start / self.name)
        self.lpips, self._perceptual_weight = Lpips() if perceptual_weight else None, perceptual_weight
        self._out, self._takes = out, takes
        self._held_out = max(round(takes * _VALIDATION_SHARE), 1)

    @abstractmethod
    def interest(self, crop: Examples) -> float:
        """How much there is to learn from a crop."""

    @abstractmethod
    def losses(self, picture: Tensor, truth: Tensor) -> dict[str, Tensor]: ...

    def sample(self, rng: np.random.Generator) -> Sample:
        """The more interesting of two random crops, mirrored at random."""
        crop = max((self._random_crop(rng) for _ in range(2)), key=self.interest)
        crop = crop[:, :: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
        return {"example": (crop.swapaxes(1, 2) if rng.random() < 0.5 else crop).copy()}

    def forward(self, batch: Mapping[str, Tensor], progress: float) -> dict[str, Tensor]:
        picture, truth = self._predict(batch["example"])
        losses = self.losses(picture, truth)
        if self.lpips:
            # LPIPS costs fifteen times the network, so it sees only the middles of three crops of each batch.
            with half_precision(picture.device):
                distances = self.lpips(*(_signed_rgb(x[:3, :, 16:-16, 16:-16]) for x in (picture, truth)))
            losses["lpips"] = self._perceptual_weight * distances.float().mean()
        return losses

    def validate(self, picture: Path) -> dict[str, float]:
        device = next(self.parameters()).device
        examples = (torch.from_numpy(np.array(self._examples(take))) for take in range(self._held_out))
        results = [self._predict(example.to(device)) for example in examples]
        shown = [torch.cat([made[0, 0], truth[0, 0]]) for made, truth in results[:12]]
        cv2.imwrite(str(picture), quantise(torch.cat(shown, 1).cpu().numpy()))
        made, truth = (torch.cat(column) for column in zip(*results, strict=True))
        psnr = 10 * (255**2 / (_squared_error(made, truth) + 1)).log10().mean()
        return {"validation_loss": float(sum(self.losses(made, truth).values())), "psnr_db": float(psnr)}

    def optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        trained = self.trained().values()
        kernels = [p for p in trained if p.shape[2:] == (3, 3)]
        return Muon(kernels, [p for p in trained if p.shape[2:] != (3, 3)], learning_rate)

    def upgraded(self, parameters: dict[str, Tensor]) -> dict[str, Tensor]:
        own = {name.removeprefix("network."): each for name, each in parameters.items()}
        return {f"network.{name}": each for name, each in upgraded(self.network, own).items()}

    def save(self, folder: Path) -> None:
        """Both networks' files go side by side, above the folders of the stages."""
        save_weights(self.network, self._out / self.name, map(self._examples, range(min(self._takes, 60))))

    def _predict(self, examples: Tensor) -> tuple[Tensor, Tensor]:
        planes = self.network.planes
        truth = examples[:, planes:].float()
        return self.network(examples[:, :planes]), truth

    def _examples(self, take: int) -> Examples:
        return np.asarray(np.load(self._out / "examples" / self.name / f"{take}.npy", mmap_mode="r"))

    def _random_crop(self, rng: np.random.Generator) -> Examples:
        examples = self._examples(int(rng.integers(self._held_out, self._takes)))
        top, left = (rng.integers(side - self.crop + 1) for side in examples.shape[2:])
        return examples[rng.integers(len(examples)), :, top : top + self.crop, left : left + self.crop]


class KeyedRecipe(FusionRecipe):
    name, architecture, crop = "keyed", KeyedNetwork, 96

    def interest(self, crop: Examples) -> float:
        """The calm bridge's error and things' cover, up to a point: the very worst crops are hopeless."""
        return min(float(cv2.absdiff(crop[0], crop[-3]).mean()), 3.0) + min(crop[_COVER].mean() / 10, 1.0)

    def losses(self, picture: Tensor, truth: Tensor) -> dict[str, Tensor]:
        """Each crop's error counts in decibels, so that dim and quiet scenes weigh as much as busy ones."""
        error = _squared_error(picture, truth)
        return {
            "error": (error / 10 + 1).log().mean(),
            "structure": 3 * _dissimilarity(picture, truth, 30),
            "doubt": 0.05 * _surprise(picture[:, 3:], _rgb(picture[:, :3].detach() - truth)),
        }


class BlindRecipe(FusionRecipe):
    name, architecture, crop = "blind", BlindNetwork, 96

    def sample(self, rng: np.random.Generator) -> Sample:
        """Now and then no events and a flat picture, since simulated cameras always have some noise."""
        if rng.random() > _QUIET_SHARE:
            return super().sample(rng)
        quiet = blind_planes(np.zeros((BLIND_PLANES // 2, 2, self.crop, self.crop), np.float32))
        return {"example": np.stack([*quiet, quiet[0]])}

    def interest(self, crop: Examples) -> float:
        return float(np.abs(cv2.blur(crop[4], (3, 3)) - 128.0).mean())

    def losses(self, picture: Tensor, truth: Tensor) -> dict[str, Tensor]:
        return {
            "error": (picture - truth).abs().mean() / 50,
            "structure": 2 * _dissimilarity(picture, truth, 60),
        }

    def _predict(self, examples: Tensor) -> tuple[Tensor, Tensor]:
        """Events say nothing of the overall brightness, so the truth is brought to mid-grey."""
        picture, truth = super()._predict(examples)
        light = truth + DARK_LEVEL
        return picture, light * ((BLIND_GREY + DARK_LEVEL) / light.mean((2, 3), keepdim=True)) - DARK_LEVEL


def _rgb(picture: Tensor) -> Tensor:
    """From Y alone, or from Y, Cr and Cb with their zero at 0."""
    if picture.shape[1] == 1:
        return picture.expand(-1, 3, -1, -1)
    y, cr, cb = picture.unbind(1)
    return torch.stack([y + 1.403 * cr, y - 0.714 * cr - 0.344 * cb, y + 1.773 * cb], 1)


def _signed_rgb(picture: Tensor) -> Tensor:
    return _rgb(picture[:, :3] - 128) / 128


def _squared_error(picture: Tensor, truth: Tensor) -> Tensor:
    """The mean for each picture, in RGB."""
    return _rgb(picture[:, :3] - truth).square().mean((1, 2, 3))


def _surprise(doubt: Tensor, miss: Tensor) -> Tensor:
    """This is least when the doubt's square is the mean squared miss, so that a frame's doubts add up."""
    error, expected = (
        functional.avg_pool2d(x.square().mean(1, keepdim=True), 4) + 0.5 for x in (miss, doubt)
    )
    return (error / expected - (error / expected).log()).mean()


def _dissimilarity(picture: Tensor, truth: Tensor, floor: float) -> Tensor:
    """1 − SSIM's contrast and structure terms, on the brightness. Variances under `floor` count little."""
    a, b = picture[:, :1] - 128, truth[:, :1] - 128
    squares = functional.avg_pool2d(torch.cat([a, b, a * a + b * b, (a - b) ** 2], 1), 2)
    mean_a, mean_b, energy, error = functional.avg_pool2d(squares, 3, 1).unbind(1)
    return ((error - (mean_a - mean_b) ** 2) / (energy - mean_a**2 - mean_b**2 + floor)).mean()
