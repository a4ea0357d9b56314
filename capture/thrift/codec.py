"""Makes the small version of a run, in one of two forms.

If the camera gives frames at the rate of video, all of them go through a video codec while something moves.
That takes fewer bytes than events do. Otherwise coarse counts fill the time between keyframes.
"""

from collections import deque
from dataclasses import replace

from evreel.capture.thrift.encoders import SMALLEST_SIDE, Av1Encoder, HevcEncoder
from evreel.capture.thrift.keyframes import KeyframeEncoder
from evreel.capture.thrift.pacing import Onsets
from evreel.core.coarse import STEP_US, Coarsener, traces_of
from evreel.core.motion import measure
from evreel.core.recording import Batch, Keyframe
from evreel.core.time import SECOND
from evreel.transport.chunk import MAX_HOLD_US, Chunk, Run, Thrift
from evreel.transport.levels import event_count, pack_levels

QUALITIES = range(1, 10)
DEFAULT_QUALITY = 5
STILLS = 0
"""The last resort of a budget that is running out: no events, and few keyframes."""

_STILLS_EVERY_US = 4 * SECOND
_SAMPLES = 6
_VIDEO_FROM_FPS, _VIDEO_UNTIL_FPS = 7, 4


class ThriftCodec:
    """Packs one run's batches in order. Video's chunks come out up to `MAX_HOLD_US` after their time.

    Of frames that are too rare for video, it leaves out those that come sooner than `keyframe_every_us`.
    """

    def __init__(self, run: Run, keyframe_every_us: int = 0) -> None:
        self._run, self._keyframe_every_us = run, keyframe_every_us
        self._coarsener, self._keyframes, self._onsets = Coarsener(run.sensor), KeyframeEncoder(), Onsets()
        self._keyframe_due_us = 0
        self._first_frame_us: int | None = None
        self._recent_frames_us: list[int] = []
        self._is_video = self._sent_every_frame = False
        self._held: deque[tuple[Chunk, int]] = deque()
        """Chunks that wait for their keyframes, and how many each will have."""

    @property
    def held(self) -> list[Chunk]:
        """The chunks that are not finished, still without their keyframes."""
        return [chunk for chunk, _ in self._held]

    def pack(self, whole: Chunk, batch: Batch, quality: int) -> list[Chunk]:
        """Take a batch, and its chunk of the default profile. Return the small chunks that are finished."""
        self._choose_form(batch)
        motion, count, events = measure(batch.events, self._run.sensor, batch.period), 0, b""
        is_video = self._is_video and quality != STILLS
        if is_video:
            keyframe_count = self._add_video(batch.keyframes, quality, bool(motion.cells))
        else:
            batch = batch.without_extras()
            batch = replace(batch, keyframes=self._spaced(batch, quality, is_last=whole.end is not None))
            keyframe_count = len(batch.keyframes)
            for keyframe in batch.keyframes:
                self._keyframes.add([keyframe], quality, self._keyframes.has_changed(keyframe.image, quality))
        if motion.cells and quality != STILLS:
            sensor = self._run.sensor
            levels, grid = traces_of(batch, sensor) if is_video else self._coarsener.coarsen(batch, quality)
            if count := event_count(levels, grid):
                events = pack_levels(levels, grid)
        thrift = Thrift(STEP_US, motion, traces=is_video and bool(count))
        small = replace(whole, event_count=count, events=events, keyframes=(), thrift=thrift)
        self._held.append((small, keyframe_count))
        finished = self._finished()
        is_overdue = self._held and batch.period.end_us - self._held[0][0].period.start_us >= MAX_HOLD_US
        if whole.end is not None:
            self._keyframes.close()
        elif self._onsets.add(small) or is_overdue:
            self._keyframes.flush()
        return finished + self._finished()

    def finish(self) -> list[Chunk]:
        """Return all the chunks that are held, and make the next keyframe whole."""
        self._keyframes.close()
        return self._finished()

    def forget_keyframes(self) -> None:
        """Make the next keyframe whole."""
        self._keyframes.close()

    def _choose_form(self, batch: Batch) -> None:
        """Go by the frames of the last second, or of as much of it as has had any."""
        end_us, times = batch.period.end_us, [keyframe.t_us for keyframe in batch.keyframes]
        if self._first_frame_us is None:
            self._first_frame_us = min(times, default=None)
        recent = self._recent_frames_us = [t for t in self._recent_frames_us + times if t >= end_us - SECOND]
        span_us = min(end_us - (self._first_frame_us or 0), SECOND)
        least_fps = _VIDEO_UNTIL_FPS if self._is_video else _VIDEO_FROM_FPS
        is_video = len(recent) >= max(least_fps * span_us / SECOND, 2)
        if is_video != self._is_video and min(self._run.keyframe_size.shape) >= SMALLEST_SIDE:
            self._keyframes.close()
            self._is_video, self._keyframes.kind = is_video, Av1Encoder if is_video else HevcEncoder

    def _add_video(self, frames: tuple[Keyframe, ...], quality: int, moves: bool) -> int:
        """Encode every frame if there is motion or a plain change, or else the last. Return how many."""
        if not frames:
            return 0
        keyframes = self._keyframes
        sends_all = moves or keyframes.has_changed(frames[-1].image, QUALITIES[0])
        # A slight change must last, since a sensor's frames flutter by a level or two.
        samples = frames[:: -max(len(frames) // _SAMPLES, 1)]
        is_changed = sends_all or all(keyframes.has_changed(frame.image, quality) for frame in samples)
        if self._sent_every_frame and not sends_all:
            keyframes.flush()
        self._sent_every_frame = sends_all
        keyframes.add(frames := frames if sends_all else frames[-1:], quality, is_changed)
        return len(frames)

    def _spaced(self, batch: Batch, quality: int, is_last: bool) -> tuple[Keyframe, ...]:
        every_us = max(self._keyframe_every_us, _STILLS_EVERY_US if quality == STILLS else 0)
        keyframes = []
        for keyframe in batch.keyframes:
            if keyframe.t_us >= self._keyframe_due_us or (is_last and keyframe is batch.keyframes[-1]):
                keyframes.append(keyframe)
                self._keyframe_due_us = keyframe.t_us + every_us - every_us // 50
        return tuple(keyframes)

    def _finished(self) -> list[Chunk]:
        chunks, packed = [], self._keyframes.finished
        while self._held and self._held[0][1] <= len(packed):
            chunk, count = self._held.popleft()
            chunks.append(replace(chunk, keyframes=tuple(packed.popleft() for _ in range(count))))
        return chunks
