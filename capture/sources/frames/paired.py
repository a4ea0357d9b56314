"""Sources that take their events from another source, and their keyframes from a second camera."""

import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from evreel.capture.sources.file import digest_of
from evreel.capture.sources.frames.live import BURST_SPACING_US, LiveFrames
from evreel.capture.sources.keyframe_trigger import LONGEST_US, Auto, KeyframeTrigger
from evreel.capture.sources.keyframes import Chooser, Spacing, spaced
from evreel.capture.sources.source import Source
from evreel.core.capture_settings import CameraSettings
from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.core.recording import Batch, Keyframe, size_of
from evreel.core.rig import BURST_US, FrameCamera, Rig
from evreel.core.time import SECOND, TimeRange
from evreel.formats.video import read_video
from evreel.transport.envelope import as_text
from evreel.transport.steady import steady_us

_FRAME_WAIT_US = SECOND // 2
"""How long events are held for a frame that was taken among them, and is still on its way."""
_LONGEST_FRAME_WAIT_US = 4 * SECOND
_WAIT_MARGIN_US, _WAIT_MEMORY = SECOND // 5, 30
"""The wait is longer, by this margin, than it took the slowest of so many latest keyframes to come."""
_MOST_MISSED = 3
_FIRST_FRAME_WAIT_US = 8 * SECOND
_MOST_HELD_BYTES = 2**26


class PairedSource(Source):
    """Plays `events` with other keyframes than its own."""

    def __init__(self, events: Source, name: str, rig: Rig | None) -> None:
        super().__init__(events.duration_us)
        self.events, self._name, self._rig = events, name, rig
        self.live, self.size_bytes, self.has_frames = events.live, events.size_bytes, False
        self.holds_back = self.live
        self.settings, self.spacing, self.model = (
            events.settings,
            events.spacing,
            getattr(events, "model", ""),
        )

    @property
    def period(self) -> TimeRange | None:
        return self.events.period

    @property
    def invalid_count(self) -> int:
        return self.events.invalid_count

    @property
    def notes(self) -> list[str]:
        return self.events.notes

    def open(self) -> None:
        self.events.open()

    def adjust(self, settings: CameraSettings, spacing: Spacing) -> None:
        self.events.adjust(settings, self.events.spacing)
        self.settings, self.spacing = self.events.settings, spacing

    def play(self, stop: threading.Event) -> Iterator[Batch]:
        return self._batches(stop)  # `events` keeps to the duration

    def _event_batches(self, stop: threading.Event) -> Iterator[Batch]:
        if previewer := self.previewer if self.live else None:
            self.events.previewer, previewer.second_camera = previewer, self._live_frame
        for batch in self.events.play(stop):
            if previewer and not self.events.holds_back:
                previewer.add(batch.events, ())
            self.sensor, self.model = self.events.sensor, self.events.model
            self.lead_us, self.stalled_us = self.events.lead_us, self.events.stalled_us
            yield replace(batch, keyframes=())

    def _live_frame(self) -> Keyframe | None:
        """Return what the second camera sees now, if it is a live one."""
        return None

    def _declare(self, size: Sensor, *, is_backdrop: bool = False) -> None:
        """Say what the keyframes are from now on. Raises EvreelError if the rig is another pair's."""
        camera = FrameCamera(size, as_text(self._name), is_backdrop=is_backdrop)
        self.frame_camera, self.has_frames = camera, True
        if self._rig and not self._rig.fits(self.sensor, size):
            raise EvreelError(
                f"The rig is for events of {self._rig.sensor} and frames of {self._rig.frame_size}, "
                f"but these are {self.sensor} and {size}. Calibrate the two cameras again."
            )
        if self._rig:
            self.frame_camera = replace(camera, rig=self._rig, delayed_us=self._rig.delay_us)

    def _fingerprint(self, path: Path, *options: object) -> str | None:
        known = self.events.fingerprint()
        return known and f"{known} {digest_of(path)} {self._rig} {options}"


class EventsAlone(PairedSource):
    """Has no keyframes at all."""

    def __init__(self, events: Source) -> None:
        super().__init__(events, "", None)
        if hasattr(events, "sensor"):  # a camera that is waited for has none yet
            self.sensor = events.sensor

    def fingerprint(self) -> str | None:
        known = self.events.fingerprint()
        return known and f"{known} alone"

    def _batches(self, stop: threading.Event) -> Iterator[Batch]:
        return self._event_batches(stop)


class WithVideo(PairedSource):
    """The video's first frame lies at the recording's start, plus the rig's delay.

    Without a rig it opens with ten keyframes a second at least, for a server to calibrate from.
    """

    def __init__(self, events: Source, path: Path, rig: Rig | None, spacing: Spacing | None) -> None:
        super().__init__(events, path.name, rig)
        self._path, self._spacing = path, spacing or 0
        if (first := next(read_video(path), None)) is None:
            raise EvreelError(f"{path} holds no frames.")
        self.sensor = events.sensor
        self._declare(size_of(first[1]))

    def fingerprint(self) -> str | None:
        return self._fingerprint(self._path, self._spacing)

    def seek(self, t_us: int) -> None:
        self.events.seek(t_us - LONGEST_US)

    def is_in_burst(self, period: TimeRange) -> bool:
        return bool(not self._rig and self.period and period.start_us < self.period.start_us + BURST_US)

    def _batches(self, stop: threading.Event) -> Iterator[Batch]:
        opening: deque[Keyframe] = deque()

        def play(choose: Chooser) -> Iterator[Batch]:
            batches = self._event_batches(stop)
            if (first := next(batches, None)) is None:
                return
            frames = choose(self._frames(first.period.start_us, opening))
            frame = next(frames, None)
            for batch in chain([first], batches):
                due = []
                while frame and frame.t_us < batch.period.end_us:
                    due += [frame] * (frame.t_us in batch.period)
                    frame = next(frames, None)
                yield replace(batch, keyframes=tuple(due))

        for batch in spaced(play, self.sensor, self._spacing):
            due = {frame.t_us: frame for frame in batch.keyframes}
            while opening and opening[0].t_us < batch.period.end_us:
                due |= {frame.t_us: frame for frame in [opening.popleft()] if frame.t_us in batch.period}
            yield replace(batch, keyframes=tuple(due[t_us] for t_us in sorted(due)))

    def _frames(self, from_us: int, opening: deque[Keyframe]) -> Iterator[Keyframe]:
        """Yield every frame from a time on, and put those of the opening burst in `opening` as well."""
        start_us = self.period.start_us if self.period else from_us
        assert self.frame_camera
        latest_us, burst_us = from_us - 1, 0
        for since_us, image in read_video(self._path):
            if size_of(image) != self.frame_camera.size:
                raise EvreelError(f"The frames of {self._path} change size after {since_us / SECOND:.1f} s.")
            if (t_us := start_us + since_us + self.frame_camera.delayed_us) <= latest_us:
                continue
            frame = Keyframe(latest_us := t_us, 0, image)
            if not self._rig and burst_us <= since_us < BURST_US:
                opening.append(frame)
                burst_us = since_us + BURST_SPACING_US
            yield frame


class WithBackdrop(PairedSource):
    """Repeats one picture as a keyframe, just often enough that every clip has it."""

    def __init__(self, events: Source, path: Path, picture: Keyframe, rig: Rig | None) -> None:
        super().__init__(events, path.name, rig)
        self._path, self._picture = path, picture
        if hasattr(events, "sensor"):
            self.sensor = events.sensor
            self._declare(size_of(picture.image), is_backdrop=True)

    def fingerprint(self) -> str | None:
        return self._fingerprint(self._path)

    def _batches(self, stop: threading.Event) -> Iterator[Batch]:
        end_us = due_us = None
        for batch in self._event_batches(stop):
            if due_us is None or batch.period.start_us != end_us:
                self._declare(size_of(self._picture.image), is_backdrop=True)
                due_us = batch.period.start_us
            times = range(due_us, end_us := batch.period.end_us, LONGEST_US)
            due_us += len(times) * LONGEST_US
            yield replace(batch, keyframes=tuple(replace(self._picture, t_us=t_us) for t_us in times))


class WithLiveFrames(PairedSource):
    """Events go on whatever the frame camera does, unless `insist`: then it must work from the start."""

    def __init__(
        self,
        events: Source,
        address: str,
        size: Sensor | None,
        rig: Rig | None,
        spacing: Spacing,
        *,
        insist: bool,
    ) -> None:
        self._frames = LiveFrames(address, size)
        super().__init__(events, self._frames.name, rig)
        self.spacing, self._insist, self._burst = spacing, insist, TimeRange(0, 0)
        self._misfit: str | None = None
        self._missed = 0

    @property
    def warnings(self) -> tuple[str, ...]:
        late = f"The frames from {self._name} come too late to be used." * (self._missed >= _MOST_MISSED)
        return tuple(filter(None, (self._frames.problem or late, self._misfit)))

    def ask_for_keyframe(self) -> None:
        self._frames.ask_for_keyframe()

    def ask_for_burst(self) -> None:
        self._frames.ask_for_burst()
        self._burst = TimeRange.around(
            steady_us() + (self.lead_us or 0) + BURST_US // 2, BURST_US + 4 * SECOND
        )

    def is_in_burst(self, period: TimeRange) -> bool:
        return period.start_us in self._burst

    def _batches(self, stop: threading.Event) -> Iterator[Batch]:
        done = threading.Event()
        threading.Thread(target=self._frames.read_until, args=[done], name="frames", daemon=True).start()
        self.frame_camera, self.has_frames = None, False
        arrived: deque[Keyframe] = deque()
        try:
            for batch in self._held_batches(stop, arrived):
                yield self._with_frames(batch, arrived)
        finally:
            done.set()

    def _live_frame(self) -> Keyframe | None:
        return self._frames.watch()

    def _held_batches(self, stop: threading.Event, arrived: deque[Keyframe]) -> Iterator[Batch]:
        """Yield each batch once its frames must be in `arrived`, timed by the events' clock."""
        held: deque[tuple[Batch, int, int]] = deque()
        delay_us = self._rig.delay_us if self._rig else 0
        waits_us = deque([0], _WAIT_MEMORY)
        trigger, played_us, is_opening = None, 0, True

        def oldest() -> Batch:
            batch, self.stalled_us, _ = held.popleft()
            return batch

        try:
            for batch in self._event_batches(stop):
                held.append((batch, self.stalled_us, played_us := played_us + batch.period.duration_us))
                # After a hitch the events catch up sooner than the frames, which have to be decoded.
                read_us = self._frames.read_us
                unread_us = batch.period.end_us - (self.lead_us or 0) - read_us if read_us else 0
                for each in self._frames.take():
                    arrived.append(replace(each, t_us=each.t_us + (self.lead_us or 0)))
                    waits_us.append(batch.period.end_us - arrived[-1].t_us + _WAIT_MARGIN_US)
                self._frames.spacing_us = LONGEST_US if isinstance(self.spacing, Auto) else self.spacing
                if isinstance(self.spacing, Auto):
                    trigger = trigger or KeyframeTrigger(self.sensor, self.spacing)
                    trigger.add(batch.events)
                    if trigger.claim(batch.period.end_us, batch.period.end_us + BURST_SPACING_US):
                        self.ask_for_keyframe()
                # Waiting for the first frame spares a run of a second or two that has none.
                is_opening &= not (arrived or self._frames.problem) and played_us < _FIRST_FRAME_WAIT_US
                wait_us = max(_FRAME_WAIT_US, unread_us + _WAIT_MARGIN_US, *waits_us)
                wait_us = min(wait_us, _LONGEST_FRAME_WAIT_US) + max(-delay_us, 0)
                wait_us = _FIRST_FRAME_WAIT_US if is_opening else wait_us
                while held and (
                    played_us - held[0][2] >= wait_us
                    or sum(each[0].size_bytes for each in held) > _MOST_HELD_BYTES
                ):
                    yield oldest()
        except EvreelError:
            yield from (oldest() for _ in range(len(held)))
            raise
        yield from (oldest() for _ in range(len(held)))

    def _with_frames(self, batch: Batch, arrived: deque[Keyframe]) -> Batch:
        if arrived and not (self.frame_camera and self.frame_camera.size == size_of(arrived[0].image)):
            self._misfit = None
            try:
                self._declare(size_of(arrived[0].image))
            except EvreelError as error:
                if self._insist:
                    raise
                self._misfit = str(error)
        if not (camera := self.frame_camera):
            if self._insist:
                raise EvreelError(self._frames.problem or f"No frames come from {self._name}.")
            return batch
        due: list[Keyframe] = []
        while arrived and size_of(arrived[0].image) == camera.size:
            if (t_us := arrived[0].t_us + camera.delayed_us) >= batch.period.end_us:
                break
            frame = replace(arrived.popleft(), t_us=t_us)
            self._missed = self._missed + 1 if t_us < batch.period.start_us else 0
            due += [frame] * (t_us >= (due[-1].t_us + 1 if due else batch.period.start_us))
        return replace(batch, keyframes=tuple(due))
