"""What all readers share. A format supplies events and frames as stored, and they are checked here."""

import logging
import math
import struct
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain, dropwhile, groupby, takewhile, zip_longest
from operator import itemgetter
from pathlib import Path
from typing import TypeVar

import numpy as np

from evreel.core import ranges
from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, Keyframe, size_of
from evreel.core.rig import FrameCamera
from evreel.core.segment import MARGIN_US
from evreel.core.sensor import MAX_SIDE
from evreel.core.time import TimeRange
from evreel.core.units import quantity
from evreel.formats.batches import MAX_SILENCE_US, merged, shifted, within_stretches
from evreel.formats.inference.size import fits_only_turned, infer_size
from evreel.formats.options import AS_STATED, ReadOptions
from evreel.formats.order import Unsorted, frames_in_order, in_order, order_noted
from evreel.formats.pictures import Levels, fit_to_sensor
from evreel.formats.seeking import last_places, place_before
from evreel.formats.wrapping import first_wrap_us, frames_unwrapped, unwrapped

log = logging.getLogger(__name__)

BLOCK_EVENTS = 2**16
"""Events are read about this many at a time: numpy's calls are then few, and stay in the cache."""

HEAD_EVENTS = 16
"""The time at a place is judged from this many events, since the very first may be a stray."""

MAX_JUMPS = 100

_DAMAGE = (
    OSError,
    ValueError,
    EOFError,
    RuntimeError,
    OverflowError,
    LookupError,
    struct.error,
    zipfile.BadZipFile,
    zlib.error,
)

T = TypeVar("T")
SizedT = TypeVar("SizedT", bound=Sized)
Chooser = Callable[[Iterator[Keyframe]], Iterator[Keyframe]]


class Reader(ABC):
    """A `Recording` from a file, with every frame as a keyframe. Opening and playing raise EvreelError.

    A subclass numbers the places at which its events, and its frames, can be read without what comes
    before. Seeking is a binary search among those. A format that must be read from the start has one.
    """

    model: str
    """The camera, if the file names it, or else the format."""

    sensor: Sensor

    frame_camera: FrameCamera | None = None
    """If the file says that its frames are a second camera's."""

    is_tabular = False
    """Whether the order of its columns and its unit of time can be given."""

    _stated: Sequence[TimeRange] = ()
    """The time that was recorded, on the file's own clock, if it says so."""

    _outside_share = 1 / 4
    """If more of the events than this lie outside the sensor, its size or their scale must be wrong."""

    def __init__(self, path: Path, options: ReadOptions = AS_STATED) -> None:
        self.path, self.options = path, options
        self.notes: list[str] = []
        """What has been inferred or left out so far."""
        self.invalid_count = 0
        """The events left out so far, in the latest playing, for an impossible time or place."""
        self._event_times: dict[int, float] = {}
        self._levels = Levels()

    @abstractmethod
    def _events_from(self, place: int) -> Iterator[Events]:
        """Yield blocks of events as stored: perhaps out of order, and perhaps outside the sensor."""

    def _frames_from(self, place: int) -> Iterator[Keyframe]:
        return iter(())

    def _event_places(self) -> int:
        return 1

    def _frame_places(self) -> int:
        return 1

    def _holds_frames(self) -> bool:
        return False

    @cached_property
    def has_frames(self) -> bool:
        return self.options.frames and self._holds_frames()

    @property
    def streams(self) -> list[str]:
        """Their names, including any that evreel does not read."""
        return ["events", "frames"] if self.has_frames else ["events"]

    @property
    def stretches(self) -> list[TimeRange]:
        """The time that was recorded, if the file says so. Any silence in it is a still scene."""
        return [ranges.shifted(stretch, self._shift_us) for stretch in self._stated]

    @cached_property
    def period(self) -> TimeRange:
        """From the first event or frame to the last. Reads only the ends of a file that can seek."""
        if self._stated:
            return ranges.hull(self.stretches)
        with reading(self.path):
            times = [self._start_us, self._event_period.end_us - 1]
            if self.has_frames:
                frames = self._frames(last_places(self._frame_time, self._frame_places()))
                times.append(max((frame.t_us for _, frame in frames), default=0))
        return TimeRange(self._start_us + self._shift_us, max(times) + 1 + self._shift_us)

    def __iter__(self) -> Iterator[Batch]:
        return self.unbroken(self.play())

    def play(self, choose: Chooser = iter, from_us: int | None = None) -> Iterator[Batch]:
        """Yield the events, and the frames that `choose` picks. Batches do not touch where the clock jumps.

        With `from_us`, playing starts somewhere before the last frame ahead of that time.
        """
        with reading(self.path):
            shift_us = self._shift_us
            batches = self._play(choose, None if from_us is None else from_us - shift_us)
            yield from (shifted(batch, shift_us) for batch in batches) if shift_us else batches

    def unbroken(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Pass the batches on, and raise EvreelError where they part, unless the file states a gap."""
        end_us, starts = None, {stretch.start_us for stretch in self.stretches}
        for batch in batches:
            if end_us not in (None, batch.period.start_us) and batch.period.start_us not in starts:
                raise EvreelError(
                    f"The clock in {self.path} jumps, as after a camera's reset or a gap of days.",
                    "Sort the events if they are not in time order, or send the file to a server with "
                    "`evreel capture`, which starts a new run at each jump.",
                )
            end_us = batch.period.end_us
            yield batch

    def events(self, period: TimeRange) -> Events:
        """Return the events of a period, on the file's own clock."""
        with reading(self.path):
            place = place_before(self._event_time, self._event_places(), period.start_us)
            blocks = takewhile(lambda block: block[1].t[0] < period.end_us, self._events(place))
            return Events.join([events.during(period) for _, events in blocks])

    def note(self, text: str) -> None:
        """Tell the user something about the file, once, however often it is read."""
        if text not in self.notes:
            self.notes.append(text)
            log.warning("%s: %s", self.path, text)

    def _choose_camera(self, names: Collection[str]) -> str:
        """Return the one of the file's cameras that is asked for, or its only one."""
        wanted = self.options.camera or ""
        matches = [wanted] if wanted and wanted in names else [name for name in names if wanted in name]
        if len(matches) != 1:
            raise EvreelError(
                f"{self.path} holds the cameras {', '.join(names)}; "
                f"choose one, as in '{self.path}#{next(iter(names))}'."
            )
        return matches[0]

    def _settle_size(self, stated: Sensor | None, of_frames: Sensor | None = None) -> None:
        """Set `sensor` from the options, or else the file's statement, or else the events and frames."""
        if not (size := self.options.size or stated):
            size, remark = infer_size(self._events_from(0), of_frames)
            if not size:
                raise self._empty()
            if size != of_frames or not self.options.frames:
                self.note(f"Its size is not stated. Taking {size}, {remark}.")
        if not 0 < min(size.shape) <= max(size.shape) <= MAX_SIDE:
            raise EvreelError(
                f"{self.path} cannot have a sensor of {size}: a side has 1 to {MAX_SIDE} pixels.",
                "Give its size with {size}.",
            )
        self.sensor = self._right_way_round(size)

    def _right_way_round(self, size: Sensor) -> Sensor:
        """Mend a file's size that has its height first, as an array's shape has. Refuse a user's."""
        first = next(filter(len, self._events_from(0)), None) if size.width < size.height else None
        if not (first and fits_only_turned(first.x, first.y, size)):
            return size
        turned = Sensor(size.height, size.width)
        if self.options.size:
            raise EvreelError(
                f"The events in {self.path} do not fit a sensor of {size}, but one of {turned}.",
                "Give {size} with the width first.",
            )
        self.note(f"Its size is stated the other way round from its events. Taking {turned}.")
        return turned

    @cached_property
    def _start_us(self) -> int:
        return next(self._play(iter, None)).period.start_us

    @property
    def _shift_us(self) -> int:
        return 0 if self.options.start_us is None else self.options.start_us - self._start_us

    @cached_property
    def _event_period(self) -> TimeRange:
        start_us = next((int(events.t[0]) for _, events in self._events(0)), 0)
        tail = self._events(last_places(self._event_time, self._event_places()))
        return TimeRange(start_us, max(chain([start_us], (int(events.t[-1]) for _, events in tail))) + 1)

    def _play(self, choose: Chooser, from_us: int | None) -> Iterator[Batch]:
        if from_us is None:
            return within_stretches(self._batches(choose, 0, 0), self._stated)
        frame_place = 0
        if self.has_frames:
            frame_place = place_before(self._frame_time, self._frame_places(), from_us)
            from_us = int(min(from_us, self._frame_time(frame_place)))
        first_us = from_us - MARGIN_US
        event_place = place_before(self._event_time, self._event_places(), first_us)
        batches = within_stretches(self._batches(choose, event_place, frame_place), self._stated, first_us)
        return dropwhile(lambda batch: batch.period.end_us <= first_us, batches)

    def _batches(self, choose: Chooser, event_place: int, frame_place: int) -> Iterator[Batch]:
        frames = self._frames(frame_place) if self.has_frames else iter(())
        eras = zip_longest(_eras(self._events(event_place)), _eras(frames))
        number, has_both = -1, False
        for number, (blocks, keyframes) in enumerate(eras):
            if number > MAX_JUMPS:
                raise self._unsorted()
            if blocks and keyframes:
                (events, blocks), (keyframe, keyframes) = _peek(blocks), _peek(keyframes)
                if abs(int(events.t[0]) - keyframe.t_us) > MAX_SILENCE_US:
                    raise self._timed_apart()
                has_both = True
            elif has_both:
                raise self._timed_apart()
            yield from merged(blocks or iter(()), map(self._fitted, choose(keyframes or iter(()))))
        if number < 0 and not self._stated:
            raise self._empty()

    def _events(self, place: int) -> Iterator[tuple[int, Events]]:
        """Yield blocks in time order and inside the sensor, each with its era."""
        self.invalid_count = read_count = kept_count = outside_count = 0

        def inside() -> Iterator[Events]:
            nonlocal read_count, outside_count
            for block in self._events_from(place):
                events = order_noted(block.within(self.sensor))
                read_count += len(block)
                outside_count += len(block) - len(events)
                if outside_count > 100 + read_count * self._outside_share:
                    raise EvreelError(
                        f"Many events in {self.path} lie outside its {self.sensor} sensor: "
                        "that size is wrong, or x and y are swapped or scaled.",
                        "Give the true size with {size}.",
                    )
                yield events

        try:
            for era, events in in_order(unwrapped(inside(), self.note)):
                kept_count += len(events)
                yield era, events
        except Unsorted:
            raise self._unsorted() from None
        self.invalid_count = read_count - kept_count
        if self.invalid_count and not place:
            strays = self.invalid_count - outside_count
            outside = quantity(outside_count, "event")
            self.note(f"Left out {outside} outside the sensor and {strays:,} with stray times.")

    def _frames(self, place: int) -> Iterator[tuple[int, Keyframe]]:
        frames = frames_unwrapped(self._frames_from(place), self._event_time(0), lambda: self._wrap_us)
        return frames_in_order(frames, self.note)

    @cached_property
    def _wrap_us(self) -> int | None:
        return first_wrap_us(self._events_from(0))

    def _event_time(self, place: int) -> float:
        if place not in self._event_times:
            events = next(filter(len, self._events_from(place)), None)
            self._event_times[place] = float(np.median(events.t[:HEAD_EVENTS])) if events else math.inf
        return self._event_times[place]

    def _frame_time(self, place: int) -> float:
        return next((frame.t_us for frame in self._frames_from(place)), math.inf)

    def _fitted(self, frame: Keyframe) -> Keyframe:
        size = size_of(frame.image)
        if size == (self.frame_camera.size if self.frame_camera else self.sensor):
            return frame
        if (
            self.frame_camera
            or abs(size.width * self.sensor.height / (size.height * self.sensor.width) - 1) > 0.01
        ):
            raise self._frames_apart(size)
        self.note(f"It has frames of {size} and a sensor of {self.sensor}. Scaling the frames to match.")
        return replace(frame, image=fit_to_sensor(frame.image, self.sensor))

    def _frames_apart(self, size: Sensor) -> EvreelError:
        return EvreelError(
            f"{self.path} has frames of {size} and a sensor of {self.sensor}, which cannot be lined up.",
            "Crop them to one view, or use the events alone with {frames-from:none}.",
        )

    def _timed_apart(self) -> EvreelError:
        return EvreelError(
            f"The events and frames in {self.path} are timed apart.",
            "Put them on one clock, or use the events alone with {frames-from:none}.",
        )

    def _unsorted(self) -> EvreelError:
        return EvreelError(f"The events in {self.path} are not in time order.", "Sort them by time.")

    def _empty(self) -> EvreelError:
        return EvreelError(f"{self.path} holds no events{' and no frames' * self.options.frames}.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with a file into an EvreelError that names it."""
    try:
        yield
    except FileNotFoundError as error:
        raise EvreelError(f"{error.filename or path} is missing.", "Copy the whole recording.") from error
    except PermissionError as error:
        raise EvreelError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    except ModuleNotFoundError as error:
        cure = "Install it with: pip install 'evreel[formats]'"
        raise EvreelError(f"Reading {path} needs {error.name}.", cure) from error
    except _DAMAGE as error:
        raise EvreelError(f"{path} is damaged or cut short ({error}).", "Copy it again.") from error


def _peek(items: Iterator[T]) -> tuple[T, Iterator[T]]:
    """Return the first item, and an iterator that still has it."""
    first = next(items)
    return first, chain([first], items)


def in_groups(packets: Iterable[SizedT], event_size: int = 1) -> Iterator[list[SizedT]]:
    """Group small packets, to be joined into blocks. Each event counts `event_size` in a packet's length."""
    group: list[SizedT] = []
    size = 0
    for packet in packets:
        group.append(packet)
        if (size := size + len(packet)) >= event_size * BLOCK_EVENTS // 2:
            yield group
            group, size = [], 0
    yield group


def _eras(items: Iterator[tuple[int, T]]) -> Iterator[Iterator[T]]:
    return (map(itemgetter(1), era) for _, era in groupby(items, itemgetter(0)))
