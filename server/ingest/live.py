"""The live view: asks watched cameras for previews, and draws the newest one when a viewer wants it."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evreel.core.errors import NoFootageError
from evreel.core.recording import Image
from evreel.core.time import SECOND
from evreel.reconstruct.forward import Forward
from evreel.server.ingest.listener import Caller
from evreel.transport.chunk import PackedKeyframe
from evreel.transport.greeting import Hello
from evreel.transport.keyframes import KeyframeDecoder, picture_file
from evreel.transport.preview import Preview, Watched
from evreel.transport.protocol import Ack

View = Literal["picture", "keyframe", "events"]

EVENT_COLOURS = np.array([[14, 17, 22], [74, 144, 255], [255, 196, 92]], np.uint8)
"""For no event, darker, and brighter."""

_LINGER_S = 2.0
"""A camera counts as watched for this long after a viewer last asked."""
_REMIND_S = 1.0
_FRESH_S = 1.0
_GONE_S = 20.0
_EVENTS_FROM = 4
"""The view of events compares this many previews."""


@dataclass(frozen=True)
class Glimpse:
    """A preview that has come, with its keyframe and the few previews before it."""

    preview: Preview
    keyframe: PackedKeyframe | None
    earlier: tuple[Preview, ...]
    arrived_s: float


class Feed:
    """One edge's previews. The server's loop fills it, and viewers' threads draw from it."""

    def __init__(self, caller: Caller, camera: str) -> None:
        self.caller, self.camera = caller, camera
        self.gone_s = self.remind_s = 0.0
        self.keyframe: PackedKeyframe | None = None
        self._glimpse: Glimpse | None = None
        self._earlier: deque[Preview] = deque(maxlen=_EVENTS_FROM - 1)
        self._lock, self._forward = threading.Lock(), Forward()
        self._decoded: tuple[PackedKeyframe | None, Image | None] = None, None
        self._drawn: dict[View, tuple[Glimpse, bytes]] = {}

    @property
    def newest(self) -> Glimpse | None:
        """The last preview, unless it is no longer live."""
        glimpse = self._glimpse
        return glimpse if glimpse and time.monotonic() - glimpse.arrived_s < _FRESH_S else None

    def put(self, preview: Preview) -> None:
        if preview.keyframe or preview.keyframe_us is None:
            self.keyframe = preview.keyframe
        if preview.keyframe_us == (self.keyframe and self.keyframe.t_us):
            self._glimpse = Glimpse(preview, self.keyframe, tuple(self._earlier), time.monotonic())
            self._earlier.append(preview)

    def jpeg(self, glimpse: Glimpse, view: View) -> bytes:
        """Draw a preview, once for all its viewers. Raises MalformedError or NoFootageError."""
        with self._lock:
            if view not in self._drawn or self._drawn[view][0] is not glimpse:
                self._drawn[view] = glimpse, picture_file(self._draw(glimpse, view), ".jpg", quality=88)
            return self._drawn[view][1]

    def _draw(self, glimpse: Glimpse, view: View) -> Image:
        preview, packed = glimpse.preview, glimpse.keyframe
        counts = preview.unpack_counts()
        if view == "events":
            base = preview.keyframe_us, preview.sensor
            before = next((each for each in glimpse.earlier if (each.keyframe_us, each.sensor) == base), None)
            recent = (
                counts - before.unpack_counts() if before and packed and not preview.frame_size else counts
            )
            return np.asarray(EVENT_COLOURS[(recent != 0) * 1 + (recent > 0)])
        if packed is not self._decoded[0]:
            keyframe = packed and KeyframeDecoder(preview.frame_size or preview.sensor).decode(packed)
            self._decoded = packed, keyframe.image if keyframe else None
        image = self._decoded[1]
        if image is not None and (view == "keyframe" or preview.frame_size):
            return image
        if view == "keyframe":
            raise NoFootageError(f"{self.camera!r} sends no live keyframe.")
        is_fitting = image is not None and image.shape[:2] == counts.shape
        return self._forward.draw(image if is_fitting else None, counts)


class Live:
    """Knows which edges can send previews. Only `watch` is for other threads than the server's loop."""

    def __init__(self, on_watched: Callable[[], None] = lambda: None) -> None:
        self._on_watched = on_watched
        self._feeds: dict[bytes, Feed] = {}
        self._watched_s: dict[str, float] = {}

    def watch(self, camera: str) -> Feed | None:
        """Count a camera as watched for a moment, and return its feed if it has one."""
        was_watched = time.monotonic() < self._watched_s.get(camera, 0)
        self._watched_s[camera] = time.monotonic() + _LINGER_S
        if not was_watched:
            self._on_watched()
        return next((feed for feed in reversed(list(self._feeds.values())) if feed.camera == camera), None)

    def greet(self, caller: Caller, hello: Hello) -> None:
        if not hello.previews:
            self._feeds.pop(caller.route, None)
            return
        feed = self._feeds.setdefault(caller.route, Feed(caller, hello.camera))
        feed.camera, feed.gone_s = hello.camera, time.monotonic() + _GONE_S + hello.next_us / SECOND

    def take(self, caller: Caller, preview: Preview) -> Watched | Ack:
        """Keep a preview in place of the last, and return the reply."""
        if not (feed := self._feeds.get(caller.route)):
            return Ack()
        feed.put(preview)
        return self._reminder(feed) or Ack()

    def reminders(self) -> Iterator[tuple[Caller, Watched]]:
        """Yield what to tell the edges that are watched, and have not heard so lately."""
        for route, feed in list(self._feeds.items()):
            if time.monotonic() > feed.gone_s:
                del self._feeds[route]
            elif time.monotonic() >= feed.remind_s and (watched := self._reminder(feed)):
                yield feed.caller, watched

    def _reminder(self, feed: Feed) -> Watched | None:
        if time.monotonic() >= self._watched_s.get(feed.camera, 0):
            return None
        feed.remind_s = time.monotonic() + _REMIND_S
        return Watched(feed.keyframe.t_us if feed.keyframe else None)
