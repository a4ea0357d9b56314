"""Sets a process up for work on large arrays. This module must not import numpy."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_LARGEST_REUSED_BYTES = 32 * 2**20
"""The highest threshold that glibc accepts."""

_AVX_512 = "AVX512F AVX512CD AVX512_SKX X86_V4 AVX512_ICL AVX512_SPR"
"""Its names in several versions of numpy, each of which ignores those that it does not know."""
_ZEN_4 = "AuthenticAMD\ncpu family\t: 25\n"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def importing() -> Iterator[None]:
    """Pause the garbage collector, which would search large libraries again and again as they load."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def reuse_freed_memory() -> None:
    """Have glibc keep freed arrays for the next, which would otherwise be faulted in page by page."""
    if mallopt := _of_glibc("mallopt"):
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_REUSED_BYTES)


def share_freed_memory() -> None:
    """Let any thread reuse what another has freed. Otherwise glibc keeps a pool for each."""
    if mallopt := _of_glibc("mallopt"):
        mallopt(_M_ARENA_MAX, 1)


def use_one_blas_thread() -> None:
    """Call this before numpy loads. Our products are small, and after each the other threads would spin."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def tune_numpy_for_capture(processors: Path = Path("/proc/cpuinfo")) -> None:
    """Set what numpy reads as it loads, so call this first. A variable that the user has set stays."""
    use_one_blas_thread()
    # Packing is a sort, which AVX-512 makes six times slower on AMD's Zen 4, and twice as fast on Zen 5.
    with suppress(OSError), processors.open() as file:
        if _ZEN_4 in file.read(256):
            os.environ.setdefault("NPY_DISABLE_CPU_FEATURES", _AVX_512)


def release_freed_memory() -> None:
    """Give back to the system what glibc's malloc has kept."""
    if malloc_trim := _of_glibc("malloc_trim"):
        malloc_trim(0)


def _of_glibc(function: str) -> Any:
    from ctypes import CDLL  # which --help can do without

    return getattr(CDLL(None), function, None) if os.name == "posix" else None
