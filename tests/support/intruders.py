"""Cameras with keys, and with the wrong ones, against a real server."""

from contextlib import closing
from dataclasses import replace

from evreel.server.ingest.keys import Keyring
from evreel.transport.envelope import seal
from evreel.transport.greeting import Hello
from evreel.transport.link import Link, LinkEvent
from evreel.transport.protocol import Ack, Denial, Refusal, parse_reply
from support.chunks import make_run
from support.daemons import Server, wait_until


def enroll(data, camera):
    with Keyring(data).enrolling(camera) as keys:
        return keys


def ask(link, request):
    """The server's reply, or else how the handshake failed."""
    unsent = [seal(request)]

    def outcome():
        if unsent and link.send(b"0", unsent[0]):
            unsent.clear()
        replies = [parse_reply(message) for _, message in link.replies(0)]
        return replies or [
            link_event for link_event in link.link_events() if link_event is not LinkEvent.DISCONNECTED
        ]

    return wait_until(outcome)[0]


def ask_once(server, keys, request):
    with closing(Link(server.endpoint, keys)) as link:
        return ask(link, request)


def check_that_intruders_store_nothing(scratch):
    """No key, an unknown key, another's name, and a key that is revoked while its connection is open."""
    gate, _ = (enroll(scratch / "data", name) for name in ("gate", "porch"))
    unknown = replace(gate, secret=enroll(scratch / "elsewhere", "gate").secret)
    first, second, _ = make_run(2, camera="gate")
    with Server(scratch / "data", "--workers", 0) as server:
        assert ask_once(server, None, second) in (LinkEvent.MISMATCH, LinkEvent.HUNG_UP)
        assert ask_once(server, unknown, second) is LinkEvent.UNKNOWN_KEY
        with closing(Link(server.endpoint, gate)) as link:
            for claim in Hello("porch", 0), make_run(1, camera="porch")[0]:
                assert ask(link, claim) == Refusal("this key is for 'gate', not for 'porch'.")
            assert ask(link, first) == Ack()
            Keyring(server.data).revoke("gate")
            assert isinstance(ask(link, second), Denial)
        assert ask_once(server, gate, second) is LinkEvent.UNKNOWN_KEY
    assert [(camera.name, camera.events) for camera in server.archive.cameras()] == [
        ("gate", first.event_count)
    ]
    assert [path.name for path in (server.data / "cameras").iterdir()] == ["gate"]
