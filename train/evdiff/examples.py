"""What the stages train on. Pictures are 3 × H × W bytes."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evreel.core.colour import as_rgb, luma, quantise
from evreel.core.events import Events, Sensor
from evreel.core.recording import Image
from evreel.core.segment import Segment
from evreel.core.time import TimeRange
from evreel.formats.suffixes import VIDEO_SUFFIXES
from evreel.reconstruct.engine import Engine, EngineOptions, Request, Stream
from evreel.reconstruct.evdiff.voxels import voxel_grid
from evreel.reconstruct.registry import load_engine
from evreel.train.data.reel import PICTURE_SUFFIXES, read_picture
from evreel.train.data.sources import open_takes
from evreel.train.data.take import Take, TakeSource
from evreel.train.evdiff.corruption import corrupted_grids, merged_ends

_FOOTAGE = {".aedat4", *VIDEO_SUFFIXES}


def planes(image: Image) -> NDArray[np.uint8]:
    return np.ascontiguousarray(as_rgb(image).transpose(2, 0, 1))


@dataclass(frozen=True)
class Stills:
    """Picture files as they are, and single frames of any other footage."""

    files: Sequence[Path]
    footage: TakeSource | None
    footage_share: float

    @classmethod
    def open(cls, paths: Sequence[Path], short_side: int) -> Self:
        files: list[Path] = []
        others: list[Path] = []
        for path in paths:
            found = sorted(path.rglob("[!.]*.*")) if path.is_dir() else [path] * path.is_file()
            files += (pictures := [file for file in found if file.suffix.lower() in PICTURE_SUFFIXES])
            others += [file for file in found if file.suffix.lower() in _FOOTAGE] if pictures else [path]
        share = len(others) / (len(others) + len({file.parent for file in files}))
        return cls(files, open_takes(others, short_side) if others else None, share)

    def draw(self, rng: Generator, side: int) -> Image:
        """A square, perhaps mirrored. A picture's shorter side is first brought to within 1 to 2 `side`s."""
        if self.footage and rng.random() < self.footage_share:
            return self.footage.draw(rng, Sensor(side, side), 1).frames[0].image
        image = read_picture(self.files[int(rng.integers(len(self.files)))])
        shorter = min(image.shape[:2])
        scale = np.clip(shorter, side, 2 * side) / shorter
        height, width = (round(length * scale) for length in image.shape[:2])
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        scaled = np.asarray(cv2.resize(image, (width, height), interpolation=method), np.uint8)
        top, left = rng.integers([height - side + 1, width - side + 1])
        return scaled[top : top + side, left : left + side][:, :: rng.choice([-1, 1])].copy()


@dataclass(frozen=True)
class Sequences:
    """Runs of `length` windows, which begin `lead_in` frames into their takes.

    `polarity_loss` is None for clean events, as validation has them.
    """

    takes: TakeSource
    side: int
    length: int
    lead_in: int = 0
    polarity_loss: float | None = None

    def draw(self, rng: Generator) -> tuple[NDArray[Any], Take, list[int]]:
        """T × 5 × H × W grids, their take, and the index of each one's true frame."""
        clean = self.polarity_loss is None
        ends = list(range(1, self.length + 1)) if clean else merged_ends(rng, self.length)
        edges = [self.lead_in + end for end in (0, *ends)]
        take = self.takes.draw(rng, Sensor(self.side, self.side), edges[-1] + 1)
        windows = [_between(take, first, last) for first, last in pairwise(edges)]
        if self.polarity_loss is None:
            return np.stack([voxel_grid(events, take.sensor).numpy() for events in windows]), take, edges[1:]
        return corrupted_grids(rng, windows, take.sensor, self.polarity_loss), take, edges[1:]


def _between(take: Take, first: int, last: int) -> Events:
    return take.events.during(TimeRange(take.frames[first].t_us + 1, take.frames[last].t_us + 1))


@dataclass(frozen=True)
class Teacher:
    """An engine that makes grey pictures from a take's events alone, as E2VID does in the paper."""

    engine: EngineOptions

    def load(self) -> Engine:
        return _engine(self, os.getpid())

    def draw(self, take: Take, frames: Sequence[int]) -> NDArray[np.uint8]:
        period = TimeRange(take.frames[0].t_us, take.frames[-1].t_us + 1)
        request = Request(Segment(period, take.events), np.array([take.frames[n].t_us for n in frames]))
        made = self.load().render(Stream(take.sensor, has_frames=False), [request])
        return np.stack([planes(quantise(luma(frame.image))) for frame in made])


@functools.cache
def _engine(teacher: Teacher, _process: int) -> Engine:
    """One for each loader process, and on the CPU, since neither threads nor CUDA survive a fork."""
    return load_engine(replace(teacher.engine, device="cpu", threads=1))
