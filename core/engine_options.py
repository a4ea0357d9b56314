"""A choice of engine, as users give it and as the queue keeps it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from evreel.core.errors import EvreelError

SettingsT = TypeVar("SettingsT")


@dataclass(frozen=True)
class EngineOptions:
    """Which engine to load, and how. `settings` holds the options that only some engines have."""

    name: str = "fusion"
    weights: str | None = None
    base: str | None = None
    device: str | None = None
    threads: int | None = None
    settings: dict[str, str] = field(default_factory=dict, hash=False)

    @classmethod
    def from_stored(cls, name: str, options: str) -> Self:
        return cls(name, **json.loads(options))

    @property
    def stored(self) -> tuple[str, str]:
        """The name, and as JSON the options that were given. Equal choices give equal text."""
        given = {key: value for key, value in vars(self).items() if value and key != "name"}
        return self.name, json.dumps(given, sort_keys=True)

    def changed(self, changes: Mapping[str, str]) -> "EngineOptions":
        """Return these options with other `weights`, `base` or `device`. Any other key is a setting."""
        own: dict[str, Any] = {
            key: value for key, value in changes.items() if key in ("weights", "base", "device")
        }
        settings = {key: value for key, value in changes.items() if key not in own}
        return replace(self, settings=self.settings | settings, **own)

    def parse_settings(self, kind: type[SettingsT]) -> SettingsT:
        """Convert `settings` to the dataclass `kind`, whose fields all have defaults. Raises EvreelError."""
        if not self.settings:
            return kind()
        import msgspec  # a machine that only trains may lack it

        self.refuse_settings_but(list(kind.__annotations__))
        given = {key.replace("-", "_"): value for key, value in self.settings.items()}
        try:
            return msgspec.convert(given, kind, strict=False)
        except msgspec.ValidationError as error:
            raise EvreelError(f"A setting of {self.name} is wrong: {error}.") from error

    def refuse_settings_but(self, known: list[str]) -> None:
        """Raise EvreelError if any other setting was given."""
        if unknown := sorted(key for key in self.settings if key.replace("-", "_") not in known):
            cure = f"Choose from {', '.join(known)}." if known else ""
            raise EvreelError(f"{self.name} has no setting {unknown[0]!r}.", cure)

    def refuse(self, *options: str) -> None:
        """Raise EvreelError if any of these options, which the engine has no use for, was given."""
        for option in options:
            if getattr(self, option):
                flag = "set" if option == "settings" else option
                raise EvreelError(f"The {self.name} engine takes no {option}.", f"Leave out {{{flag}}}.")


def parse_changes(text: str) -> dict[str, str]:
    """Read text such as `weights=run/,steps=4`. A value may hold commas."""
    pairs = (pair.partition("=") for pair in re.split(r",\s*(?=[\w-]+\s*=)", text) if pair)
    return {key.strip(): value.strip() for key, _, value in pairs}
