"""What `evreel evaluate` was asked for, and the carrying out of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from evreel.core.engine_options import EngineOptions, parse_changes
from evreel.core.errors import EvreelError
from evreel.core.failures import Failures
from evreel.core.progress import Progress
from evreel.formats.options import ReadOptions
from evreel.reconstruct.engine import Engine
from evreel.reconstruct.registry import load_engine
from evreel.train.evaluation.pictures import write_plot
from evreel.train.evaluation.protocols import IE2VIDEO_LENGTHS, Evaluation, Subject
from evreel.train.evaluation.report import Report
from evreel.train.evaluation.scoring import Perceptual
from evreel.train.evaluation.subjects import candidates
from evreel.train.evaluation.trial import Keyframes, trials

if TYPE_CHECKING:
    from evreel.train.evaluation.frechet import Frechet
    from evreel.train.lpips import Trunk

_DEFAULT_GAP = 32
_PROTOCOL_KEYFRAMES = {"ie2video": "first", "evdiff": "none"}


@dataclass(frozen=True)
class Plan:
    """The fields are the command's options. Raises EvreelError if they conflict."""

    gaps: Sequence[int]
    keyframes: Sequence[Keyframes]
    protocol: str | None
    split: str | None
    lpips: str | None
    fid: str | None
    fvd: str | None
    out: Path | None
    made: Sequence[Path]
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        protocol = self.protocol
        if protocol and set(self.keyframes) - {_PROTOCOL_KEYFRAMES[protocol]}:
            raise EvreelError(f"--protocol {protocol} chooses the keyframes itself. Leave out --keyframes.")
        if protocol == "evdiff" and self.gaps:
            raise EvreelError("--protocol evdiff uses no keyframes, so it has no gaps. Leave out --gap.")
        if (self.fid or self.fvd) and protocol != "evdiff":
            raise EvreelError("FID and FVD are part of EvDiff's protocol. Add --protocol evdiff.")
        if self.made and protocol == "ie2video":
            raise EvreelError("--protocol ie2video renders each clip anew, so it cannot score --frames.")

    def engines(self, shared: EngineOptions, texts: list[str]) -> dict[str, EngineOptions]:
        """Return the engines to score, by their labels. With frames made elsewhere there need be none."""
        has_options = bool(shared.weights or shared.base or shared.settings)
        if len(texts) > 1 and has_options:
            raise EvreelError(
                "With several engines, give each its own options, as in --engine fusion,weights=run/."
            )
        engines = {}
        for text in texts or [shared.name] * (has_options or not self.made):
            name, _, rest = text.partition(",")
            crops = {"size": "crop"} if self.protocol == name == "evdiff" else {}
            engines[text] = replace(shared, name=name, settings=crops | shared.settings).changed(
                parse_changes(rest)
            )
        return engines

    def run(
        self,
        chosen: Mapping[str, EngineOptions],
        sources: Sequence[str],
        reading: ReadOptions,
        progress: Progress,
        say: Callable[[str], None],
    ) -> "Scored":
        """Score the engines on the sources. `say` hears of each that fails. Raises EvreelError if all do."""
        is_trained = any(each.weights for each in chosen.values())
        found = candidates(sources, self.made, self.split, is_trained, self.notes)
        subjects, failures = [], Failures(len(found), say)
        for candidate in found:
            with failures.noting(candidate.name):
                subjects.append(candidate.open(reading))
        if not subjects:
            failures.conclude()
        engines = {label: load_engine(each) for label, each in chosen.items()}
        if not (report := self._score(engines, subjects, progress, failures)).rows:
            failures.conclude()
        return Scored(self, engines, report, failures)

    def _score(
        self,
        engines: Mapping[str, Engine],
        subjects: Sequence[Subject],
        progress: Progress,
        failures: Failures,
    ) -> Report:
        frechets = self._frechets() if self.protocol == "evdiff" else []
        evaluation = Evaluation(engines, self._perceptual(), self.out, progress, self.notes, failures.noting)
        if self.protocol == "ie2video":
            report = evaluation.ie2video(subjects, self.gaps or IE2VIDEO_LENGTHS)
        elif self.protocol == "evdiff":
            report = evaluation.evdiff(subjects, frechets)
        else:
            report = evaluation.withhold(
                subjects, trials(self.keyframes or ["both"], self.gaps or [_DEFAULT_GAP])
            )
        if self.out and report.rows:
            write_plot(self.out / "error.png", report.means)
        return report

    def _perceptual(self) -> Perceptual | None:
        """A trunk that was not asked for by name is done without, if it cannot be had."""
        if self.lpips == "off":
            return None
        try:
            from evreel.train.evaluation.perceptual import ImageLpips

            perceptual = ImageLpips(cast("Trunk", self.lpips or ("alex" if self.protocol else "vgg")))
        except (ModuleNotFoundError, EvreelError) as error:
            if self.lpips:
                raise
            self.notes.append(
                str(error) if isinstance(error, EvreelError) else "LPIPS needs evreel's [diffusion] extra."
            )
            return None
        if self.protocol and perceptual.trunk != "alex":
            self.notes.append(
                "The paper's LPIPS is left out: it is on AlexNet, and cannot be compared with VGG's."
            )
        return perceptual

    def _frechets(self) -> list["Frechet"]:
        for measure, given, network in ("FID", self.fid, "Inception"), ("FVD", self.fvd, "I3D"):
            if not given:
                self.notes.append(f"{measure} needs the {network} network. Give it with --{measure.lower()}.")
        if not (self.fid or self.fvd):
            return []
        from evreel.train.evaluation.frechet import Fid, Fvd

        return [kind(network) for kind, network in ((Fid, self.fid), (Fvd, self.fvd)) if network]


@dataclass(frozen=True)
class Scored:
    plan: Plan
    engines: Mapping[str, Engine]
    report: Report
    failures: Failures

    def as_json(self) -> dict[str, Any]:
        engines = [{"engine": label, "weights": each.weights} for label, each in self.engines.items()]
        about = {"engines": engines, "protocol": self.plan.protocol, "failed": self.failures.causes}
        return {**next(iter(engines), {}), **about, **self.report.as_json(), "notes": self.plan.notes}
