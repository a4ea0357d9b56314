"""BS-ERGB and HS-ERGB: numbered PNGs, and a numbered file of events for each interval between them."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evreel.core.errors import EvreelError
from evreel.core.events import Events
from evreel.core.recording import size_of
from evreel.core.time import Times
from evreel.core.units import quantity
from evreel.formats.arrays.numpy_files import StoredArray
from evreel.formats.indexed import IndexedReader, aligned
from evreel.formats.inference.units import Column, FileClock
from evreel.formats.options import AS_STATED, ReadOptions
from evreel.formats.pictures import read_picture
from evreel.formats.reader import HEAD_EVENTS, reading
from evreel.formats.tabular import checked_events

_EVENT_FOLDERS = "events_aligned", "events"
_FRAME_FOLDERS = "images_corrected", "images"
_KEYS = {"BS-ERGB": ("timestamp", "x", "y", "polarity"), "HS-ERGB": ("t", "x", "y", "p")}
_FIXED_POINT = 32
"""BS-ERGB stores coordinates times this. Those that were negative have wrapped, and fall outside."""


class ErgbReader(IndexedReader):
    """Reads a sequence's folder, and can seek to any file of events."""

    _outside_share = 1 / 2  # the events were warped to the frames' view, which is the narrower

    def __init__(self, path: Path, options: ReadOptions = AS_STATED) -> None:
        super().__init__(path, options)
        files, pictures = _numbered(path, _EVENT_FOLDERS, ".npz"), _numbered(path, _FRAME_FOLDERS, ".png")
        self._pictures = list(pictures.values())
        self.model = _layout(next(iter(files.values())))
        self._keys = _KEYS[self.model]
        heads = {number: head for number, file in files.items() if len(head := self._head(file))}
        if not heads:
            raise self._empty()
        self._files = [files[number] for number in heads]
        self._event_times = {place: float(np.median(head)) for place, head in enumerate(heads.values())}
        self._settle_size(size_of(self._samples(0)))
        self._scale = _FIXED_POINT if self.model == "BS-ERGB" and not self._is_in_pixels() else 1
        if options.frames:
            self._time_frames(self._times(np.array(list(pictures)), heads))

    def _event_places(self) -> int:
        return len(self._files)

    def _events_from(self, place: int) -> Iterator[Events]:
        for file in self._files[place:]:
            t, x, y, p = self._columns(file)
            x, y = x / np.float32(self._scale), y / np.float32(self._scale)
            yield checked_events(self.path, FileClock().microseconds(t), x, y, p)

    def _samples(self, number: int) -> NDArray[Any]:
        with reading(self._pictures[number]):
            return read_picture(self._pictures[number])

    def _columns(self, path: Path) -> list[Column]:
        with reading(path), path.open("rb") as file, np.load(file) as arrays:
            return [arrays[key].ravel() for key in self._keys]

    def _head(self, path: Path) -> Times:
        """Return a file's first times. Loading them all would mean reading the whole data set to open it."""
        with reading(path), zipfile.ZipFile(path) as archive:
            return FileClock().microseconds(
                StoredArray(path, archive.getinfo(f"{self._keys[0]}.npy")).head(HEAD_EVENTS)
            )

    def _is_in_pixels(self) -> bool:
        """Whether this copy has been divided already. Dividing again would crowd it into one corner."""
        _, x, y, _ = self._columns(max(self._files, key=lambda file: file.stat().st_size))
        inside = (x < self.sensor.width) & (y < self.sensor.height)
        return bool(inside.mean() > 0.9 and (x % _FIXED_POINT).any())

    def _times(self, numbers: Column, heads: dict[int, Times]) -> Times:
        path, estimates = self._pictures[0].with_name("timestamp.txt"), self._estimates(numbers, heads)
        if not path.exists():
            self.note("It has no timestamp.txt. Timing the frames by the files of events.")
            return estimates
        stamps, positions = FileClock().microseconds(_read_stamps(path)), numbers - numbers[0]
        if len(stamps) < len(numbers):
            counts = f"{quantity(len(stamps), 'time')} for {quantity(len(numbers), 'frame')}"
            raise EvreelError(f"{path} has {counts}.", "Copy it again.")
        return aligned(
            stamps, positions if positions[-1] < len(stamps) else np.arange(len(numbers)), estimates
        )

    def _estimates(self, numbers: Column, heads: dict[int, Times]) -> Times:
        """File N starts at frame N in BS-ERGB, and ends there in HS-ERGB."""
        files = np.array([*heads, max(heads) + 1])
        starts = np.array([*(head[0] for head in heads.values()), self._event_period.end_us])
        wanted = numbers + (self.model == "HS-ERGB")
        beyond = (wanted - wanted.clip(files[0], files[-1])) * np.median(np.diff(starts) / np.diff(files))
        return FileClock().microseconds(np.interp(wanted, files, starts) + beyond).clip(0)


def _numbered(folder: Path, names: tuple[str, ...], suffix: str) -> dict[int, Path]:
    for name in names:
        paths = [p for p in (folder / name).glob("*") if p.stem.isdecimal() and p.suffix.lower() == suffix]
        if paths:
            return dict(sorted((int(path.stem), path) for path in paths))
    raise EvreelError(
        f"{folder} has no numbered {suffix} files in {' or '.join(names)}.", "Copy the whole sequence."
    )


def _layout(path: Path) -> str:
    with reading(path), zipfile.ZipFile(path) as archive:
        found = [name.removesuffix(".npy") for name in archive.namelist()]
    for layout, keys in _KEYS.items():
        if set(keys) <= set(found):
            return layout
    wanted = " or ".join(f"({', '.join(keys)})" for keys in _KEYS.values())
    raise EvreelError(f"{path} holds ({', '.join(found)}).", f"Name its arrays {wanted}.")


def _read_stamps(path: Path) -> Column:
    """Return the times in a file that has one a line, after any lines of text."""
    stamps = []
    with reading(path):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    for number, line in enumerate(lines, 1):
        try:
            stamps.append(float(line))
        except ValueError:
            if stamps and line.strip():
                raise EvreelError(f"Line {number} of {path} is not one time.", "Mend it.") from None
    return np.array(stamps)
