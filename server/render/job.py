"""What a worker does: the bytes of a clip's originals in, and the bytes of its video out."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from evreel.core.errors import EvreelError, as_flag
from evreel.core.progress import counted
from evreel.core.time import TimeRange, frame_times
from evreel.formats.h264 import Effort
from evreel.formats.video import encode_video
from evreel.reconstruct.engine import Engine, EngineOptions, Frame, Request, SelfCheck, Stream
from evreel.reconstruct.registry import load_engine
from evreel.reconstruct.rendering import render
from evreel.reconstruct.rig.rendering import credit
from evreel.reconstruct.trial import DeviceError, on_progress, render_trial_frame
from evreel.store.model import Thrifty
from evreel.store.originals import PackedRecording

logger = logging.getLogger(__name__)


class RenderError(EvreelError):
    """A job raised an error, or its worker died."""


class LoadError(EvreelError):
    """The engine cannot be loaded, so no job can be done."""


class WrongOptionError(LoadError):
    """The engine refuses its options, so trying again is no use."""


@dataclass(frozen=True)
class Order:
    """All that decides a clip, besides the engine itself."""

    originals: PackedRecording
    period: TimeRange
    engine: str
    fps: Fraction
    profile: dict[str, Any]
    is_hurried: bool = False


@dataclass(frozen=True)
class Rendered:
    """A job's result. `video` is an MP4, or empty if no frame's time falls in the period."""

    video: bytes
    frames: int
    weights: str
    keyframe_times: tuple[int, ...]
    checks: tuple[SelfCheck, ...]
    profile: dict[str, Any]
    thrift: tuple[Thrifty, ...] = ()


class Renderer:
    """An engine in this process. Whatever goes wrong becomes an error that can be sent to the server."""

    def __init__(self, options: EngineOptions, always_try: bool = False) -> None:
        """Load the engine and, on a GPU or if `always_try`, render a trial frame. Raises LoadError."""
        try:
            with redirect_stdout(sys.stderr):  # ONNX Runtime prints which libraries it misses
                self._engine = load_engine(options)
            self.place, self._has_failed = self._engine.device, False
            if always_try or self.place != "cpu":
                render_trial_frame(self._engine)
        except DeviceError as error:
            raise LoadError(error.cause, _explain(error).removeprefix(error.cause).strip()) from None
        except Exception as error:
            kind = WrongOptionError if isinstance(error, EvreelError) else LoadError
            raise kind(_explain(error, f"The {options.name} engine cannot be loaded: ")) from None

    def render(self, order: Order, on_frame: Callable[[], None]) -> Rendered:
        """Make a clip. `on_frame` is also called while the engine compiles. Raises RenderError."""
        on_progress.set(on_frame)
        try:
            return _render(self._engine, order, on_frame)
        except Exception as error:
            failure = RenderError(_explain(error))
        self._has_failed = self.place != "cpu" and not self._still_works()
        raise failure

    def is_alive(self) -> bool:
        """Return False once the GPU has failed, since CUDA's errors last until the process ends."""
        return not self._has_failed

    def _still_works(self) -> bool:
        with suppress(DeviceError):
            render_trial_frame(self._engine)
            return True
        return False


def _explain(error: Exception, prefix: str = "") -> str:
    logger.debug("The worker's traceback:", exc_info=error)
    return (
        error.worded(as_flag)
        if isinstance(error, EvreelError)
        else f"{prefix}{type(error).__name__}: {error}"
    )


class _MotionError(Exception):
    """Something has to be drawn."""


class _Idle(Engine):
    """Stands in for the engine, for as long as nothing moves."""

    def render(self, stream: Stream, requests: Iterable[Request]) -> Iterator[Frame]:
        raise _MotionError


def _render(engine: Engine, order: Order, on_frame: Callable[[], None]) -> Rendered:
    originals = order.originals
    stream = Stream(
        originals.sensor, originals.has_frames, profile=order.profile, is_hurried=order.is_hurried
    )
    wanted = frame_times(order.period, order.fps).tolist()

    def encode(engine: Engine, originals: PackedRecording, effort: Effort) -> bytes:
        frames = render(engine, originals, Fraction(order.fps), within=order.period, stream=stream)
        # Strict, because readers take each frame's time from its place in the file.
        images = (
            frame.image for frame, _ in zip(counted(frames, None, lambda *_: on_frame()), wanted, strict=True)
        )
        tags = {"comment": f"Reconstructed by evreel's {order.engine} engine"}
        return encode_video(images, order.fps, tags, effort=effort)

    video = b""
    if wanted and not engine.draws_still_scenes and (alone := originals.from_keyframe(order.period.start_us)):
        with suppress(_MotionError):  # A still clip needs no warm-up, which would be a fifth of its cost.
            video = encode(_Idle(), alone, "usual")
    if wanted and not video:
        # A second camera's pictures are several times larger than the engine's.
        video = encode(engine, originals, "hasty" if originals.frame_camera else "usual")
    return Rendered(
        video=video,
        frames=len(wanted),
        weights=credit(engine, originals, order.is_hurried),
        keyframe_times=tuple(t_us for t_us in originals.keyframe_times() if t_us in order.period),
        checks=tuple(check for check in stream.checks if check.period.start_us in order.period),
        profile=stream.profile,
        thrift=originals.thrifty_parts(order.period),
    )
