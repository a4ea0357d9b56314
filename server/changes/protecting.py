"""Protects footage from retention, or lifts that."""

from evreel.core.errors import EvreelError
from evreel.core.time import TimeRange
from evreel.footage.listing import camera_names
from evreel.footage.times import Zone, format_range
from evreel.server.changes.control import change
from evreel.server.changes.kinds import Protect, Unprotect
from evreel.store.archive import Archive


def protect(archive: Archive, camera: str | None, period: TimeRange, note: str | None, zone: Zone) -> None:
    """Protect a range of one camera or of all or, if `note` is None, lift that. Raises EvreelError."""
    names = camera_names(archive, camera)
    changes = (Unprotect(name, period) if note is None else Protect(name, period, note) for name in names)
    if not sum(change(archive.folder.root, each) for each in changes):
        nothing = "Nothing is protected" if note is None else "There is no camera to protect"
        raise EvreelError(f"{nothing} {format_range(period, zone)}.")
