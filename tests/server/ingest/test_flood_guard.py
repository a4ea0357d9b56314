"""The guard watches the whole process's memory, which these tests play the part of."""

import os
import sys
from contextlib import ExitStack, closing

import pytest
import zmq

from evreel.server.ingest import flood_guard
from support.daemons import wait_until

MIB = 2**20


class Memory:
    """In place of /proc/self/statm. Each look at a suspect connection reads it once."""

    def __init__(self):
        self.bytes, self.readings = 100 * MIB, 0

    def read_text(self):
        self.readings += 1
        return f"0 {self.bytes // os.sysconf('SC_PAGE_SIZE')}"

    def wait_for_readings(self, count):
        enough = self.readings + count
        wait_until(lambda: self.readings >= enough)


@pytest.mark.skipif(sys.platform != "linux", reason="the guard works only on Linux")
def test_other_devices_windows_are_not_held_against_a_connection(monkeypatch, caplog):
    monkeypatch.setattr(flood_guard, "_STATM", memory := Memory())
    with zmq.Context() as context, ExitStack() as stack:
        listening = stack.enter_context(context.socket(zmq.ROUTER))
        guard = stack.enter_context(closing(flood_guard.FloodGuard(listening)))
        port = listening.bind_to_random_port("tcp://127.0.0.1")
        for _ in range(9):
            (device := stack.enter_context(context.socket(zmq.DEALER))).linger = 0
            device.connect(f"tcp://127.0.0.1:{port}")
            device.send(bytes(2 * MIB))
        wait_until(
            lambda: [each.received_bytes() > 2 * MIB for each in [*guard._connections.values()]] == [True] * 9
        )
        memory.wait_for_readings(18)
        memory.bytes += (128 + 8 * 2) * MIB
        memory.wait_for_readings(18)
        assert "Cut off" not in caplog.text
        memory.bytes += MIB
        wait_until(lambda: "Cut off" in caplog.text)
