"""Frames that another program made, scored as if an engine had."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import as_rgb
from evreel.core.errors import EvreelError
from evreel.core.recording import size_of
from evreel.core.time import Times
from evreel.core.units import format_duration, quantity
from evreel.formats.inference.units import PER_SECOND, FileClock
from evreel.formats.pictures import Levels, read_picture
from evreel.formats.pngs import TIMESTAMPS
from evreel.formats.reader import reading
from evreel.reconstruct.engine import Engine, Frame, Request, Stream

_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff"}
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?(?![\w.])")


class MadeFrames(Engine):
    """Gives for each of the true frames' `times` the folder's nearest picture. Raises EvreelError.

    Without a `timestamps.txt`, the folder must have one picture for each. `remark` tells of any that is off.
    """

    def __init__(self, folder: Path, times: Times) -> None:
        files = sorted(
            (file for file in folder.glob("[!.]*") if file.suffix.lower() in _SUFFIXES), key=_by_number
        )
        if not files:
            raise EvreelError(f"{folder} holds no pictures to score.")
        self.remark = ""
        if (listing := folder / TIMESTAMPS).exists():
            nearest, gaps = _nearest(listing, len(files), times)
            files = [files[index] for index in nearest]
            if off_us := int(np.median(gaps)):
                self.remark = (
                    f"The pictures in {folder} lie about {format_duration(off_us)} from the true frames."
                )
        elif len(files) != len(times):
            raise EvreelError(
                f"{folder} has {quantity(len(files), 'picture')}, "
                f"and the recording has {quantity(len(times), 'frame')}.",
                f"Make one for each, or list their times in a {TIMESTAMPS} beside them.",
            )
        self._files = dict(zip(times.tolist(), files, strict=True))

    def render(self, stream: Stream, requests: Iterable[Request]) -> Iterator[Frame]:
        levels = Levels()
        for t_us in (t_us for request in requests for t_us in request.times.tolist()):
            with reading(file := self._files[t_us]):
                image = as_rgb(levels(read_picture(file)))
            if size_of(image) != stream.sensor:
                raise EvreelError(f"{file} is {size_of(image)}, and the recording is {stream.sensor}.")
            yield Frame(t_us, image)


def _by_number(file: Path) -> tuple[list[int], str]:
    return list(map(int, re.findall(r"\d+", file.stem))), file.name


def _nearest(listing: Path, count: int, times: Times) -> tuple[NDArray[np.intp], Times]:
    """Return the picture nearest to each time, and how far off it is.

    A line's time is its last number. The unit is the one in which the list fits the recording.
    """
    lines = listing.read_text("utf-8-sig", "replace").splitlines()
    stamps = np.array(
        [float(found[-1]) for line in lines if (found := _NUMBER.findall(line.partition("#")[0]))]
    )
    if len(stamps) != count:
        raise EvreelError(
            f"{listing} has {quantity(len(stamps), 'time')} for {quantity(count, 'picture')}.",
            "Give one on each line.",
        )
    order, spacing_us = stamps.argsort(kind="stable"), np.median(np.diff(times))
    for unit in PER_SECOND:
        listed = FileClock(unit).microseconds(stamps[order])
        nearest = (listed[:-1] + np.diff(listed) // 2).searchsorted(times)
        gaps = np.abs(listed[nearest] - times)
        # A method that works in windows has no picture yet at the first frame, and may stop before the last.
        if (gaps[1:-1] if len(gaps) > 2 else gaps).max() <= spacing_us:
            return order[nearest], gaps
    raise EvreelError(
        f"The times in {listing} do not cover the frames, which run from {times[0]} to {times[-1]} µs.",
        "Give them on the recording's clock, with a picture at or near every frame.",
    )
