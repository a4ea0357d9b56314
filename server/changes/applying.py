"""Makes the changes that commands ask for, alike in a running server and in a command that has the lock."""

import sqlite3
from fractions import Fraction

from evreel.core.errors import EvreelError
from evreel.core.ranges import hull
from evreel.core.time import DEFAULT_FPS
from evreel.footage.engines import camera_engine
from evreel.reconstruct.registry import kind_of
from evreel.server.changes.kinds import (
    CancelRerender,
    Change,
    Configure,
    Erase,
    FinishErasing,
    Hurry,
    Protect,
    Pull,
    Rename,
    Rerender,
    Retry,
    SetWatch,
    Unprotect,
)
from evreel.server.settings import rendering
from evreel.store import pulls
from evreel.store.device_settings import change_settings
from evreel.store.edits import erase, rename
from evreel.store.files import protection
from evreel.store.files.rigs import set_rig
from evreel.store.files.zones import set_watch
from evreel.store.index.cameras import camera_id_of
from evreel.store.jobs import queue, rerender
from evreel.store.model import Rendering
from evreel.store.writer import Store


def apply(store: Store, change: Change) -> int:
    """Make a change in the store, and return its number. Raises EvreelError."""
    try:
        return _apply(store, change)
    except (OSError, sqlite3.OperationalError) as error:
        raise EvreelError(
            f"Cannot write in {store.folder.root}: {getattr(error, 'strerror', error)}."
        ) from error


def _apply(store: Store, change: Change) -> int:
    db, folder = store.db, store.folder
    match change:
        case Hurry():  # only a running server has a queue to put it first in
            return 0
        case Erase(camera, period, run):
            erase.request(db, folder, camera, period, run)
            return 1
        case FinishErasing():
            return 0
        case Rename(old, new):
            store.flush_notes()
            rename.rename(db, folder, old, new)
            return 1
        case Configure(camera, settings):
            return change_settings(folder, camera, settings)
        case Retry(camera, period):
            return queue.retry(db, None if camera is None else camera_id_of(db, camera), period)
        case Protect(camera, period, note):
            camera_id_of(db, camera)  # a misspelt name would protect nothing
            protection.protect(folder, protection.Protection(camera, period.start_us, period.end_us, note))
            pulls.pull(db, folder, camera, period)
            return 1
        case SetWatch(camera, watch):
            camera_id_of(db, camera)
            set_watch(folder, camera, watch)
            return 1
        case Pull(camera, period):
            return pulls.pull(db, folder, camera, period)
        case Unprotect(camera, period):
            return protection.unprotect(folder, camera, period)
        case Rerender():
            return _rerender(store, change)
        case CancelRerender(camera, period):
            return rerender.cancel(db, folder, camera, period)


def _rerender(store: Store, asked: Rerender) -> int:
    """A rig is kept for the whole range, so one with no end also holds for what is yet to be recorded."""
    if rig := asked.rig:
        stored = store.archive.recordings(asked.camera, asked.period)
        if not any(each.frame_camera and rig.fits(each.sensor, each.frame_camera.size) for each in stored):
            raise EvreelError(
                f"The rig is for events of {rig.sensor} and a second camera of {rig.frame_size}, "
                "and this range has no such originals."
            )
    request = rerender.request(store.db, store.folder, asked.camera, asked.period, _rendering(store, asked))
    if rig:
        set_rig(store.folder, asked.camera, hull([asked.period, request.period]), rig)
    return request.id


def _rendering(store: Store, asked: Rerender) -> Rendering:
    """Refuse to replace a GPU engine's clips unless an engine is named, or to guess among several rates."""
    engines, rates = rerender.engines_and_rates(store.db, asked.camera, asked.period)
    if not asked.engine.name and (costly := sorted(name for name in engines if kind_of(name).needs_gpu)):
        raise EvreelError(f"This range has video by {costly[0]}. Say with --engine what is to replace it.")
    if not asked.fps and len(rates) > 1:
        listed = " and ".join(map(str, sorted(rates)))
        raise EvreelError(
            f"This range has video at {listed} fps. Choose one with --fps, or narrow the range."
        )
    engine = camera_engine(store.folder, asked.camera, asked.engine)
    rate = Fraction(asked.fps) if asked.fps else max(rates, default=DEFAULT_FPS)
    return rendering(engine, rate)
