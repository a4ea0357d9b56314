"""Clip files, which carry their own facts so that the index can be rebuilt from them."""

import os
import struct
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from uuid import UUID

import msgspec

from evreel.core.events import Sensor
from evreel.core.time import TimeRange
from evreel.store.files.durable import write_file
from evreel.store.files.folder import Folder
from evreel.store.files.renamed import owner_of
from evreel.store.model import Second, Thrifty

# The facts are the file's last box, of the kind that MP4 reserves for private data and that players skip.
# It ends with its own size, so that it can be found from the end of the file.
_KIND = b"uuid" + UUID("6576726c-c11b-4fac-9501-3d0e5b1a7c42").bytes
_SIZE = struct.Struct(">I")


@dataclass(frozen=True, slots=True)
class Origin:
    """Enough of a clip's run to stand in for the run's own file."""

    sensor: Sensor
    has_frames: bool
    offset_us: int


@dataclass(frozen=True, slots=True)
class ClipFacts:
    """All that the index holds about a clip. `checks` are the engine's: start, end and PSNR in dB.

    `received_us`, `activity`, `video_crc32` and `origin` are filled in as it is filed. `activity` and
    `origin` let the clip outlive its originals.
    """

    camera: str
    run: str
    period: TimeRange
    context: TimeRange
    frames: int
    fps: str
    engine: str
    weights: str
    keyframe_times: tuple[int, ...]
    checks: tuple[tuple[int, int, float], ...]
    queued_us: int
    received_us: int = 0
    activity: tuple[Second, ...] = ()
    video_crc32: int = 0
    thrift: tuple[Thrifty, ...] = ()
    origin: Origin | None = None


def path_of(folder: Folder, facts: ClipFacts) -> Path:
    path = folder.clip(facts.camera, facts.period.start_us, facts.queued_us)
    return path if facts.frames else path.with_suffix(".empty")


def write_clip(folder: Folder, facts: ClipFacts, video: bytes) -> Path:
    path = path_of(folder, facts)
    content = _KIND + msgspec.json.encode(replace(facts, video_crc32=zlib.crc32(video)))
    size = _SIZE.pack(len(content) + 2 * _SIZE.size)
    write_file(path, video, size, content, size)
    return path


def read_facts(path: Path) -> ClipFacts | None:
    """Read the facts that a clip's file carries, or return None if it is not a whole clip."""
    try:
        with path.open("rb") as file:
            file.seek(-_SIZE.size, os.SEEK_END)
            file.seek(-_SIZE.unpack(file.read())[0], os.SEEK_END)
            content = file.read()[_SIZE.size : -_SIZE.size]
        return msgspec.json.decode(content.removeprefix(_KIND), type=ClipFacts)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return None


def read_own_facts(folder: Folder, path: Path) -> ClipFacts | None:
    """Return a clip's facts, with its camera's present name, unless it lies out of place.

    Such a file is someone's copy, and not the archive's to delete.
    """
    if facts := read_facts(path):
        facts = replace(facts, camera=owner_of(folder, path, facts.camera))
    return facts if facts and path == path_of(folder, facts) else None


def read_verified_facts(path: Path) -> ClipFacts | None:
    """Read the whole file, and return its facts, or None if they or the video are damaged."""
    if facts := read_facts(path):
        content = path.read_bytes()
        (size,) = _SIZE.unpack(content[-_SIZE.size :])
        return facts if zlib.crc32(content[:-size]) == facts.video_crc32 else None
    return None
