"""A data folder driven at random beside a simple model of it, in which time is a row of half seconds."""

import os
import pickle
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import ClassVar
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from evreel.core.errors import EvreelError
from evreel.core.ranges import ALL_TIME
from evreel.core.time import DAY, SECOND, now_us
from evreel.store.archive import Archive
from evreel.store.edits import erase, rename
from evreel.store.files import log, protection
from evreel.store.files.lock import locked
from evreel.store.jobs import rerender
from evreel.store.limits import Limit, Limits
from evreel.store.model import DELETED, ERASED, QUEUED
from evreel.store.upkeep.check import check
from evreel.store.upkeep.repair import repair
from evreel.store.upkeep.retention import Retention
from evreel.store.writer import open_store
from evreel.transport.chunk import parse_chunk
from evreel.transport.codec import decode, decode_events, pack
from evreel.transport.envelope import seal
from support.chunks import START_US, add, between, claim_all, finish, make_run, queue_of

SECONDS = 10
_CASE = 40
CELL_US = SECOND // 2
CAMERAS = 0, 1
FULL, OTHER, THIRD, SMALL = RUNS = 1, 2, 3, 4
"""Each camera has three runs of different footage, and a coarser version of the first."""

IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
"""Nothing here cuts the power, so there is no need to wait for a disk."""

cameras, runs = st.sampled_from(CAMERAS), st.sampled_from(RUNS)
cell_ranges = st.builds(
    lambda start, length: range(start, min(start + length, 2 * SECONDS)),
    st.integers(0, 2 * SECONDS - 1),
    st.integers(1, 12),
)
limits = st.builds(Limit, st.none() | st.just(DAY), st.none() | st.integers(1, 12_000))


@cache
def chunks_of(run):
    if run != SMALL:
        return make_run(SECONDS, keyframes=range(0, SECONDS, 2), events=30, run=run, ends=False)
    small = replace(chunks_of(FULL)[0].run, id=f"{SMALL:032x}", bin_us=1000)
    return [pack(small, chunk.sequence, decode(chunk)) for chunk in chunks_of(FULL)]


@lru_cache(4096)
def content(message):
    """Each event and keyframe of a chunk, by its run, cell and time."""
    chunk = parse_chunk(message)
    times = decode_events(chunk).t.tolist() + [keyframe.t_us for keyframe in chunk.keyframes]
    return [(int(chunk.run.id, 16), (t_us - START_US) // CELL_US, t_us) for t_us in times]


@cache
def all_content():
    return sorted(it for run in RUNS for chunk in chunks_of(run) for it in content(seal(chunk)))


@cache
def empty_folder():
    """The files of a new data folder, which take longer to make than several steps do."""
    with tempfile.TemporaryDirectory(dir=IN_MEMORY) as scratch:
        with open_store(data := Path(scratch)):
            pass
        return {path.name: path.read_bytes() for path in data.iterdir() if path.is_file()}


def period_of(cells):
    return between(cells.start / 2, cells.stop / 2)


def cells_of(period):
    return range((period.start_us - START_US) // CELL_US, -((START_US - period.end_us) // CELL_US))


def cut_video(*_):
    return b"part"


class Camera:
    """What one camera should hold. `originals` and `video` are sets of (run, cell)."""

    def __init__(self, name):
        self.name, self.is_known = name, False
        self.originals, self.video, self.erased = set(), set(), set()
        self.protected, self.deleted = set(), set()
        self.shown = {}
        self.unrendered = set()
        """What retention has taken the video of."""

    def runs_at(self, cell):
        return {run for run in RUNS if (run, cell) in self.originals | self.video}


class Machine(RuleBasedStateMachine):
    steps: ClassVar = Counter()

    def __init__(self):
        super().__init__()
        self.data, self.stack = Path(tempfile.mkdtemp(prefix="evreel-model-", dir=IN_MEMORY)), ExitStack()
        for name, held in empty_folder().items():
            (self.data / name).write_bytes(held)
        self.checked = None
        self.cameras, self.now_us = [Camera(f"camera-{number}") for number in CAMERAS], now_us()
        self.open()

    def open(self):
        self.store = self.stack.enter_context(open_store(self.data, cut_video=cut_video))
        self.store.max_log_bytes = 2500
        self.archive, self.queue, self.running = Archive(self.data), queue_of(self.store), []

    def teardown(self):
        self.stack.close()
        shutil.rmtree(self.data)

    def held(self, camera):
        """The originals and the video that the archive says it has."""
        originals, video = set(), set()
        for run in self.archive.runs(camera.name) if camera.is_known else ():
            alone, number = self.archive.of_run(run.id), int(run.id, 16)
            for cells, found in (originals, alone.recordings), (video, alone.spans):
                cells |= {(number, cell) for each in found(camera.name) for cell in cells_of(each.period)}
        return originals, video

    def picture(self):
        known = self.archive.camera_names()
        recordings = [[(it.run.name, it.period) for it in self.archive.recordings(name)] for name in known]
        return recordings, [self.archive.clips(name) for name in known if self.archive.spans(name)]

    @initialize(sent=st.lists(st.tuples(cameras, runs, cell_ranges), min_size=1, max_size=3))
    def begin_with_footage(self, sent):
        """Or Hypothesis, which leaves out some rules from each case, would spend many on an empty folder."""
        for each in sent:
            self.send(*each, backwards=False, late_s=0)

    @rule(camera=cameras, run=runs, cells=cell_ranges, backwards=st.booleans(), late_s=st.integers(-20, 20))
    def send(self, camera, run, cells, backwards, late_s):
        self.steps["sends"] += 1
        camera, chunks = self.cameras[camera], chunks_of(run)[cells.start // 2 : (cells.stop + 1) // 2]
        chunks = [replace(chunk, run=replace(chunk.run, camera=camera.name)) for chunk in chunks]
        outcomes = add(self.store, chunks[::-1] if backwards else chunks, self.now_us + late_s * SECOND)
        assert set(outcomes) == {None}
        for cell in (cell for chunk in chunks for cell in cells_of(chunk.period)):
            if (run, cell) not in camera.erased | camera.originals:
                camera.is_known = True
                camera.originals.add((run, cell))
                camera.deleted.discard(cell)
                if run == FULL and camera.shown.get(cell) == SMALL:
                    del camera.shown[cell]  # It may be taken for a fuller copy.
                elif camera.runs_at(cell) == {run}:
                    camera.shown[cell] = run

    @rule()
    def begin_rendering(self):
        self.steps["renderings"] += 1
        self.running += claim_all(self.queue, self.now_us + 60 * SECOND)

    @rule()
    def finish_rendering(self):
        self.steps["renderings"] += 1
        finish(self.queue, self.running)
        finish(self.queue, claim_all(self.queue, self.now_us + 60 * SECOND))
        self.running = []
        for camera in self.cameras:
            _, video = self.held(camera)
            assert camera.video <= video <= camera.video | camera.originals
            assert camera.originals - video <= camera.unrendered
            camera.video = video
        assert not self.archive.queue().pending

    @rule(camera=cameras, cells=cell_ranges, lifts=st.booleans())
    def protect(self, camera, cells, lifts):
        self.steps["protections"] += 1
        camera, period = self.cameras[camera], period_of(cells)
        if lifts:
            protection.unprotect(self.store.folder, camera.name, period)
            camera.protected -= set(cells)
        else:
            protection.protect(
                self.store.folder, protection.Protection(camera.name, period.start_us, period.end_us)
            )
            camera.protected |= set(cells)

    @rule(camera=cameras, cells=cell_ranges, run=st.none() | runs, crashes=st.booleans())
    def erase(self, camera, cells, run, crashes):
        self.steps["erasures"] += 1
        camera = self.cameras[camera]
        request = self.store.db, self.store.folder, camera.name, period_of(cells), run and f"{run:032x}"
        if run:  # Only the time from its first footage to its last.
            own = [cell for each, cell in camera.originals | camera.video if each == run]
            cells = [cell for cell in cells if own and min(own) <= cell <= max(own)]
        if not (camera.is_known and cells) or camera.protected & set(cells):
            with pytest.raises(EvreelError):
                erase.request(*request)
            return
        try:
            erase.request(*request)
        except EvreelError:  # Protected video beside the range could not be made again.
            assert camera.protected & {cell for _, cell in camera.video - camera.originals}
            return
        steps = erase.carry_out(self.store.db, self.store.folder, cut_video)
        if crashes:
            next(steps, None)
            self.stack.close()
            self.open()
        else:
            list(steps)
        camera.erased |= {(each, cell) for each in ([run] if run else RUNS) for cell in cells}
        camera.originals -= camera.erased
        _, video = self.held(camera)
        drawn_from_it = camera.video - camera.erased - video
        assert all(run in (None, each) for each, _ in drawn_from_it)
        camera.video -= camera.erased | drawn_from_it

    @rule(originals=limits, video=limits, days=st.integers(0, 2))
    def retain(self, originals, video, days):
        self.steps["passes of retention"] += 1
        self.now_us += days * DAY
        retention = Retention(self.store, Limits(originals, video), renders=True)
        while retention.step(self.now_us):
            pass
        self.store.max_log_bytes = 2500
        for camera in self.cameras:
            kept_originals, kept_video = self.held(camera)
            assert kept_originals <= camera.originals and kept_video <= camera.video
            lost_originals, lost_video = camera.originals - kept_originals, camera.video - kept_video
            assert not lost_originals or originals != Limit()
            assert not lost_video or video != Limit()
            lost = {cell for _, cell in lost_originals | lost_video}
            assert not lost & camera.protected
            assert lost_originals - camera.video <= camera.unrendered, "never rendered"
            camera.unrendered |= lost_video
            camera.originals, camera.video, camera.deleted = kept_originals, kept_video, camera.deleted | lost

    @rule(camera=cameras, cells=cell_ranges)
    def rerender(self, camera, cells):
        self.steps["rerenders"] += 1
        camera = self.cameras[camera]
        if any(cell in cells for _, cell in camera.originals):
            how = replace(self.queue.rendering_of(camera.name), fps=10)
            rerender.request(self.store.db, self.store.folder, camera.name, period_of(cells), how)

    @rule(camera=cameras, name=st.sampled_from(["camera-0", "camera-1", "Gate", "gate"]))
    def rename(self, camera, name):
        self.steps["renames"] += 1
        camera = self.cameras[camera]
        if camera.is_known and name not in [each.name for each in self.cameras]:
            rename.rename(self.store.db, self.store.folder, camera.name, name)
            camera.name = name

    @rule(repairs=st.booleans())
    def restart(self, repairs):
        self.steps["repairs" if repairs else "restarts"] += 1
        before = self.picture()
        self.stack.close()
        if repairs:
            with locked(self.archive.folder):
                repair(self.archive, [], lambda: None)
        self.open()
        assert [[part for part in parts if part] for parts in self.picture()] == [
            [part for part in parts if part] for parts in before
        ]
        for camera in self.cameras:
            camera.is_known = camera.name in self.archive.camera_names()
            assert camera.is_known or not camera.deleted

    @invariant()
    def nothing_is_lost_hidden_or_invented(self):
        if self.state() == self.checked:  # as after a refusal or a repeat
            return
        with self.archive.snapshot() as db, patch.object(self.archive, "snapshot", lambda: nullcontext(db)):
            assert not list(check(self.archive))
            for camera in self.cameras:
                assert self.held(camera) == (camera.originals, camera.video)
                self.check_files(camera)
                if camera.is_known:
                    self.check_what_is_shown(camera, spans := self.archive.spans(camera.name))
                    self.check_gaps(camera, spans)
                    self.check_activity(camera, db)
        self.checked = self.state()

    def state(self):
        """All that the checks depend on: the model, the index, and every byte of the other files."""
        files = {
            (root, name): Path(root, name).read_bytes()
            for root, _, names in os.walk(self.data)
            for name in names
            if not name.startswith("index.sqlite") and name != "lock"
        }
        return pickle.dumps(self.cameras), self.store.db, self.store.db.total_changes, files

    def check_files(self, camera):
        logs = self.archive.folder.camera(camera.name).rglob("*.log")
        stored = [it for path in logs for _, record in log.scan(path, 0) for it in content(record.message)]
        assert sorted(stored) == [it for it in all_content() if it[:2] in camera.originals]

    def check_what_is_shown(self, camera, spans):
        recordings = self.archive.recordings(camera.name)
        shown = {cell: int(it.run.name, 16) for it in recordings for cell in cells_of(it.period)}
        for cell in range(2 * SECONDS):
            if (run := camera.shown.get(cell)) not in camera.runs_at(cell):
                camera.shown.pop(cell, None)
            elif (run, cell) in camera.originals:
                assert shown.get(cell) == run, f"run {run} is hidden in cell {cell}"
            if all((run, cell) in camera.originals for run in camera.runs_at(cell)):
                assert (cell in shown) == bool(camera.runs_at(cell))
        told = {cell for it in spans if it.overlapping for cell in cells_of(it.period)}
        for span in spans:
            for cell in cells_of(span.period):
                assert cell in told or len(camera.runs_at(cell)) == 1 or camera.runs_at(cell) == {FULL, SMALL}

    def check_activity(self, camera, db):
        rows = db.execute(
            "SELECT runs.name, start_s FROM activity LEFT JOIN runs ON runs.id = run_id"
            " JOIN cameras ON cameras.id = activity.camera_id WHERE cameras.name = ? AND step_s = 1",
            [camera.name],
        )
        counted = {(name and int(name, 16), start_s - START_US // SECOND) for name, start_s in rows}
        held, erased = (
            {(run, cell // 2) for run, cell in cells}
            for cells in (camera.originals | camera.video, camera.erased)
        )
        assert {(run, cell // 2) for run, cell in camera.originals} - erased <= counted <= held - erased

    def check_gaps(self, camera, spans):
        video = [cell for span in spans for cell in cells_of(span.period)]
        gaps = self.archive.gaps(camera.name, ALL_TIME)
        reasons = {cell: gap.reason for gap in gaps for cell in cells_of(gap.period)}
        assert not reasons.keys() & set(video)
        for cell in set(range(2 * SECONDS)) - set(video):
            if camera.runs_at(cell):
                assert reasons[cell] in ({QUEUED, DELETED} if cell in camera.deleted else {QUEUED})
            elif any((run, cell) in camera.erased for run in RUNS):
                assert reasons[cell] == ERASED
            elif cell in camera.deleted:
                assert reasons[cell] == DELETED


def run(steps, first_seed):
    """Run at least this many steps, and return how many there were of each kind."""
    Machine.steps.clear()
    chosen = settings(
        stateful_step_count=_CASE,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # Shrinking takes minutes, and a case of 40 steps can be read as it is.
        suppress_health_check=list(HealthCheck),
    )
    while Machine.steps.total() < steps:
        cases = min(1 + (steps - Machine.steps.total()) // _CASE, 25)
        seeded = seed(first_seed + Machine.steps.total())(Machine)
        run_state_machine_as_test(seeded, settings=settings(chosen, max_examples=cases))
    return {"steps": Machine.steps.total()} | dict(sorted(Machine.steps.items()))
