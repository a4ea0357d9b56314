"""Reads and writes a rig as JSON."""

from pathlib import Path

import msgspec

from evreel.core.errors import EvreelError
from evreel.core.replace import replacing
from evreel.core.rig import Rig

_LARGEST_BYTES = 2**16


def read_rig(path: Path) -> Rig:
    """Read a rig. Raises EvreelError if the file cannot be read, or is not one."""
    try:
        with path.expanduser().open("rb") as file:
            return msgspec.json.decode(file.read(_LARGEST_BYTES).decode("utf-8-sig"), type=Rig)
    except OSError as error:
        raise EvreelError(f"Cannot read the rig {path}: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise EvreelError(f"{path} is not a rig: {error}. `evreel calibrate` writes one.") from error


def write_rig(path: Path, rig: Rig) -> None:
    with replacing(path) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(rig)) + b"\n")
