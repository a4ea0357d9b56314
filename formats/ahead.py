"""Decodes the next blocks of a file on other cores, while the caller works on this one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from evreel.core.tuning import usable_cores

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 4
_ON_DEMAND = 2
"""A seek takes only a block or two, so no work is done ahead until this many have been asked for."""


def mapped_ahead(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Do as `map` does, on threads. It gains only if `work` lets go of the interpreter's lock."""
    items, threads = iter(items), min(_MOST_THREADS, usable_cores())
    yield from map(work, islice(items, _ON_DEMAND))
    with ThreadPoolExecutor(threads, "reader") as pool:
        begun: deque[Future[R]] = deque()
        while True:
            try:
                begun.append(pool.submit(work, next(items)))
            except StopIteration:
                break
            except Exception:  # what comes before a fault is still due, and may hold an earlier one
                yield from (each.result() for each in begun)
                raise
            if len(begun) > threads + 1:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
