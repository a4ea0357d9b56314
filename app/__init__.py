"""A video recorder for event cameras.

import evreel

footage = evreel.open("/var/lib/evreel")
for frame in footage.frames("door", last="10s"):
    print(frame.t_us, frame.image.shape)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evreel.api import Footage, open, reconstruct_file, reconstruct_frames, recording, to_datetime, to_us
    from evreel.core.errors import EvreelError
    from evreel.core.events import Events
    from evreel.core.recording import Keyframe
    from evreel.core.time import TimeRange
    from evreel.footage.episodes import ListedEpisode
    from evreel.footage.service import Exported
    from evreel.reconstruct.engine import Engine, EngineOptions, Frame, Request, Stream
    from evreel.store.model import Gap, Span

__all__ = [
    "Engine",
    "EngineOptions",
    "Events",
    "EvreelError",
    "Exported",
    "Footage",
    "Frame",
    "Gap",
    "Keyframe",
    "ListedEpisode",
    "Request",
    "Span",
    "Stream",
    "TimeRange",
    "open",
    "reconstruct_file",
    "reconstruct_frames",
    "recording",
    "to_datetime",
    "to_us",
]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # A type checker that saw this would accept any name.

    def __getattr__(name: str) -> Any:
        """Load a name when it is first used, since every command imports this package."""
        if name not in __all__:
            raise AttributeError(f"module 'evreel' has no attribute {name!r}")
        homes = map(import_module, ("evreel.api", "evreel.core.recording", "evreel.reconstruct.engine"))
        return next(getattr(home, name) for home in homes if hasattr(home, name))
