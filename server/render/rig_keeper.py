"""Calibrates each second camera that has no rig or has been knocked, and renders its past again."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

from evreel.core.ranges import ALL_TIME, hull, union
from evreel.core.rig import AGREEMENTS, BURST_US, Rig
from evreel.core.time import SECOND, TimeRange, now_us
from evreel.reconstruct.rig.calibration import WALK, calibrate
from evreel.store import device_requests
from evreel.store.archive import Archive
from evreel.store.files import rigs
from evreel.store.files.runs import run_facts
from evreel.store.index import activity
from evreel.store.index.cameras import run_again, runs_since
from evreel.store.index.chunks import footage_in, headers
from evreel.store.jobs import rerender
from evreel.store.model import Rendering, StoredRun
from evreel.store.originals import StoredRecording
from evreel.store.writer import Store
from evreel.transport.requests import BURST

log = logging.getLogger(__name__)

NO_RIG = "The second camera is not calibrated yet, so the video shows only its keyframes."
KNOCKED = "The second camera no longer agrees with the events: it may have been knocked."
_BY_HAND = "Or make a rig with `evreel calibrate`, and give it to `evreel rerender --rig`."

_KNOCKED_AGREEMENT, _KNOCKED_SEGMENTS = 0.45, 5
_DENSE_US = SECOND // 4
"""The keyframes of a burst are no further apart."""
_SHORTEST_BURST_US = 2 * SECOND
_AROUND_US = 2 * SECOND
"""How much of the footage around a burst is used too, since the frames' delay is unknown."""
_REACH_US = 60 * SECOND
_BURST_PATIENCE_S = 30
_FIRST_REST_S, _LONGEST_REST_S = 5, 3600
"""After each attempt. A burst costs megabytes, so the rest doubles."""


@dataclass(eq=False)
class _Watch:
    """One run with a second camera. While it has a `trouble`, it needs a rig from `from_us` on."""

    run: StoredRun
    is_live: bool
    is_replaced: bool = False
    trouble: str | None = None
    advice: str = WALK
    from_us: int = 0
    done_us: int = 0
    """Footage before this has been calibrated from already, or was rendered with an earlier rig."""
    ask_at_s: float = 0.0
    resume_at_s: float = 0.0
    rest_s: float = _FIRST_REST_S


class RigKeeper:
    """Calibration runs on a thread that only reads, one camera at a time. All writing happens in `step`."""

    def __init__(self, store: Store, rendering_of: Callable[[str], Rendering]) -> None:
        self._store, self._rendering_of = store, rendering_of
        self._watches: list[_Watch] = []
        self._work: tuple[_Watch, Future[Rig]] | None = None
        self._last_id = 0
        self._look_for_runs(newest_only=True)

    @property
    def notices(self) -> dict[str, str]:
        """What is wrong with each camera's rig, and what to do about it."""
        return {
            each.run.camera: f"{each.trouble} {each.advice}"
            for each in self._watches
            if each.trouble and not each.is_replaced
        }

    def step(self) -> None:
        self._look_for_runs()
        if self._work and self._work[1].done():
            (watch, outcome), self._work = self._work, None
            if watch in self._watches:
                self._conclude(watch, outcome)
        for watch in list(self._watches):
            extent = self._extent(watch.run)
            if extent and self._is_in_trouble(watch, extent) and not self._work:
                self._attend(watch, extent)
            if watch.is_replaced and not self._work:
                self._watches.remove(watch)

    def _look_for_runs(self, *, newest_only: bool = False) -> None:
        """Watch the new runs that have a second camera, and follow those that were renamed or deleted."""
        db = self._store.db
        for watch in list(self._watches):
            if run := run_again(db, watch.run):
                watch.run = run
            else:
                self._watches.remove(watch)
        new_ids, self._last_id = runs_since(db, self._last_id, newest_only=newest_only)
        for run in (StoredRun.load(db, run_id) for run_id in new_ids):
            if (facts := run_facts(self._store.folder, run)) is None or facts.run.original_of:
                continue
            for watch in self._watches:
                watch.is_replaced |= watch.run.camera_id == run.camera_id
            if facts.run.frame_camera and not facts.run.frame_camera.is_backdrop:
                self._watches.append(_Watch(run, facts.run.clock == "live"))

    def _extent(self, run: StoredRun) -> TimeRange | None:
        parts = footage_in(self._store.db, run.id, ALL_TIME)
        return hull(parts) if parts else None

    def _is_in_trouble(self, watch: _Watch, extent: TimeRange) -> bool:
        run = watch.run
        camera = rigs.frame_camera_at(self._store.folder, run, extent.end_us - 1)
        if not (camera and camera.rig):
            watch.trouble, watch.from_us = NO_RIG, extent.start_us
            return True
        since_us = max(extent.start_us, watch.done_us if watch.trouble != KNOCKED else 0)
        checks = reversed(self._store.archive.profile(run.camera, run.sensor).get(AGREEMENTS, []))
        failing = list(takewhile(lambda each: each[0] >= since_us and each[1] < _KNOCKED_AGREEMENT, checks))
        if len(failing) < _KNOCKED_SEGMENTS:
            watch.trouble = None
        elif watch.trouble != KNOCKED:
            log.warning("%r: %s", run.camera, KNOCKED)
            watch.trouble, watch.advice = KNOCKED, WALK
            watch.from_us = watch.done_us = failing[-1][0]
        return watch.trouble is not None

    def _attend(self, watch: _Watch, extent: TimeRange) -> None:
        """Calibrate from a burst that has come, or else ask for one while something moves."""
        if (now_s := time.monotonic()) < watch.resume_at_s:
            return
        run, db = watch.run, self._store.db
        if burst := self._burst(watch, extent):
            watch.done_us, outcome = burst.end_us, Future[Rig]()
            around = TimeRange(burst.start_us - _AROUND_US, burst.end_us + _AROUND_US)
            stretch = max(footage_in(db, run.id, around), key=lambda part: part.duration_us)
            recording = StoredRecording(Archive(self._store.folder.root), run, stretch)
            threading.Thread(target=_calibrate, args=[recording, outcome], name="rig", daemon=True).start()
            self._work = watch, outcome
        elif watch.is_live and now_s >= watch.ask_at_s:
            # Motion is measured some time after footage arrives, so the newest that is known must do.
            latest = sorted(activity.seconds(db, run, TimeRange(extent.end_us - _REACH_US, extent.end_us)))[
                -2:
            ]
            if any(cells for _, _, _, _, cells, *_ in latest) and abs(now_us() - extent.end_us) < _REACH_US:
                device_requests.ask(self._store.folder, run.camera, BURST, replace=True)
                watch.ask_at_s = now_s + _BURST_PATIENCE_S + watch.rest_s

    def _burst(self, watch: _Watch, extent: TimeRange) -> TimeRange | None:
        """Return the first stretch of dense keyframes that is yet to be tried, once it is long or is over."""
        start_us = max(watch.done_us, extent.end_us - _REACH_US if watch.is_live else extent.start_us)
        chunks = headers(self._store.db, watch.run.id, TimeRange(start_us, start_us + _REACH_US))
        times = [t_us for chunk in chunks for t_us in chunk.keyframe_times if t_us >= start_us]
        has_ended = watch.is_replaced or watch.run.end_us is not None
        for dense in union(TimeRange(a, b) for a, b in pairwise(times) if b - a <= _DENSE_US):
            is_over = has_ended or dense.end_us + 2 * _DENSE_US < extent.end_us
            if dense.duration_us > BURST_US or (is_over and dense.duration_us >= _SHORTEST_BURST_US):
                return TimeRange(dense.start_us, min(dense.end_us, dense.start_us + BURST_US))
        return None

    def _conclude(self, watch: _Watch, outcome: Future[Rig]) -> None:
        camera, db, folder = watch.run.camera, self._store.db, self._store.folder
        watch.ask_at_s = watch.resume_at_s = time.monotonic() + watch.rest_s
        watch.rest_s = min(2 * watch.rest_s, _LONGEST_REST_S)
        if error := outcome.exception():
            log.warning("Cannot calibrate %r yet. %s", camera, error)
            watch.advice = str(error) if watch.is_live else f"{error} {_BY_HAND}"
            return
        if not (extent := self._extent(watch.run)):
            return
        # Each recording has a delay of its own, so its rig says nothing about the next.
        rig, only_run = outcome.result(), None if watch.is_live else watch.run.name
        rigs.set_rig(folder, camera, TimeRange(watch.from_us, ALL_TIME.end_us), rig, only_run)
        log.info("Calibrated %r to about %s event pixels", camera, rig.error_px)
        watch.trouble, watch.done_us = None, extent.end_us
        rerender.request(
            db, folder, camera, TimeRange(watch.from_us, extent.end_us), self._rendering_of(camera)
        )


def _calibrate(recording: StoredRecording, outcome: Future[Rig]) -> None:
    try:
        rig, _ = calibrate(recording)
        delayed_us = recording.frame_camera.delayed_us if recording.frame_camera else 0
        outcome.set_result(replace(rig, delay_us=rig.delay_us + delayed_us))
    except Exception as error:  # the server goes on, and tries again
        outcome.set_exception(error)
