"""Keeps what has been asked of each camera's capture device, and what the device has said."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, replace

import msgspec

from evreel.core.time import TimeRange, now_us
from evreel.store.files.durable import read_list, write_json
from evreel.store.files.folder import Folder
from evreel.transport.greeting import Hello
from evreel.transport.requests import MAX_REQUESTS, Answer, DeviceRequest

_FINISHED_KEPT = 16
"""Of each kind."""


@dataclass(frozen=True, slots=True)
class Asked:
    """A request, with the device's latest answer if it has given one."""

    request: DeviceRequest
    answer: Answer | None = None

    @property
    def is_open(self) -> bool:
        return not (self.answer and self.answer.is_final)


def requests_of(folder: Folder, camera: str) -> list[Asked]:
    """Return the open requests and the last finished ones, oldest first. Raises EvreelError."""
    return read_list(folder.requests(camera), Asked)


def ask(
    folder: Folder,
    camera: str,
    kind: str,
    period: TimeRange | None = None,
    values: dict[str, str] | None = None,
    *,
    replace: bool = False,
) -> int:
    """Record a request durably, and return its id, which is about the time of asking.

    With `replace` it takes the place of all earlier ones of its kind. The caller holds the folder's lock.
    """
    earlier = requests_of(folder, camera)
    request_id = max([now_us(), *(asked.request.id + 1 for asked in earlier)])
    same_kind = [asked for asked in earlier if asked.request.kind == kind]
    dropped = same_kind if replace else [asked for asked in same_kind if not asked.is_open][:-_FINISHED_KEPT]
    new = Asked(DeviceRequest(request_id, kind, period, values or {}))
    write_json(folder.requests(camera), [*(asked for asked in earlier if asked not in dropped), new])
    return request_id


def exchange(folder: Folder, camera: str, answers: Iterable[Answer] = ()) -> tuple[DeviceRequest, ...]:
    """Record a device's answers, and return the requests to send it. Raises EvreelError or OSError."""
    by_id, earlier = {answer.id: answer for answer in answers}, requests_of(folder, camera)
    current = [
        replace(asked, answer=by_id.get(asked.request.id, asked.answer)) if asked.is_open else asked
        for asked in earlier
    ]
    if current != earlier:
        write_json(folder.requests(camera), current)
    # Those that are new go first, so that long work holds up nothing else.
    waiting = sorted((asked for asked in current if asked.is_open), key=lambda asked: bool(asked.answer))
    return tuple(asked.request for asked in waiting[:MAX_REQUESTS])


def last_hello(db: sqlite3.Connection, camera: str) -> Hello | None:
    """Return what the camera's device last said of itself, if it has said anything."""
    query = "SELECT contacts.* FROM contacts JOIN cameras ON cameras.id = camera_id WHERE name = ?"
    text = dict(db.execute(query, [camera]).fetchone() or {}).get("hello")
    return msgspec.json.decode(text, type=Hello) if text else None
