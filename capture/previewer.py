"""Makes the live view's previews. Until one is asked for, it only keeps hold of the newest batches."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from evreel.core.events import Events, Sensor
from evreel.core.recording import Keyframe, size_of
from evreel.core.time import SECOND
from evreel.transport.keyframes import as_jpeg, pack_keyframe
from evreel.transport.preview import Preview, pack_counts

_EVERY_S = 1 / 30
FRAME_EVERY_S = 1 / 16
"""With a second camera, each of whose frames is sent whole."""
_THRIFTY_EVERY_S = 1 / 4
_MAX_EVENTS = 2**19
_MAX_BATCHES = 1024
_MEMORY_US = SECOND // 2
"""With no keyframe, how quickly events fade from the picture."""
_JPEG_QUALITY = 85
_WIDEST_FRAME = 1280


class Previewer:
    """Makes the live view's messages. `add` is for the reader's thread, and `make` for the daemon's."""

    def __init__(self, now_us: Callable[[], int]) -> None:
        self._now_us, self._lock = now_us, threading.Lock()
        self.is_wanted = False
        self.sensor: Sensor | None = None
        """That of the run, if it has previews."""
        self.second_camera: Callable[[], Keyframe | None] | None = None
        """If the camera's own keyframes are not in use: gives the frame to show in their place, if any."""
        self._recent: deque[Events] = deque()
        self._keyframe: Keyframe | None = None
        self._event_count = self._uncounted = self._t_us = 0
        self._counts = np.zeros(0, np.float32)
        self._base: Keyframe | None = None
        self._made_us, self._due_s = 0, 0.0

    def add(self, events: Events, keyframes: Sequence[Keyframe], t_us: int | None = None) -> None:
        """Take what was seen up to now, or to `t_us` by the server's clock. A keyframe may come late."""
        with self._lock:
            self._t_us = t_us or self._now_us()
            if (kept := [each for each in keyframes if not each.is_extra]) and not self.second_camera:
                self._keyframe = kept[-1]
            if len(events):
                self._recent.append(events)
                self._event_count, self._uncounted = self._event_count + len(events), self._uncounted + 1
            recent, keyframe_us = self._recent, self._keyframe.t_us if self._keyframe else -1
            while len(recent) > 1 and (
                self._event_count > _MAX_EVENTS or len(recent) > _MAX_BATCHES or recent[0].t[-1] < keyframe_us
            ):
                self._event_count -= len(recent.popleft())

    def make(self, known_keyframe_us: int | None, *, is_thrifty: bool) -> Preview | None:
        """Return the present, if it is time for another preview. It has the keyframe unless that is known."""
        with self._lock:
            sensor, keyframe, t_us = self.sensor, self._keyframe, self._t_us
            if not (sensor and t_us) or t_us == self._made_us or time.monotonic() < self._due_s:
                return None
            recent, uncounted, self._uncounted = list(self._recent), self._uncounted, 0
        frame = self.second_camera and self.second_camera()
        self._due_s = time.monotonic() + (
            _THRIFTY_EVERY_S if is_thrifty else FRAME_EVERY_S if frame else _EVERY_S
        )
        if keyframe and keyframe.image.shape[:2] != sensor.shape:  # of a camera that has been replaced
            keyframe = None
        if keyframe is not self._base or self._counts.size != sensor.pixels:
            self._base, self._counts, uncounted = keyframe, np.zeros(sensor.pixels, np.float32), len(recent)
        events = Events.join(recent[max(0, len(recent) - uncounted) :]).within(sensor)
        signs = np.where(events.p, np.float32(1), np.float32(-1))
        if keyframe:
            signs *= events.t >= keyframe.t_us
        else:
            self._counts *= math.exp(-abs(t_us - self._made_us) / _MEMORY_US)
            signs *= np.exp((events.t - events.t.max(initial=0)) / _MEMORY_US)
        np.add.at(self._counts, events.addresses(sensor), signs)
        self._made_us = t_us
        counts = pack_counts(self._counts.round().clip(-127, 127).astype(np.int8))
        if not (shown := keyframe or (frame and _reduced(frame))):
            return Preview(t_us, sensor, counts)
        packed = (
            None if shown.t_us == known_keyframe_us else pack_keyframe(as_jpeg(shown, _JPEG_QUALITY), False)
        )
        return Preview(t_us, sensor, counts, shown.t_us, packed, size_of(shown.image) if frame else None)


def _reduced(frame: Keyframe) -> Keyframe:
    """Return a second camera's frame at a size for a screen, and without the camera's own coding of it."""
    import PIL.Image

    image = frame.image
    if (factor := math.ceil(size_of(image).width / _WIDEST_FRAME)) > 1:
        image = np.asarray(PIL.Image.fromarray(image).reduce(factor))
    return Keyframe(frame.t_us, 0, image)
