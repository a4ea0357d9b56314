"""The record of what the owner has erased, which keeps a resend or a repair from bringing it back."""

from dataclasses import dataclass

from evreel.core.ranges import union
from evreel.core.time import TimeRange
from evreel.store.files.durable import read_list
from evreel.store.files.folder import Folder


@dataclass(frozen=True, slots=True)
class Traces:
    """A run's time in which the clips that were queued before `until_us` may show what was erased."""

    run: str
    period: TimeRange
    until_us: int


@dataclass(frozen=True, slots=True)
class Erasure:
    """Time that is erased from one `run`, or else from all. Until it `is_done`, files may still hold it."""

    camera: str
    periods: tuple[TimeRange, ...]
    run: str | None = None
    removes_camera: bool = False
    is_done: bool = False
    traces: tuple[Traces, ...] = ()

    def traces_in(self, run: str) -> list[Traces]:
        return [traces for traces in self.traces if traces.run == run]


def erasures(folder: Folder) -> list[Erasure]:
    """Return them in the order in which they were asked for. Raises EvreelError if their file is damaged."""
    return read_list(folder.erased, Erasure)


def erased_time(known: list[Erasure], camera: str, run: str | None) -> list[TimeRange]:
    """Return what is erased from a run, or from any of the camera's if `run` is None."""
    chosen = (each for each in known if each.camera == camera and (run is None or each.run in (None, run)))
    return union(period for each in chosen for period in each.periods)
