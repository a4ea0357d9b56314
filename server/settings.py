"""What a server is told to do."""

import re
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, Self, TypeVar

from evreel.core.engine_options import EngineOptions, parse_changes
from evreel.core.errors import EvreelError
from evreel.core.time import SECOND
from evreel.core.units import parse_age, parse_byte_limit, parse_fps
from evreel.reconstruct.registry import kind_of
from evreel.store.limits import KINDS, CameraLimits, Limit, Limits
from evreel.store.model import Rendering

T = TypeVar("T")

_LIMITS = {
    f"{kind}-max-{what}": parse
    for kind in KINDS
    for what, parse in (("age", parse_age), ("bytes", parse_byte_limit))
}


@dataclass(frozen=True)
class AlertSettings:
    """Where alerts go. Their links lead to `public_url`, or else to the address at which HTTP is served."""

    webhooks: tuple[str, ...] = field(default=(), repr=False)
    mqtt: str | None = field(default=None, repr=False)
    public_url: str | None = None


@dataclass(frozen=True)
class ServerSettings:
    """A server's options. `workers` is None for the default, and port 0 stands for any free port."""

    data: Path
    listen: str
    http: str
    token: str | None = field(repr=False)
    read_group: str | None
    default: Rendering
    by_camera: dict[str, Rendering]
    workers: int | None
    ray: str | None
    lease_s: float
    still_clip_us: int
    limits: Limits
    alerts: AlertSettings

    @classmethod
    def of(
        cls,
        *,
        fps: Fraction,
        engine: EngineOptions,
        for_camera: tuple[str, ...],
        lease: int,
        still_clip: int,
        **rest: Any,
    ) -> Self:
        """Make the settings from `serve`'s options, by their names. Raises EvreelError."""
        originals, video = (
            Limit(rest.pop(f"{kind}_max_age"), rest.pop(f"{kind}_max_bytes")) for kind in KINDS
        )
        own = _limits_by_camera(for_camera)
        limits = Limits(originals, video, rest.pop("keep_free"), own, rest.pop("episodes_max_age"))
        limits.check()
        return cls(
            default=rendering(engine, fps),
            by_camera=renderings_by_camera(for_camera, engine, fps),
            lease_s=lease / SECOND,
            still_clip_us=still_clip,
            limits=limits,
            alerts=AlertSettings(*map(rest.pop, ("webhook", "mqtt", "public_url"))),
            **rest,
        )

    def following(self, present_names: dict[str, str]) -> Self:
        """Return the settings with those of each camera's former name applied to its present one."""

        def follow(by_camera: dict[str, T]) -> dict[str, T]:
            return {present_names.get(name, name): own for name, own in by_camera.items()} | by_camera

        limits = replace(self.limits, by_camera=follow(self.limits.by_camera))
        return replace(self, by_camera=follow(self.by_camera), limits=limits)

    def rendering_of(self, camera: str) -> Rendering:
        return self.by_camera.get(camera, self.default)

    @property
    def engines(self) -> dict[str | None, EngineOptions]:
        """Each camera's engine, and under None that of all others."""
        renderings = [(None, self.default), *self.by_camera.items()]
        return {camera: how.engine for camera, how in renderings}

    @property
    def models(self) -> list[EngineOptions]:
        """The models that cameras use: each once, and the default first."""
        return list(dict.fromkeys(self.engines.values()))


def rendering(options: EngineOptions, fps: Fraction) -> Rendering:
    """Return a choice of engine as the store keeps it. Raises EvreelError for an unknown name or setting."""
    kind = kind_of(options.name)
    if kind.settings is not None:
        options.refuse_settings_but(kind.settings.split())
    return Rendering(EngineOptions.from_stored(*with_absolute_paths(options).stored), fps, kind.warm_up_us)


def with_absolute_paths(options: EngineOptions) -> EngineOptions:
    """Make the options fit for a server in another working folder."""

    def absolute(name: str | None) -> str | None:
        return str(path.absolute()) if name and (path := Path(name).expanduser()).exists() else name

    return replace(options, weights=absolute(options.weights), base=absolute(options.base))


def renderings_by_camera(
    texts: tuple[str, ...], options: EngineOptions, fps: Fraction
) -> dict[str, Rendering]:
    """Read texts such as `gate:engine=evdiff,fps=10`. Another engine inherits none of `options`."""
    by_camera = _by_camera(texts)
    try:
        return {camera: _changed(changes, options, fps) for camera, changes in by_camera.items()}
    except EvreelError as error:
        keys = "Its keys are engine, fps, weights, base, device, the limits and the engine's settings."
        raise EvreelError(f"--for-camera: {error.cause}", f"{error.cure} {keys}".strip()) from error


def _limits_by_camera(texts: tuple[str, ...]) -> dict[str, CameraLimits]:
    """Read the limits in texts such as `gate:originals-max-age=7d`."""
    found = {}
    for camera, changes in _by_camera(texts).items():
        if own := {
            _key(key): _LIMITS[_key(key)](text) for key, text in changes.items() if _key(key) in _LIMITS
        }:
            found[camera] = CameraLimits(
                *(Limit(own.get(f"{kind}-max-age"), own.get(f"{kind}-max-bytes")) for kind in KINDS)
            )
    return found


def _key(typed: str) -> str:
    return typed.replace("_", "-")


def _by_camera(texts: tuple[str, ...]) -> dict[str, dict[str, str]]:
    given: dict[str, dict[str, str]] = {}
    for text in texts:
        if not (match := re.fullmatch(r"(.+?):\s*([\w-]+\s*=.*)", text)):
            raise EvreelError(f"--for-camera {text!r} is not of the form NAME:KEY=VALUE,... Try gate:fps=10.")
        given.setdefault(match[1].strip(), {}).update(parse_changes(match[2]))
    return given


def _changed(changes: dict[str, str], options: EngineOptions, fps: Fraction) -> Rendering:
    changes = {key: value for key, value in changes.items() if _key(key) not in _LIMITS}
    if (name := changes.pop("engine", options.name)) != options.name:
        options = EngineOptions(name)
    if "fps" in changes:
        fps = parse_fps(changes.pop("fps"))
    return rendering(options.changed(changes), fps)
