"""The limits that retention keeps to."""

from dataclasses import dataclass, field
from typing import Literal

from evreel.core.errors import EvreelError

FootageKind = Literal["originals", "video"]
KINDS: tuple[FootageKind, ...] = ("originals", "video")


@dataclass(frozen=True, slots=True)
class Limit:
    max_age_us: int | None = None
    max_bytes: int | None = None


@dataclass(frozen=True, slots=True)
class CameraLimits:
    originals: Limit = Limit()
    video: Limit = Limit()

    def of(self, kind: FootageKind) -> Limit:
        return self.originals if kind == "originals" else self.video


@dataclass(frozen=True, slots=True)
class Limits(CameraLimits):
    """What retention keeps to. A camera's own age replaces the common one, and its own sizes hold as well."""

    keep_free_bytes: int | None = None
    by_camera: dict[str, CameraLimits] = field(default_factory=dict)
    episodes_max_age_us: int | None = None

    def check(self) -> None:
        """Raise EvreelError if the episodes' age could never spare anything."""
        ages = filter(None, (own.video.max_age_us for own in (self, *self.by_camera.values())))
        if self.episodes_max_age_us and not any(age_us < self.episodes_max_age_us for age_us in ages):
            raise EvreelError(
                "Episodes are to be kept longer than other video, but that has no shorter limit.",
                "Give one, such as --video-max-age 2d.",
            )

    def of_camera(self, camera: str) -> CameraLimits:
        return self.by_camera.get(camera, CameraLimits())

    def max_age_us(self, camera: str, kind: FootageKind) -> int | None:
        return self.of_camera(camera).of(kind).max_age_us or self.of(kind).max_age_us

    @property
    def spare_video(self) -> bool:
        """Whether no limit deletes video, so that any that is missing went only for want of room."""
        videos = [self.video, *(own.video for own in self.by_camera.values())]
        return not self.keep_free_bytes and set(videos) == {Limit()}
