"""Files that appear whole or not at all, and temporary folders that do not outlive their use."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from evreel.core.errors import EvreelError

_PREFIX, _SUFFIX = ".evreel-", ".partial"

_in_use: set[Path] = set()


class NoFramesError(EvreelError):
    def __init__(self, *_: str) -> None:
        super().__init__(
            "There are no frames to write: the footage is shorter than one frame at this rate.",
            "Choose a longer range, or a higher {fps}.",
        )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write to, which takes the place and the permissions of `path` if the block succeeds."""
    if path.is_dir():
        raise EvreelError(f"{path} is a folder.", "Choose another name.")
    with scratch_in(path.parent) as scratch:
        yield (partial := scratch / f"partial{path.suffix.lower()}")
        copy_permissions(path, partial)
        _put_in_place(partial, path)


def write_whole(
    path: Path,
    parts: Iterable[bytes],
    partial_name: str | None = None,
    *,
    mode: int = 0o666,
    owner: tuple[int, int] | None = None,
) -> None:
    """Create or replace a file in one step, in a folder that has one writer. Sync that to make it durable."""
    partial = path.with_name(partial_name or path.name + _SUFFIX)
    partial.unlink(missing_ok=True)
    try:
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.writelines(parts)
            if owner:
                os.fchown(file.fileno(), *owner)
        _put_in_place(partial, path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def sync(path: Path) -> None:
    """Make a file's content, or a folder's list of names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def copy_permissions(old: Path, new: Path) -> None:
    """Give `new` the mode and group of `old`, if that exists and as far as this user may."""
    with suppress(OSError):
        shutil.copymode(old, new)
        os.chown(new, -1, old.stat().st_gid)


@contextmanager
def scratch_in(folder: Path | None = None) -> Iterator[Path]:
    """Give a hidden, private, temporary folder in `folder`, which is made if need be, or in $TMPDIR.

    It is locked while in use. One that a killed process left is removed by the next `sweep` there.
    """
    folder = folder or Path(tempfile.gettempdir())
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            sweep(folder)
            made = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=folder))
            with suppress(OSError):  # where locks do not work, nothing is swept either
                _lock(stack, made, fcntl.LOCK_SH)
            scratch = made.rename(f"{made}{_SUFFIX}")  # by which a sweep finds it, so it is locked first
        except OSError as error:
            raise EvreelError(f"Cannot write in {folder}: {error.strerror}.") from error
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        _in_use.add(scratch)
        stack.callback(_in_use.discard, scratch)
        yield scratch


def sweep(folder: Path | None = None) -> None:
    """Remove the temporary folders that killed processes have left in `folder`, or in $TMPDIR."""
    with suppress(OSError):
        for scratch in (folder or Path(tempfile.gettempdir())).glob(f"{_PREFIX}*{_SUFFIX}"):
            with suppress(OSError), ExitStack() as stack:
                _lock(stack, scratch, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(scratch)


def abandon_scratch() -> None:
    """Remove this process's temporary folders and any that others left, before it exits abruptly."""
    for scratch in list(_in_use):
        shutil.rmtree(scratch, ignore_errors=True)
    sweep()


def _put_in_place(partial: Path, path: Path) -> None:
    sync(partial)
    partial.replace(path)


def _lock(stack: ExitStack, folder: Path, how: int) -> None:
    stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
    fcntl.flock(descriptor, how)
