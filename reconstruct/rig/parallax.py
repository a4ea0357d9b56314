"""Measures where moving things lie from where the rig puts them, as they do when they are near."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from evreel.core.colour import Picture
from evreel.core.events import Events, Sensor
from evreel.core.recording import Image
from evreel.core.segment import Segment
from evreel.core.time import MILLISECOND, TimeRange
from evreel.reconstruct.filters import blur, resize
from evreel.reconstruct.rig.changes import Cells, band, grey, log_change, shrink

_FAINT = 0.02
_WINDOW = 1.0
_DISTANCE_COST = 0.025
_LEAST_GAIN = 0.007
"""Shifts must raise the correlation by this much on the whole. Aligned events of a road reach 0.006."""
_FEWEST_PATCHES = 20
_RECENT_US, _SOON_US = 60 * MILLISECOND, 25 * MILLISECOND
_SINCE_LAST, _TOWARDS_NEXT = 0.4, 0.7
"""In thresholds: how far a pixel has gone on from a recent event, and at most towards one that comes soon."""


class _Fineness(NamedTuple):
    """So many cells reach from the sensor's centre to its corner. `reach` and `patch` are in cells."""

    radius: int
    reach: int
    patch: int


_COARSE, _FINE = _Fineness(100, 5, 3), _Fineness(160, 2, 4)


@dataclass(frozen=True, eq=False)
class Parallax:
    shifts: Picture
    """A coarse map of x and y in event pixels."""
    trust: Picture
    """Where in `shifts` something was measured, and not filled in."""


class Matcher:
    """Matches the change between a segment's keyframes, as the sensor would see them, with its events."""

    def __init__(self, sensor: Sensor, segment: Segment) -> None:
        self._sensor, self.net = sensor, Cells(sensor, 1).net(segment.events)
        self.net += _unreported(segment.context, sensor, segment.period.end_us)
        self.net -= _unreported(segment.context, sensor, segment.period.start_us)

    def measure(self, first: Image, last: Image) -> tuple[Parallax | None, float | None]:
        """Return the parallax, if the rig needs help, and the agreement from 0 to 1, if enough moved."""
        found, gains, agreement = self._match(first, last, _COARSE)
        if np.sum(found.trust * gains) <= np.sum(found.trust) * _LEAST_GAIN:
            return None, agreement
        return _filled(found), agreement

    def refine(self, rough: Parallax, first: Image, last: Image) -> Parallax:
        """Return a finer map, from keyframes that were aligned by the rough one."""
        rest = self._match(first, last, _FINE)[0]
        return _filled(Parallax(resize(rough.shifts, *rest.trust.shape) + rest.shifts, rest.trust))

    def _match(
        self, first: Image, last: Image, fineness: _Fineness
    ) -> tuple[Parallax, Picture, float | None]:
        """Return each patch's best shift, how much that raises its correlation, and the agreement."""
        cells, reach = Cells.at_radius(self._sensor, fineness.radius), fineness.reach
        seen, fired = (
            band(resize(blur(change, cells.step / 3), *cells.shape))
            for change in (log_change(grey(first), grey(last)), 0.2 * self.net.clip(-12, 12))
        )

        def pooled(picture: Picture) -> Picture:
            return blur(shrink(picture, fineness.patch), _WINDOW)

        padded, (height, width), side = np.pad(fired, reach), cells.shape, 2 * reach + 1
        views = [padded[y : y + height, x : x + width] for y, x in product(range(side), repeat=2)]
        seen_energy = pooled(seen * seen)
        energies = np.stack([pooled(view * view) for view in views])
        scores = np.stack([pooled(seen * view) for view in views])
        scores /= np.sqrt((seen_energy + _FAINT**2) * (energies + _FAINT**2))
        offsets = np.array(list(product(range(-reach, reach + 1), repeat=2)), np.float32)[:, ::-1]
        best = (scores - _DISTANCE_COST * np.hypot(*offsets.T)[:, None, None]).argmax(axis=0)

        def score(offset: int) -> Picture:
            return np.asarray(
                np.take_along_axis(scores, (best + offset).clip(0, len(scores) - 1)[None], 0)[0]
            )

        peak = score(0)
        fine = [
            (score(way) - score(-way)) / np.maximum(2 * (2 * peak - score(way) - score(-way)), 0.05)
            for way in (1, side)
        ]
        shifts = (offsets[best] + np.dstack(fine).clip(-0.5, 0.5)) * cells.step
        moving = np.maximum(seen_energy, energies[len(views) // 2]) > (2 * _FAINT) ** 2
        agreement = float(peak[moving].mean()) if moving.sum() >= _FEWEST_PATCHES else None
        trust = ((peak - 0.4) / 0.6).clip(0, 1) ** 2 * (np.abs(offsets[best]).max(axis=-1) < reach)
        return Parallax(shifts, trust.astype(np.float32)), peak - scores[len(scores) // 2], agreement


def _unreported(events: Events, sensor: Sensor, t_us: int) -> Picture:
    """Return the change that each pixel has seen and not yet fired for.

    Without it, things would seem to lie half a pixel behind where they are, as if that were parallax.
    """
    recent = events.during(TimeRange(t_us - _RECENT_US, t_us))
    coming = events.during(TimeRange(t_us, t_us + _SOON_US))[::-1]  # a pixel keeps the one that is set last
    since, towards = np.zeros((2, sensor.pixels), np.float32)
    since[recent.addresses(sensor)] = 2.0 * recent.p - 1
    towards[coming.addresses(sensor)] = (2.0 * coming.p - 1) * (1 - (coming.t - t_us) / _SOON_US)
    return np.asarray(_SINCE_LAST * since + _TOWARDS_NEXT * towards).reshape(sensor.shape)


def _filled(found: Parallax) -> Parallax:
    return Parallax(_spread(_along_one_axis(found.shifts, found.trust), found.trust), found.trust)


def _along_one_axis(shifts: Picture, trust: Picture) -> Picture:
    """Parallax lies along the line between the cameras, so most of what lies across it is noise."""
    weighted = (shifts * np.sqrt(trust)[..., None]).reshape(-1, 2)
    sizes, axes = np.linalg.eigh(weighted.T @ weighted)
    along = (shifts @ axes[:, 1])[..., None] * axes[:, 1]
    return np.asarray(along + np.clip(2 * sizes[0] / (sizes[1] + 1e-9), 0.2, 1) * (shifts - along))


def _spread(shifts: Picture, trust: Picture) -> Picture:
    """Fill the places where nothing was measured from those around them, and from zero if all are far."""
    weighted, total = np.dstack([shifts * trust[..., None], trust]), np.zeros((*trust.shape, 3), np.float32)
    for sigma, share in (0.7, 1), (3.0, 0.1), (9.0, 0.01):
        total += share * blur(weighted, sigma)
    return np.asarray(total[..., :2] / (total[..., 2:] + 1e-5), np.float32)
