"""The EVT 2.0 and 2.1 encodings: a word for each event, or each 32 pixels, among words of time."""

import numpy as np
from numpy.typing import NDArray

from evreel.core.events import Events

_ON, _TIME_HIGH = 1, 8
_PLACE = np.uint16(0x7FF)


class Evt2Decoder:
    """Decodes one stream's blocks in turn. Events before its first word of time are skipped."""

    def __init__(self) -> None:
        self._high_us = -1

    def decode(self, words: NDArray[np.uint32]) -> Events:
        return self._decode(words)[0]

    def decode_vectors(self, words: NDArray[np.uint32], masks: NDArray[np.uint32]) -> Events:
        """Decode EVT 2.1, in which each word of EVT 2.0 comes with a mask of the 32 pixels from its x on."""
        firsts, indices = self._decode(words)
        bits = np.flatnonzero(np.unpackbits(masks[indices].view(np.uint8), bitorder="little").view(np.bool_))
        events = firsts[bits >> 5]
        return Events(events.t, events.x + (bits & 31).astype(np.uint16), events.y, events.p)

    def _decode(self, words: NDArray[np.uint32]) -> tuple[Events, NDArray[np.intp]]:
        """Return the events, and the indices of their words."""
        is_event = words < (_ON + 1) << 28
        indices, others = is_event.nonzero()[0], (~is_event).nonzero()[0]
        ranks = (words[others] >> 28 == _TIME_HIGH).nonzero()[0]
        ticks = others[ranks]
        highs = np.concatenate([[self._high_us], (words[ticks] & 0x0FFFFFFF).astype(np.int64) << 6])
        events_before = np.concatenate([[0], ticks - ranks, [len(indices)]])
        counts = events_before[1:] - events_before[:-1]
        if self._high_us < 0:
            indices, counts[0] = indices[counts[0] :], 0
        self._high_us = int(highs[-1])
        words = words.take(indices, mode="wrap")  # which is quicker than checking each index
        t = highs.repeat(counts)
        t += (words >> 22) & 0x3F
        x, y = (words >> 11).astype(np.uint16) & _PLACE, words.astype(np.uint16) & _PLACE
        return Events(t, x, y, words >= _ON << 28), indices
