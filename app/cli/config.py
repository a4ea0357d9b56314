"""Where options come from when they are not flags: `EVREEL_*` variables, then a TOML file.

A key is a flag's name, and its value means what it would after that flag. Keys at the top of the file go
to every command that has the flag, and those in a table such as `[serve]` to that command alone.
"""

import os.path
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

CommandT = TypeVar("CommandT", bound=click.Command)
Table = dict[str, Any]


class OwnOption(click.Option):
    """Comes only from its flag or its command's own table. Elsewhere its name is meant for the server."""


def make_configurable(command: CommandT) -> CommandT:
    """Give each option of `command` and of its subcommands a variable, and add `--config`."""
    for key, option in _options(command).items():
        if not isinstance(option, OwnOption):
            option.envvar = option.envvar or "EVREEL_" + key.upper().replace("-", "_")
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            make_configurable(subcommand)
    add_option = click.option(
        "--config",
        type=click.Path(dir_okay=False, path_type=Path),
        is_eager=True,
        expose_value=False,
        callback=_apply,
        help="A TOML file of options, such as: data = '/var/lib/evreel'",
    )
    return add_option(command)


def name_origin(error: click.BadParameter) -> None:
    """Have the error name the file or the variable that the value came from, if no flag gave it."""
    if not (error.ctx and isinstance(option := error.param, click.Option)):
        return
    source = error.ctx.get_parameter_source(str(option.name))
    if source is ParameterSource.DEFAULT_MAP:
        error.param_hint = f"{_key(option)!r} in {error.ctx.meta['config']}"
    elif source is ParameterSource.ENVIRONMENT:
        error.param_hint = f"${option.envvar}"


def _apply(ctx: click.Context, _param: click.Parameter, given: Path | None) -> None:
    path = ctx.meta["config"] = given or ctx.meta.get("config") or os.environ.get("EVREEL_CONFIG")
    if not path or ctx.resilient_parsing:
        return
    import tomllib  # most commands have no file

    try:
        table = _with_dashes(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
        ctx.default_map = _defaults(ctx, table)
    except UnicodeDecodeError as error:
        raise click.ClickException(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        hint = "Put text in single quotes, as in: bin = '1ms'"
        raise click.ClickException(f"{path} is not valid TOML: {error}. {hint}") from error
    except ValueError as error:
        raise click.ClickException(f"{path}: {error}") from error
    except OSError as error:
        raise click.ClickException(f"Cannot read the config file {path}: {error.strerror}.") from error


def _with_dashes(table: Table) -> Table:
    """Spell keys as flags are spelled. Those under `set` are an engine's own, and stay as they are."""
    result: Table = {}
    for key, value in table.items():
        if (flag := key.replace("_", "-")) in result:
            raise ValueError(f"{flag} is set twice. Remove one.")
        result[flag] = _with_dashes(value) if isinstance(value, dict) and key != "set" else value
    return result


def _defaults(ctx: click.Context, table: Table) -> Table:
    """The values for the options of `ctx.command`, by the names that its function takes."""
    root = ctx.find_root()
    _refuse_unknown_keys(root, root.command, table)
    sections = _sections(ctx, table)
    return {
        str(option.name): _as_typed(key, section[key], option)
        for section in sections
        for key, option in _options(ctx.command).items()
        if key in section and (section is sections[-1] or not isinstance(option, OwnOption))
    }


def _sections(ctx: click.Context, table: Table) -> list[Table]:
    """The tables that apply to a command, the most general first."""
    if ctx.parent is None:
        return [table]
    outer = _sections(ctx.parent, table)
    own = outer[-1].get(str(ctx.command.name))
    return [*outer, own if isinstance(own, dict) else {}]


def _refuse_unknown_keys(ctx: click.Context, command: click.Command, table: Table) -> None:
    subcommands = _subcommands(ctx, command)
    options = list(_all_options(ctx, command))
    known, repeatable = {key for key, _ in options}, {key for key, option in options if option.multiple}
    for key, value in table.items():
        if key in subcommands and isinstance(value, dict):
            _refuse_unknown_keys(ctx, subcommands[key], value)
        elif isinstance(value, dict) and key not in repeatable:
            cure = _suggestion(key, {*subcommands, *repeatable}) or "Tables are named after commands."
            raise ValueError(f"unknown table [{key}] for {command.name}. {cure}")
        elif key not in known:
            cure = _suggestion(key, {*subcommands, *known}) or "Keys are the names of flags; see --help."
            raise ValueError(f"unknown key {key!r} for {command.name}. {cure}")


def _suggestion(key: str, names: set[str]) -> str | None:
    from difflib import get_close_matches

    return next((f"Did you mean {name!r}?" for name in get_close_matches(key.lower(), names, n=1)), None)


def _all_options(ctx: click.Context, command: click.Command) -> Iterator[tuple[str, click.Option]]:
    yield from _options(command).items()
    for subcommand in _subcommands(ctx, command).values():
        yield from _all_options(ctx, subcommand)


def _subcommands(ctx: click.Context, command: click.Command) -> dict[str, click.Command]:
    if not isinstance(command, click.Group):
        return {}
    return {name: found for name in command.list_commands(ctx) if (found := command.get_command(ctx, name))}


def _options(command: click.Command) -> dict[str, click.Option]:
    """The options that can be configured, by their long flags without the dashes."""
    options = [param for param in command.params if isinstance(param, click.Option) and param.expose_value]
    return {_key(option): option for option in options}


def _key(option: click.Option) -> str:
    return max(option.opts, key=len).lstrip("-")


def _as_typed(key: str, value: Any, option: click.Option) -> str | list[str]:
    """A value as it would be typed in a shell, so that it meets the same checks as a flag."""
    if isinstance(value, dict) and option.multiple:
        value = [f"{name}={setting}" for name, setting in value.items()]
    if isinstance(value, list | dict) and not option.multiple:
        raise ValueError(f"{key} takes a single value.")
    texts = [str(item) for item in (value if isinstance(value, list) else [value])]
    if isinstance(option.type, click.Path):
        texts = [os.path.expanduser(text) for text in texts]  # noqa: PTH111 (Path would drop a final slash)
    return texts if option.multiple else texts[0]
