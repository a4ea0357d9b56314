"""What an export draws on its frames: cards for gaps, the clock, doubt, and bars around a smaller picture."""

from functools import cache, lru_cache

import numpy as np
import PIL.Image
from PIL import ImageColor, ImageDraw, ImageFont, ImageOps

from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.core.recording import Image
from evreel.footage.options import RenderOptions
from evreel.footage.times import format_time
from evreel.reconstruct.engine import Frame

_CARD = (24, 28, 40)
_AMBER = (255, 190, 70)
_MAGENTA = (255, 0, 200)
_FULL_TINT = 0.6
_TINTED_LEVELS = 8, 24
"""The expected errors at which the tint begins, and at which it is full."""


def gap_card(size: Sensor, lines: list[str]) -> Image:
    """A plain card with a frame around it, which nobody can mistake for a dark scene."""
    card = PIL.Image.new("RGB", (size.width, size.height), _CARD)
    draw = ImageDraw.Draw(card)
    draw.rectangle((0, 0, size.width - 1, size.height - 1), outline=_AMBER, width=max(size.height // 60, 1))
    font = _font(min(size.height // 14, size.width * 3 // 2 // max(map(len, lines))))
    middle = size.width / 2, size.height / 2
    draw.multiline_text(
        middle, "\n".join(lines), _AMBER, font, "mm", spacing=size.height // 30, align="center"
    )
    return np.asarray(card)


def shown(frame: Frame, options: RenderOptions, size: Sensor | None = None) -> Image:
    """Return the frame's picture, fitted to `size`, with the marks that the options ask for."""
    image = _with_doubt(frame) if options.doubt else frame.image
    image = fitted(image, size) if size else image
    return with_caption(image, format_time(frame.t_us, options.zone)) if options.clock else image


def _with_doubt(frame: Frame) -> Image:
    if frame.doubt is None:
        raise EvreelError(
            "The engine cannot tell which pixels of this footage are doubtful.", "Leave out {doubt}."
        )
    share = np.interp(frame.doubt, _TINTED_LEVELS, (0, _FULL_TINT))[..., None]
    image: Image = (np.atleast_3d(frame.image) * (1 - share) + share * _MAGENTA).round().astype(np.uint8)
    return image


def with_caption(image: Image, text: str) -> Image:
    picture = PIL.Image.fromarray(image)
    height = min(picture.height // 20, picture.width // 20)
    baseline = picture.height - height // 2
    for colour, stroke in ("black", max(height // 8, 1)), ("white", 0):
        left, ink = height / 2, ImageColor.getcolor(colour, picture.mode)
        for character in text:
            mask, advance = _glyph(character, height, stroke)
            picture.paste(ink, (round(left) - (middle := mask.height // 2), baseline - middle), mask)
            left += advance
    return np.asarray(picture)


@lru_cache(256)
def _glyph(character: str, height: int, stroke: int) -> tuple[PIL.Image.Image, float]:
    """Return a mask with the character's origin at its middle, and its width. Fonts are slow to draw."""
    mask = PIL.Image.new("L", (2 * (middle := max(height, 6) + 2 * stroke),) * 2)
    ImageDraw.Draw(mask).text((middle, middle), character, 255, _font(height), "ls", stroke_width=stroke)
    return mask, _font(height).getlength(character)


def fitted(image: Image, size: Sensor) -> Image:
    """Scale a picture to `size`, with bars to keep its proportions."""
    if image.shape[:2] == size.shape:
        return image
    return np.asarray(ImageOps.pad(PIL.Image.fromarray(image), (size.width, size.height)))


@cache
def _font(height: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(max(height, 6))
