"""Answers questions about footage by asking a server. Codecs load only when a question needs them."""

import tempfile
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self, TypeVar

import msgspec

from evreel.core.errors import EvreelError
from evreel.core.progress import Progress, no_progress
from evreel.core.replace import replacing
from evreel.core.time import TimeRange
from evreel.footage.client import Client
from evreel.footage.episodes import ListedEpisode
from evreel.footage.listing import Listing
from evreel.footage.motion import MotionRegion
from evreel.footage.options import RenderOptions
from evreel.footage.output import Kind, Output
from evreel.footage.service import Exported, FootageService, When, warn
from evreel.footage.thrift import PullStatus
from evreel.footage.times import Zone, unix_text, zone_text
from evreel.store.model import Gap, RunSummary, Span
from evreel.store.status import Status

if TYPE_CHECKING:  # a listing loads no numpy
    from evreel.core.events import Events
    from evreel.core.recording import Batch, Keyframe
    from evreel.reconstruct.engine import Frame

T = TypeVar("T")

EXPORTED_HEADER = "Evreel-Exported"
"""What a download holds, as JSON."""

_ROUTES = {
    Kind.MP4: "clip.mp4",
    Kind.AEDAT4: "originals.aedat4",
    Kind.PNGS: "frames.zip",
    Kind.PNG: "still.png",
    Kind.JPEG: "still.jpg",
}


@dataclass(frozen=True)
class _Named:
    name: str


class RemoteFootage(FootageService):
    """A running server, whose limits apply. Frames and originals wait in a temporary file until read."""

    def __init__(self, url: str, token: str | None = None) -> None:
        self.client = Client(url, token)
        self._run: str | None = None

    def cameras(self) -> list[str]:
        return [camera.name for camera in self._as(list[_Named], self.client.get("cameras"))]

    def status(self) -> Status:
        return self._as(Status, self.client.get("status"))

    def spans(self, camera: str | None, period: TimeRange) -> list[Span]:
        return self._listing("footage", Span, camera, period)

    def gaps(self, camera: str | None, period: TimeRange) -> list[Gap]:
        return self._listing("gaps", Gap, camera, period)

    def runs(self, camera: str | None, period: TimeRange) -> list[RunSummary]:
        return self._as(
            list[RunSummary], self.client.get("runs", **_where(camera, period, None), run=self._run)
        )

    def of_run(self, run: str | None) -> Self:
        (alone := copy(self))._run = run
        return alone

    def query(
        self, camera: str | None, period: TimeRange, zone: Zone, motion_in: MotionRegion | None
    ) -> Listing:
        return self._as(
            Listing, self.client.get("query", **_where(camera, period, zone), region=motion_in, run=self._run)
        )

    def episodes(
        self, camera: str | None, period: TimeRange, zone: Zone, in_zone: str | None
    ) -> list[ListedEpisode]:
        found = self.client.get("episodes", **_where(camera, period, zone), zone=in_zone)
        return self._as(list[ListedEpisode], found)

    def pull_status(self, camera: str | None, period: TimeRange, asks: bool) -> PullStatus:
        """Return how far a pull has got. With `asks`, ask for it first."""
        send = self.client.post if asks else self.client.get
        return self._as(PullStatus, send("pull", **_where(camera, period, None)))

    def frames(self, camera: str | None, period: TimeRange, options: RenderOptions) -> Iterator["Frame"]:
        from evreel.formats.pngs import unzip_pngs
        from evreel.reconstruct.engine import Frame

        return (
            Frame(t_us, image)
            for t_us, image, _ in unzip_pngs(self._fetch(Kind.PNGS, camera, period, options))
        )

    def still(self, camera: str | None, t_us: int, options: RenderOptions) -> "Frame":
        from evreel.formats.pngs import read_png
        from evreel.reconstruct.engine import Frame

        with self._fetch(Kind.PNG, camera, t_us, options) as file:
            return Frame(*read_png(file)[:2])

    def events(self, camera: str | None, period: TimeRange, zone: Zone) -> Iterator["Events"]:
        batches = _played(self._fetch(Kind.AEDAT4, camera, period, RenderOptions(zone=zone)))
        return (events for batch in batches if len(events := batch.events.during(period)))

    def keyframes(self, camera: str | None, period: TimeRange, zone: Zone) -> Iterator["Keyframe"]:
        batches = _played(self._fetch(Kind.AEDAT4, camera, period, RenderOptions(zone=zone)))
        return (keyframe for batch in batches for keyframe in batch.keyframes if keyframe.t_us in period)

    def unit_of_progress(self, out: str | Path) -> str:
        return "MiB"

    def _export(
        self, camera: str | None, when: When, output: Output, options: RenderOptions, progress: Progress
    ) -> Exported:
        request = output.kind, camera, when, options
        if output.kind is Kind.PNGS:
            from evreel.formats.pngs import copy_pngs

            with tempfile.TemporaryFile() as zipped:
                exported = self._download(zipped, *request, progress)
                copy_pngs(zipped, output.path)
            return exported
        with replacing(output.path) as partial, partial.open("wb") as file:
            return self._download(file, *request, progress)

    def _fetch(self, kind: Kind, camera: str | None, when: When, options: RenderOptions) -> IO[bytes]:
        """Download to a file that is removed when it is closed or forgotten."""
        file = tempfile.NamedTemporaryFile(prefix="evreel-")  # noqa: SIM115
        warn(self._download(file, kind, camera, when, options).missing)
        file.seek(0)
        return file

    def _download(
        self,
        file: IO[bytes],
        kind: Kind,
        camera: str | None,
        when: When,
        options: RenderOptions,
        progress: Progress = no_progress,
    ) -> Exported:
        if options.engine.weights or options.engine.base or options.engine.settings:
            raise EvreelError("A server's engines have its own weights and settings.", "Give only {engine}.")
        parameters = _where(camera, when, options.zone) | {
            "run": self._run,
            "fps": options.fps,
            "engine": options.engine.name or None,
            "exposure": None if options.exposure_us is None else f"{options.exposure_us}us",
            "slow": options.slow,
            "clock": options.clock,
            "active": options.active or None,
            "doubt": options.doubt or None,
        }
        headers = self.client.download(_ROUTES[kind], parameters, file, progress)
        return self._as(Exported, msgspec.json.decode(headers.get(EXPORTED_HEADER, "null")))

    def _listing(self, route: str, kind: type[T], camera: str | None, period: TimeRange) -> list[T]:
        listed = self._as(
            list[dict[str, Any]], self.client.get(route, **_where(camera, period, None), run=self._run)
        )
        return [self._as(kind, item | {"period": item}) for item in listed]

    def _as(self, kind: type[T], found: object) -> T:
        try:
            return msgspec.convert(found, kind)
        except msgspec.ValidationError as error:
            raise EvreelError(f"{self.client.url} does not answer as this evreel does: {error}.") from error


def _where(camera: str | None, when: When, zone: Zone) -> dict[str, object]:
    """Return the parameters for a time that was read on this machine, by its own clock and zone."""
    if isinstance(when, int):
        return {"camera": camera, "at": unix_text(when), "tz": zone_text(zone, TimeRange(when, when))}
    start, end = unix_text(when.start_us), unix_text(when.end_us)
    return {"camera": camera, "from": start, "to": end, "tz": zone_text(zone, when)}


def _played(file: IO[bytes]) -> Iterator["Batch"]:
    from evreel.formats.aedat4 import Aedat4Reader

    with file:
        yield from Aedat4Reader(Path(file.name))
