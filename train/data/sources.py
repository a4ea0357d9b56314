"""Opens the paths that `train --data` is given."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np

from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.formats.datasets.splits import Split, in_part, own_split, split_sequences
from evreel.formats.indexed import IndexedReader
from evreel.formats.opening import find_recordings, open_recording
from evreel.formats.suffixes import VIDEO_SUFFIXES
from evreel.reconstruct.rig.alignment import as_one_camera
from evreel.train.data.recorded import DatasetTakes, RecordedTakes
from evreel.train.data.reel import PICTURE_SUFFIXES, Reel
from evreel.train.data.simulated import SimulatedTakes
from evreel.train.data.take import Take, TakeSource

log = logging.getLogger(__name__)

GENERATED = "sim"
"""In place of a path, asks for scenes that are wholly generated."""


@dataclass(frozen=True)
class Mixture:
    """Draws from its sources in proportion to their weights."""

    sources: Sequence[TakeSource]
    weights: Sequence[float]

    def draw(self, rng: np.random.Generator, sensor: Sensor, frames: int) -> Take:
        if len(self.sources) == 1:
            return self.sources[0].draw(rng, sensor, frames)
        chosen = rng.choice(len(self.sources), p=np.divide(self.weights, sum(self.weights)))
        return self.sources[chosen].draw(rng, sensor, frames)


def open_takes(
    paths: Sequence[Path],
    short_side: int = 400,
    simulated: Callable[[Sequence[Reel]], TakeSource] = SimulatedTakes,
    split: Literal["train", "test"] = "train",
    whole: bool = False,
) -> TakeSource:
    """Takes from recordings and data sets as they are, and from video and pictures through the simulator.

    Folders are searched to any depth. Video is held in memory, at no more than `short_side`. With `whole`,
    real recordings give their full picture, whatever size is asked for. Where nothing is held out, `test`
    is the same as `train`. Raises EvreelError.
    """
    found = [_split(path) for path in paths if str(path) != GENERATED]
    chosen = [part.train for part in found]
    generated = len(found) < len(paths)
    if split == "test" and any(part.held_out for part in found):
        chosen, generated = [part.held_out for part in found], False
    elif split == "test" and found:
        log.warning("None of the data is held out, so tests use what is trained on.")

    reels: list[Reel] = []
    recordings: list[TakeSource] = []
    pictures: defaultdict[Path, list[Path]] = defaultdict(list)
    sequences = []
    for path in chain.from_iterable(chosen):
        if path.suffix.lower() in PICTURE_SUFFIXES:
            pictures[path.parent].append(path)
            continue
        log.info("Reading %s", path)
        if path.suffix.lower() in VIDEO_SUFFIXES:
            reels.append(Reel.of_video(path, short_side))
        elif isinstance(reader := open_recording(path), IndexedReader):
            sequences.append(reader)
        else:
            aligned = as_one_camera(reader)
            recordings.append(RecordedTakes(path, Take.of(aligned.sensor, aligned), whole))
    reels += map(Reel.of_pictures, pictures.values())
    weighted = [(recording, 1) for recording in recordings]
    if reels or generated:
        weighted.insert(0, (simulated(reels), len(reels) or 1))
    if sequences:
        weighted.append((DatasetTakes(sequences, short_side, whole), len(sequences)))
    return Mixture([source for source, _ in weighted], [weight for _, weight in weighted])


def _split(root: Path) -> Split:
    """The data set's sequences and the other usable files under `root`."""
    if not root.exists():
        raise EvreelError(
            f"{root} does not exist. Give video, folders of frames, recordings, a data set or {GENERATED}."
        )
    recordings = find_recordings(root)
    sequences = [path for path in recordings if path.is_dir()]
    files = _pictures_and_video(root, set(sequences)) if root.is_dir() else [root]
    files = sorted(files + [path for path in recordings if path.is_file() and _has_frames(path)])
    if not (files or sequences):
        raise EvreelError(f"There is no video, picture, recording or data set in {root}.")
    loose = (root.is_dir() and own_split(root, files)) or Split(files, [])
    sets = split_sequences(root, sequences)
    if tested := in_part(root, sets.train, "test"):
        log.warning(
            "%s has only test sequences, and %d are trained on. Evaluate on it with --split held-out.",
            root,
            len(tested),
        )
    return Split(loose.train + sets.train, loose.held_out + sets.held_out)


def _pictures_and_video(folder: Path, sequences: set[Path]) -> list[Path]:
    """A sequence's frames have real events, and are not for the simulator."""
    suffixes = {*VIDEO_SUFFIXES, *PICTURE_SUFFIXES}
    found = (file for file in folder.rglob("[!.]*") if file.suffix.lower() in suffixes)
    return [file for file in found if sequences.isdisjoint(file.parents) and file.is_file()]


def _has_frames(path: Path) -> bool:
    """A folder of training data also holds notes and labels, with the suffixes of recordings."""
    try:
        if open_recording(path).has_frames:
            return True
        log.warning("Skipping %s, which has no frames to learn from.", path)
    except EvreelError as error:
        log.warning("Skipping a file: %s", error)
    return False
