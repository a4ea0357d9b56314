"""Sets the sensitivity and filters of each model's event pixels."""

from collections.abc import Iterator
from typing import Any

from evreel.core.capture_settings import FILTER_STEP_US, CameraSettings
from evreel.core.errors import EvreelError

Device = Any
"""One of dv-processing's camera classes, which ship without types."""

_BIAS_FAMILIES = {"DAVIS240": "Davis240", "CDAVIS": "CDavis"}

_Control = tuple[Any, ...]
"""What follows `get` and `set` in the names of the driver's methods, then any arguments that both take."""


class Controls:
    """A camera's sensitivity and filters. It also switches off the IMU, which evreel does not record."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._defaults: dict[_Control, tuple[int, ...]] = {}
        self._written: dict[_Control, tuple[int, ...]] = {}
        for part in "Accelerometer", "Gyroscope", "Temperature":
            if switch := getattr(device, f"setImuRunning{part}", None):
                switch(False)

    def apply(self, settings: CameraSettings) -> None:
        """Set these, and put back the driver's value for any that were set before and now are not.

        Raises EvreelError, with nothing changed, for a setting that the camera lacks.
        """
        if settings.exposure_us is not None:
            self._require("setExposureDuration", "exposure", "a DAVIS")
        wanted = dict(self._values(settings))
        for name, *address in wanted.keys() - self._defaults.keys():
            default = getattr(self._device, f"get{name}")(*address)
            self._defaults[name, *address] = default if isinstance(default, tuple) else (default,)
        for (name, *address), value in (self._defaults | wanted).items():
            if value != self._written.get(control := (name, *address), self._defaults[control]):
                getattr(self._device, f"set{name}")(*address, *value)
                self._written[control] = value

    def _values(self, settings: CameraSettings) -> Iterator[tuple[_Control, tuple[int, ...]]]:
        if settings.contrast_threshold is not None:
            self._require("setContrastThresholdOn", "contrast-threshold", "a DVXplorer")
            yield ("ContrastThresholdOn",), (settings.contrast_threshold,)
            yield ("ContrastThresholdOff",), (settings.contrast_threshold,)
        for name, option, time_us in (
            ("BackgroundActivityFilter", "noise-filter", settings.noise_filter_us),
            ("RefractoryPeriodFilter", "refractory", settings.refractory_us),
        ):
            if time_us is not None:
                self._require(f"set{name}", option, "a DAVIS")
                yield (name,), (-(-time_us // FILTER_STEP_US),)
        for name, coarse, fine in settings.biases:
            self._require("getSensorModel", "bias", "a DAVIS")
            family = _BIAS_FAMILIES.get(self._device.getSensorModel().name.rstrip("ABC"), "Davis346")
            known = getattr(self._device, f"{family}BiasCF").__members__
            bias = {key.lower(): bias for key, bias in known.items()}.get(name.lower())
            if bias is None:
                raise EvreelError(f"This camera has no bias {name!r}. Choose from {', '.join(known)}.")
            yield (f"{family}BiasCoarseFine", bias), (coarse, fine)

    def _require(self, method: str, option: str, which_has: str) -> None:
        if not hasattr(self._device, method):
            camera = self._device.getCameraName()
            raise EvreelError(
                f"{camera} has no setting for --{option}, which is for {which_has}. Leave it out."
            )
