"""Compresses keyframes as pictures, and decodes them in every form that the wire format has."""

import io
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from evreel.core.events import Sensor
from evreel.core.recording import Image, Keyframe
from evreel.transport.chunk import Chunk, PackedKeyframe
from evreel.transport.envelope import MalformedError, require
from evreel.transport.video import VideoDecoder

if TYPE_CHECKING:  # Pillow is slow to load, and a camera without frames never needs it.
    import PIL.Image

logger = logging.getLogger(__name__)

_JPEG: dict[str, Any] = {"suffix": ".jpg", "quality": 95, "subsampling": "4:4:4"}
_PNG: dict[str, Any] = {"suffix": ".png", "compress_level": 3}


def pack_keyframe(keyframe: Keyframe, lossless: bool) -> PackedKeyframe:
    """Compress a keyframe, unless its camera has done so."""
    if keyframe.coded:
        codec, image = keyframe.coded
        return PackedKeyframe(keyframe.t_us, keyframe.exposure_us, image, codec=codec)
    file = picture_file(keyframe.image, **(_PNG if lossless else _JPEG))
    return PackedKeyframe(keyframe.t_us, keyframe.exposure_us, file)


def as_jpeg(keyframe: Keyframe, quality: int) -> Keyframe:
    """Return the keyframe with a smaller JPEG than the usual one as what is stored, unless it has its own."""
    if keyframe.coded:
        return keyframe
    return replace(keyframe, coded=("picture", picture_file(keyframe.image, ".jpg", quality=quality)))


def decodable(keyframes: Iterable[PackedKeyframe]) -> list[PackedKeyframe]:
    """Return those of a run's keyframes, given in order, that have lost nothing that they depend on."""
    found, base = [], None
    for packed in keyframes:
        if packed.follows(base):
            found.append(packed)
            base = packed if packed.is_base else base
    return found


class KeyframeDecoder:
    """Decodes one run's keyframes in order. `bases` are the earlier ones on which the first depends."""

    def __init__(self, size: Sensor, bases: Iterable[PackedKeyframe] = ()) -> None:
        self._size = size
        self._base: PackedKeyframe | None = None
        self._picture: Callable[[], Image] = lambda: np.zeros(0, np.uint8)
        """Gives the base's, which is made only if it is wanted."""
        self._video: VideoDecoder | None = None
        for base in bases:
            self._advance(base)

    def decode(self, packed: PackedKeyframe) -> Keyframe | None:
        """Return None if something that the keyframe depends on was lost. Raises MalformedError."""
        if packed.codec == "picture" and packed.base_us is not None:
            image = self._difference_added(packed)
        else:
            image = self._picture() if self._advance(packed) else None
        return None if image is None else Keyframe(packed.t_us, packed.exposure_us, image)

    def _difference_added(self, packed: PackedKeyframe) -> Image | None:
        image = opened_picture(packed.image, self._size)
        if not packed.follows(self._base) or image.shape != self._picture().shape:
            return None
        return (2 * image.astype(np.int16) - 256 + self._picture()).clip(0, 255).astype(np.uint8)

    def _advance(self, packed: PackedKeyframe) -> bool:
        """Make `_picture` give this keyframe's, if that can be done."""
        if not packed.follows(self._base):
            return False
        if not packed.is_base:
            return True
        self._base = None
        if packed.codec == "picture":
            image = opened_picture(packed.image, self._size)
            self._picture = lambda: image
        else:
            if packed.base_us is None or not self._video:
                self._video = VideoDecoder(packed.codec, self._size)
            try:
                self._picture = cache(partial(self._video.image_of, self._video.decode(packed.image)))
            except MalformedError:
                if packed.base_us is None:
                    raise
                return False  # Its base may be to blame.
        self._base = packed
        return True


class ForgivingDecoder(KeyframeDecoder):
    """For stored keyframes, which nobody has decoded before. One that is bad counts as lost.

    `left_out_us` gets the time of each for which there is no picture.
    """

    def __init__(self, size: Sensor, bases: Iterable[PackedKeyframe], left_out_us: set[int] | None) -> None:
        super().__init__(size)
        self._left_out_us = left_out_us
        for base in bases:
            with suppress(MalformedError):
                self._advance(base)

    def decode(self, packed: PackedKeyframe) -> Keyframe | None:
        try:
            if keyframe := super().decode(packed):
                return keyframe
        except MalformedError as error:
            logger.warning("Left out the keyframe at %d µs on its device's clock: %s.", packed.t_us, error)
        if self._left_out_us is not None:
            self._left_out_us.add(packed.t_us)
        return None


def check_pictures(chunk: Chunk) -> None:
    """Check the headers of a chunk's JPEG and PNG keyframes, and decode nothing. Raises MalformedError."""
    for packed in chunk.keyframes:
        if packed.codec == "picture":
            with _picture_in(packed.image, chunk.run.keyframe_size):
                pass


def picture_file(image: Image, suffix: str, **options: Any) -> bytes:
    import PIL.Image

    file = io.BytesIO()
    file.name = f"keyframe{suffix}"  # Given a format in place of a name, Pillow would load five.
    PIL.Image.fromarray(image).save(file, **options)
    return file.getvalue()


def opened_picture(file: bytes, size: Sensor) -> Image:
    """Decode a JPEG or PNG of that size. Raises MalformedError."""
    with _picture_in(file, size) as image:
        return np.array(image)


@contextmanager
def _picture_in(file: bytes, size: Sensor) -> Iterator["PIL.Image.Image"]:
    import PIL.Image

    try:
        with PIL.Image.open(io.BytesIO(file), formats=("JPEG", "PNG")) as image:
            require(image.size == (size.width, size.height), "a keyframe is not of its sensor's size")
            require(image.mode in ("L", "RGB"), "a keyframe is neither 8-bit grey nor RGB")
            yield image
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError) as error:
        raise MalformedError("a keyframe is not a whole JPEG or PNG image") from error
