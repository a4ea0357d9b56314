"""Keeps where each camera watches for episodes, and how keenly."""

from dataclasses import dataclass

from evreel.core.errors import EvreelError
from evreel.store.files.durable import read_list, write_json
from evreel.store.files.folder import Folder

MAX_ZONES = 32
_MAX_NAME_LENGTH = 64
_LEAST_CELLS = 128, 48, 16, 6, 3, 2, 1


@dataclass(frozen=True, slots=True)
class Box:
    """A rectangle, in shares of the picture's width and height."""

    left: float
    top: float
    right: float
    bottom: float

    def __str__(self) -> str:
        lengths = self.left, self.top, self.right - self.left, self.bottom - self.top
        return ",".join(f"{100 * length:.3g}%" for length in lengths)

    def joined(self, other: "Box") -> "Box":
        """Return the smallest box that holds both."""
        left, top = min(self.left, other.left), min(self.top, other.top)
        return Box(left, top, max(self.right, other.right), max(self.bottom, other.bottom))


@dataclass(frozen=True, slots=True)
class WatchZone:
    name: str
    box: Box
    ignore: bool = False


@dataclass(frozen=True, slots=True)
class Watch:
    """Motion counts in the zones, or everywhere if there are none, but never in a zone that is ignored."""

    zones: tuple[WatchZone, ...] = ()
    sensitivity: int = 5

    @property
    def least_cells(self) -> int:
        """How many of the detector's cells must get brighter, and how many darker."""
        return _LEAST_CELLS[self.sensitivity - 1]

    def check(self) -> None:
        """Raise EvreelError if it cannot be used."""
        if not 1 <= self.sensitivity <= len(_LEAST_CELLS):
            raise EvreelError(f"The sensitivity must be from 1 to {len(_LEAST_CELLS)}.")
        if len(self.zones) > MAX_ZONES or len({zone.name for zone in self.zones}) < len(self.zones):
            raise EvreelError(f"A camera may have up to {MAX_ZONES} zones, each with a name of its own.")
        for zone in self.zones:
            if not (zone.name.strip() and len(zone.name) <= _MAX_NAME_LENGTH and zone.name.isprintable()):
                raise EvreelError(f"A zone's name must be 1 to {_MAX_NAME_LENGTH} printable characters.")
            if not (0 <= zone.box.left < zone.box.right <= 1 and 0 <= zone.box.top < zone.box.bottom <= 1):
                raise EvreelError(f"The zone {zone.name!r} is empty, or lies outside the picture.")


def watch_of(folder: Folder, camera: str) -> Watch:
    """Return the camera's zones and sensitivity. Raises EvreelError if their file is damaged."""
    watch = next(iter(read_list(folder.zones(camera), Watch)), Watch())
    watch.check()
    return watch


def set_watch(folder: Folder, camera: str, watch: Watch) -> None:
    """Replace the camera's zones and sensitivity. The caller holds the lock. Raises EvreelError."""
    watch.check()
    write_json(folder.zones(camera), [watch])
