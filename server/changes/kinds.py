"""The changes to a data folder that a command can ask for."""

from msgspec import Struct

from evreel.core.engine_options import EngineOptions
from evreel.core.rig import Rig
from evreel.core.time import TimeRange
from evreel.store.control_socket import Hurry as Hurry
from evreel.store.files.zones import Watch


class Retry(Struct, tag=True, frozen=True):
    camera: str | None
    period: TimeRange


class Protect(Struct, tag=True, frozen=True):
    camera: str
    period: TimeRange
    note: str


class Unprotect(Struct, tag=True, frozen=True):
    camera: str
    period: TimeRange


class Rerender(Struct, tag=True, frozen=True):
    """Asks for a range to be rendered again.

    Without `fps`, the range keeps its frame rate. If `engine` has no name, it gets the camera's own.
    """

    camera: str
    period: TimeRange
    engine: EngineOptions
    fps: str | None
    rig: Rig | None = None


class CancelRerender(Struct, tag=True, frozen=True):
    camera: str
    period: TimeRange


class Configure(Struct, tag=True, frozen=True):
    """A setting that is None goes back to the device's own option."""

    camera: str
    settings: dict[str, str | None]


class Erase(Struct, tag=True, frozen=True):
    camera: str
    period: TimeRange
    run: str | None


class FinishErasing(Struct, tag=True, frozen=True):
    """Whoever has a folder open carries out its erasures, so this makes sure that someone has."""


class Pull(Struct, tag=True, frozen=True):
    camera: str
    period: TimeRange


class SetWatch(Struct, tag=True, frozen=True):
    camera: str
    watch: Watch


class Rename(Struct, tag=True, frozen=True):
    old: str
    new: str


Change = (
    Configure
    | Hurry
    | Retry
    | Protect
    | Unprotect
    | Rerender
    | CancelRerender
    | Erase
    | FinishErasing
    | Rename
    | Pull
    | SetWatch
)
