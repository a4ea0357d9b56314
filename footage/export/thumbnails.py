"""Makes thumbnails from the footage itself, so that none outlives it."""

import io
from functools import lru_cache

import PIL.Image

from evreel.core.engine_options import EngineOptions
from evreel.core.recording import Image
from evreel.core.time import SECOND, TimeRange
from evreel.footage.export.finder import Finder
from evreel.footage.export.shots import stored_shots
from evreel.footage.options import RenderOptions
from evreel.formats.join import Excerpt
from evreel.store.archive import Archive

_THUMBNAIL_SIZE = 640, 480


def thumbnail(archive: Archive, camera: str, t_us: int) -> bytes:
    """Return a JPEG of an instant: from the video or, until that is rendered, by the quickest engine."""
    shots = stored_shots(archive, camera, TimeRange(t_us, t_us + SECOND // 5))
    if shots and shots[0].excerpt:
        return _first_frame(shots[0].excerpt)
    found = Finder(archive, camera, RenderOptions(engine=EngineOptions("bridge"))).still(t_us)
    return _small_jpeg(next(found.parts[0].frames()).image)


@lru_cache(256)
def _first_frame(excerpt: Excerpt) -> bytes:
    """A clip's name changes with its content, so what is remembered here cannot be stale."""
    return _small_jpeg(next(excerpt.images()))


def _small_jpeg(image: Image) -> bytes:
    picture = PIL.Image.fromarray(image)
    picture.thumbnail(_THUMBNAIL_SIZE)
    picture.save(file := io.BytesIO(), "jpeg", quality=85)
    return file.getvalue()
