"""The file that describes a run, beside its logs."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from evreel.core.errors import EvreelError
from evreel.store.files.folder import Folder
from evreel.store.model import StoredRun
from evreel.transport import chunk as wire
from evreel.transport.envelope import MalformedError

RUN_FILE = "run.json"


@dataclass(frozen=True, slots=True)
class RunFacts:
    """The content of a run's file. `received_us` is when its first chunk arrived.

    `order` ascends from run to run, whatever the server's clock does. Format 1 went by `received_us`.
    """

    run: wire.Run
    offset_us: int
    received_us: int
    doubtful: bool = False
    order: int | None = None


def read_run(path: Path) -> RunFacts:
    """Read a run's facts from its folder. Raises EvreelError, naming the file."""
    cure = "Restore it, or run `evreel check --repair`."
    try:
        return msgspec.json.decode(path.read_bytes(), type=RunFacts)
    except FileNotFoundError as error:
        raise EvreelError(f"{path} is missing. {cure}") from error
    except (msgspec.DecodeError, UnicodeDecodeError, MalformedError) as error:
        raise EvreelError(f"{path} is damaged: {error}. {cure}") from error


def run_facts(folder: Folder, run: StoredRun) -> RunFacts | None:
    """Return what the run's own file says, or None if that is lost."""
    with suppress(EvreelError):
        return read_run(folder.run(run.camera, run.name) / RUN_FILE)
    return None
