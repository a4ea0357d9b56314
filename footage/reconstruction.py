"""Makes video straight from a recording, with no server."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from evreel.core.errors import EvreelError
from evreel.core.progress import Progress, counted, no_progress
from evreel.core.recording import Recording
from evreel.core.time import DEFAULT_FPS, SECOND, TimeRange, frame_count
from evreel.footage.export.drawing import shown
from evreel.footage.options import RenderOptions
from evreel.footage.output import Kind, Output, provenance
from evreel.formats.pngs import write_pngs
from evreel.reconstruct.engine import Engine, EngineOptions, Frame, Stream
from evreel.reconstruct.registry import load_engine
from evreel.reconstruct.rendering import render
from evreel.reconstruct.rig.rendering import credit

Chosen = TimeRange | Sequence[int] | None
"""A part of a recording; or times, each of which gets one frame, in their order; or None for all of it."""


@runtime_checkable
class Bounded(Protocol):
    """A recording that may know its period beforehand, and be able to skip to a time in it."""

    @property
    def period(self) -> TimeRange | None: ...

    def seek(self, t_us: int) -> None: ...


@dataclass(frozen=True)
class Written:
    """How many frames were made, by which engine, and where that really ran."""

    frames: int
    engine: str
    device: str


def reconstruct_frames(
    recording: Recording, options: RenderOptions, chosen: Chosen = None, engine: Engine | None = None
) -> Iterator[Frame]:
    """Make the frames as they are taken. An `engine` that is loaded already replaces that of `options`."""
    engine, (fps, _) = engine or load(options), _rates(options)
    if isinstance(recording, Bounded):
        if isinstance(chosen, TimeRange):
            recording.seek(chosen.start_us - engine.warm_up_us)
        elif chosen is None and (whole := recording.period) and not frame_count(whole, fps):
            chosen = [whole.start_us + whole.duration_us // 2]
    stream = Stream(recording.sensor, recording.has_frames, options.exposure_us)
    if chosen is None or isinstance(chosen, TimeRange):
        return render(engine, recording, fps, within=chosen, stream=stream)
    distinct, order = np.unique(np.asarray(chosen, np.int64), return_inverse=True)
    frames = render(engine, recording, distinct, stream=stream)
    if all(earlier < later for earlier, later in pairwise(chosen)):
        return frames
    return _reordered(frames, order.tolist(), distinct.tolist())


def reconstruct_to(
    out: str | Path,
    recording: Recording,
    options: RenderOptions,
    chosen: Chosen = None,
    progress: Progress = no_progress,
    engine: Engine | None = None,
) -> Written:
    """Write the frames to an .mp4 or a folder of PNGs."""
    output, named = Output.named(out), _named(options.engine)
    if output.kind not in (Kind.MP4, Kind.PNGS):
        raise EvreelError(
            f"Cannot write frames to {out}.", "Name an .mp4, or a folder for PNGs (ending in /)."
        )
    options.check(output.kind)
    output.spare_others()
    engine, (fps, playback_fps) = engine or load(options), _rates(options)
    wanted = recording.period if chosen is None and isinstance(recording, Bounded) else chosen
    total = round(wanted.duration_us * fps / SECOND) if isinstance(wanted, TimeRange) else len(wanted or ())
    frames = counted(reconstruct_frames(recording, options, chosen, engine), total or None, progress)
    pictures = ((frame.t_us, shown(frame, options)) for frame in frames)
    tags = provenance([(named.name, credit(engine, recording))])
    if output.kind is Kind.MP4:
        from evreel.formats.video import write_video  # PNGs need no PyAV

        count = write_video(output.path, (image for _, image in pictures), playback_fps, tags)
    else:
        count = write_pngs(output.path, pictures, tags)
    return Written(count, named.name, engine.device)


def load(options: RenderOptions) -> Engine:
    """Load the engine that the options name, or else the default one."""
    return load_engine(_named(options.engine))


def _named(engine: EngineOptions) -> EngineOptions:
    return replace(engine, name=engine.name or EngineOptions().name)


def _rates(options: RenderOptions) -> tuple[Fraction, Fraction]:
    return options.rates(options.fps or DEFAULT_FPS)


def _reordered(frames: Iterator[Frame], order: list[int], times: list[int]) -> Iterator[Frame]:
    """An engine only goes forwards, so its frames wait for their turn on disk."""
    with tempfile.TemporaryFile() as waiting:
        for frame in frames:
            shape, size = frame.image.shape, waiting.write(frame.image.tobytes())
        for index in order:
            waiting.seek(index * size)
            yield Frame(times[index], np.frombuffer(bytearray(waiting.read(size)), np.uint8).reshape(shape))
