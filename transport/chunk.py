"""The unit that is spooled, sent and stored. Building one checks it, so every chunk in hand is valid."""

import hashlib
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, Self

from evreel.core.events import Sensor
from evreel.core.motion import GRID, Motion
from evreel.core.recording import Codec
from evreel.core.rig import MAX_DELAY_US, FrameCamera
from evreel.core.sensor import MAX_SIDE
from evreel.core.time import END_OF_TIME_US, SECOND, TimeRange
from evreel.transport.envelope import check_camera_name, check_counts, check_text, require, unseal

MAX_PERIOD_US = SECOND
MAX_EVENTS = 2**22
MAX_PIXELS = 2**23
"""The most pixels in a sensor, and in all the keyframes of one chunk together."""
MAX_KEYFRAMES = 256
MAX_BASE_AGE_US = 600 * SECOND
MAX_CHAIN = 2048
"""The most keyframes, from a whole one on, that are each predicted from the one before."""
MAX_HOLD_US = 7 * SECOND
"""How long a device may keep a frame back, for its video codec to look ahead."""
MAX_LOSSES = 64
SPLIT_VERSION = 3
"""The first version of the wire format in which events may be split."""


def check_bin(bin_us: int) -> None:
    require(0 < bin_us <= MAX_PERIOD_US, "the bin must be from 1 µs to 1 s")


def _check_period(period: TimeRange) -> None:
    require(period.start_us >= 0 and period.end_us < END_OF_TIME_US, "times must be Unix microseconds")


def originals_id(run_id: str) -> str:
    """Return the id of the run in which a device keeps a thrifty run's originals."""
    return hashlib.sha256(f"{run_id} originals".encode()).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class Run:
    """One uninterrupted opening of one camera. Every chunk repeats it, so each can be read alone."""

    camera: str
    id: str
    """32 lower-case hexadecimal digits."""
    model: str
    sensor: Sensor
    has_frames: bool
    clock: Literal["live", "recorded"]
    bin_us: int
    clock_id: str = ""
    """Which of the edge's clocks timed a live run. Its `Hello` gives that clock's offset."""
    original_of: str = ""
    """If it holds originals that were pulled from a device's ring: the id of their thrifty run."""
    frame_camera: FrameCamera | None = None

    def __post_init__(self) -> None:
        check_camera_name(self.camera)
        check_text(self.model, self.clock_id, self.original_of)
        require(re.fullmatch("[0-9a-f]{32}", self.id), "a run's id must be 32 hexadecimal digits")
        for size in self.sensor, self.keyframe_size:
            require(
                all(0 < side <= MAX_SIDE for side in size.shape) and size.pixels <= MAX_PIXELS,
                f"a sensor of {size} is beyond the limit of {MAX_SIDE} a side and {MAX_PIXELS} pixels",
            )
        check_bin(self.bin_us)
        if camera := self.frame_camera:
            check_text(camera.model)
            require(abs(camera.delayed_us) <= MAX_DELAY_US, "the frames' delay may be a day at most")
            require(not camera.rig or camera.rig.fits(self.sensor, camera.size), "the rig is another pair's")

    @property
    def keyframe_size(self) -> Sensor:
        return self.frame_camera.size if self.frame_camera else self.sensor


@dataclass(frozen=True, slots=True)
class PackedKeyframe:
    t_us: int
    exposure_us: int
    image: bytes
    """A JPEG or PNG file if `codec` is "picture", and otherwise one frame of video."""
    base_us: int | None = None
    """Unless it is whole: the time of the keyframe that it differs from. With no `image`, it does not."""
    codec: Codec = "picture"
    base_crc: int = 0
    """For video, the CRC-32 of that keyframe's `image`, so that no other can be taken for it."""

    def __post_init__(self) -> None:
        require(0 <= self.exposure_us <= 60 * SECOND, "an exposure must be from 0 to 60 s")
        require(
            self.base_us is None or 0 < self.t_us - self.base_us <= MAX_BASE_AGE_US,
            "a keyframe's base must come before it, by at most 10 minutes",
        )

    @property
    def is_base(self) -> bool:
        """Whether later keyframes may be coded against it."""
        return self.base_us is None or (self.codec != "picture" and bool(self.image))

    def follows(self, base: "PackedKeyframe | None") -> bool:
        """Say whether it can be decoded by one who holds `base`."""
        return self.base_us is None or (
            base is not None
            and (self.base_us, self.codec) == (base.t_us, base.codec)
            and (self.codec == "picture" or self.base_crc == zlib.crc32(base.image))
        )


@dataclass(frozen=True, slots=True)
class Sequel:
    """Frames of video that are each predicted from the one before, with few bytes besides their images."""

    steps_us: tuple[int, ...]
    exposures_us: tuple[int, ...]
    sizes: tuple[int, ...]
    images: bytes

    def __post_init__(self) -> None:
        require(
            len(self.steps_us) == len(self.exposures_us) == len(self.sizes) <= MAX_KEYFRAMES
            and min(self.sizes, default=0) > 0
            and sum(self.sizes) == len(self.images),
            "a sequel's frames do not add up",
        )

    @classmethod
    def of(cls, keyframes: Sequence[PackedKeyframe]) -> Self | None:
        """Return all the keyframes but the first, if they are such frames."""
        pairs, rest = list(pairwise(keyframes)), keyframes[1:]
        if not rest or not all(b.base_us is not None and b.is_base and b.follows(a) for a, b in pairs):
            return None
        return cls(
            tuple(after.t_us - before.t_us for before, after in pairs),
            tuple(each.exposure_us for each in rest),
            tuple(len(each.image) for each in rest),
            b"".join(each.image for each in rest),
        )

    def after(self, base: PackedKeyframe) -> Iterator[PackedKeyframe]:
        start = 0
        for step_us, exposure_us, size in zip(self.steps_us, self.exposures_us, self.sizes, strict=True):
            image, start, crc = self.images[start : start + size], start + size, zlib.crc32(base.image)
            yield (
                base := PackedKeyframe(base.t_us + step_us, exposure_us, image, base.t_us, base.codec, crc)
            )


@dataclass(frozen=True, slots=True)
class Thrift:
    """Marks a small version of the footage."""

    bin_us: int
    """In place of the run's. Coarse counts give their own, which is no longer."""
    motion: Motion | None = None
    """As measured on all the events. With it, `events` holds coarse counts and not single events."""
    traces: bool = False
    """The keyframes show the motion, and the counts are too coarse for anything but finding episodes."""

    def __post_init__(self) -> None:
        check_bin(self.bin_us)
        if self.motion:
            check_counts(self.motion.amount)
            require(0 <= self.motion.cells < 2 ** (GRID * GRID), "the motion's cells are out of range")


@dataclass(frozen=True, slots=True)
class Loss:
    """Why chunks are missing within `period`, which may be of any length and of an earlier run."""

    period: TimeRange
    reason: str
    event_count: int = 0
    """How many events were dropped, as far as the edge knows."""

    def __post_init__(self) -> None:
        _check_period(self.period)
        check_text(self.reason)
        check_counts(self.event_count)


@dataclass(frozen=True, slots=True)
class Chunk:
    """All that a run saw in `period`, compressed. `evreel.transport.codec` packs and decodes it.

    Sequence numbers count from 0. A chunk starts where the one before it ends, unless time was lost
    between them. The period is empty only in a chunk that is sent for its `losses` or its `end`.
    """

    run: Run
    sequence: int
    period: TimeRange
    event_count: int = 0
    events: bytes = b""
    keyframes: tuple[PackedKeyframe, ...] = ()
    invalid_count: int = 0
    """Events left out for an impossible time or place."""
    losses: tuple[Loss, ...] = ()
    end: str | None = None
    """In a run's last chunk, why it ended."""
    thrift: Thrift | None = None
    sequel: Sequel | None = None
    """Only in a message. Building the chunk moves these frames into `keyframes`."""

    def __post_init__(self) -> None:
        if self.sequel:
            require(len(self.keyframes) == 1, "a sequel must follow one keyframe")
            object.__setattr__(self, "keyframes", (*self.keyframes, *self.sequel.after(self.keyframes[0])))
            object.__setattr__(self, "sequel", None)
        _check_period(self.period)
        check_counts(self.sequence, self.event_count, self.invalid_count)
        check_text(self.end or "")
        require(self.period.duration_us <= MAX_PERIOD_US, "a chunk may cover at most 1 s")
        require(self.event_count <= MAX_EVENTS, f"a chunk may hold at most {MAX_EVENTS} events")
        require(bool(self.event_count) == bool(self.events), "the events do not match their count")
        require(self.period.duration_us or not self.events, "an empty period cannot hold events")
        require(len(self.losses) <= MAX_LOSSES, f"a chunk may report at most {MAX_LOSSES} losses")
        is_whole = all(keyframe.base_us is None for keyframe in self.keyframes)
        require(self.thrift or is_whole, "only under thrift may a keyframe have a base")
        times = [keyframe.t_us for keyframe in self.keyframes]
        require(len(times) <= max_keyframes(self.run.keyframe_size), "the chunk holds too many keyframes")
        require(
            times == sorted(set(times)) and all(t_us in self.period for t_us in times),
            "keyframes must be in time order, and inside their chunk's period",
        )

    def shortened(self) -> dict[str, object]:
        """Return the fields that a message has in place of the chunk's own."""
        sequel = Sequel.of(self.keyframes)
        return {"keyframes": self.keyframes[:1], "sequel": sequel} if sequel else {}

    @property
    def version(self) -> int:
        """The lowest version of the wire format whose readers understand this chunk."""
        if self.is_split:
            return SPLIT_VERSION
        has_video = any(keyframe.codec != "picture" for keyframe in self.keyframes)
        return 2 if has_video or self.is_coarse or self.run.frame_camera else 1

    @property
    def is_coarse(self) -> bool:
        return bool(self.thrift and self.thrift.motion)

    @property
    def is_split(self) -> bool:
        """Whether its events are a msgpack array of three, as no pcodec file and no coarse counts are."""
        return self.events.startswith(b"\x93")

    @property
    def has_traces(self) -> bool:
        return bool(self.thrift and self.thrift.traces)

    @property
    def bin_us(self) -> int:
        return (self.thrift or self.run).bin_us

    @property
    def needs_no_base(self) -> bool:
        """Whether it is certain that no keyframe from here on is coded against one before this chunk."""
        if self.keyframes:
            return self.keyframes[0].base_us is None
        return not (self.thrift and self.run.has_frames)

    @property
    def dropped_count(self) -> int:
        return sum(loss.event_count for loss in self.losses)


def max_keyframes(size: Sensor) -> int:
    return min(MAX_KEYFRAMES, MAX_PIXELS // size.pixels)


def parse_chunk(message: bytes) -> Chunk:
    """The inverse of `seal(chunk)`. Decompresses nothing. Raises MalformedError."""
    return unseal(message, Chunk)
