"""The side-by-side video, and the plot of error against distance from the keyframe."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from evreel.core.colour import as_rgb
from evreel.core.recording import Image
from evreel.core.replace import replacing
from evreel.core.time import DEFAULT_FPS, SECOND, Times
from evreel.train.evaluation.comparison import ComparedFrame
from evreel.train.evaluation.report import Row

_LABEL_HEIGHT = 20
_DISTANCE_FROM = {"both": "the nearer keyframe", "first": "the keyframe", "none": "the start"}


def write_side_by_side(path: Path, moments: Iterable[ComparedFrame], times: Times) -> None:
    """Write a video of the truth beside the reconstruction.

    It plays at the recording's own rate, or at 30 frames a second if that is higher.
    """
    from evreel.formats.video import write_video  # scores alone need no PyAV

    fps = min(Fraction(SECOND / float(np.median(np.diff(times)))), DEFAULT_FPS).limit_denominator(1001)
    write_video(path, map(_side_by_side, moments), fps or 1)


def write_plot(path: Path, rows: Sequence[Row]) -> None:
    """A panel for each trial, with a line for each method."""
    from matplotlib.figure import Figure

    panels = [list(group) for _, group in groupby(rows, lambda row: (row.recording, row.keyframes, row.gap))]
    columns = min(len(panels), 3)
    lines = math.ceil(len(panels) / columns)
    methods = list(dict.fromkeys(row.method for row in rows))
    figure = Figure((5 * columns, 3.6 * lines), dpi=120, layout="constrained")
    for number, panel in enumerate(panels, 1):
        axes, first = figure.add_subplot(lines, columns, number), panel[0]
        for row in panel:
            distances, errors = zip(*sorted(row.error_by_distance.items()), strict=True)
            axes.plot(distances, errors, ".-", label=row.method, color=f"C{methods.index(row.method)}")
        title = f"{first.recording}, keyframes: {first.keyframes}" + (
            f", gap {first.gap}" if first.gap else ""
        )
        axes.set_title(title, parse_math=False)
        axes.set(xlabel=f"Frames from {_DISTANCE_FROM[first.keyframes]}", ylabel="RMS error (levels of 255)")
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
        axes.legend()
    with replacing(path) as partial:
        figure.savefig(partial)


def _side_by_side(moment: ComparedFrame) -> Image:
    """The truth and the engine come first, then the baselines, three to a row at most."""
    pictures = {"truth" if moment.distance else "truth (not scored)": moment.truth}
    tiles = [
        _labelled(image, text) for text, image in (pictures | dict(reversed(moment.pictures.items()))).items()
    ]
    columns = 2 if len(tiles) == 4 else 3
    tiles += [0 * tiles[0]] * (-len(tiles) % columns)
    return np.vstack([np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)])


def _labelled(image: Image, text: str) -> Image:
    tile = np.pad(as_rgb(image), [(_LABEL_HEIGHT, 0), (0, 0), (0, 0)])
    cv2.putText(
        tile, text, (4, _LABEL_HEIGHT - 6), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255,) * 3, 1, cv2.LINE_AA
    )
    return tile
