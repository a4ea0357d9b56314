"""Chooses the engine for a request. A server notes each camera's in its folder, for all who render there."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from evreel.core.engine_options import EngineOptions
from evreel.core.errors import EvreelError
from evreel.reconstruct.outside import names_code
from evreel.reconstruct.registry import kind_of
from evreel.store.files.durable import read_list, write_json
from evreel.store.files.folder import Folder


@dataclass(frozen=True)
class _Noted:
    """A camera, or None for all others, and its engine."""

    camera: str | None
    engine: EngineOptions


def note_engines(folder: Folder, engines: Mapping[str | None, EngineOptions]) -> None:
    with suppress(EvreelError):  # a damaged file is replaced
        if _noted(folder) == engines:
            return
    write_json(folder.engines, [_Noted(*pair) for pair in engines.items()])


def camera_engine(folder: Folder, camera: str, asked: EngineOptions) -> EngineOptions:
    """Complete `asked` from the camera's own engine.

    An engine that needs a GPU is used only when named, since a second copy could take the workers' memory.
    """
    noted = _noted(folder)
    own = noted.get(camera, noted.get(None, EngineOptions()))
    name = asked.name or own.name
    if kind_of(name).needs_gpu and not asked.name:
        if asked.weights or asked.base or asked.settings:
            raise EvreelError(f"The engine of {camera!r} is {name}.", "Say with {engine} which one you mean.")
        name = EngineOptions().name
    known = next((engine for engine in [own, *noted.values()] if engine.name == name), EngineOptions(name))
    given: dict[str, Any] = {field: value for field, value in vars(asked).items() if value}
    return replace(replace(known, **given), settings=known.settings | asked.settings)


def refuse_code(folder: Folder, name: str) -> None:
    """Raise EvreelError if a name from a request would import code that the server's owner has not chosen."""
    if names_code(name) and name not in {engine.name for engine in _noted(folder).values()}:
        raise EvreelError(
            f"A request cannot name code to import, as {name!r} does.",
            "Start the server with that engine, or install it there under a name.",
        )


def _noted(folder: Folder) -> dict[str | None, EngineOptions]:
    return {each.camera: each.engine for each in read_list(folder.engines, _Noted)}
