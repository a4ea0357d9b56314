"""What `evreel train` was asked for, and the carrying out of it."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from evreel.core.engine_options import EngineOptions
from evreel.train.dry_run import DryRun
from evreel.train.ie2video.recipe import ClipPreset
from evreel.train.loop import train
from evreel.train.lpips import Trunk


@dataclass(frozen=True)
class Training:
    """`changes` are to the preset's schedule. Each method trains, and returns what to tell the user."""

    data: Sequence[Path]
    out: Path
    preset: str
    changes: dict[str, Any]

    def evdiff(
        self,
        stage: int,
        weights: str | None,
        base: str | None,
        held_out: Sequence[Path],
        teacher: EngineOptions,
    ) -> str:
        from evreel.train.evdiff.examples import Teacher
        from evreel.train.evdiff.stages import PRESETS, StageJob, train_stage

        preset = PRESETS[self.preset]
        schedule = replace(preset.stages[stage].schedule, **self.changes)
        train_stage(
            StageJob(stage, preset, schedule, self.data, self.out, held_out, weights, base, Teacher(teacher))
        )
        return self._done(f"--stage {stage + 1}" if stage < 3 else "--engine evdiff")

    def fusion(self, weights: Path | None) -> str:
        from evreel.train.fusion.stages import PRESETS, train_fusion

        preset = PRESETS[self.preset]
        train_fusion(preset, replace(preset.schedule, **self.changes), self.data, self.out, weights)
        return self._done("--engine fusion")

    def hypere2vid(self, dry_run: bool, lpips: Trunk, **design: Any) -> str:
        from evreel.train.hypere2vid.recipe import PRESETS, train_hypere2vid

        stages = partial(train_hypere2vid, trunk=lpips)
        return self._on_clips(stages, PRESETS[self.preset], dry_run, design) or self._done(
            "--engine hypere2vid"
        )

    def ltx_events(self, dry_run: bool, **design: Any) -> str:
        from evreel.train.ltx_events.recipe import PRESETS, train_ltx_events

        trial = self._on_clips(train_ltx_events, PRESETS[self.preset], dry_run, design)
        return trial or self._done("--engine ltx-events")

    def _on_clips(
        self, stages: Callable[..., None], preset: ClipPreset[Any], dry_run: bool, design: dict[str, Any]
    ) -> str:
        """Train a model, or only try it and return the findings. In `design`, None keeps the preset's."""
        given = {name: value for name, value in design.items() if value is not None}
        schedule = replace(preset.schedule, **self.changes)
        preset = replace(preset, design=replace(preset.design, **given), schedule=schedule)
        if not dry_run:
            stages(preset, self.data, self.out, train=train)
            return ""
        with tempfile.TemporaryDirectory() as scratch:
            stages(preset, self.data, Path(scratch), train=(trial := DryRun()))
        return str(trial)

    def _done(self, option: str) -> str:
        return f"Done. Use the result with: {option} --weights {self.out}"
