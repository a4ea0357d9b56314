"""Devices that misbehave, against a server of the run's own on loopback. None may harm another."""

import socket
from contextlib import suppress
from dataclasses import replace

from evreel.core.time import END_OF_TIME_US, TimeRange
from evreel.transport.chunk import Loss
from evreel.transport.greeting import ClockOffset, Hello
from evreel.transport.protocol import Ack, Refusal
from support.chunks import make_run
from support.daemons import TIMEOUT_S, Server
from support.faults.kills import Edge
from support.faults.memory import peak_mb
from support.web import ask

_GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x00" + b"NULL".ljust(52, b"\0")
_READY = b"\x04\x1c\x05READY\x0bSocket-Type\0\0\0\x06DEALER"
_FRAMES = b"\x03" + (2**20).to_bytes(8) + bytes(2**20), b"\x01\x00" * 2**15
"""One large frame, and many empty ones. Each says that more follow."""

MOST_GROWTH_MB = 300


def run(scratch):
    with Server(scratch / "data", "--workers", 0) as server:
        return _floods(server) | _odd_times(server) | _twins(server, scratch)


def _floods(server):
    """A ZeroMQ client would hold the whole message itself, so this one speaks the protocol by hand."""
    before, address = peak_mb(server.process.pid), ("127.0.0.1", int(server.endpoint.rpartition(":")[2]))
    for count, frames in enumerate(_FRAMES * 2, 1):
        with socket.create_connection(address, TIMEOUT_S) as device, suppress(ConnectionError):
            _shake_hands(device)
            for _ in range(800):
                device.sendall(frames)
        server.wait_for(lambda count=count: server.output.count("too many frames") == count, TIMEOUT_S)
        assert server.send(make_run(4)[count - 1]) == [Ack()]
    after = peak_mb(server.process.pid)
    assert after - before < MOST_GROWTH_MB, (before, after)
    return {"the server's peak MB, before and after messages without end": f"{before}, {after}"}


def _shake_hands(device):
    device.sendall(_GREETING + _READY)
    heard = b""
    while b"ROUTER" not in heard:
        heard += device.recv(1000)


def _odd_times(server):
    chunk = make_run(1, camera="odd", clock="live")[0]
    lost = Loss(TimeRange(0, END_OF_TIME_US - 1), "lost")
    chunk = replace(chunk, run=replace(chunk.run, clock_id="boot"), losses=(lost,))
    _, reply = server.send(Hello("odd", 0, clocks=(ClockOffset("boot", END_OF_TIME_US // 2),)), chunk)
    assert isinstance(reply, Refusal)
    server.send(*make_run(1, keyframes=[0], camera="odd", run=2))
    newest = ask(server, "/api/events.png", camera="odd").body
    server.send(*make_run(1, start=10**10, camera="odd", run=3))
    assert ask(server, "/api/events.png", camera="odd").body == newest
    assert ask(server, "/api/status").status == ask(server, "/api/query").status == 200
    return {"a loss off the calendar": "refused", "a chunk from the far future": "not the newest"}


def _twins(server, scratch):
    edges = [Edge(scratch / name, "twin", server.endpoint) for name in ("one", "two")]
    try:
        for edge in edges:
            server.wait_for(lambda edge=edge: "Two devices" in edge.child.output, TIMEOUT_S)
    finally:
        for edge in edges:
            edge.child.stop()
    runs = server.archive.runs("twin")
    assert len(runs) == 2 and any(run.hidden_us for run in runs)
    return {"two devices under one name": "both told, and both stored"}
