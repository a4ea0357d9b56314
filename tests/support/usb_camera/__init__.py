"""Mock cameras on a mock libusb, so that dv-processing's real driver runs without hardware.

This is a pytest plugin. Tests take the fixture `usb`, and plug cameras into it.
"""

import ctypes
import hashlib
import mmap
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

_HERE = Path(__file__).parent
_BUILD = _HERE.parents[2] / "build"
_PORTS = 2

_USUAL = {"plugged_in": True, "logic": 18, "light_us": 4000, "senses_light": True, "noise_per_ms": 2}
GREY_DAVIS = {"model": 0, "firmware": 6}
COLOUR_DAVIS = GREY_DAVIS | {"colour_filter": 1}
DVXPLORER = {"model": 1, "firmware": 9}


class Panel(ctypes.Structure):
    """One camera's switches, scene and registers, as camera.h explains them. A change acts at once."""

    _NUMBERS = "plugged_in forbidden claimed model firmware logic colour_filter"
    _NUMBERS += " light_us senses_light noise_per_ms moving frames_taken"
    _fields_ = (
        *((name, ctypes.c_int32) for name in _NUMBERS.split()),
        ("registers", ctypes.c_uint32 * 128 * 10),
    )

    @property
    def imu_runs(self):
        return any(self.registers[3][2:5])

    @property
    def frames_run(self):
        return bool(self.registers[2][4])

    @property
    def filter_steps(self):
        """The noise filter's time and the refractory filter's, in steps of 250 µs. 0 is off."""
        noise_on, noise, refractory_on, refractory = self.registers[1][31:35]
        return noise_on * noise, refractory_on * refractory

    @property
    def biases(self):
        return list(self.registers[5])


class Bus:
    """Takes libusb's place in this process, and in any that is started with `environment`."""

    def __init__(self):
        assert "dv_processing" not in sys.modules, "too late: the driver has bound its own libusb"
        self._file = tempfile.NamedTemporaryFile(prefix="mock-usb-")  # noqa: SIM115
        self._file.truncate(ctypes.sizeof(Panel * _PORTS))
        self._panels = (Panel * _PORTS).from_buffer(mmap.mmap(self._file.fileno(), 0))
        self.environment = {"LD_PRELOAD": str(library := _compile()), "MOCK_USB_PANELS": self._file.name}
        os.environ["MOCK_USB_PANELS"] = self._file.name
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL)

    def plug_in(self, model, port=0, **switches):
        """Return the panel of a new camera, whose serial number is 00000001 on the first port."""
        self._panels[port] = Panel(**_USUAL | model | switches)
        return self._panels[port]

    def close(self):
        self._file.close()

    def unplug_all(self):
        for panel in self._panels:
            panel.plugged_in = False


_BUS = pytest.StashKey[Bus]()


def pytest_configure(config):
    if sys.platform == "linux" and shutil.which("cc"):
        config.stash[_BUS] = Bus()
        config.add_cleanup(config.stash[_BUS].close)


@pytest.fixture
def usb(pytestconfig):
    if _BUS not in pytestconfig.stash:
        pytest.skip("the mock camera needs Linux and a C compiler")
    yield pytestconfig.stash[_BUS]
    pytestconfig.stash[_BUS].unplug_all()


def _compile():
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_HERE.glob("*.[ch]"))))
    library = _BUILD / f"mock-usb-{digest.hexdigest()[:12]}.so"
    if not library.exists():
        _BUILD.mkdir(exist_ok=True)
        unfinished = library.with_suffix(f".{os.getpid()}")
        options = ["-O2", "-Wall", "-shared", "-fPIC", "-pthread", "-lm"]
        subprocess.run(["cc", *_HERE.glob("*.c"), *options, "-o", unfinished], check=True)
        unfinished.replace(library)
    return library
