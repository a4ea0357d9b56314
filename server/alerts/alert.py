"""What an alert says."""

from dataclasses import dataclass, field
from typing import Literal

import msgspec

from evreel.core.time import SECOND, now_us
from evreel.footage.episodes import ListedEpisode
from evreel.footage.times import iso_time

_LATE_US = 30 * SECOND

AlertKind = Literal[
    "episode_start",
    "episode_end",
    "episode_late",
    "camera_silent",
    "camera_back",
    "render_failing",
    "disk_filling",
    "server_trouble",
]


def is_late(t_us: int) -> bool:
    return abs(now_us() - t_us) > _LATE_US


@dataclass(frozen=True)
class Alert:
    """Something that happened at `time_us`. docs/alerts.md explains each field."""

    kind: AlertKind
    message: str
    camera: str | None = None
    time_us: int = field(default_factory=now_us)
    episode: ListedEpisode | None = None
    link: str | None = None
    picture: str | None = None

    @property
    def is_late(self) -> bool:
        """Judged when it is asked, since an alert also ages while it waits to be delivered."""
        return self.kind == "episode_late" or is_late(self.time_us)

    def json(self) -> bytes:
        return msgspec.json.encode(vars(self) | {"time": iso_time(self.time_us), "late": self.is_late})
