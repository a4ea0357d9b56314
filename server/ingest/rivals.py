"""Notices when two devices record under one camera's name."""

import time
from dataclasses import dataclass

from evreel.core.time import SECOND
from evreel.transport.greeting import Hello

_PATIENCE_S = 10


@dataclass(frozen=True, slots=True)
class _Recorder:
    camera: str
    run_id: str
    first_s: float
    last_s: float
    until_s: float


class Rivals:
    def __init__(self) -> None:
        self._recorders: dict[bytes, _Recorder] = {}

    def has_rival(self, route: bytes, hello: Hello) -> bool:
        """Note a greeting, and say whether another connection is recording under the same name.

        A device that reconnects is no rival to itself, since its old connection greets no more.
        """
        now_s, earlier = time.monotonic(), self._recorders.pop(route, None)
        self._recorders = {key: each for key, each in self._recorders.items() if now_s < each.until_s}
        if hello.run_id is None:
            return False
        first_s, others = earlier.first_s if earlier else now_s, list(self._recorders.values())
        until_s = now_s + _PATIENCE_S + hello.next_us / SECOND
        self._recorders[route] = _Recorder(hello.camera, hello.run_id, first_s, now_s, until_s)
        return any(
            each.camera == hello.camera and each.run_id != hello.run_id and each.last_s > first_s
            for each in others
        )
