import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from fractions import Fraction

import psutil
import pytest

from evreel.formats.video import video_info
from evreel.reconstruct.engine import EngineOptions
from evreel.server.render.job import Order, Renderer, RenderError
from evreel.server.render.worker import Worker
from evreel.store.originals import PackedRecording
from support.chunks import SENSOR, between, make_run
from support.daemons import wait_until

ORIGINALS = PackedRecording(tuple(make_run(3, keyframes=[0, 1, 2])), 0, between(0, 3), SENSOR, True)
ORDER = Order(ORIGINALS, between(1, 2), "bridge", Fraction(30), {})


def test_a_job_that_raises_or_loses_its_worker_does_not_change_the_next():
    others = set(multiprocessing.active_children())
    with closing(Worker(EngineOptions("bridge"))) as worker, ThreadPoolExecutor() as threads:
        worker.load()
        expected = worker.render(ORDER)
        (process,) = set(multiprocessing.active_children()) - others

        with pytest.raises(RenderError, match="events"):
            worker.render(
                replace(
                    ORDER,
                    originals=replace(ORIGINALS, chunks=(replace(ORIGINALS.chunks[0], events=b"junk"),)),
                )
            )
        assert worker.render(ORDER) == expected

        endless = threads.submit(worker.render, replace(ORDER, fps=Fraction(1_000_000)))
        idle_s = psutil.Process(process.pid).cpu_times().user
        wait_until(lambda: psutil.Process(process.pid).cpu_times().user > idle_s + 0.05)
        os.kill(process.pid, signal.SIGKILL)
        with pytest.raises(RenderError, match="its worker was killed"):
            endless.result()
        worker.load()
        assert worker.render(ORDER) == expected
    assert expected.frames == 30


def test_a_clip_does_not_depend_on_its_workers_past_or_its_threads():
    def after(orders, threads):
        renderer = Renderer(EngineOptions(threads=threads))
        return [renderer.render(order, lambda: None) for order in orders][-1]

    busier = tuple(make_run(3, keyframes=[0, 1, 2], events=5000, run=2))
    other = replace(ORDER, originals=replace(ORIGINALS, chunks=busier), profile={})
    orders = [replace(other, period=between(0, 1), profile={}), other]
    assert after(orders, threads=2) == after([replace(other, profile={})], threads=1)


def test_a_still_clip_reads_none_of_its_warm_up_but_one_with_motion_does():
    def order_of(events):
        first, *rest = make_run(4, keyframes=range(4), events=events)
        originals = PackedRecording((replace(first, events=b"junk"), *rest), 0, between(0, 4), SENSOR, True)
        return replace(ORDER, originals=originals, period=between(1, 3))

    renderer = Renderer(EngineOptions("bridge"))
    assert video_info(renderer.render(order_of(2), lambda: None).video).frames == 60
    with pytest.raises(RenderError, match="events"):
        renderer.render(order_of(5000), lambda: None)
