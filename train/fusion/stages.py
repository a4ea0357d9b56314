"""The whole of `evreel train fusion`: prepare examples, and train and polish each network."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from accelerate import PartialState

from evreel.core.tuning import reuse_freed_memory
from evreel.reconstruct.fusion.runtime import SHIPPED_WEIGHTS
from evreel.train.data.sources import open_takes
from evreel.train.fusion.examples import prepare
from evreel.train.fusion.recipe import BlindRecipe, FusionRecipe, KeyedRecipe
from evreel.train.fusion.takes import UnkindTakes
from evreel.train.loop import Schedule, train

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stage:
    """Steps and learning rate are shares of the schedule's."""

    name: str
    recipe: type[FusionRecipe]
    step_share: float = 1.0
    rate_share: float = 1.0
    perceptual_weight: float = 0.0
    final_rate_share: float = 0.0

    def schedule(self, whole: Schedule) -> Schedule:
        steps = max(round(whole.steps * self.step_share), 1)
        return replace(
            whole,
            steps=steps,
            learning_rate=whole.learning_rate * self.rate_share,
            warm_up_steps=min(steps // 10, 200),
            final_rate_share=self.final_rate_share,
        )


STAGES = (
    Stage("keyed", KeyedRecipe, final_rate_share=0.15),
    Stage("keyed-polish", KeyedRecipe, step_share=0.2, rate_share=0.15, perceptual_weight=6),
    Stage("blind", BlindRecipe, step_share=0.2, rate_share=0.45),
    Stage("blind-polish", BlindRecipe, step_share=0.06, rate_share=0.3, perceptual_weight=4),
)


@dataclass(frozen=True)
class Preset:
    schedule: Schedule
    takes: int
    longest_gap: int = 64
    stages: Sequence[Stage] = STAGES
    start: Path | None = None


PRESETS = {
    "full": Preset(Schedule(40_000, 8, 2e-3, save_every=8_000, log_every=200), takes=1_800),
    "tune": Preset(Schedule(4_000, 8, 5e-4), takes=400, longest_gap=32, start=SHIPPED_WEIGHTS),
    "tiny": Preset(Schedule(200, 4, 3e-3), takes=12, longest_gap=8, stages=STAGES[::2]),
}


def train_fusion(
    preset: Preset, schedule: Schedule, data: Sequence[Path], out: Path, start: Path | None
) -> None:
    """Whatever `out` already holds of the examples and the stages is not done again."""
    reuse_freed_memory()
    if (processes := PartialState()).is_main_process:
        source = open_takes(data, simulated=UnkindTakes)
        prepare(source, out / "examples", preset.takes, preset.longest_gap, schedule.seed)
    processes.wait_for_everyone()
    trained = set()
    for stage in preset.stages:
        log.info("Stage %s", stage.name)
        weights = out if stage.recipe.name in trained else start or preset.start
        trained.add(stage.recipe.name)
        recipe = partial(stage.recipe, out, preset.takes, weights, stage.perceptual_weight)
        train(recipe, stage.schedule(schedule), out / stage.name)
