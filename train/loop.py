"""The one training loop. A `Recipe` says what is particular to a model."""

import json
import logging
import math
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from evreel.core.errors import EvreelError
from evreel.core.replace import replacing

log = logging.getLogger(__name__)

Sample = Mapping[str, Any]
"""Arrays and numbers. In a batch each becomes a tensor, with one more axis in front."""

STATE_FILE = "training-state.pt"
_STATE_FORMAT = 1


@dataclass(frozen=True)
class Schedule:
    """A step takes `accumulate` batches of `batch_size` on each device. `precision` applies on GPUs only."""

    steps: int
    batch_size: int
    learning_rate: float
    warm_up_steps: int = 0
    final_rate_share: float = 0.0
    accumulate: int = 1
    gradient_limit: float = 1.0
    precision: str = "no"
    log_every: int = 50
    save_every: int = 1000
    loader_processes: int = 0
    seed: int = 0

    def rate_share(self, step: int) -> float:
        """A linear warm-up, and a cosine from there to `final_rate_share`."""
        if step < self.warm_up_steps:
            return (step + 1) / self.warm_up_steps
        done = (step - self.warm_up_steps) / max(self.steps - self.warm_up_steps, 1)
        return self.final_rate_share + (1 - self.final_rate_share) * (1 + math.cos(math.pi * done)) / 2


class Recipe(nn.Module, ABC):
    """The models, data and losses of one training. Parameters that require gradients are trained."""

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Sample:
        """One example, which depends on `rng` alone. May be called in another process."""

    @abstractmethod
    def forward(self, batch: Mapping[str, Tensor], progress: float) -> dict[str, Tensor]:
        """Named, weighted losses, which are summed. `progress` runs from 0 to 1 over the training."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write what `--weights` needs."""

    @abstractmethod
    def validate(self, picture: Path) -> dict[str, float]:
        """Scores on fixed examples that are never trained on. Also draws some results in `picture`, a PNG."""

    def optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.trained().values(), learning_rate, weight_decay=1e-4)

    def upgraded(self, parameters: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return what a training state holds in today's layout. An earlier release may have saved it."""
        return parameters

    def trained(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}


def train(make_recipe: Callable[[], Recipe], schedule: Schedule, out: Path) -> Recipe:
    """Train into `out`, going on from the state there if there is one. A resumed run equals an unbroken one.

    Losses and scores are appended to `log.jsonl`, and sample pictures go in `samples/`.
    """
    accelerator = Accelerator(
        mixed_precision=schedule.precision if torch.cuda.is_available() else "no",
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )
    (out / "samples").mkdir(parents=True, exist_ok=True)
    torch.manual_seed(schedule.seed)
    recipe = make_recipe().to(accelerator.device)
    optimizer = recipe.optimizer(schedule.learning_rate)
    rates = [group["lr"] for group in optimizer.param_groups]
    start = _resume(out, recipe, optimizer)
    model, optimizer = accelerator.prepare(recipe, optimizer)
    batches = _batches(recipe, schedule, start, accelerator)
    journal = _Journal(out / "log.jsonl", accelerator.is_main_process)
    log.info("Training on %s, from step %d to %d.", accelerator.device, start, schedule.steps)
    if not start and accelerator.is_main_process:
        journal.write(0, _validate(recipe, out, 0, accelerator))

    quiet = None if accelerator.is_main_process else True
    for step in tqdm(range(start, schedule.steps), initial=start, total=schedule.steps, disable=quiet):
        torch.manual_seed(hash((schedule.seed, step, accelerator.process_index)))
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * schedule.rate_share(step)
        for _ in range(schedule.accumulate):
            losses = model(next(batches), step / schedule.steps)
            accelerator.backward(sum(losses.values()) / schedule.accumulate)
            journal.add(step, losses)
        accelerator.clip_grad_norm_(recipe.trained().values(), schedule.gradient_limit)
        optimizer.step()
        optimizer.zero_grad()

        done = step + 1
        if accelerator.is_main_process and (done % schedule.save_every == 0 or done == schedule.steps):
            _save(out, done, recipe, optimizer, schedule)
            journal.write(done, _validate(recipe, out, done, accelerator))
        elif done % schedule.log_every == 0:
            journal.write(done)
    accelerator.wait_for_everyone()  # until the files are whole
    return recipe


class _Examples(Dataset[Sample]):
    def __init__(self, recipe: Recipe, seed: int) -> None:
        self._sample, self._seed = recipe.sample, seed

    def __getitem__(self, index: int) -> Sample:
        return self._sample(np.random.default_rng([self._seed, index]))


def _batches(
    recipe: Recipe, schedule: Schedule, start: int, accelerator: Accelerator
) -> Iterator[dict[str, Tensor]]:
    """Examples are numbered, so that each device draws its own and a resumed run draws the right ones."""
    devices = accelerator.num_processes
    per_step = schedule.batch_size * schedule.accumulate * devices
    numbers = range(start * per_step + accelerator.process_index, schedule.steps * per_step, devices)
    loader = DataLoader(
        _Examples(recipe, schedule.seed),
        schedule.batch_size,
        sampler=numbers,
        num_workers=schedule.loader_processes,
        generator=torch.Generator(),  # or starting the loader would draw from the losses' random numbers
    )
    for batch in loader:
        yield {name: tensor.to(accelerator.device) for name, tensor in batch.items()}


def _validate(recipe: Recipe, out: Path, step: int, accelerator: Accelerator) -> dict[str, float]:
    torch.manual_seed(0)
    with torch.no_grad(), accelerator.autocast():
        scores = recipe.eval().validate(out / "samples" / f"{step:07d}.png")
    recipe.train()
    return scores


def _save(out: Path, step: int, recipe: Recipe, optimizer: torch.optim.Optimizer, schedule: Schedule) -> None:
    """Frozen parameters are left out: a base model's run to gigabytes, and are loaded anew anyway."""
    recipe.save(out)
    state = {"format": _STATE_FORMAT, "step": step, "schedule": asdict(schedule)}
    state |= {"parameters": recipe.trained(), "optimizer": optimizer.state_dict()}
    with replacing(out / STATE_FILE) as partial:
        torch.save(state, partial)


def _resume(out: Path, recipe: Recipe, optimizer: torch.optim.Optimizer) -> int:
    if not (out / STATE_FILE).exists():
        return 0
    state = torch.load(out / STATE_FILE, map_location="cpu", weights_only=True)
    parameters = recipe.upgraded(state["parameters"])
    stored, saved, wanted = (
        {name: each.shape for name, each in tensors.items()}
        for tensors in (state["parameters"], parameters, recipe.trained())
    )
    if state["format"] != _STATE_FORMAT or saved != wanted:
        raise EvreelError(f"{out} holds the training of another model or preset. Choose another --out.")
    recipe.load_state_dict(parameters, strict=False)
    if stored == wanted:  # or the optimiser gathers its momentum anew
        optimizer.load_state_dict(state["optimizer"])
    return int(state["step"])


class _Journal:
    """Averages the losses from one line of the log to the next."""

    def __init__(self, path: Path, enabled: bool) -> None:
        self._path, self._enabled, self._started = path, enabled, time.monotonic()
        self._losses: defaultdict[str, list[float]] = defaultdict(list)

    def add(self, step: int, losses: Mapping[str, Tensor]) -> None:
        for name, loss in losses.items():
            if not math.isfinite(value := loss.item()):
                raise EvreelError(
                    f"The {name} loss became {value} at step {step}. The last checkpoint is intact. "
                    "Run again with a lower --learning-rate."
                )
            self._losses[name].append(value)

    def write(self, step: int, scores: Mapping[str, float] | None = None) -> None:
        figures = {name: float(np.mean(values)) for name, values in self._losses.items()} | {**(scores or {})}
        self._losses.clear()
        if self._enabled:
            line = {"step": step, "seconds": round(time.monotonic() - self._started)} | figures
            with self._path.open("a") as file:
                print(json.dumps(line), file=file)
        if scores:
            log.info("Step %d: %s", step, ", ".join(f"{name} {value:.4g}" for name, value in figures.items()))
