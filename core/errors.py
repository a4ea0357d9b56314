"""The exception that users are meant to see, and how each interface words its cure."""

import re
from collections.abc import Callable

Spelling = Callable[[str, str], str]
"""Writes an option as one interface's users do, from its name and a value that may be empty."""

_OPTION = re.compile(r"\{([a-z_-]+)(?::([^{}]*))?\}")


def as_flag(name: str, value: str) -> str:
    return f"--{name} {value}".rstrip()


def as_parameter(name: str, value: str) -> str:
    return f"`{name}={value}`" if value else f"`{name}`"


def as_keyword(name: str, value: str) -> str:
    keyword = {"from": "start", "to": "end", "set": "settings"}.get(name, name.replace("-", "_"))
    return as_parameter(keyword, repr(value) if value[:1].isalpha() else value)


class EvreelError(Exception):
    """A failure that is not a bug.

    `cause` is plain text, and may quote the user. `cure` is in our own words, among which `{fps}` names
    an option and `{fps:30}` gives it a value. `str` words it for Python.
    """

    def __init__(self, cause: str, cure: str = "") -> None:
        super().__init__(cause, cure)
        self.cause, self.cure = cause, cure

    def __str__(self) -> str:
        return self.worded(as_keyword)

    def worded(self, spell: Spelling) -> str:
        """Return the cause and the cure, in the terms of one interface."""
        cure = _OPTION.sub(lambda option: spell(*option.groups("")), self.cure)
        return f"{self.cause} {cure}".rstrip()


class NoFootageError(EvreelError):
    """The archive does not hold what was asked for."""
