"""Where things lie in a data folder, and how its small files are written."""

import hashlib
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


@dataclass(frozen=True)
class Folder:
    """The paths of a data folder."""

    root: Path

    @property
    def marker(self) -> Path:
        return self.root / "evreel.json"

    @property
    def lock(self) -> Path:
        return self.root / "lock"

    @property
    def index(self) -> Path:
        return self.root / "index.sqlite"

    @property
    def control(self) -> Path:
        """The running server's socket for commands."""
        return self.root / "control"

    @property
    def protected(self) -> Path:
        return self.root / "protected.json"

    @property
    def erased(self) -> Path:
        return self.root / "erased.json"

    @property
    def engines(self) -> Path:
        """Each camera's engine, as the last server had them."""
        return self.root / "engines.json"

    @property
    def renamed(self) -> Path:
        return self.root / "renamed.json"

    @property
    def clock(self) -> Path:
        return self.root / "clock.json"

    @property
    def keys(self) -> Path:
        return self.root / "keys"

    @property
    def records(self) -> list[Path]:
        """The small files at the top that readers need."""
        return [self.protected, self.engines, self.erased, self.renamed, self.clock]

    @property
    def damaged(self) -> Path:
        """Where a repair puts what it cannot use."""
        return self.root / "damaged"

    @property
    def cameras(self) -> Path:
        return self.root / "cameras"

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
    readable = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]
    return f"{readable}+{hashlib.sha256(name.encode()).hexdigest()[:16]}"
