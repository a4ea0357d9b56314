"""Compresses each chunk under the profile, and at the quality, that the options and the uplink allow."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Literal

from evreel.capture.sources.opening import DEFAULT_KEYFRAME_EVERY_US
from evreel.capture.thrift.codec import DEFAULT_QUALITY, STILLS, ThriftCodec
from evreel.core.recording import Batch
from evreel.core.time import MILLISECOND, SECOND
from evreel.transport.chunk import Chunk, Loss, Run, check_bin, originals_id
from evreel.transport.codec import PackedEvents, pack
from evreel.transport.envelope import check_camera_name
from evreel.transport.uplink import UplinkLimit, link_bytes

log = logging.getLogger(__name__)

OVER_THE_CAP = "Even the lowest quality takes more than --max-uplink, so footage piles up in the spool."

_ENVELOPE_BYTES = 400
_BUNDLED_BYTES = 40
"""What a thrifty chunk takes besides its events and keyframes."""
_FRAME_BYTES = 3
_SHARE = 0.9
"""Of the limit. The rest carries greetings, and works off a backlog."""
_PATIENCE_S = 2.0
"""How far behind the default profile may put the uplink. Thrift loses a step of quality each time as far."""
_FAR_BEHIND_S = 30.0


@dataclass(frozen=True, slots=True)
class CaptureOptions:
    camera: str
    bin_us: int = MILLISECOND
    lossless_keyframes: bool = False
    realtime: bool = False
    profile: Literal["default", "thrift"] = "default"
    max_uplink: UplinkLimit | None = None
    quality: int = DEFAULT_QUALITY
    thrift_keyframe_every_us: int = 0
    """If the source gives more keyframes than thrift is to send, but too few for video."""
    thrift_asks_for_video: bool = False
    """Whether the thrift profile has a live camera take extra frames between its keyframes."""

    def __post_init__(self) -> None:
        check_camera_name(self.camera)
        check_bin(self.bin_us)

    def for_source(self, is_live: bool, *, is_spaced: bool) -> "CaptureOptions":
        """Unless the user has spaced the keyframes, let thrift choose. A file's originals keep them all."""
        every_us = 0 if is_live or is_spaced else DEFAULT_KEYFRAME_EVERY_US
        return replace(self, thrift_keyframe_every_us=every_us, thrift_asks_for_video=not is_spaced)

    @property
    def may_be_thrifty(self) -> bool:
        return self.profile == "thrift" or self.max_uplink is not None

    @property
    def fingerprint(self) -> str:
        """Of all that shapes the chunks."""
        plain = f"{self.bin_us} {self.lossless_keyframes} {self.profile} {self.max_uplink}"
        return f"{plain} {self.quality} {self.thrift_keyframe_every_us}" if self.may_be_thrifty else plain


@dataclass(frozen=True, slots=True)
class Encoded:
    """The chunks that are ready to send and, under thrift, the default profile's to keep."""

    chunks: list[Chunk]
    original: Chunk | None = None


class Encoder:
    """Compresses one run's chunks. It goes by the footage's time, so a file always gives the same ones."""

    def __init__(self, run: Run, options: CaptureOptions) -> None:
        self.run, self.options = run, options
        self._originals_run = replace(run, id=originals_id(run.id), original_of=run.id)
        self._thrift = ThriftCodec(run, options.thrift_keyframe_every_us)
        self.is_thrifty = options.profile == "thrift"
        limit = options.max_uplink
        self._savings_s = limit.savings_s if limit and limit.is_budget else 0.0
        self.spare_s = self._savings_s
        """The allowance that is left once all that is packed has been sent. Below 0, the uplink is behind."""
        self._default_behind_s = 0.0
        """How far behind the default profile would be, though no further back than is needed to decide."""

    @property
    def is_far_behind(self) -> bool:
        return self.spare_s < -_FAR_BEHIND_S

    @property
    def quality(self) -> int:
        """Thrift's. It falls as a rate falls behind, or as the second half of a budget's savings goes."""
        asked = self.options.quality
        if self._savings_s:
            return max(min(asked, math.floor(2 * (asked + 1) * self.spare_s / self._savings_s)), STILLS)
        return max(asked + math.ceil(self.spare_s / _PATIENCE_S), STILLS)

    @property
    def held(self) -> list[Chunk]:
        """The chunks that thrift's video holds back, still without their keyframes."""
        return self._thrift.held

    def forget_keyframes(self) -> None:
        """Make the next keyframe whole."""
        self._thrift.forget_keyframes()

    def finish(self) -> list[Chunk]:
        """Return the chunks that thrift's video holds back."""
        return self._thrift.finish()

    def pack(
        self,
        sequence: int,
        batch: Batch,
        invalid_count: int = 0,
        losses: tuple[Loss, ...] = (),
        end: str | None = None,
        *,
        is_burst: bool = False,
        may_split: bool = False,
        packed_events: PackedEvents | None = None,
    ) -> Encoded:
        """Compress a batch. One of a burst goes whole under any profile, as calibration needs.

        So does one whose events are already packed and gone, having been read before a change to thrift.
        """
        original = pack(
            self.run,
            sequence,
            batch.without_extras(),
            lossless_keyframes=self.options.lossless_keyframes,
            # Under a limit the sizes decide the profile, which for a file must not depend on the server.
            may_split=may_split and not self.options.max_uplink,
            packed_events=packed_events,
        )
        whole = replace(original, invalid_count=invalid_count, losses=losses, end=end)
        if self.options.profile == "default" and self.options.max_uplink:
            self._choose_profile(whole)
        if self.is_thrifty and not is_burst and len(batch.events) == whole.event_count:
            small = self._thrift.pack(whole, batch, self.quality)
            encoded = Encoded(small, replace(original, run=self._originals_run))
        else:
            encoded = Encoded([*self.finish(), whole])
        for chunk in encoded.chunks:
            self.spare_s = min(self.spare_s - self._excess_s(chunk), self._savings_s)
        return encoded

    def _choose_profile(self, whole: Chunk) -> None:
        """Use thrift from when the default profile falls behind or eats savings, until that is made up."""
        behind_s = self._default_behind_s = min(
            max(self._default_behind_s + self._excess_s(whole), 0), 2 * _PATIENCE_S
        )
        if self.is_thrifty:
            is_thrifty = behind_s > 0 or self.spare_s < 0.9 * self._savings_s
        else:
            is_thrifty = behind_s > _PATIENCE_S or (
                self._savings_s > 0 and self.spare_s < self._savings_s / 2
            )
        if is_thrifty != self.is_thrifty:
            log.info("For --max-uplink, changing to the %s profile", "thrift" if is_thrifty else "default")
            self.is_thrifty = is_thrifty

    def _excess_s(self, chunk: Chunk) -> float:
        """Return how much longer the chunk takes to send than it took to record."""
        if not (limit := self.options.max_uplink):
            return 0.0
        size_bytes = len(chunk.events) + sum(len(each.image) + _FRAME_BYTES for each in chunk.keyframes)
        size_bytes = size_bytes + _BUNDLED_BYTES if chunk.thrift else link_bytes(size_bytes + _ENVELOPE_BYTES)
        return size_bytes / (_SHARE * limit.bytes_per_s) - chunk.period.duration_us / SECOND
