"""Where things lie in a data folder, and how its small files are written."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from evreel.core.errors import EvreelError
from evreel.core.sensor import Sensor
from evreel.core.time import SECOND

FORMAT = 2
"""A writer upgrades a folder of format 1, and a reader takes it as it is."""


class _AtTop(str):
    """The name of something at the top of a data folder. As an attribute of one, it gives the path."""

    def __get__(self, folder: "Folder", _kind: type) -> Path:
        return folder.root / self


@dataclass(frozen=True)
class Folder:
    """The paths of a data folder."""

    root: Path

    marker = _AtTop("evreel.json")
    lock = _AtTop("lock")
    index = _AtTop("index.sqlite")
    control = _AtTop("control")
    """The running server's socket for commands."""
    protected = _AtTop("protected.json")
    erased = _AtTop("erased.json")
    engines = _AtTop("engines.json")
    """Each camera's engine, as the last server had them."""
    renamed = _AtTop("renamed.json")
    clock = _AtTop("clock.json")
    keys = _AtTop("keys")
    damaged = _AtTop("damaged")
    """Where a repair puts what it cannot use."""
    cameras = _AtTop("cameras")

    @property
    def records(self) -> list[Path]:
        """The small files at the top that readers need."""
        return [self.protected, self.engines, self.erased, self.renamed, self.clock]

    def camera(self, camera: str) -> Path:
        return self.cameras / safe_name(camera)

    def profile(self, camera: str, sensor: Sensor) -> Path:
        """One for each sensor size, since a name can outlive the camera that first bore it."""
        return self.camera(camera) / f"profile-{sensor.width}x{sensor.height}.json"

    def rerenders(self, camera: str) -> Path:
        return self.camera(camera) / "rerenders.json"

    def deleted(self, camera: str) -> Path:
        return self.camera(camera) / "deleted.json"

    def shown(self, camera: str) -> Path:
        return self.camera(camera) / "shown.json"

    def rigs(self, camera: str) -> Path:
        return self.camera(camera) / "rigs.json"

    def zones(self, camera: str) -> Path:
        return self.camera(camera) / "zones.json"

    def requests(self, camera: str) -> Path:
        """Outside the camera's folder, since a request to erase has to outlive that."""
        return self.root / "requests" / f"{safe_name(camera)}.json"

    def run(self, camera: str, run: str) -> Path:
        return self.camera(camera) / "originals" / safe_name(run)

    def clip(self, camera: str, start_us: int, version: int) -> Path:
        hour = datetime.fromtimestamp(start_us // SECOND, UTC)
        return self.camera(camera) / "clips" / f"{hour:%Y-%m-%d/%H}" / f"{start_us}-{version}.mp4"

    def index_files(self) -> list[Path]:
        return [Path(f"{self.index}{suffix}") for suffix in ("", "-wal", "-shm")]

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def enrolled(self) -> dict[Path, str]:
        """Return the file and the name of each camera that has a key. Only the folder's owner may."""
        # A glob would take a folder that this user may not read for an empty one.
        paths = self.keys.iterdir() if self.keys.exists() else ()
        return {path: path.read_text("utf-8", "replace") for path in paths if path.suffix == ".camera"}

    def check_format(self) -> int:
        """Return the folder's format. Raises EvreelError unless this release can read it."""
        try:
            found = json.loads(self.marker.read_bytes())["format"]
        except (FileNotFoundError, NotADirectoryError):
            raise EvreelError(
                f"{self.root} is not an evreel data folder. Name the one that `evreel serve --data` writes."
            ) from None
        except PermissionError as error:
            raise EvreelError(
                f"You may not read {self.root}. Join the group that it belongs to, and log in again."
            ) from error
        except OSError as error:
            raise EvreelError(f"Cannot read {self.marker}: {error.strerror}.") from error
        except (ValueError, KeyError, TypeError) as error:
            raise EvreelError(f'{self.marker} is damaged. It should hold {{"format": {FORMAT}}}.') from error
        if found not in range(1, FORMAT + 1):
            raise EvreelError(
                f"{self.root} has format {found}, and this evreel reads up to {FORMAT}. Upgrade evreel."
            )
        return int(found)


def safe_name(name: str) -> str:
    """A file name for any text: readable, short, and distinct even where the file system ignores case."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        return name
    from hashlib import sha256  # slow to import, and most names are plain

    readable = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]
    return f"{readable}+{sha256(name.encode()).hexdigest()[:16]}"
