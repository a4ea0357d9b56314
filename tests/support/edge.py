"""Small recordings, and a stand-in for the server's socket, for the tests of the edge."""

import socket
import threading
from dataclasses import dataclass, replace

import numpy as np
import zmq

from evreel.core.events import Events, Sensor
from evreel.core.recording import Batch, Keyframe
from evreel.core.time import SECOND, TimeRange, now_us
from evreel.transport.bundle import Bundle
from evreel.transport.chunk import Run
from evreel.transport.envelope import VERSION, seal
from evreel.transport.greeting import Hello, Welcome
from evreel.transport.protocol import Ack, parse_request

T0 = 1_780_000_000 * SECOND
SENSOR = Sensor(64, 48)


def a_run(**changes):
    return replace(Run("porch", "ab" * 16, "DAVIS346", SENSOR, True, "recorded", 1000), **changes)


def random_events(count, period, sensor=SENSOR, seed=0):
    rng = np.random.default_rng(seed)
    t = np.sort(rng.integers(period.start_us, period.end_us, count))
    return Events.of(t, *(rng.integers(0, limit, count) for limit in (sensor.width, sensor.height, 2)))


def rows(events):
    return list(zip(events.t.tolist(), events.x.tolist(), events.y.tolist(), events.p.tolist(), strict=True))


def all_events(batches):
    return Events.join([batch.events for batch in batches])


def all_keyframes(batches):
    return [keyframe for batch in batches for keyframe in batch.keyframes]


def assert_contiguous(batches):
    assert [batch.period.start_us for batch in batches[1:]] == [batch.period.end_us for batch in batches[:-1]]
    for batch in batches:
        assert (np.diff(batch.events.t) >= 0).all()
        assert len(batch.events.during(batch.period)) == len(batch.events)
        assert all(keyframe.t_us in batch.period for keyframe in batch.keyframes)


def red(sensor=SENSOR):
    return np.full((*sensor.shape, 3), (200, 30, 60), np.uint8)


@dataclass
class Played:
    """A `Recording` of the given batches."""

    batches: list
    sensor: Sensor = SENSOR
    has_frames: bool = True

    def __iter__(self):
        return iter(self.batches)


def noise(seconds=3, count=30_000, fps=10, start_us=T0):
    period = TimeRange(start_us, start_us + seconds * SECOND)
    frames = tuple(Keyframe(t_us, 501, red()) for t_us in range(start_us + 300, period.end_us, SECOND // fps))
    return Played([Batch(period, random_events(count, period), frames)])


class Router:
    """Listens on loopback and keeps what it is sent. `answer` gives a chunk's reply, or None for silence."""

    def __init__(self, address="tcp://127.0.0.1:0", answer=lambda chunk: Ack(), ahead_us=0, reads=VERSION):
        self.answer, self._ahead_us, self._reads = answer, ahead_us, reads
        self.requests, self.messages = [], []
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        self._socket.bind(address)
        self.address = self._socket.last_endpoint.decode()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    @property
    def chunks(self):
        return [request for request in self.requests if not isinstance(request, Hello)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        self._context.destroy(linger=0)

    def _serve(self):
        while not self._stop.is_set():
            if not self._socket.poll(10):
                continue
            route, ticket, message = self._socket.recv_multipart()
            request = parse_request(message)
            parts = list(map(parse_request, request.messages())) if isinstance(request, Bundle) else [request]
            self.requests += parts
            self.messages.append(request)
            if isinstance(request, Hello):
                reply = Welcome(request.edge_us, now_us() + self._ahead_us, reads=self._reads)
            else:
                reply = next((reply for reply in list(map(self.answer, parts)) if reply != Ack()), Ack())
            if reply:
                self._socket.send_multipart([route, ticket, seal(reply)])


_HELD = []


def vacant_address():
    """Nothing listens there. The port stays bound, so no other test is given it, yet ZeroMQ can take it."""
    _HELD.append(holder := socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return f"tcp://127.0.0.1:{holder.getsockname()[1]}"
