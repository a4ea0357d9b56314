"""Renders a recording whose keyframes come from a second camera, with any engine."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from evreel.core.colour import as_rgb
from evreel.core.events import Sensor
from evreel.core.recording import BatchRecording, Image, Recording
from evreel.core.rig import AGREEMENTS, FrameCamera, Rig, frame_camera_of
from evreel.reconstruct.engine import Engine, Frame, Request, Stream
from evreel.reconstruct.holding import Draw
from evreel.reconstruct.rig.alignment import Aligned, align, retimed
from evreel.reconstruct.rig.backdrop import OnBackdrop
from evreel.reconstruct.rig.presenter import Presenter
from evreel.reconstruct.rig.view import View, fitted, scaled, view_of

Play = Callable[[Recording, Draw, Callable[[Image], Image]], Iterator[Frame]]
"""Makes the wanted frames of a recording, given how to draw them and how a keyframe looks as one."""

_AGREEMENTS_KEPT = 8
_HALVED = "halved"
_LEAST_HALVED = Sensor(640, 480)


def render_paired(
    engine: Engine, stream: Stream, recording: Recording, camera: FrameCamera, play: Play
) -> Iterator[Frame]:
    """Yield the wanted frames in the frame camera's view. Without a rig they are the keyframes alone."""
    if (view := _view(recording.sensor, camera, stream.is_hurried)) is None:
        size = fitted(camera.size)
        return play(recording, partial(_keyframes_alone, size), lambda image: as_rgb(scaled(image, size)))
    profile = stream.profile
    # The engine's stream shares the checks, but hot pixels have other places on a halved sensor.
    stream = replace(
        stream, sensor=view.sensor, profile=profile.setdefault(_HALVED, {}) if view.halved else profile
    )
    if camera.is_backdrop:
        return _on_backdrop(engine, stream, recording, view, play)
    presenter = Presenter(view, [], [])

    def aligned(request: Request) -> Aligned:
        nonlocal presenter
        segment = request.segment
        result = align(segment, view, presenter, is_shown=len(request.times) > 0)
        presenter = result.presenter
        if result.agreement is not None:
            # A segment may lie in two clips, and must count once.
            known = dict(profile.get(AGREEMENTS, [])) | {segment.period.start_us: round(result.agreement, 2)}
            profile[AGREEMENTS] = [list(each) for each in known.items()][-_AGREEMENTS_KEPT:]
        return result

    draw = partial(_presented, engine, stream, aligned)
    return play(retimed(recording, camera), draw, lambda image: as_rgb(view.cut(image)))


def size_of_video(recording: Recording) -> Sensor:
    """Return the size of the frames that are rendered from a recording."""
    if (camera := frame_camera_of(recording)) is None:
        return recording.sensor
    return view.size if (view := _view(recording.sensor, camera)) else fitted(camera.size)


def credit(engine: Engine, recording: Recording, is_hurried: bool = False) -> str:
    """Return the weights, for the record that a clip keeps, with a warning if its frames need one."""
    camera = frame_camera_of(recording)
    if not camera:
        return engine.weights
    if not (camera.rig or camera.is_backdrop):
        return "not used: keyframes alone, until there is a rig"
    backdrop = "on an old picture of the surroundings" * camera.is_backdrop
    halved = "from events at half size, to keep up" * _halves(recording.sensor, is_hurried)
    return ", ".join(filter(None, [engine.weights, backdrop, halved]))


def _halves(sensor: Sensor, is_hurried: bool) -> bool:
    return is_hurried and sensor.pixels >= _LEAST_HALVED.pixels


def _view(sensor: Sensor, camera: FrameCamera, is_hurried: bool = False) -> View | None:
    rig = camera.rig or (Rig.centred(sensor, camera.size) if camera.is_backdrop else None)
    return view_of(rig, camera.size, _halves(sensor, is_hurried)) if rig else None


def _presented(
    engine: Engine, stream: Stream, aligned: Callable[[Request], Aligned], requests: Iterable[Request]
) -> Iterator[Frame]:
    """The engine may read ahead, so each request waits here until all its frames have come."""
    waiting: deque[tuple[Aligned, int]] = deque()

    def for_engine() -> Iterator[Request]:
        for request in requests:
            result = aligned(request)
            if len(request.times):
                waiting.append((result, int(request.times[-1])))
            yield replace(request, segment=result.segment)

    for frame in engine.render(stream, for_engine()):
        result, last_us = waiting[0]
        period = result.segment.period
        progress = min(max((frame.t_us - period.start_us) / period.duration_us, 0), 1)
        yield result.presenter.present(frame, progress)
        if frame.t_us == last_us:
            waiting.popleft()


def _keyframes_alone(size: Sensor, requests: Iterable[Request]) -> Iterator[Frame]:
    image = np.full((*size.shape, 3), 128, np.uint8)
    for request in requests:
        if keyframe := request.segment.first or request.segment.last:
            image = as_rgb(scaled(keyframe.image, size)).view()
        image.flags.writeable = False  # so that it is encoded once
        yield from (Frame(t_us, image) for t_us in request.times.tolist())


def _on_backdrop(
    engine: Engine, stream: Stream, recording: Recording, view: View, play: Play
) -> Iterator[Frame]:
    batches, opening = iter(recording), []
    picture = np.full((*view.frame_size.shape, 3), 128, np.uint8)
    for batch in batches:
        opening.append(batch)
        if batch.keyframes:
            picture = batch.keyframes[0].image
            break
    seen = (replace(batch, events=view.events(batch.events)) for batch in chain(opening, batches))
    keyed = OnBackdrop(BatchRecording(view.sensor, lambda: seen), view.to_sensor(picture))
    presenter = Presenter(view, [picture], [keyed.picture])
    draw = partial(_presented, engine, stream, lambda each: Aligned(each.segment, presenter))
    yield from play(keyed, draw, lambda image: presenter.show(image, 0))
    stream.checks.clear()  # made-up keyframes are no check
