"""Decodes each stored chunk once, in a process of its own, to measure its motion and find episodes."""

from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection

import cv2

from evreel.core.errors import EvreelError
from evreel.core.motion import Motion
from evreel.core.recording import Batch
from evreel.core.time import SECOND
from evreel.core.tuning import reuse_freed_memory
from evreel.server.episodes.detector import Detector, Movement
from evreel.store.files import log
from evreel.store.files.folder import Folder
from evreel.store.files.zones import watch_of
from evreel.store.index.chunks import ChunkHeader
from evreel.store.index.unexamined import Waiting
from evreel.transport.chunk import parse_chunk
from evreel.transport.codec import decode_events, motion_in
from evreel.transport.envelope import MalformedError

_MOST_CAMERAS = 64


@dataclass(frozen=True, slots=True)
class Task:
    """A chunk to examine. Unless it follows the camera's last, `lead` gives those just before it, if any."""

    chunk: Waiting
    lead: tuple[ChunkHeader, ...] | None = None


@dataclass(frozen=True, slots=True)
class Examined:
    """What was found in a chunk."""

    motion: Motion = field(default_factory=Motion)
    movements: tuple[Movement, ...] | None = None
    """On the run's own clock. None for originals that were pulled, whose small version was searched."""
    is_last: bool = False
    flaw: str | None = None
    """Why the chunk is bad."""
    trouble: str | None = None
    """What, through no fault of the chunk's, kept it from being read or searched."""


class Examiner:
    """Only reads the data folder. Give it each camera's chunks in order."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._detectors: dict[int, Detector] = {}

    def examine(self, task: Task) -> Examined:
        chunk, run = task.chunk, task.chunk.run
        detector = self._detectors.pop(run.camera_id, None)
        if not detector or task.lead is not None:
            detector = Detector(run.sensor)
            for header in task.lead or ():
                self._look(detector, run.camera, header)
        finding = self._look(detector, run.camera, chunk)
        if not finding.is_last:
            self._detectors[run.camera_id] = detector
        if len(self._detectors) > _MOST_CAMERAS:
            del self._detectors[next(iter(self._detectors))]
        return finding

    def glance(self, chunk: Waiting) -> Examined | None:
        """Return the finding for a chunk that is of no concern to a detector, and for any other None."""
        finding = self._look(None, chunk.run.camera, chunk)
        return finding if finding.movements == () and not finding.is_last else None

    def _look(self, detector: Detector | None, camera: str, place: Waiting | ChunkHeader) -> Examined:
        finding = Examined()
        try:
            chunk = parse_chunk(log.read(self._folder.root / place.log_path, place.position).message)
            finding = Examined(is_last=chunk.end is not None)
            finding = replace(finding, motion=motion_in(chunk, events := decode_events(chunk)))
            if chunk.run.original_of:
                return finding
            # The cheaper measure spares the detector quiet time, but needs a whole second to be sure of it.
            if not finding.motion.cells and chunk.period.duration_us >= SECOND:
                return replace(finding, movements=())
            if not detector:
                return finding
            movements = detector.add(Batch(chunk.period, events), watch_of(self._folder, camera))
            return replace(finding, movements=tuple(movements))
        except MalformedError as error:
            return replace(finding, flaw=str(error))
        except (EvreelError, OSError) as error:
            return replace(finding, trouble=str(error))


def serve_tasks(folder: Folder, server: Connection) -> None:
    """Answer each list of tasks with their findings, for as long as the server lives."""
    reuse_freed_memory()
    cv2.setNumThreads(1)
    examiner = Examiner(folder)
    while True:
        server.send([examiner.examine(task) for task in server.recv()])
