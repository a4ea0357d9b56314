"""Watches a recording for what will spoil its video, and that the user can mend."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from evreel.core.recording import Batch, Image
from evreel.core.time import MILLISECOND, SECOND

FLICKER = "The light flickers, which floods the camera with events. Use steady light, or an infrared filter."
TOO_BRIGHT = "Keyframes are mostly white. Shorten the exposure, or close the aperture."
TOO_DARK = "Keyframes are mostly black. Lengthen the exposure, open the aperture, or take off the lens cap."

_LOOKS_A_SECOND = 8
_BINS = SECOND // MILLISECOND // _LOOKS_A_SECOND
_MIN_EVENTS = 5_000
_MIN_HZ = 70
"""Above the frame rates of cameras, whose own read-out makes bursts of events."""
_MIN_DEPTH = 0.25


class WarningMonitor:
    """A warning stands while most of the latest looks bear it out. One thread may add while another reads."""

    def __init__(self) -> None:
        self._counts: NDArray[np.intp] = np.empty(0, np.intp)
        self._totals: deque[int] = deque(maxlen=_LOOKS_A_SECOND)
        looks = {FLICKER: 10 * _LOOKS_A_SECOND, TOO_BRIGHT: 10, TOO_DARK: 10}
        self._sightings = {warning: deque[bool](maxlen=count) for warning, count in looks.items()}

    @property
    def events_per_second(self) -> int:
        """The event rate in about the latest second."""
        return sum(self._totals) * _LOOKS_A_SECOND // max(1, len(self._totals))

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(warning for warning, seen in self._sightings.items() if 2 * sum(seen) > len(seen))

    def add(self, batch: Batch) -> None:
        for keyframe in batch.keyframes:
            sample: Image = keyframe.image[::8, ::8]
            self._sightings[TOO_BRIGHT].append(bool((sample >= 250).mean() > 0.5))
            self._sightings[TOO_DARK].append(bool((sample <= 5).mean() > 0.5))
        # A still scene can come as one long batch, of which the last second says enough.
        start_us, end_us = max(batch.period.start_us, batch.period.end_us - SECOND), batch.period.end_us
        edges = np.arange(start_us - start_us % MILLISECOND, end_us + MILLISECOND, MILLISECOND)
        counts = np.diff(batch.events.t.searchsorted(edges))
        if start_us % MILLISECOND and len(self._counts) and len(counts):  # The last batch began this bin.
            self._counts[-1] += counts[0]
            counts = counts[1:]
        self._counts = np.concatenate([self._counts, counts])
        while len(self._counts) > _BINS:
            look, self._counts = self._counts[:_BINS], self._counts[_BINS:]
            self._totals.append(int(look.sum()))
            self._sightings[FLICKER].append(self._totals[-1] >= _MIN_EVENTS and _depth(look) > _MIN_DEPTH)


def _depth(counts: NDArray[np.intp]) -> float:
    """The strongest fast oscillation in one look's event counts, as a share of their mean."""
    spectrum = np.abs(np.fft.rfft(counts))
    return float(2 * spectrum[-(-_MIN_HZ // _LOOKS_A_SECOND) :].max() / spectrum[0])
