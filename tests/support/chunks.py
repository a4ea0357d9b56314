"""Made-up runs for tests of the store and the server, and a data folder driven without processes."""

from fractions import Fraction
from functools import partial

import numpy as np

from evreel.core.engine_options import EngineOptions
from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, Keyframe
from evreel.core.time import SECOND, TimeRange, frame_times
from evreel.store.catalog import find_run
from evreel.store.examination import decode_and_count
from evreel.store.files.clips import ClipFacts
from evreel.store.files.log import Record
from evreel.store.index.connection import transaction
from evreel.store.jobs.plan import CLIP_US, Planner
from evreel.store.jobs.queue import Queue
from evreel.store.model import Rendering
from evreel.store.writer import Arrival
from evreel.transport.chunk import Chunk, Run
from evreel.transport.codec import pack
from evreel.transport.envelope import seal

START_US = 1_780_000_000 * SECOND
SENSOR = Sensor(32, 24)
NOW_US = START_US + 86_400 * SECOND
"""When the chunks arrive."""
BRIDGE = EngineOptions("bridge")


def at(seconds):
    return START_US + round(seconds * SECOND)


def between(start, end):
    return TimeRange(at(start), at(end))


def seconds(periods):
    return [
        ((period.start_us - START_US) / SECOND, (period.end_us - START_US) / SECOND) for period in periods
    ]


def make_run(length, *, start=0, keyframes=(), events=50, camera="gate", run=1, clock="recorded", ends=True):
    """Chunks of a second each, with `events` random events. Times are in seconds from `START_US`."""
    described = Run(camera, f"{run:032x}", "test", SENSOR, bool(len(keyframes)), clock, bin_us=1)
    random = np.random.default_rng(run)
    chunks = []
    for sequence, second in enumerate(start + np.arange(length)):
        period = between(second, min(second + 1, start + length))
        t = np.sort(random.integers(period.start_us, period.end_us, events))
        x, y, p = (random.integers(0, limit, events) for limit in (SENSOR.width, SENSOR.height, 2))
        image = np.full((*SENSOR.shape, 3), (200, 60, 30), np.uint8)
        frames = tuple(Keyframe(at(when), 1000, image) for when in keyframes if at(when) in period)
        chunks.append(pack(described, sequence, Batch(period, Events.of(t, x, y, p), frames)))
    if ends:
        chunks.append(Chunk(described, len(chunks), between(start + length, start + length), end="finished"))
    return chunks


def add_unexamined(store, chunks, received_us=NOW_US, offset_us=0):
    return store.add([Arrival(chunk, Record(received_us, seal(chunk)), offset_us) for chunk in chunks])


def add(store, chunks, received_us=NOW_US, offset_us=0):
    """Store chunks and count their motion. They are not searched for episodes."""
    refusals = add_unexamined(store, chunks, received_us, offset_us)
    with transaction(store.db, durable=False):
        for chunk, refusal in zip(chunks, refusals, strict=True):
            if not refusal and (run := find_run(store.db, chunk.run.camera, chunk.run.id)):
                decode_and_count(store.db, run, chunk)
    return refusals


class ServedQueue(Queue):
    """A store's queue, with the settings of a server that renders every camera alike, still or not."""

    def __init__(self, store, fps, still_clip_us=CLIP_US):
        super().__init__(store.db, store.folder)
        self.rendering_of = lambda _: Rendering(BRIDGE, Fraction(fps), SECOND)
        self.adopt(self.rendering_of)
        self._planner = Planner(store.db, lambda camera: self.rendering_of(camera), still_clip_us)

    def plan(self, now_us):
        self._planner.step(now_us)

    def claim(self, model=BRIDGE):
        return super().claim(model)


def queue_of(store, fps=30):
    return ServedQueue(store, fps)


def claim_all(queue, now_us=NOW_US):
    """Every job that can be planned, in time order."""
    jobs = []
    while True:
        queue.plan(now_us)
        models = [BRIDGE, *queue.rerender_models()]
        if not (more := [job for model in models for job in iter(partial(queue.claim, model), None)]):
            return sorted(jobs, key=lambda job: job.period)
        jobs += more


def finish(queue, jobs, video=b"video"):
    """File a clip for each job, with a few bytes where its video would be."""
    return [
        queue.finish(
            job,
            ClipFacts(
                job.run.camera,
                job.run.name,
                job.period,
                job.context,
                len(frame_times(job.period, job.fps)),
                str(job.fps),
                job.engine,
                "",
                (),
                (),
                job.queued_us,
            ),
            video,
        )
        for job in jobs
    ]


def forget_index(data):
    for path in data.glob("index.sqlite*"):
        path.unlink()


def store_and_render(store, chunks, now_us=NOW_US):
    add(store, chunks, now_us)
    queue = queue_of(store)
    finish(queue, claim_all(queue, now_us + 60 * SECOND))
