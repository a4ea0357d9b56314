"""Takes an engine's pictures to the video's view, working only where they are unlike the keyframes."""

from dataclasses import dataclass, replace
from functools import cached_property

from evreel.core.colour import as_rgb
from evreel.core.recording import Image
from evreel.reconstruct.engine import Frame
from evreel.reconstruct.filters import resize
from evreel.reconstruct.rig.changes import differing, fade
from evreel.reconstruct.rig.detail import Detail
from evreel.reconstruct.rig.exposure import Exposure
from evreel.reconstruct.rig.near import NearThings
from evreel.reconstruct.rig.projection import Projection
from evreel.reconstruct.rig.tracks import Tracks
from evreel.reconstruct.rig.view import View


@dataclass(frozen=True, eq=False)
class Presenter:
    """For one segment. `frames` are its keyframes, and `plain` the same on the sensor."""

    view: View
    frames: list[Image]
    plain: list[Image]
    tracks: Tracks | None = None
    near: NearThings | None = None
    exposure: Exposure | None = None

    def held(self) -> "Presenter":
        """Return the presenter for a segment without keyframes that follows this one."""
        return Presenter(self.view, self.frames, self.plain) if self.tracks else self

    def present(self, frame: Frame, progress: float) -> Frame:
        """Return the frame in the video's view. `progress` is how far through the segment it lies."""
        if frame.doubt is not None:
            frame = replace(frame, doubt=resize(self._projection.small(frame.doubt), *self.view.size.shape))
        return replace(frame, image=self.show(frame.image, progress))

    def show(self, image: Image, progress: float) -> Image:
        projection = self._projection
        if not self.frames:
            return projection.large(image)
        image = self.near.placed(image, progress) if self.near else image
        shown = fade(self._sharp, progress)
        if areas := projection.covering(differing(image, as_rgb(fade(self.plain, progress)))):
            self._detail.draw(shown, self._restored(image, progress), areas, progress)
        return shown

    def _restored(self, image: Image, progress: float) -> Image:
        return self.exposure.restored(image, progress) if self.exposure else image

    @cached_property
    def _projection(self) -> Projection:
        return Projection(self.view)

    @cached_property
    def _sharp(self) -> list[Image]:
        return [as_rgb(self.view.cut(frame)) for frame in self.frames]

    @cached_property
    def _detail(self) -> Detail:
        soft = [as_rgb(self._restored(image, end)) for end, image in enumerate(self.plain)]
        return Detail(self._projection, self._sharp, soft, self.tracks)
