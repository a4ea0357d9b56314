"""Applies the settings that the server sends to a live capture, and keeps them across restarts."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from evreel.capture.encoder import CaptureOptions
from evreel.capture.sources.keyframe_trigger import Auto
from evreel.capture.sources.source import Source
from evreel.core.capture_settings import AUTO
from evreel.core.errors import EvreelError
from evreel.core.units import format_duration
from evreel.transport.envelope import as_text
from evreel.transport.greeting import SettingsReport
from evreel.transport.requests import Answer, DeviceRequest
from evreel.transport.settings import SETTINGS, parser_of
from evreel.transport.spool import read_saved, write_whole

log = logging.getLogger(__name__)

_CAMERA_FIELDS = {
    "exposure": "exposure_us",
    "contrast-threshold": "contrast_threshold",
    "bias": "biases",
    "noise-filter": "noise_filter_us",
    "refractory": "refractory_us",
}
_OPTION_FIELDS = {"profile": "profile", "quality": "quality", "max-uplink": "max_uplink"}


@dataclass(frozen=True, slots=True)
class _Saved:
    request: DeviceRequest = field(default_factory=lambda: DeviceRequest(0, SETTINGS))
    good: dict[str, str] = field(default_factory=dict)
    """For each of its settings, the last value that was not refused."""


class RemoteSettings:
    """The server's values take the place of the device's own options, until the server takes them back.

    The daemon's thread calls `handle`. The thread that plays the source calls `apply`, and never the disk.
    """

    def __init__(self, folder: Path, source: Source, options: CaptureOptions) -> None:
        self._path, self._source = folder / "settings.json", source
        self._own = source.settings, source.spacing, options
        self._saved = read_saved(self._path, _Saved, "the server will send its settings again") or _Saved()
        self._request = self._saved.request
        self._good: dict[str, str] = {}
        self.options = options
        self.wants_video = False
        """Whether the source is to take extra frames between its keyframes."""
        self.report: SettingsReport | None = None
        """None until a live source has been open."""

    def handle(self, request: DeviceRequest) -> Answer:
        self._request = request
        if not self.report or self.report.request_id != request.id:
            return Answer(request.id, "working", "Waiting for a live camera.")
        self._saved = _Saved(request, self._good)
        try:
            write_whole(self._path, msgspec.json.encode(self._saved))
        except OSError as error:  # The server sends them again to a device that has forgotten them.
            log.warning("Cannot save %s: %s", self._path, error.strerror)
        return Answer(request.id, values=self.report.refused)

    def apply(self, *, has_just_opened: bool = False) -> None:
        """Put the latest request in force, if it is not yet. A refused value leaves the last good one."""
        request = self._request
        is_in_force = self.report and self.report.request_id == request.id and not has_just_opened
        if is_in_force or not self._source.live:
            return
        good = {name: text for name, text in self._good.items() if name in request.values}
        refused: dict[str, str] = {}
        for name, wanted in request.values.items():
            for text in wanted, good.get(name, self._saved.good.get(name)):
                if text is None or text == good.get(name):
                    break
                try:
                    self._use(good | {name: text})
                except EvreelError as error:
                    refused.setdefault(name, as_text(str(error)))
                else:
                    good[name] = text
                    break
        with suppress(EvreelError):  # The camera has failed, which playing it will report.
            self._use(good)
        for name, reason in refused.items():
            log.warning("Refused the server's %s=%s: %s", name, request.values[name], reason)
        if good != self._good:
            listed = ", ".join(f"{name}={text}" for name, text in good.items())
            log.info("Settings from the server: %s", listed or "none")
        self._good, self.report = good, SettingsReport(request.id, self._describe(), good, refused)

    def _use(self, texts: Mapping[str, str]) -> None:
        values: dict[str, Any] = {name: parser_of(name)(text) for name, text in texts.items()}
        settings, spacing, options = self._own
        spacing = values.get("keyframe-every", spacing)
        settings = replace(settings, **{_CAMERA_FIELDS[n]: values[n] for n in values.keys() & _CAMERA_FIELDS})
        options = replace(options, **{_OPTION_FIELDS[n]: values[n] for n in values.keys() & _OPTION_FIELDS})
        self._source.adjust(settings, Auto() if spacing == AUTO else spacing)
        is_open_choice = options.thrift_asks_for_video and "keyframe-every" not in values
        self.options, self.wants_video = options, is_open_choice and options.profile == "thrift"

    def _describe(self) -> dict[str, str]:
        """Return the device's own settings as text. A greeting gives thrift's quality and limit elsewhere."""
        settings, spacing, options = self._own
        texts = {"profile": str(options.profile)}
        if self._source.has_frames:
            texts["keyframe-every"] = format_duration(spacing) if isinstance(spacing, int) else AUTO
            texts["exposure"] = AUTO
        for name, field_name in _CAMERA_FIELDS.items():
            if (value := getattr(settings, field_name)) in (None, ()):
                continue
            if isinstance(value, tuple):
                texts[name] = as_text(" ".join("{}={},{}".format(*bias) for bias in value))
            else:
                texts[name] = format_duration(value) if field_name.endswith("_us") else str(value)
        return texts
