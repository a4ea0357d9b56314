"""Keeps the last of the disk free, so that the index can still be written and footage still be deleted."""

import errno
import shutil

from evreel.store.files.folder import Folder

_MOST_RESERVED_BYTES = 256 * 10**6


def reserve_bytes(folder: Folder) -> int:
    return _reserve_of(shutil.disk_usage(folder.root).total)


def room_bytes(folder: Folder, reserve_share: float = 1) -> int:
    """Return the disk's free space, less the reserve. It is negative once that has been broken into."""
    disk = shutil.disk_usage(folder.root)
    return disk.free - int(reserve_share * _reserve_of(disk.total))


def require_room(folder: Folder, size: int, reserve_share: float = 1) -> None:
    """Check that so many bytes may be written. Raises OSError, as a full disk does."""
    if size > room_bytes(folder, reserve_share):
        raise OSError(errno.ENOSPC, "the disk is full", str(folder.root))


def _reserve_of(disk_bytes: int) -> int:
    return min(_MOST_RESERVED_BYTES, disk_bytes // 10)
