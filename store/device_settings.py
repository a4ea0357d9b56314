"""Keeps the settings that the owner wants on each capture device, and compares them with those in force."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from evreel.core.errors import EvreelError
from evreel.store.device_requests import Asked, ask, requests_of
from evreel.store.files.folder import Folder
from evreel.transport.envelope import MalformedError
from evreel.transport.greeting import Hello, SettingsReport
from evreel.transport.settings import SETTINGS, parser_of


@dataclass(frozen=True, slots=True)
class SettingStatus:
    """How one setting of a device stands. docs/status.md explains each field."""

    name: str
    value: str | None
    asked: str | None
    state: Literal["own", "waiting", "applied", "refused"]
    refusal: str | None = None


def change_settings(folder: Folder, camera: str, changes: Mapping[str, str | None]) -> int:
    """Ask the device for these values, or with None for its own again. Returns the request's id.

    The caller holds the folder's lock. Raises EvreelError.
    """
    for name, text in changes.items():
        parse = parser_of(name)
        if text is not None:
            parse(text)
    latest = _latest(folder, camera)
    merged = {**(latest.request.values if latest else {}), **changes}
    values = {name: text for name, text in merged.items() if text is not None}
    try:
        return ask(folder, camera, SETTINGS, values=values, replace=True)
    except MalformedError as error:
        raise EvreelError(f"These settings cannot be sent: {error}.") from error


def remind(folder: Folder, hello: Hello) -> None:
    """Ask again if the device has other settings than it once confirmed, as one with a new spool does."""
    if hello.settings is None:
        return
    latest = _latest(folder, hello.camera)
    if not (latest and latest.is_open) and hello.settings.request_id != (latest.request.id if latest else 0):
        change_settings(folder, hello.camera, {})


def settings_of(folder: Folder, camera: str, hello: Hello | None) -> list[SettingStatus]:
    """Return each setting that is in force or asked for, given what the device last said."""
    latest, report = _latest(folder, camera), hello.settings if hello else None
    wanted = latest.request.values if latest else {}
    if report is None and latest and latest.answer and not latest.is_open:  # It is not recording live now.
        refused = latest.answer.values
        applied = {name: text for name, text in wanted.items() if name not in refused}
        report = SettingsReport(latest.request.id, {}, applied, refused)
    report = report or SettingsReport()
    is_answered = latest is None or latest.request.id == report.request_id

    def status_of(name: str) -> SettingStatus:
        value, asked = report.applied.get(name, report.own.get(name)), wanted.get(name)
        if asked == report.applied.get(name):
            return SettingStatus(name, value, asked, "own" if asked is None else "applied")
        if is_answered and name in report.refused:
            return SettingStatus(name, value, asked, "refused", report.refused[name])
        return SettingStatus(name, value, asked, "waiting")

    return [status_of(name) for name in report.own | report.applied | wanted]


def _latest(folder: Folder, camera: str) -> Asked | None:
    return next((asked for asked in requests_of(folder, camera) if asked.request.kind == SETTINGS), None)
