"""An export that a request asks for: how large it may be, and how a process of its own makes it."""

import logging
import re
import resource
import shutil
from collections.abc import Hashable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from evreel.core.errors import EvreelError
from evreel.core.ranges import intersection
from evreel.core.time import DEFAULT_FPS, HOUR, MILLISECOND, SECOND, TimeRange, frame_count
from evreel.core.units import format_bytes, format_duration
from evreel.footage.listing import TooLargeError
from evreel.footage.local import LocalFootage
from evreel.footage.options import RenderOptions
from evreel.footage.service import Exported, When
from evreel.footage.times import to_datetime
from evreel.formats.pngs import TIMESTAMPS
from evreel.store.archive import Archive
from evreel.store.episodes import eventful_time

MAX_FOOTAGE_US = HOUR
MAX_ENCODED_FRAMES = 10_000
MAX_BYTES = 10**9
ADVICE = "Ask for less at a time, or run `evreel export --data` on the server, which has no limits."


@dataclass(frozen=True)
class ExportRequest:
    """An export to make, as a file with this `suffix`. A .zip holds PNGs."""

    footage: LocalFootage
    camera: str
    when: When
    options: RenderOptions
    suffix: str

    def identity(self) -> Hashable:
        """Return a value that is equal for requests that give the same file. Raises TooLargeError."""
        with self.footage.archive.pinned() as archive:
            return self._identity(archive)

    def _identity(self, archive: Archive) -> Hashable:
        when = self.when
        where = self.camera, TimeRange(when, when + MILLISECOND) if isinstance(when, int) else when
        asked = (
            self.suffix,
            repr(self.options),
            *archive.runs(*where),
            archive.run,
            *where,
            *archive.gaps(*where),
        )
        originals = [(stored.run.id, stored.period) for stored in archive.recordings(*where)]
        if self.options.renders or self.suffix == ".aedat4":
            self._check([period for _, period in originals])
            return *asked, *originals
        played = [span.period for span in archive.spans(*where)]
        if self.options.active:
            played = intersection(played, eventful_time(archive.folder, *where))
        self._check(played)
        return (
            *asked,
            *played,
            *originals,
            *((clip.relative_path, clip.shown) for clip in archive.clips(*where)),
        )

    def file_name(self, exported: Exported) -> str:
        """Return the name under which a browser saves it."""
        camera = re.sub(r"\W+", "-", self.camera).strip("-") or "camera"
        start = to_datetime(exported.period.start_us, self.options.zone)
        speed = f"_slow{float(self.options.slow):g}" * (self.options.slow != 1)
        return f"{camera}_{start:%Y-%m-%d_%H-%M-%S}{speed}{'_episodes' * self.options.active}{self.suffix}"

    def fulfil(self, folder: Path) -> Exported | EvreelError:
        """Make the export, and return what it holds or why it failed."""
        try:
            return self._write(folder)
        except EvreelError as error:
            return error
        except OSError as error:
            return TooLargeError(f"The server cannot write this export: {error.strerror}.", ADVICE)
        except ModuleNotFoundError as error:
            return EvreelError(f"This engine needs {error.name}, which the server lacks.")

    def file(self, folder: Path) -> Path:
        return folder / f"export{self.suffix}"

    def _write(self, folder: Path) -> Exported:
        if self.suffix != ".zip":
            return self.footage.export(self.camera, self.when, self.file(folder), self.options)
        frames = folder / "export"

        def check_size(done: int, _total: int | None) -> None:
            if done % 256 == 0 and sum(path.stat().st_size for path in frames.glob("*/*")) > MAX_BYTES:
                raise TooLargeError(f"These PNGs take more than {format_bytes(MAX_BYTES)}.", ADVICE)

        exported = self.footage.export(self.camera, self.when, frames, self.options, check_size)
        (frames / TIMESTAMPS).unlink()  # clients take every member for a frame, and each has its own time
        shutil.make_archive(str(frames), "zip", frames)
        shutil.rmtree(frames)
        return exported

    def _check(self, periods: list[TimeRange]) -> None:
        options = self.options
        if (length_us := sum(period.duration_us for period in periods)) > MAX_FOOTAGE_US:
            most, excess = format_duration(MAX_FOOTAGE_US), format_duration(length_us - MAX_FOOTAGE_US)
            raise TooLargeError(
                f"The server exports at most {most} of footage, and this is {excess} more.", ADVICE
            )
        is_encoded = (
            options.renders
            or (options.clock and not options.active)
            or options.slow != 1
            or self.suffix == ".zip"
        )
        fps, _ = options.rates(options.fps or DEFAULT_FPS)
        frames = sum(frame_count(period, fps) for period in periods)
        if is_encoded and frames > MAX_ENCODED_FRAMES:
            most, length = (format_duration(round(n / fps * SECOND)) for n in (MAX_ENCODED_FRAMES, frames))
            rate = f"At {float(fps):g} frame{'s' * (fps != 1)} a second"
            raise TooLargeError(f"{rate}, the server renders at most {most}, not {length}.", ADVICE)


def serve_exports(server: Connection) -> None:
    """Make each export that the server sends, as a process of its own."""
    logging.disable(logging.WARNING)  # what is missing is for the client to hear
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_BYTES, MAX_BYTES))
    while True:
        request, folder = server.recv()
        server.send(request.fulfil(folder))
