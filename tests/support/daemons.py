"""Real servers and captures in processes of their own, and a bare client of the wire protocol."""

import re
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import zmq

from evreel.server.subprocesses import ServerSubprocess, Subprocess
from evreel.store.archive import Archive
from evreel.transport.envelope import seal
from evreel.transport.protocol import parse_reply

TIMEOUT_S = 120


def wait_until(condition, step=lambda: time.sleep(0.02)):
    deadline_s = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "the condition never came true"
        step()
    return result


def has_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Server(ServerSubprocess):
    """`with Server(data, *options) as server:` runs `evreel serve` on free ports. Logs go beside `data`."""

    def __init__(self, data, *options):
        self.data = Path(data)
        self.data.parent.mkdir(parents=True, exist_ok=True)
        # Most tests' footage is still, and they would need more of it to span several clips.
        short_clips = () if "--still-clip" in str(options) else ("--still-clip=4s",)
        super().__init__(self._scratch() / "serve.log", self.data, *short_clips, *options)

    @property
    def archive(self):
        return Archive(self.data)

    @property
    def worker_pids(self):
        """Of every worker that has loaded its engine so far, alive or not."""
        return [int(pid) for pid in re.findall(r"Worker (\d+) has loaded", self.output)]

    def running_jobs(self):
        with self.archive.snapshot() as db:
            return db.execute("SELECT count(*) FROM jobs WHERE state = 'running'").fetchone()[0]

    def start_capture(self, source, camera, *options):
        """A running `evreel capture`, for a `with` block. It has a new spool unless `options` name one."""
        scratch = self._scratch()
        names = (
            "--source",
            source,
            "--camera",
            camera,
            "--server",
            self.endpoint,
            "--spool",
            scratch / "spool",
        )
        return Subprocess(scratch / "capture.log", "capture", *names, *options)

    def capture(self, source, camera, *options):
        """Run `evreel capture` to its end."""
        with self.start_capture(source, camera, *options) as edge:
            self.wait_for(edge.has_finished, TIMEOUT_S)

    @contextmanager
    def connect(self):
        with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
            socket.linger, socket.rcvtimeo = 0, TIMEOUT_S * 1000
            socket.connect(self.endpoint)
            yield socket

    def send(self, *requests):
        """The reply to each of the chunks, hellos or raw messages, which are sent without waiting."""
        with self.connect() as socket:
            for ticket, request in enumerate(requests):
                socket.send_multipart(
                    [b"%d" % ticket, request if isinstance(request, bytes) else seal(request)]
                )
            replies = dict(socket.recv_multipart() for _ in requests)
        return [parse_reply(replies[b"%d" % ticket]) for ticket in range(len(requests))]

    def wait_until_rendered(self):
        """Until nothing is pending. Returns the queue's status."""
        self.wait_for(lambda: not self.archive.queue().pending, TIMEOUT_S)
        return self.archive.queue()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _scratch(self):
        return Path(tempfile.mkdtemp(prefix="daemon-", dir=self.data.parent))
