"""Lets a command that has several recordings go on past a bad one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from evreel.core.errors import EvreelError, as_flag


class Failures:
    """Notes the recordings that failed. With one recording in all, its error is the command's own."""

    def __init__(self, total: int, say: Callable[[str], None]) -> None:
        self._total, self._say = total, say
        self.causes: dict[str, str] = {}

    @contextmanager
    def noting(self, name: str) -> Iterator[None]:
        """Report what goes wrong with one recording, and go on after the block."""
        try:
            yield
        except BrokenPipeError:
            raise
        except (EvreelError, OSError) as error:
            if self._total == 1:
                raise
            if name not in self.causes:
                cause = error.worded(as_flag) if isinstance(error, EvreelError) else str(error)
                self.causes[name] = cause
                self._say(f"Skipped: {cause}" if name in cause else f"Skipped {name}: {cause}")

    def conclude(self) -> None:
        """Raise EvreelError if any failed, so that the exit status says so."""
        if self.causes:
            raise EvreelError(
                f"{len(self.causes)} of {self._total} recordings failed: {', '.join(self.causes)}."
            )
