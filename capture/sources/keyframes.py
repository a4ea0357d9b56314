"""Which of a recording's frames become keyframes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from evreel.capture.sources.keyframe_trigger import Auto, KeyframeTrigger
from evreel.core.events import Sensor
from evreel.core.recording import Batch, Keyframe

Spacing = int | Auto
"""How keyframes are spaced: so many microseconds apart, or by how much the picture changes."""

VIDEO_EVERY_US = 40_000
"""Between a live camera's frames, while it takes extra ones."""

Chooser = Callable[[Iterator[Keyframe]], Iterator[Keyframe]]


def is_due(t_us: float, following_us: float, due_us: float) -> bool:
    """Whether a frame is no further short of the due time than the one after it is past it."""
    return due_us - t_us <= following_us - due_us


def thin(frames: Iterator[Keyframe], every_us: int) -> Iterator[Keyframe]:
    """The first frame, then each that is nearest to `every_us` after the one before, and the last."""
    frame, due_us = next(frames, None), None
    while frame:
        following = next(frames, None)
        if due_us is None or following is None or is_due(frame.t_us, following.t_us, due_us):
            yield frame
            due_us = frame.t_us + every_us
        frame = following


def spaced(play: Callable[[Chooser], Iterator[Batch]], sensor: Sensor, spacing: Spacing) -> Iterator[Batch]:
    """Play a recording that lets its frames be chosen. Its first and its last are always kept."""
    if not isinstance(spacing, Auto):
        return play(lambda frames: thin(frames, spacing))
    following_us: dict[int, int] = {}

    def look_ahead(frames: Iterator[Keyframe]) -> Iterator[Keyframe]:
        frame = next(frames, None)
        while frame:
            if following := next(frames, None):
                following_us[frame.t_us] = following.t_us
            yield frame
            frame = following

    return when_changed(
        play(look_ahead), KeyframeTrigger(sensor, spacing), lambda t_us: following_us.pop(t_us, None)
    )


def when_changed(
    batches: Iterable[Batch], change: KeyframeTrigger, following_us: Callable[[int], int | None]
) -> Iterator[Batch]:
    """Keep the frames that `change` asks for. `following_us` gives the next frame's time, if there is one."""
    for batch in batches:
        events, kept = batch.events, []
        for frame in batch.keyframes:
            before = int(events.t.searchsorted(frame.t_us))
            change.add(events[:before])
            events = events[before:]
            if change.claim(frame.t_us, following_us(frame.t_us)):
                kept.append(frame)
        change.add(events)
        yield replace(batch, keyframes=tuple(kept))
