"""What commands print: a table for people, or JSON for programs."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict

import click


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Whole numbers get thousands separators, and None is left blank."""
    lines = [list(headings), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=asdict))


def print_aside(text: str) -> None:
    click.echo(text, err=True)


def _cell(value: object) -> str:
    text = "" if value is None else f"{value:,}" if type(value) is int else str(value)
    # Names come from other machines, and must not be able to steer the terminal.
    return text if text.isprintable() else repr(text)
