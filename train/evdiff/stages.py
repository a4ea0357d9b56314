"""The presets, and what each stage starts from."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import nn

from evreel.core.engine_options import EngineOptions
from evreel.core.errors import EvreelError
from evreel.core.replace import replacing
from evreel.reconstruct.evdiff import files
from evreel.reconstruct.evdiff.encoder import PUBLISHED_WIDTH
from evreel.reconstruct.hub import Pretrained, is_small
from evreel.train.data.sources import GENERATED, open_takes
from evreel.train.evdiff import recipes
from evreel.train.evdiff.examples import Sequences, Stills, Teacher
from evreel.train.evdiff.model import SURROGATE, Model, Size
from evreel.train.loop import STATE_FILE, Recipe, Schedule, train
from evreel.train.losses import TemporalLoss
from evreel.train.lpips import Lpips

log = logging.getLogger(__name__)

_OWN_BASE = "base"
_POLARITY_LOSS = {2: 0.5, 3: 0.4}


@dataclass(frozen=True)
class StagePreset:
    """Examples are squares of `side`, in sequences of `length`, after `lead_in` for the teacher alone."""

    schedule: Schedule
    side: int
    length: int = 1
    lead_in: int = 0
    held_out: int = 32


@dataclass(frozen=True)
class EvDiffPreset:
    """The size of a training.

    Unless it is `full_size`, it downloads nothing: it has a base of its own, and no LPIPS or RAFT.
    """

    full_size: bool
    save_memory: bool
    size: Size
    stages: dict[int, StagePreset]


_PAPER = Schedule(12_000, 1, 5e-6, warm_up_steps=500, precision="bf16", loader_processes=8)
_TINY = Schedule(300, 1, 3e-3, warm_up_steps=10, save_every=500)

PRESETS = {
    "paper": EvDiffPreset(
        full_size=True,
        save_memory=True,
        size=Size(PUBLISHED_WIDTH, rank=64),
        stages={
            1: StagePreset(replace(_PAPER, steps=180_000, batch_size=10), side=512),
            2: StagePreset(_PAPER, side=464, length=40, lead_in=25, held_out=8),
            3: StagePreset(_PAPER, side=464, length=30, held_out=8),
        },
    ),
    "tiny": EvDiffPreset(
        full_size=False,
        save_memory=False,
        size=Size(encoder_width=8, rank=8),
        stages={
            1: StagePreset(replace(_TINY, steps=200, batch_size=4), side=48),
            2: StagePreset(replace(_TINY, steps=400), side=48, length=6, lead_in=2),
            3: StagePreset(replace(_TINY, steps=400, learning_rate=1e-3), side=48, length=6),
        },
    ),
}


@dataclass(frozen=True)
class StageJob:
    """One stage's training, as the user asked for it. `weights` is where it starts, or else `out` is."""

    stage: int
    preset: EvDiffPreset
    schedule: Schedule
    data: Sequence[Path]
    out: Path
    held_out: Sequence[Path] = ()
    weights: str | None = None
    base: str | None = None
    teacher: Teacher = Teacher(EngineOptions())  # noqa: RUF009

    @property
    def settings(self) -> StagePreset:
        return self.preset.stages[self.stage]


def train_stage(job: StageJob) -> None:
    """Logs, samples and the state to resume from go in `stage-N` under `out`. Raises EvreelError."""
    _refuse_to_overwrite(job)
    weights = _start(job)
    if job.stage == 1:
        stills, held_out = (Stills.open(paths, job.settings.side) for paths in _paths(job))
        data = recipes.Data(stills, held_out, job.settings.held_out)
        base = _base(job, weights) or _train_tiny_base(job, data)
        train(lambda: _first(job, weights, base, data), job.schedule, job.out / "stage-1")
    else:
        assert weights
        base = files.base_named(job.base, weights.locate())
        train(lambda: _later(job, weights, base), job.schedule, job.out / f"stage-{job.stage}")


def _refuse_to_overwrite(job: StageJob) -> None:
    manifest = files.read_manifest(job.out)
    if manifest and manifest.stage > job.stage:
        raise EvreelError(
            f"{job.out} holds stage {manifest.stage}, which this would undo. Choose another --out."
        )
    if not manifest and (job.out / files.LORA).exists():
        raise EvreelError(f"{job.out} holds weights that evreel did not train. Choose another --out.")
    ahead = manifest and not (job.out / f"stage-{job.stage}" / STATE_FILE).exists()
    if ahead and job.weights and Path(job.weights).expanduser().resolve() != job.out.resolve():
        raise EvreelError(f"{job.out} holds other weights than --weights. Choose another --out.")


def _start(job: StageJob) -> Pretrained | None:
    if job.weights:
        return files.weights_named(job.weights)
    if job.stage == 1:
        return None
    if not files.read_manifest(job.out):
        raise EvreelError(
            f"Stage {job.stage} goes on from stage {job.stage - 1}. Give --weights that stage's folder, "
            "or use the same --out."
        )
    return files.weights_named(str(job.out.absolute()))


def _paths(job: StageJob) -> tuple[Sequence[Path], Sequence[Path]]:
    return job.data, job.held_out or [Path(GENERATED)]


def _base(job: StageJob, weights: Pretrained | None) -> Pretrained | None:
    if job.base or weights or job.preset.full_size:
        return files.base_named(job.base, weights.locate() if weights else None)
    return None


def _train_tiny_base(job: StageJob, data: recipes.Data[Stills]) -> Pretrained:
    folder = job.out.absolute() / _OWN_BASE
    if not files.read_manifest(job.out):  # a stage that has begun depends on the base as it is
        log.info("Training a tiny base model first. To use another, give --base.")
        schedule = replace(_TINY, steps=3 * job.schedule.steps, batch_size=4, seed=job.schedule.seed)
        train(lambda: recipes.TinyBase(data, 32, folder), schedule, job.out / "stage-0")
    return files.base_named(str(folder))


def _first(job: StageJob, weights: Pretrained | None, base: Pretrained, data: recipes.Data[Stills]) -> Recipe:
    model = _prepared(job, weights, base)
    if not model.surrogate:
        model.add_surrogate(job.preset.size.rank)
    return recipes.DitTraining(model, _manifest(job, base), data, job.settings.side, _distance(job))


def _later(job: StageJob, weights: Pretrained, base: Pretrained) -> Recipe:
    if job.stage == 2 and not (weights.locate() / SURROGATE).exists():
        raise EvreelError(
            f"{weights.name} has no {SURROGATE}, the encoder that stage 2 distils. Give --weights the result "
            "of stage 1, or use stage 3 to fine-tune these weights."
        )
    if job.stage == 3 and (before := files.read_manifest(weights.locate())) and before.stage == 1:
        raise EvreelError(
            f"{weights.name} holds stage 1, so its event encoder is still random. Run --stage 2 first."
        )
    settings = job.settings
    takes = (open_takes(paths, short_side=3 * settings.side // 2) for paths in _paths(job))
    clean, held_out = (Sequences(each, settings.side, settings.length, settings.lead_in) for each in takes)
    data = recipes.Data(replace(clean, polarity_loss=_POLARITY_LOSS[job.stage]), held_out, settings.held_out)
    if job.stage == 2:
        job.teacher.load()
    model, manifest = _prepared(job, weights, base), _manifest(job, base)
    if job.stage == 2:
        return recipes.SurrogateDistillation(model, manifest, data, job.teacher, job.preset.save_memory)
    return recipes.JointFineTuning(model, manifest, data, _distance(job), TemporalLoss(job.preset.full_size))


def _prepared(job: StageJob, weights: Pretrained | None, base: Pretrained) -> Model:
    if not (torch.cuda.is_available() or is_small(base.size_bytes())):
        raise EvreelError(
            f"Training on {base.name} needs an NVIDIA GPU, and torch finds none. Run `evreel doctor` to see "
            "why, or try --preset tiny."
        )
    model = Model.read(weights, base) if weights else Model.new(base, job.preset.size)
    if job.preset.save_memory:
        model.save_memory()
    return model


def _distance(job: StageJob) -> nn.Module:
    return Lpips() if job.preset.full_size else recipes.PyramidDistance()


def _manifest(job: StageJob, base: Pretrained) -> files.Manifest:
    """A small base is copied in, so that the folder can be moved alone. A large one is named."""
    if base.is_on_hub:
        return files.Manifest(job.stage, base.name)
    folder, own = base.locate().resolve(), job.out.resolve() / _OWN_BASE
    if folder != own:
        if not is_small(base.size_bytes()):
            return files.Manifest(job.stage, str(folder))
        for part in "transformer", "vae":
            for file in (folder / part).glob("*.*"):
                with replacing(own / part / file.name) as copy:
                    shutil.copyfile(file, copy)
    return files.Manifest(job.stage, f"./{_OWN_BASE}")
