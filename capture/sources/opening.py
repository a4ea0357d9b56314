"""Opens the SRC that commands take."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evreel.capture.sources.keyframes import Spacing
from evreel.capture.sources.source import Source
from evreel.core.capture_settings import CameraSettings
from evreel.core.errors import EvreelError
from evreel.core.time import SECOND
from evreel.formats.options import AS_STATED, ReadOptions
from evreel.formats.suffixes import VIDEO_SUFFIXES

DEFAULT_KEYFRAME_EVERY_US = SECOND
CAMERA_SAMPLE_US = 4 * SECOND


def open_source(
    src: str,
    *,
    keyframe_every_us: Spacing | None = None,
    duration_us: int | None = None,
    endless: bool = False,
    wait: bool = False,
    settings: CameraSettings | None = None,
    reading: ReadOptions = AS_STATED,
) -> Source:
    """Open `camera`, `camera:SERIAL`, `sim`, a video, or a recording in a file or a folder.

    `FILE#CAMERA` chooses among a file's cameras.

    Without `keyframe_every_us`, a file gives every frame and the others one a second. Without
    `duration_us`, a camera or `sim` gives a few seconds, unless `endless`, which also makes `sim`
    follow the wall clock. With `wait`, a camera need not be there yet. Each kind is imported only when it
    is asked for. Raises EvreelError.
    """
    if settings not in (None, CameraSettings()) and not is_camera(src):
        raise EvreelError(f"Exposure, sensitivity and filters are set on a camera, and {src} is not one.")
    path, camera = (None, None) if is_camera(src) or src == "sim" else _split_camera(src)
    if path and (path.is_dir() or path.suffix.lower() not in VIDEO_SUFFIXES):
        from evreel.capture.sources.file import FileSource
        from evreel.formats.opening import open_recording

        reader = open_recording(
            _only_recording(path) if path.is_dir() else path, replace(reading, camera=camera)
        )
        return FileSource(reader, keyframe_every_us, duration_us)
    if replace(reading, frames=True) != AS_STATED:
        raise EvreelError(
            f"{src} is not a recording of events.",
            "Leave out {size}, {time-unit}, {columns} and {starts-at}.",
        )
    source: Source
    every_us = keyframe_every_us or DEFAULT_KEYFRAME_EVERY_US
    if path:
        from evreel.capture.sources.video import VideoSource

        source = VideoSource(path, keyframe_every_us, duration_us)
    elif src == "sim":
        from evreel.capture.sources.sim import LiveSim, RecordedSim

        source = (LiveSim if endless else RecordedSim)(every_us, duration_us)
    else:
        from evreel.capture.sources.camera.source import CameraSource

        duration_us = duration_us or (None if endless else CAMERA_SAMPLE_US)
        source = CameraSource(
            src.partition(":")[2] or None, settings or CameraSettings(), every_us, duration_us, wait=wait
        )
    if reading.frames:
        return source
    from evreel.capture.sources.frames.paired import EventsAlone

    return EventsAlone(source)


def is_camera(src: str) -> bool:
    return src.partition(":")[0] == "camera"


def each_recording(sources: Sequence[str]) -> dict[str, str]:
    """Return each SRC, with any folder of several recordings replaced by those, under a name of its own.

    A name is the file's without its suffix, after the folders between it and the one that was given.
    """
    from evreel.formats.opening import find_recordings

    found: dict[str, Path] = {}
    for src in sources:
        root = Path(src).expanduser()
        paths = find_recordings(root) if src != "sim" and root.is_dir() else []
        if paths and paths != [root]:
            found |= {str(path): path.relative_to(root) for path in paths}
        else:
            found[src] = Path(root.resolve().name or "recording")
    short = {src: path if Path(src).is_dir() else path.with_suffix("") for src, path in found.items()}
    counts = Counter(str(name).casefold() for name in short.values())
    named: dict[str, str] = {}
    for src, name in short.items():
        if counts[str(name).casefold()] > 1:
            name = Path(f"{Path(src).resolve().parent.name}-{found[src].name}")
        named[f"{name}-{len(named) + 1}" if str(name) in named else str(name)] = src
    return named


def recordings_in(folder: Path) -> list[Path]:
    """Return the recordings in a folder, which may be one itself. Raises EvreelError if there are none."""
    from evreel.formats.opening import find_recordings

    if not (found := find_recordings(folder)):
        raise EvreelError(
            f"{folder} is a folder with no recording in it.",
            "Give a file, or the folder that holds a sequence's events and frames.",
        )
    return found


def _only_recording(folder: Path) -> Path:
    first, *others = recordings_in(folder)
    if others:
        raise EvreelError(f"{folder} holds {1 + len(others)} recordings. Choose one, such as {first}.")
    return first


def _split_camera(src: str) -> tuple[Path, str | None]:
    name, _, camera = src.rpartition("#")
    for path, chosen in (Path(src).expanduser(), None), (Path(name or src).expanduser(), camera):
        if path.exists():
            return path, chosen
    raise EvreelError(
        f"{src} does not exist. Give a recording's file or folder, a video, camera, camera:SERIAL or sim."
    )
