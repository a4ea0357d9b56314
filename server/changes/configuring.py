"""Changes a capture device's settings from the server, and waits a little for its answer."""

import time
from collections.abc import Mapping
from pathlib import Path

from evreel.core.errors import EvreelError
from evreel.server.changes.control import change
from evreel.server.changes.kinds import Configure
from evreel.store.archive import Archive
from evreel.store.index.cameras import no_such_camera
from evreel.store.status import CameraStatus

_PATIENCE_S = 10


def configure(data: Path, camera: str, changes: Mapping[str, str | None]) -> CameraStatus:
    """Ask for these values, or with None for the device's own, and return how the camera stands then.

    Raises EvreelError for an unknown camera, and for a value that no camera takes.
    """
    archive = Archive(data)

    def look() -> tuple[CameraStatus, bool]:
        status = archive.status()
        known = {each.name: each for each in status.cameras}
        if camera not in known:
            raise EvreelError(no_such_camera(camera, list(known)))
        return known[camera], status.server.running and known[camera].health == "recording"

    found, may_answer = look()
    if changes:
        change(data, Configure(camera, dict(changes)))
        deadline_s = time.monotonic() + _PATIENCE_S * may_answer
        found, _ = look()
        while any(setting.state == "waiting" for setting in found.settings) and time.monotonic() < deadline_s:
            time.sleep(0.2)
            found, _ = look()
    return found
