"""How long work tells its caller how far it has come, and how the command line shows that."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

Progress = Callable[[int, int | None], None]
"""Called with the units of work done, and their total if that is known."""


def no_progress(done: int, total: int | None) -> None:
    pass


def counted(items: Iterable[T], total: int | None, progress: Progress, done: int = 0) -> Iterator[T]:
    """Pass `items` through, reporting each as one unit after the `done` that came before."""
    for count, item in enumerate(items, done + 1):
        yield item
        progress(count, total)


@contextmanager
def progress_bar(unit: str) -> Iterator[Progress]:
    """Show a bar on stderr. Quick work shows none, and a log file gets it only now and then."""
    interval_s = 0.3 if sys.stderr.isatty() else 10
    due_s, bar = time.monotonic() + interval_s, None

    def show(done: int, total: int | None) -> None:
        nonlocal bar
        if bar is not None:
            bar.total = total
            bar.update(done - bar.n)
        elif time.monotonic() >= due_s:
            from tqdm import tqdm  # slow to import

            bar = tqdm(total=total, initial=done, unit=f" {unit}", mininterval=interval_s, leave=False)

    try:
        yield show
    finally:
        if bar is not None:
            bar.close()
