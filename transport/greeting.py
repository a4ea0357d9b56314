"""What a capture device says of itself every few seconds, and the server's reply."""

from dataclasses import astuple, dataclass, field

from evreel.core.time import END_OF_TIME_US, SECOND, TimeRange
from evreel.transport.envelope import check_camera_name, check_counts, check_text, require
from evreel.transport.requests import MAX_REQUESTS, MAX_VALUES, Answer, DeviceRequest

MAX_CLOCKS = 256
MAX_WARNINGS = 8
MAX_SILENCE_US = 600 * SECOND


def _check_times(*times_us: int) -> None:
    require(all(abs(t_us) < END_OF_TIME_US for t_us in times_us), "a time is out of range")


@dataclass(frozen=True, slots=True)
class ClockOffset:
    """What to add to the times of runs with this `clock_id`, to put them on the server's clock."""

    id: str
    offset_us: int = 0
    measured: bool = False
    """Otherwise it is a guess, since the edge never reached the server while that clock ran."""

    def __post_init__(self) -> None:
        check_text(self.id)
        _check_times(self.offset_us)


@dataclass(frozen=True, slots=True)
class Uplink:
    """The bytes on a device's link, headers and replies included. A month is 31 days."""

    day_bytes: int
    month_bytes: int
    forecast_bytes: int
    """For a month, at the last week's rate."""
    allowed_bytes: int | None = None
    """What `--max-uplink` allows in a month."""

    def __post_init__(self) -> None:
        check_counts(self.day_bytes, self.month_bytes, self.forecast_bytes, self.allowed_bytes or 0)


@dataclass(frozen=True, slots=True)
class SettingsReport:
    """The settings of a live capture, as text by their options' names."""

    request_id: int = 0
    """The last request for settings that it has acted on, or 0."""
    own: dict[str, str] = field(default_factory=dict)
    """The device's own options."""
    applied: dict[str, str] = field(default_factory=dict)
    """The server's values that are in force in their place."""
    refused: dict[str, str] = field(default_factory=dict)
    """Why, for each value of that request that is not in force."""

    def __post_init__(self) -> None:
        for values in self.own, self.applied, self.refused:
            require(len(values) <= MAX_VALUES, f"there may be at most {MAX_VALUES} settings")
            check_text(*values, *values.values())


@dataclass(frozen=True, slots=True)
class Hello:
    """The edge's state, sent every few seconds or, to spare its link, every minute."""

    camera: str
    edge_us: int
    """When the edge sent this, by any clock of its own."""
    backlog_chunks: int = 0
    backlog_bytes: int = 0
    refused_chunks: int = 0
    problem: str | None = None
    """What keeps the edge from recording, if anything."""
    run_id: str | None = None
    """The live run that is being recorded, if there is one."""
    offset_us: int | None = None
    """The server's clock minus the device's wall clock, for people to see."""
    clocks: tuple[ClockOffset, ...] = ()
    warnings: tuple[str, ...] = ()
    """What spoils the footage without stopping it."""
    events_per_second: int = 0
    answers: tuple[Answer, ...] = ()
    """To the requests in the last `Welcome`."""
    next_us: int = 0
    """If it greets seldom: how long it may be until its next greeting."""
    quality: int | None = None
    """Thrift's, while it is in use."""
    ring: TimeRange | None = None
    """From the oldest to the newest of the originals that can be pulled, on the server's clock."""
    uplink: Uplink | None = None
    settings: SettingsReport | None = None
    previews: bool = False
    """Whether it can send them, and so understands `Watched`."""

    def __post_init__(self) -> None:
        check_camera_name(self.camera)
        check_counts(self.backlog_chunks, self.backlog_bytes, self.refused_chunks, self.events_per_second)
        check_text(self.problem or "", self.run_id or "", *self.warnings)
        _check_times(self.edge_us, self.offset_us or 0, *astuple(self.ring) if self.ring else ())
        check_counts(self.quality or 0)
        require(0 <= self.next_us <= MAX_SILENCE_US, "a device must greet at least every 10 minutes")
        require(len(self.clocks) <= MAX_CLOCKS, f"a Hello may give at most {MAX_CLOCKS} clocks")
        require(len(self.warnings) <= MAX_WARNINGS, f"a Hello may give at most {MAX_WARNINGS} warnings")
        require(len(self.answers) <= MAX_REQUESTS, f"a Hello may give at most {MAX_REQUESTS} answers")


@dataclass(frozen=True, slots=True)
class Welcome:
    """The reply to a `Hello`. The edge works out the clocks' offset from it."""

    edge_us: int
    """Copied from the `Hello`."""
    server_us: int
    requests: tuple[DeviceRequest, ...] = ()
    """Those that have no final answer yet."""
    notices: tuple[str, ...] = ()
    """What the device should tell its user, such as that another is recording under its name."""
    reads: int = 1
    """The newest version of the wire format that the server reads."""

    def __post_init__(self) -> None:
        require(len(self.requests) <= MAX_REQUESTS, f"a Welcome may hold at most {MAX_REQUESTS} requests")
        _check_times(self.edge_us, self.server_us)
        check_text(*self.notices)
