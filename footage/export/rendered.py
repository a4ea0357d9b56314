"""Makes shots from the originals, in place of the stored clips."""

from collections.abc import Iterator
from fractions import Fraction
from functools import partial

import numpy as np

from evreel.core.time import DEFAULT_FPS, frame_count
from evreel.footage.engines import camera_engine
from evreel.footage.export.shots import Shot
from evreel.footage.options import RenderOptions
from evreel.reconstruct.engine import Frame, Stream
from evreel.reconstruct.registry import kind_of, load_engine
from evreel.reconstruct.rendering import render
from evreel.reconstruct.rig.rendering import credit, size_of_video
from evreel.store.archive import Archive
from evreel.store.originals import StoredRecording


def rendered_shots(
    archive: Archive, camera: str, stored: list[StoredRecording], fps: Fraction | None, options: RenderOptions
) -> list[Shot]:
    """Render each stretch on its own, so that nothing crosses a gap. With no rate, only its start."""
    chosen = camera_engine(archive.folder, camera, options.engine)
    engine = load_engine(chosen)

    def frames(stretch: StoredRecording) -> Iterator[Frame]:
        profile = archive.profile(camera, stretch.sensor)
        stream = Stream(stretch.sensor, stretch.has_frames, options.exposure_us, profile=profile)
        context = stretch.with_context(kind_of(chosen.name).warm_up_us)
        wanted = fps or np.array([stretch.period.start_us])
        return render(engine, context, wanted, within=stretch.period, stream=stream)

    return [
        Shot(
            each.period,
            size_of_video(each),
            fps or DEFAULT_FPS,
            chosen.name,
            credit(engine, each),
            partial(frames, each),
        )
        for stretch in stored
        for each in stretch.by_rig()
        if not fps or frame_count(each.period, fps)
    ]
