"""Finds and opens a camera, and turns the driver's failures into messages."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

import dv_processing as dv

from evreel.capture.sources.camera.controls import Device
from evreel.core.errors import EvreelError

_USB_DEVICES, _USB_NODES = Path("/sys/bus/usb/devices"), Path("/dev/bus/usb")
_USB_ID = "152a:84[01]?"

PERMISSION_CURE = "Install evreel's udev rule, join the group evreel, and plug the camera in again."
_FORBIDDEN = f"This user may not open the camera. {PERMISSION_CURE}"
UNPLUGGED = "The camera was unplugged."

_WRONG_VERSION = re.compile(r"Device ([\w ]+) version incorrect\D+(\d+)\D+(\d+)")
_FIRMWARE_GUIDE = "https://docs.inivation.com/hardware/hardware-advanced-usage/firmware-update.html"


@contextmanager
def driver_errors(context: str) -> Iterator[None]:
    """Turn the driver's errors into EvreelError. One whose cause is not known is told after `context`."""
    try:
        yield
    except (RuntimeError, IndexError, ValueError) as error:
        # The text is a line of C++ that says where, a line that gives a type and the reason, and a trace.
        reason = str(error).partition("Stacktrace")[0].strip().rpartition("\n")[2]
        raise EvreelError(_explain(reason.split(": ", 1)[-1].rstrip("."), context)) from error


def _explain(reason: str, context: str) -> str:
    if "LIBUSB_ERROR_ACCESS" in reason:
        return _FORBIDDEN
    if "LIBUSB_ERROR_BUSY" in reason:
        return "Another program is using the camera. Close DV, or stop the other `evreel capture`."
    if "NO_DEVICE" in reason:
        return UNPLUGGED
    if match := _WRONG_VERSION.search(reason):
        part, has, needs = match[1], int(match[2]), int(match[3])
        cure = f"Update the camera: {_FIRMWARE_GUIDE}" if has < needs else "Upgrade dv-processing with pip."
        return (
            f"The camera has {part} version {has}, and dv-processing {dv.__version__} needs {needs}. {cure}"
        )
    return f"{context}: {reason}. Plug the camera in again, if possible with no hub between."


def open_device(serial: str | None) -> Device:
    """Open the camera with this serial number, or the only one. Raises EvreelError."""
    with driver_errors("Cannot open the camera"):
        found = dv.io.camera.discover()
        matches = [descriptor for descriptor in found if serial in (None, descriptor.serialNumber)]
        if len(matches) == 1:
            return dv.io.camera.open(matches[0])
    serials = sorted(descriptor.serialNumber for descriptor in found)
    if "" in serials:  # The driver lists a camera that it may not open, but cannot read its number.
        raise EvreelError(_FORBIDDEN)
    if matches:
        raise EvreelError(
            f"Several cameras are connected: {', '.join(serials)}. Choose one with camera:SERIAL."
        )
    if found:
        raise EvreelError(f"No camera has the serial number {serial}. Choose from {', '.join(serials)}.")
    raise EvreelError("No camera was found. Check its cable, or try the source sim.")


def may_open(node: Path) -> bool:
    return os.access(node, os.R_OK | os.W_OK)


def camera_nodes() -> Iterator[Path]:
    """Yield the device files of the cameras on USB, without opening them."""
    for vendor_file in _USB_DEVICES.glob("*/idVendor"):
        try:
            vendor, product, bus, number = (
                vendor_file.with_name(name).read_text().strip()
                for name in ("idVendor", "idProduct", "busnum", "devnum")
            )
        except OSError:  # unplugged just now
            continue
        node = _USB_NODES / bus.zfill(3) / number.zfill(3)
        if fnmatch(f"{vendor}:{product}", _USB_ID):
            yield node
