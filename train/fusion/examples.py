"""Turns takes into the networks' planes, with the true frame behind them, and keeps those on disk."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from evreel.core.events import Sensor
from evreel.core.recording import Image
from evreel.core.replace import replacing
from evreel.reconstruct.bridge.engine import Survey, survey
from evreel.reconstruct.engine import Stream
from evreel.reconstruct.filters import to_ycc
from evreel.reconstruct.fusion.blind import BLIND_MEMORIES_S, BLIND_PLANES, blind_planes, foresight
from evreel.reconstruct.fusion.planes import KeyedPlanes
from evreel.reconstruct.fusion.things.finder import find_things
from evreel.reconstruct.hot_pixels import find_hot_pixels
from evreel.reconstruct.leaky import LeakyCounts
from evreel.train.data.sparks import with_sparks
from evreel.train.data.take import Take, TakeSource

Examples = NDArray[np.uint8]
"""Frames × planes × H × W. The truth is last: Y, Cr and Cb for the keyed network, and Y for the blind one."""

TAKE_SIZE = Sensor(160, 144)
_GAPS = 8, 16, 24, 24, 32, 32, 32, 48

_SPARKS_SHARE = 0.15
_UNBALANCED_SHARE = 0.15
"""Of cameras that favour one polarity. Without keyframes, no calibration takes that out."""


def prepare(source: TakeSource, folder: Path, takes: int, longest_gap: int, seed: int) -> None:
    """Write whichever of `keyed/N.npy` and `blind/N.npy` are missing or outdated, for N below `takes`."""
    paths = (folder / "blind" / f"{number}.npy" for number in range(takes))
    missing = [
        number
        for number, path in enumerate(paths)
        if not path.exists() or np.load(path, mmap_mode="r").shape[1] != BLIND_PLANES + 1
    ]
    for number in tqdm(missing, "Preparing takes", disable=None):
        rng = np.random.default_rng([seed, number])
        take = source.draw(rng, TAKE_SIZE, min(int(rng.choice(_GAPS)), longest_gap) + 1)
        for index, (name, make) in enumerate((("keyed", _keyed), ("blind", _blind)), 1):
            with replacing(folder / name / f"{number}.npy") as partial:
                np.save(partial, make(take, np.random.default_rng([seed, number, index])))


def _keyed(take: Take, rng: np.random.Generator) -> Examples:
    """Six frames from between two keyframes, and one from beside one."""
    stream, whole = Stream(take.sensor, has_frames=True), take.segment()
    both = take.segment(1, int(rng.integers(3, 7))) if rng.random() < 0.05 else whole
    examples = _between(take, survey(both, stream, find_hot_pixels(both, stream)), rng, 6)
    # A server knows the camera from earlier segments, for which the last keyframe stands in.
    one, earlier = replace(whole, last=None), [take.frames[-1]]
    if rng.random() < 0.4:
        stream.profile.clear()
        one, earlier = one if rng.random() < 0.8 else replace(whole, first=None), []
    surveyed = replace(survey(one, stream, find_hot_pixels(one, stream)), earlier=earlier)
    return np.array(examples + _between(take, surveyed, rng, 1))


def _between(take: Take, surveyed: Survey, rng: np.random.Generator, count: int) -> list[list[Image]]:
    period = surveyed.segment.period
    truths = [frame for frame in take.frames if period.start_us < frame.t_us < period.end_us]
    times = np.array([truth.t_us for truth in truths])
    planes = KeyedPlanes(
        surveyed.integral(), times, truths[0].exposure_us, find_things(surveyed, times, least_colour=0)
    )
    chosen = [truths[index] for index in sorted(rng.permutation(len(truths))[:count])]
    return [[*planes.at(truth.t_us), *to_ycc(truth.image).transpose(2, 0, 1)] for truth in chosen]


def _blind(take: Take, rng: np.random.Generator) -> Examples:
    """Four frames. Some see nothing ahead, as at the end of a recording."""
    if rng.random() < _SPARKS_SHARE:
        take = with_sparks(take, rng)
    if rng.random() < _UNBALANCED_SHARE:
        lost = (take.events.p == (rng.random() < 0.5)) & (rng.random(len(take.events)) < rng.uniform(0, 0.45))
        take = replace(take, events=take.events[~lost])
    segment = take.segment()
    hot = find_hot_pixels(segment, Stream(take.sensor, has_frames=False))
    coming = [segment.events] if rng.random() < 0.6 else []
    counts, examples = LeakyCounts(take.sensor, segment.period.start_us, BLIND_MEMORIES_S, coming), []
    for truth in (take.frames[index + 1] for index in sorted(rng.permutation(len(take.frames) - 2)[:4])):
        ahead = foresight(take.events, truth.t_us, hot) * (rng.random() < 0.92)
        seen = np.concatenate([counts.advance(take.events, truth.t_us) * ~hot, ahead])
        examples.append([*blind_planes(seen), to_ycc(truth.image)[..., 0]])
    return np.array(examples)
