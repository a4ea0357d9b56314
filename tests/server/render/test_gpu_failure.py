"""A server whose GPU fails goes on storing, and loses no job to it."""

import json
import time
from contextlib import closing
from functools import partial
from unittest import mock

import pytest

from evreel.reconstruct.engine import EngineOptions
from evreel.server.render import worker_group
from evreel.server.render.scheduler import Scheduler
from evreel.server.render.worker import Worker
from evreel.store.archive import Archive
from evreel.store.writer import open_store
from evreel.transport.protocol import Ack
from support.chunks import NOW_US, add, make_run, queue_of
from support.daemons import TIMEOUT_S, Server, wait_until
from support.fragile_gpu import on_fragile_gpu


def test_a_server_without_its_gpu_stores_and_says_that_it_cannot_render(evreel, tmp_path, monkeypatch):
    pytest.importorskip("torch", reason="needs the [diffusion] extra")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (tmp_path / "hypere2vid.safetensors").touch()
    with Server(tmp_path / "data", "--engine=hypere2vid", "--weights", tmp_path, "--device=cuda") as server:
        server.wait_for(lambda: "Cannot render" in server.output, TIMEOUT_S)
        assert set(server.send(*make_run(3))) == {Ack()}
        server.wait_for(lambda: server.archive.status().server.problem, TIMEOUT_S)
        status = json.loads(evreel("status", "--data", server.data, "--json", check=False).stdout)
        assert status["server"]["problem"].startswith("Cannot render: torch finds no device 'cuda'")
        assert server.archive.queue().failed == 0
        assert server.stop() == 0


def test_a_wrong_option_stops_the_server(evreel, tmp_path):
    free_ports = "--listen", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0"
    result = evreel("serve", "--data", tmp_path, *free_ports, "--device", "abacus", check=False)
    assert (result.returncode, "abacus" in result.stderr.splitlines()[-1]) == (1, True)


def test_jobs_wait_for_a_gpu_that_fails_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr(worker_group, "_RELOAD_S", 0)
    (gpu := tmp_path / "gpu").touch()
    placement = mock.Mock()
    placement.workers.return_value = [Worker(EngineOptions("bridge"), partial(on_fragile_gpu, gpu))]
    with open_store(tmp_path / "data") as store:
        archive, queue = Archive(tmp_path / "data"), queue_of(store)
        with closing(
            Scheduler(store, queue, placement, [EngineOptions("bridge")], lease_s=TIMEOUT_S)
        ) as scheduler:
            step_until = partial(wait_until, step=lambda: (scheduler.step(), time.sleep(0.02)))
            (group,) = scheduler.groups
            step_until(lambda: group.status().ready)
            gpu.unlink()
            for camera in "gate", "yard":
                add(store, make_run(1.2, camera=camera))
            queue.plan(NOW_US)
            problem = step_until(lambda: group.status().problem)
            assert problem == "The engine cannot make a frame on cuda:0: CUDA error: unknown error."
            assert (archive.queue().pending, archive.queue().failed) == (2, 0)
            gpu.touch()
            step_until(lambda: not archive.queue().pending)
            assert group.status().problem is None
    assert [span.camera for span in archive.spans()] == ["gate", "yard"]
