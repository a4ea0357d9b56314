"""What a server asks of a capture device, and the device's answers.

A device cannot be reached from outside, so requests ride in the replies to its greetings. The server repeats
each one until a greeting gives its final answer, which carries it across outages and restarts of either side.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from evreel.core.errors import EvreelError
from evreel.core.time import TimeRange
from evreel.transport.envelope import as_text, check_text, require

PULL, ERASE, BURST = "pull", "erase", "burst"

MAX_REQUESTS = 8
"""In one reply. With the limit on their values, that keeps a reply within what a device accepts."""
MAX_VALUES = 32
MAX_VALUE_CHARACTERS = 1500


def check_values(values: Mapping[str, str]) -> None:
    texts = [*values, *values.values()]
    check_text(*texts)
    require(
        len(values) <= MAX_VALUES and sum(map(len, texts)) <= MAX_VALUE_CHARACTERS,
        f"there may be at most {MAX_VALUES} values, of {MAX_VALUE_CHARACTERS} characters in all",
    )


@dataclass(frozen=True, slots=True)
class DeviceRequest:
    """`kind` chooses the handler. `period` is on the server's clock, and a later request has a higher id."""

    id: int
    kind: str
    period: TimeRange | None = None
    values: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_text(self.kind)
        check_values(self.values)


@dataclass(frozen=True, slots=True)
class Answer:
    """How far the request with this `id` has come. `text` is for its owner to read."""

    id: int
    state: Literal["working", "done", "refused"] = "done"
    text: str = ""
    values: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_text(self.text)
        check_values(self.values)

    @property
    def is_final(self) -> bool:
        return self.state != "working"


Handler = Callable[[DeviceRequest], Answer]
"""Called until its answer is final, and maybe again after a restart. Raises EvreelError to refuse."""


class Responder:
    """Hands the server's open requests to their handlers, and holds each answer until the server has it."""

    def __init__(self, handlers: Mapping[str, Handler]) -> None:
        self._handlers = handlers
        self.answers: tuple[Answer, ...] = ()

    def step(self, requests: Iterable[DeviceRequest]) -> None:
        final = {answer.id: answer for answer in self.answers if answer.is_final}
        self.answers = tuple(final.get(request.id) or self._handle(request) for request in requests)

    def _handle(self, request: DeviceRequest) -> Answer:
        if not (handler := self._handlers.get(request.kind)):
            return Answer(request.id, "refused", "The capture device cannot do this. Upgrade evreel on it.")
        try:
            return handler(request)
        except EvreelError as error:
            return Answer(request.id, "refused", as_text(str(error)))
