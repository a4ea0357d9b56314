"""The table of readers, through which every command opens a recording. Files are told by their contents."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from evreel.core.errors import EvreelError
from evreel.formats.options import AS_STATED, ReadOptions
from evreel.formats.reader import Reader, reading
from evreel.formats.refusals import refuse_if_known
from evreel.formats.text.lines import TEXT_SUFFIXES, file_called

_HEAD_BYTES = 4096
_NOT_EVENTS = re.compile(
    r"readme|licen[sc]e|calib|imu|groundtruth|images|timestamps?|.*_(labels|bbox|gt|args)|rectify_map",
    re.IGNORECASE,
)
"""Files that data sets keep beside their recordings, with the same suffixes."""


@dataclass(frozen=True)
class Format:
    name: str
    reader: str
    """The class, within `formats`. It is imported only when a file needs it."""

    start: bytes | None
    """A pattern that a file's first bytes match."""

    suffixes: tuple[str, ...] = ()
    """By which such files are found in a folder."""

    is_folder: Callable[[Path], object] = lambda folder: False
    """Whether a folder is one recording in this format."""


def _has(folder: Path, *patterns: str) -> bool:
    return any(any(folder.glob(pattern)) for pattern in patterns)


FORMATS = (
    Format("AEDAT4", "aedat4:Aedat4Reader", rb"#!AER-DAT4\.0\r\n", (".aedat4",)),
    Format("AEDAT 3", "aedat.version3:Aedat3Reader", rb"#!AER-DAT3", (".aedat3",)),
    Format("AEDAT 2", "aedat.version2:Aedat2Reader", rb"#!AER-DAT[12]", (".aedat", ".aedat2")),
    Format("HDF5", "arrays.hdf5:Hdf5Reader", rb"(|.{512}|.{1024}|.{2048})\x89HDF\r\n", (".h5", ".hdf5")),
    Format(
        "ROS bag",
        "ros.reader:RosReader",
        rb"#ROSBAG V2|\x89MCAP|SQLite format 3\0",
        (".bag", ".mcap", ".db3"),
        lambda folder: _has(folder, "metadata.yaml") and _has(folder, "*.mcap*", "*.db3*"),
    ),
    Format(
        "numpy",
        "arrays.numpy_files:NumpyReader",
        rb"\x93NUMPY|PK\x03\x04.{26}[^\0]{1,200}\.npy",
        (".npy", ".npz"),
        lambda folder: _has(folder, "*events_ts.npy", "*events_t.npy", "t.npy"),
    ),
    Format(
        "ERGB",
        "datasets.ergb:ErgbReader",
        None,
        is_folder=lambda folder: _has(folder, "events_aligned/[0-9]*.npz", "events/[0-9]*.npz"),
    ),
    Format("Prophesee DAT", "prophesee.reader:DatReader", rb"(% [^\n]*\n)+[\0\x0c\x0e]\x08", (".dat",)),
    Format("Prophesee RAW", "prophesee.reader:RawReader", rb"% .*[\0-\x08]", (".raw",)),
    Format(
        "text",
        "text.reader:TextReader",
        rb"\x1f\x8b|PK\x03\x04|\xff\xfe|\xfe\xff|[^\0-\x08]+\Z",
        (*TEXT_SUFFIXES, ".gz", ".zip"),
        lambda folder: file_called(folder, "events") and file_called(folder, "images"),
    ),
)


def open_recording(path: Path, options: ReadOptions = AS_STATED) -> Reader:
    """Open a file of events, or a folder that is one recording. Raises EvreelError."""
    with reading(path):
        kind = _format_of_folder(path) if path.is_dir() else _format_of_file(path)
        if not kind:
            raise EvreelError(
                f"{path} is not a recording in any format that evreel reads.",
                "It reads AEDAT, Prophesee's RAW and DAT, HDF5, ROS bags, numpy's files, text and CSV.",
            )
        reader_class: type[Reader] = resolve_name(f"evreel.formats.{kind.reader}")
        if (options.time_unit or options.columns) and not reader_class.is_tabular:
            raise EvreelError(
                f"{path} is {kind.name}, which has its own columns and unit of time.",
                "Leave out {time-unit} and {columns}.",
            )
        reader = reader_class(path, options)
        _ = reader.has_frames  # finding out can fail too
        return reader


def find_recordings(root: Path) -> list[Path]:
    """Return the recordings in a folder, at any depth, in order. `root` may be one itself."""
    suffixes = tuple(suffix for kind in FORMATS for suffix in kind.suffixes)
    found, seen = [], set()
    for name, children, files in os.walk(root, followlinks=True):
        folder = Path(name)
        children[:] = [child for child in children if not child.startswith(".")]
        if folder.resolve() in seen:
            children.clear()
        elif _format_of_folder(folder):
            found.append(folder)
            children.clear()
        else:
            paths = (folder / file for file in files if file.lower().endswith(suffixes) and file[0] != ".")
            found += [path for path in paths if not _NOT_EVENTS.fullmatch(path.stem)]
        seen.add(folder.resolve())
    return sorted(found)


def _format_of_folder(folder: Path) -> Format | None:
    return next((kind for kind in FORMATS if kind.is_folder(folder)), None)


def _format_of_file(path: Path) -> Format | None:
    if not path.is_file() and path.exists():
        raise EvreelError(
            f"{path} is a pipe or a device, and a recording is read more than once.", "Save it first."
        )
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    refuse_if_known(path, head)
    return next((kind for kind in FORMATS if kind.start and re.match(kind.start, head, re.DOTALL)), None)
