"""Turns changes of the server's status into alerts."""

from collections.abc import Iterator

from evreel.server.alerts.alert import Alert, AlertKind
from evreel.store.status import Status


class Troubles:
    """Tells of each trouble once, and again only after it has passed."""

    def __init__(self) -> None:
        self._standing: set[tuple[AlertKind, str | None]] = set()
        self._recording: set[str] = set()
        """Only a camera that has recorded live can go silent. A file that was sent has merely ended."""

    def news(self, status: Status) -> list[Alert]:
        self._recording &= {camera.name for camera in status.cameras}
        self._recording |= {camera.name for camera in status.cameras if camera.health == "recording"}
        found = {(alert.kind, alert.camera): alert for alert in self._troubles(status)}
        passed, self._standing, known = self._standing - found.keys(), set(found), self._standing
        return [alert for key, alert in found.items() if key not in known] + [
            Alert("camera_back", f"{camera} is recording again.", camera)
            for kind, camera in passed
            if kind == "camera_silent" and camera in self._recording
        ]

    def _troubles(self, status: Status) -> Iterator[Alert]:
        for camera in status.cameras:
            if camera.name in self._recording and camera.health in ("offline", "trouble"):
                reason = camera.problem if camera.health == "trouble" else "its device does not answer"
                yield Alert("camera_silent", f"{camera.name} is not recording: {reason}", camera.name)
        for failure in status.failures:
            message = f"Video of {failure.camera} cannot be rendered: {failure.error}"
            yield Alert("render_failing", message, failure.camera)
        if status.warnings:
            yield Alert("disk_filling", " ".join(status.warnings))
        if status.server.problem:
            yield Alert("server_trouble", status.server.problem)
