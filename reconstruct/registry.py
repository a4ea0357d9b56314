"""The engines by name. What is known of evreel's own can be read without importing them."""

from dataclasses import dataclass
from pkgutil import resolve_name

from evreel.core.errors import EvreelError
from evreel.core.time import MILLISECOND, SECOND
from evreel.core.tuning import importing
from evreel.reconstruct.engine import Engine, EngineOptions
from evreel.reconstruct.outside import Checked, import_engine, installed_engines, names_code


@dataclass(frozen=True)
class EngineKind:
    """What is known of an engine before it is loaded.

    `warm_up_us` is how much of the recording before its first frame an engine wants to see.
    """

    implementation: str
    warm_up_us: int
    needs_gpu: bool = False
    """Whether it is too slow for a CPU, where it runs only if asked to."""
    settings: str | None = ""
    """The names of its settings, between spaces, or None if only loading it can tell."""


ENGINES = {
    "fusion": EngineKind("evreel.reconstruct.fusion.engine:FusionEngine", warm_up_us=2 * SECOND),
    "bridge": EngineKind("evreel.reconstruct.bridge.engine:BridgeEngine", warm_up_us=2 * SECOND),
    "evdiff": EngineKind(
        "evreel.reconstruct.evdiff.engine:EvDiffEngine",
        SECOND,
        needs_gpu=True,
        settings="colour size binning latent seed precision batch compile",
    ),
    "ltx-events": EngineKind(
        "evreel.reconstruct.ltx_events.engine:LtxEventsEngine",
        MILLISECOND,
        needs_gpu=True,
        settings="steps seed batch compile precision",
    ),
    "hypere2vid": EngineKind(
        "evreel.reconstruct.hypere2vid.engine:HyperE2VidEngine", MILLISECOND, settings="precision"
    ),
}


def kind_of(name: str) -> EngineKind:
    """Return what is known of an engine. One from outside is imported to find out. Raises EvreelError."""
    if name in ENGINES:
        return ENGINES[name]
    installed = installed_engines()
    if not (name in installed or names_code(name)):
        choices = ", ".join(ENGINES | installed)
        raise EvreelError(f"There is no engine called {name!r}. Choose from {choices}.")
    implementation = installed.get(name, name)
    found = import_engine(implementation)
    return EngineKind(implementation, found.warm_up_us, found.needs_gpu)


def load_engine(options: EngineOptions) -> Engine:
    implementation = kind_of(options.name).implementation
    if options.name not in ENGINES:
        return Checked(import_engine(implementation)(options))
    with importing():
        own: type[Engine] = resolve_name(implementation)
    return own(options)
