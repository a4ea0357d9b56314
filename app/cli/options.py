"""Options and parameter types that several commands share. Imports nothing heavy, to keep `--help` quick."""

import functools
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

from evreel.cli.config import OwnOption
from evreel.core.engine_options import EngineOptions
from evreel.core.errors import EvreelError, as_flag
from evreel.core.time import DEFAULT_FPS
from evreel.core.units import parse_duration, parse_factor, parse_fps

Function = Callable[..., Any]
Given = dict[str, Any]
"""A command's arguments, by name."""


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """A parameter type made from a function that takes text and raises EvreelError.

    One that is slow to import is named as `module:function`.
    """

    def __init__(self, name: str, parse: Callable[[str], object] | str) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> object:
        parse = resolve_name(self._parse) if isinstance(self._parse, str) else self._parse
        try:
            return parse(value) if isinstance(value, str) else value
        except EvreelError as error:
            self.fail(error.worded(as_flag), param, ctx)


def stacked(*options: Callable[[Function], Function]) -> Callable[[Function], Function]:
    """Return one decorator that adds all these options, in this order."""
    return lambda function: functools.reduce(lambda inner, add: add(inner), reversed(options), function)


def read_by(read: Callable[[Given], object]) -> Callable[[Function], Function]:
    """Return a decorator by which `read` turns options into what they stand for, before the command runs."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(**given: Any) -> Any:
            read(given)
            return function(**given)

        return call

    return decorate


def _positive_duration(text: str) -> int:
    if not (duration_us := parse_duration(text)):
        raise EvreelError("It must be longer than zero.")
    return duration_us


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key.strip() and equals):
        raise EvreelError(f"{text!r} is not of the form KEY=VALUE.")
    return key.strip(), value.strip()


DURATION = Parsed("duration", _positive_duration)
"""Integer microseconds, above zero. Give defaults as text, such as "1s"."""

DURATION_OR_ZERO = Parsed("duration", parse_duration)

FPS = Parsed("fps", parse_fps)
"""A Fraction. Give defaults as text, such as "30"."""

FOLDER = click.Path(file_okay=False, readable=False, path_type=Path)
"""Whoever opens it explains a refusal better than click can."""

FILE = click.Path(dir_okay=False, path_type=Path)

data_option = click.option("--data", type=FOLDER, required=True, help="The server's data folder.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a table.")

camera_option = click.option("--camera", metavar="NAME", help="Needed if there is more than one camera.")
start_option = click.option(
    "--from", "start", metavar="TIME", help="Such as 2020-05-11T02:12:28Z or 'yesterday 14:00'."
)
end_option = click.option("--to", "end", metavar="TIME", help="The first instant after the range.")
zone_option = click.option(
    "--tz", metavar="ZONE", help="The zone of typed and printed times.  [default: local]"
)


def _read_range(given: Given) -> None:
    from evreel.footage.local import LocalFootage
    from evreel.footage.times import parse_zone

    footage = given.get("footage") or LocalFootage(given["data"])
    given["zone"] = parse_zone(given.pop("tz") or "local")
    start, end, last = map(given.pop, ("start", "end", "last"))
    given["period"] = footage.period(given.get("camera"), start, end, last, given["zone"])


range_options = stacked(
    start_option,
    end_option,
    click.option(
        "--last", metavar="DURATION", help="In place of --from: this long before --to, or before now."
    ),
    zone_option,
    read_by(_read_range),
)
"""Passes `period` and its `zone`, read on the clock of the command's `camera`, in its `footage` or `data`."""


def engine_options(stored: bool = False, several: bool = False) -> Callable[[Function], Function]:
    """Add the ENGINE group, and pass it as `engine`, an EngineOptions.

    For `stored` footage the name is empty unless it is given, which stands for the camera's own engine, and
    settings that the server shares are not heeded. With `several`, the names are passed as `engine_texts`.
    """

    def read(given: Given) -> None:
        names = list(dict.fromkeys(given["engine"]))
        if several:
            given["engine_texts"], names = names, []
        elif len(names) > 1:
            raise click.UsageError("--engine is given twice. Choose one.")
        name = "".join(names) or ("" if stored else EngineOptions.name)
        weights, base, device = (given.pop(field) or None for field in ("weights", "base", "device"))
        given["engine"] = EngineOptions(name, weights, base, device, settings=dict(given.pop("settings")))

    option = functools.partial(click.option, cls=OwnOption if stored else click.Option)
    setting = Parsed("key=value", _setting)
    engine_help = "The engine that makes the frames, by its name or as module:Class."
    engine_help += " May be repeated, each as NAME,weights=PATH,KEY=VALUE." * several
    return stacked(
        option("--engine", metavar="NAME", multiple=True, help=engine_help),
        option("--weights", metavar="PATH", help="Weights to use in place of the engine's own."),
        option("--base", metavar="PATH", help="The base model, for an engine that has one."),
        click.option("--device", metavar="DEVICE", help="Where the engine runs, such as cpu or cuda."),
        option(
            "--set",
            "settings",
            type=setting,
            multiple=True,
            help="A setting of this engine. May be repeated.",
        ),
        read_by(read),
    )


def render_options(stored: bool) -> Callable[[Function], Function]:
    """Add all that says how frames are made and shown, and pass it as `options`, a RenderOptions."""

    def read(given: Given) -> None:
        from evreel.footage.options import RenderOptions

        values = {name: given.pop(name) for name in ("fps", "engine", "slow", "clock", "doubt")}
        given["options"] = RenderOptions(**values, exposure_us=given.pop("exposure"))

    kind = OwnOption if stored else click.Option
    fps_help = "Render again, at this frame rate." if stored else f"The frame rate.  [default: {DEFAULT_FPS}]"
    slow_help = "Play this many times slower. Below 1 it is a time-lapse."
    return stacked(
        click.option("--fps", cls=kind, type=FPS, help=fps_help),
        click.option("--exposure", cls=kind, type=DURATION_OR_ZERO, help="Shorten the keyframes' exposure."),
        click.option("--slow", type=Parsed("factor", parse_factor), default="1", help=slow_help),
        click.option("--clock", is_flag=True, help="Draw each frame's time on it."),
        click.option("--doubt", cls=kind, is_flag=True, help="Tint the pixels that the engine doubts."),
        engine_options(stored),
        read_by(read),
    )
