"""Codes keyframes as video, and says so in a few bytes when the picture has not changed."""

import zlib
from collections import deque
from collections.abc import Sequence

import numpy as np

from evreel.capture.thrift.encoders import SMALLEST_SIDE, HevcEncoder, VideoEncoder, hevc_qp
from evreel.core.recording import Image, Keyframe, size_of
from evreel.core.time import SECOND
from evreel.transport.chunk import MAX_CHAIN, MAX_KEYFRAMES, PackedKeyframe
from evreel.transport.keyframes import pack_keyframe

WHOLE_EVERY_US = 540 * SECOND
"""At the longest. A server can then start each of its logs with a whole keyframe."""

CHANGES_US = 63 * SECOND
"""After this much change a keyframe is whole, to bound what a loss costs."""
_TINY_CHANGES_US = 255 * SECOND
"""The same, while the changes have cost less than a whole keyframe."""

_CHAIN_PIXELS, _SHORTEST_CHAIN = 200_000_000, 256
"""To show a keyframe, the server decodes all since the last whole one."""

_SETTLE_US = 10 * SECOND
"""A new quality takes a whole keyframe, so it waits this long after the last, unless a fall repays it."""
_BLOCK = 4
_MOST_LEVELS, _SCALE = 31, 4
"""A pixel counts for no more than this change, so that one that blinks does not change its block."""
_LOUDEST_NOISE_LEVELS = 2


class _Chain:
    """A whole keyframe and those that are predicted from it. It adds them to `finished` in order."""

    def __init__(
        self, kind: type[VideoEncoder], first: Keyframe, quality: int, finished: deque[PackedKeyframe]
    ) -> None:
        self._encoder, self._quality, self._finished = kind(first.image, quality), quality, finished
        self._started_us = first.t_us
        self.held = first
        """What the encoder was last given."""
        self._waiting: deque[tuple[int, int, bool]] = deque()
        """Each unfinished keyframe's time and exposure, and whether it has a picture of its own."""
        self._base: PackedKeyframe | None = None
        self._length = self._changes_us = 0
        self._spare_bytes = 0
        """The whole keyframe's size, less that of the others."""

    def is_over(self, t_us: int, quality: int, is_changed: bool) -> bool:
        age_us = t_us - self._started_us
        longest = max(_CHAIN_PIXELS // size_of(self.held.image).pixels, _SHORTEST_CHAIN)
        is_spent = (
            (abs(quality - self._quality) > 1 and age_us >= _SETTLE_US)
            or (quality < self._quality and self._spare_bytes < 0)
            or self._changes_us >= (_TINY_CHANGES_US if self._spare_bytes > 0 else CHANGES_US)
            or self._length >= min(longest, MAX_CHAIN - MAX_KEYFRAMES)
        )
        return age_us >= WHOLE_EVERY_US or (is_changed and is_spent)

    def add(self, keyframe: Keyframe, is_changed: bool) -> None:
        self._waiting.append((keyframe.t_us, keyframe.exposure_us, is_changed))
        if is_changed:
            self._changes_us += min(keyframe.t_us - self.held.t_us, SECOND)
            self.held, self._length = keyframe, self._length + 1
        self._finish(self._encoder.encode(keyframe.image) if is_changed else [])

    def flush(self) -> None:
        self._finish(self._encoder.flush())

    def close(self) -> None:
        self._finish(self._encoder.close())

    def _finish(self, images: list[bytes]) -> None:
        while self._waiting and (images or not self._waiting[0][2]):
            (t_us, exposure_us, is_changed), base = self._waiting.popleft(), self._base
            image = images.pop(0) if is_changed else b""
            base_us, crc = (base.t_us, zlib.crc32(base.image)) if base else (None, 0)
            self._finished.append(PackedKeyframe(t_us, exposure_us, image, base_us, self._encoder.codec, crc))
            if is_changed:
                self._base = self._finished[-1]
                self._spare_bytes += -len(image) if base else len(image)


class KeyframeEncoder:
    """Packs one run's keyframes. They appear in `finished` in order, but a codec may hold the last back."""

    def __init__(self) -> None:
        self.finished: deque[PackedKeyframe] = deque()
        self._chain: _Chain | None = None
        self.kind: type[VideoEncoder] = HevcEncoder
        """Of the chains that start from now on."""

    def has_changed(self, image: Image, quality: int) -> bool:
        """Say whether the picture differs from the last that was sent, by more than this quality allows."""
        before = self._chain.held.image if self._chain else None
        return before is None or image.shape != before.shape or _has_changed(image, before, quality)

    def add(self, keyframes: Sequence[Keyframe], quality: int, is_changed: bool) -> None:
        """Take keyframes that all show a change, or none. A chain that is over ends before the first."""
        if keyframes and self._chain and self._chain.is_over(keyframes[0].t_us, quality, is_changed):
            self.close()
        for keyframe in keyframes:
            if self._chain and keyframe.image.shape != self._chain.held.image.shape:
                self.close()
            if self._chain:
                self._chain.add(keyframe, is_changed)
            elif min(keyframe.image.shape[:2]) < SMALLEST_SIDE:
                self.finished.append(pack_keyframe(keyframe, lossless=False))
            else:
                self._chain = _Chain(self.kind, keyframe, quality, self.finished)
                self._chain.add(keyframe, True)

    def flush(self) -> None:
        """Finish all that has been added, which may cost some hundred bytes."""
        if self._chain:
            self._chain.flush()

    def close(self) -> None:
        """Finish all that has been added, and make the next keyframe whole."""
        if self._chain:
            self._chain.close()
        self._chain = None


def _has_changed(image: Image, before: Image, quality: int) -> bool:
    """Say whether the whole picture or any block has got lighter or darker, by more than noise explains."""
    import PIL.Image

    change = (image.astype(np.int16) - before).clip(-_MOST_LEVELS, _MOST_LEVELS)
    # A mean of bytes is quick, and these have room for fractions of a level.
    scaled = PIL.Image.fromarray((change * _SCALE + 128).astype(np.uint8))
    blocks = (np.asarray(scaled.reduce(_BLOCK), np.float32) - 128) / _SCALE
    overall, allowed = float(np.median(blocks)), 2 ** (hevc_qp(quality) / 6 - 3.5)
    noise = min(float(np.abs(blocks - overall).mean()), _LOUDEST_NOISE_LEVELS)
    return abs(overall) > allowed / 2 or bool(np.abs(blocks).max() > allowed + 2 + 7 * noise)
