"""`evreel evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import click

from evreel.cli.config import OwnOption
from evreel.cli.failures import Failures
from evreel.cli.options import FOLDER, Parsed, engine_options, json_option
from evreel.cli.read_options import read_options
from evreel.cli.tables import print_json, print_table
from evreel.core.engine_options import EngineOptions, parse_changes
from evreel.core.errors import EvreelError
from evreel.core.progress import progress_bar

if TYPE_CHECKING:
    from evreel.formats.options import ReadOptions
    from evreel.train.evaluation.frechet import Frechet
    from evreel.train.evaluation.scoring import Perceptual
    from evreel.train.evaluation.trial import Keyframes
    from evreel.train.lpips import Trunk

_DEFAULT_GAP = 32
_PROTOCOL_KEYFRAMES = {"ie2video": "first", "evdiff": "none"}


def _gaps(text: str) -> list[int]:
    parts = text.replace(",", " ").split()
    if not parts or not all(part.isdecimal() and int(part) >= 2 for part in parts):
        raise EvreelError(f"{text!r} is not a number of frames from 2 up, or a list such as 32,64,128.")
    return list(map(int, parts))


@click.command()
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@click.option(
    "--gap",
    "gap_lists",
    type=Parsed("frames", _gaps),
    multiple=True,
    show_default="32; for ie2video, clips of 32,64,128",
    help="Frames from one keyframe to the next. May be repeated, or be a list.",
)
@click.option(
    "--keyframes",
    type=click.Choice(["both", "first", "none"]),
    multiple=True,
    show_default="both",
    help="Which keyframes of each gap the engine is given. May be repeated.",
)
@click.option(
    "--protocol",
    type=click.Choice(list(_PROTOCOL_KEYFRAMES)),
    help="Follow this paper, and print the rows of its Table 1 too.",
)
@click.option(
    "--split",
    type=click.Choice(["held-out", "all"]),
    show_default="its test folders; if none, all, or held-out with --weights",
    help="Which of a data set's sequences to score.",
)
@click.option(
    "--lpips",
    type=click.Choice(["vgg", "alex", "off"]),
    show_default="vgg; alex with --protocol",
    help="The trunk of LPIPS, which is slow on a CPU.",
)
@click.option(
    "--fid", metavar="FILE", help="evdiff: StyleGAN's inception-2015-12-05.pt, or OWNER/REPOSITORY/FILE."
)
@click.option(
    "--fvd", metavar="FILE", help="evdiff: StyleGAN-V's i3d_torchscript.pt, or OWNER/REPOSITORY/FILE."
)
@click.option(
    "-o",
    "--out",
    type=FOLDER,
    help="Write side-by-side videos here, and a plot of error against distance from the keyframe.",
)
@click.option(
    "--frames",
    "made",
    cls=OwnOption,
    type=FOLDER,
    multiple=True,
    help="Score this folder of frames, which another program made. May be repeated.",
)
@json_option
@read_options
@engine_options(several=True)
def command(
    sources: tuple[str, ...],
    gap_lists: tuple[list[int], ...],
    keyframes: tuple["Keyframes", ...],
    protocol: str | None,
    split: str | None,
    lpips: str | None,
    fid: str | None,
    fvd: str | None,
    out: Path | None,
    as_json: bool,
    made: tuple[Path, ...],
    reading: "ReadOptions",
    engine: EngineOptions,
    engine_texts: list[str],
) -> None:
    """Score engines against frames that are withheld from them.

    SRC is a recording with frames at the full frame rate, a folder of those, a data set, a video (which is
    simulated into events), or sim.
    """
    from evreel.reconstruct.registry import load_engine
    from evreel.train.evaluation.pictures import write_plot
    from evreel.train.evaluation.protocols import IE2VIDEO_LENGTHS, Evaluation
    from evreel.train.evaluation.subjects import candidates
    from evreel.train.evaluation.trial import trials

    gaps = list(dict.fromkeys(gap for given in gap_lists for gap in given))
    _refuse_conflicts(protocol, gaps, keyframes, bool(fid or fvd))
    notes: list[str] = []
    if made and protocol == "ie2video":
        raise EvreelError("--protocol ie2video renders each clip anew, so it cannot score --frames.")
    chosen = _engines(engine, engine_texts, bool(made))
    found = candidates(sources, made, split, any(each.weights for each in chosen.values()), notes)
    subjects, failures = [], Failures(len(found))
    for candidate in found:
        with failures.noting(candidate.name):
            subjects.append(candidate.open(reading))
    if not subjects:
        failures.conclude()
    loaded = {}
    for label, options in chosen.items():
        crops = {"size": "crop"} if protocol == "evdiff" and options.name == "evdiff" else {}
        loaded[label] = load_engine(replace(options, settings=crops | options.settings))
    frechets = _frechets(fid, fvd, notes) if protocol == "evdiff" else []
    perceptual = _perceptual(lpips, protocol, notes)
    with progress_bar("frames") as progress:
        evaluation = Evaluation(loaded, perceptual, out, progress, notes, failures.noting)
        if protocol == "ie2video":
            report = evaluation.ie2video(subjects, gaps or IE2VIDEO_LENGTHS)
        elif protocol == "evdiff":
            report = evaluation.evdiff(subjects, frechets)
        else:
            report = evaluation.withhold(subjects, trials(keyframes or ["both"], gaps or [_DEFAULT_GAP]))
    if not report.rows:
        failures.conclude()
    if out:
        write_plot(out / "error.png", report.means)
    if as_json:
        engines = [{"engine": label, "weights": each.weights} for label, each in loaded.items()]
        about = next(iter(engines), {}) | {
            "engines": engines,
            "protocol": protocol,
            "failed": failures.causes,
        }
        print_json(about | report.as_json() | {"notes": notes})
    else:
        print_table(*report.as_table())
        click.echo("".join(f"\n{note}" for note in notes), nl=bool(notes))
    failures.conclude()


def _refuse_conflicts(
    protocol: str | None, gaps: list[int], keyframes: tuple[str, ...], frechet: bool
) -> None:
    if protocol and set(keyframes) - {_PROTOCOL_KEYFRAMES[protocol]}:
        raise EvreelError(f"--protocol {protocol} chooses the keyframes itself. Leave out --keyframes.")
    if protocol == "evdiff" and gaps:
        raise EvreelError("--protocol evdiff uses no keyframes, so it has no gaps. Leave out --gap.")
    if frechet and protocol != "evdiff":
        raise EvreelError("FID and FVD are part of EvDiff's protocol. Add --protocol evdiff.")


def _engines(shared: EngineOptions, texts: list[str], has_made: bool) -> dict[str, EngineOptions]:
    """Return the engines to score, by their labels. With frames made elsewhere there need be none."""
    if len(texts) > 1 and (shared.weights or shared.base or shared.settings):
        raise EvreelError(
            "With several engines, give each its own options, as in --engine fusion,weights=run/."
        )
    is_default = not has_made or shared.weights or shared.base or shared.settings
    parts = {text: text.partition(",") for text in texts or [shared.name] * bool(is_default)}
    return {
        text: replace(shared, name=name).changed(parse_changes(rest))
        for text, (name, _, rest) in parts.items()
    }


def _perceptual(choice: str | None, protocol: str | None, notes: list[str]) -> "Perceptual | None":
    """Load the perceptual metric.

    A trunk that was not asked for by name is done without, if it cannot be had.
    """
    if choice == "off":
        return None
    try:
        from evreel.train.evaluation.perceptual import ImageLpips

        perceptual = ImageLpips(cast("Trunk", choice or ("alex" if protocol else "vgg")))
    except (ModuleNotFoundError, EvreelError) as error:
        if choice:
            raise
        notes.append(
            str(error) if isinstance(error, EvreelError) else "LPIPS needs evreel's [diffusion] extra."
        )
        return None
    if protocol and perceptual.trunk != "alex":
        notes.append("The paper's LPIPS is left out: it is on AlexNet, and cannot be compared with VGG's.")
    return perceptual


def _frechets(fid: str | None, fvd: str | None, notes: list[str]) -> list["Frechet"]:
    for measure, given, network in ("FID", fid, "Inception"), ("FVD", fvd, "I3D"):
        if not given:
            notes.append(f"{measure} needs the {network} network. Give it with --{measure.lower()}.")
    if not (fid or fvd):
        return []
    from evreel.train.evaluation.frechet import Fid, Fvd

    return [kind(network) for kind, network in ((Fid, fid), (Fvd, fvd)) if network]
