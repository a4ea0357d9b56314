"""Decodes the messages of events and of images, as ROS 1 and ROS 2 serialise them."""

import io
import struct
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evreel.core.colour import quantise
from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.core.time import SECOND
from evreel.formats.aedat.version3 import libcaer_events
from evreel.formats.pictures import read_picture
from evreel.formats.prophesee.evt2 import Evt2Decoder

_ROS1_EVENT = np.dtype([("x", "<u2"), ("y", "<u2"), ("s", "<u4"), ("ns", "<u4"), ("p", "u1")])
ARRAY_EVENT_BYTES = _ROS1_EVENT.itemsize
_ROS2_EVENT = np.dtype(
    [("x", "<u2"), ("y", "<u2"), ("", "V2"), ("s", "<u4"), ("ns", "<u4"), ("p", "u1"), ("", "V1")]
)
"""Every event but the first, whose x and y are followed by no padding."""

_LIBCAER_WRAP_US = 2**31
_MONO_EVENT = np.dtype([("ns", "<u4"), ("x", "<u2"), ("y_and_p", "<u2")])

# libcaer_cmp is EVT 3.0 with x and y swapped, and other numbers for the kinds of word.
_AS_EVT3 = np.array([8, 6, 0, 2, 3, 5, 4, *[15] * 9], np.uint16) << 12

_IMAGE_ENCODINGS = {
    "mono8": "u1", "8uc1": "u1", "rgb8": "u1", "bgr8": "u1", "8uc3": "u1", "rgba8": "u1", "bgra8": "u1",
    "mono16": "u2", "rgb16": "u2", "bgr16": "u2",
}  # fmt: skip


class Message:
    """Reads a message's fields in turn, starting after its header. ROS 2 aligns them, and ROS 1 does not."""

    def __init__(self, data: bytes, is_ros2: bool) -> None:
        self.is_ros2 = is_ros2
        if is_ros2 and data[1] != 1:
            raise ValueError("a message is not in little-endian CDR")
        self._data, self._position = memoryview(data)[4:], 0  # after the encoding, or a sequence number
        self.stamp_us = self.number("I") * SECOND + (self.number("I") + 500) // 1000
        self.text()

    def __len__(self) -> int:
        return len(self._data)

    def number(self, code: str) -> int:
        size = struct.calcsize(f"<{code}")
        self._position += size + (-self._position % size if self.is_ros2 else 0)
        return int(struct.unpack_from(f"<{code}", self._data, self._position - size)[0])

    def size(self) -> Sensor:
        height = self.number("I")
        return Sensor(self.number("I"), height)

    def octets(self) -> memoryview:
        length = self.number("I")
        self._position += length
        return self._data[self._position - length : self._position]

    def text(self) -> str:
        return bytes(self.octets()).rstrip(b"\0").decode(errors="replace")

    def rest(self) -> memoryview:
        return self._data[self._position :]


def events_in_arrays(messages: list[Message]) -> Events:
    """Decode each dvs_msgs/EventArray, or its copy in another package."""
    parts = []
    for message in messages:
        message.size()
        count, data = message.number("I"), message.rest()
        if message.is_ros2 and count:
            parts.append(
                np.frombuffer(b"".join([data[:4], bytes(2), data[4:], bytes(1)]), _ROS2_EVENT, count)
            )
        else:
            parts.append(np.frombuffer(data, _ROS1_EVENT, count))
    if not parts:
        return Events.empty()
    s, ns, x, y, p = (np.concatenate([part[name] for part in parts]) for name in ("s", "ns", "x", "y", "p"))
    t = np.multiply(s, SECOND, dtype=np.int64)
    t += (ns + 500) // 1000
    return Events(t, x, y, p.view(np.int8) > 0)


@dataclass(frozen=True)
class EventPacket:
    """An event_camera_msgs/EventPacket."""

    stamp_us: int
    base_ns: int
    encoding: str
    data: memoryview

    @classmethod
    def of(cls, message: Message) -> "EventPacket":
        message.size()
        _, base_ns, encoding, _ = (
            message.number("Q"),
            message.number("Q"),
            message.text(),
            message.number("B"),
        )
        return cls(message.stamp_us, base_ns, encoding, message.octets())

    @property
    def stands_alone(self) -> bool:
        """Whether it can be decoded without the packets before it."""
        return not self.encoding.startswith("evt")


class PacketDecoder:
    """Decodes one topic's packets in turn.

    Some encodings carry the sensor's own clock. It is set by the first packet's stamp, to suit the images.
    """

    def __init__(self, offset_us: int | None = None) -> None:
        self.offset_us = offset_us
        self._evt2 = Evt2Decoder()
        self._evt3: Any = None

    def decode(self, packet: EventPacket) -> Events:
        events = self._on_own_clock(packet)
        if self.offset_us is None and len(events):
            ahead_us = packet.stamp_us - int(events.t[0])
            is_ros_time = packet.stands_alone and abs(ahead_us) < 60 * SECOND
            self.offset_us = 0 if is_ros_time or not packet.stamp_us else ahead_us
        return replace(events, t=events.t + self.offset_us) if self.offset_us else events

    def _on_own_clock(self, packet: EventPacket) -> Events:
        base_us = (packet.base_ns + 500) // 1000
        if packet.encoding == "mono":
            records = np.frombuffer(packet.data, _MONO_EVENT)
            t = np.add(records["ns"], packet.base_ns + 500, dtype=np.int64) // 1000
            return Events(t, records["x"].copy(), records["y_and_p"] & 0x7FFF, records["y_and_p"] > 0x7FFF)
        if packet.encoding == "libcaer":
            events = libcaer_events(packet.data, base_us)
            # Its clock can roll over inside a packet. The next packet's base takes that in.
            events.t[events.t < events.t[:1] - _LIBCAER_WRAP_US // 2] += _LIBCAER_WRAP_US
            return events
        if packet.encoding == "evt2":
            return self._evt2.decode(np.frombuffer(packet.data, "<u4"))
        from evreel.formats.prophesee.evt3 import Evt3Decoder  # the others need no compiler

        words = np.frombuffer(bytes(packet.data), "<u2")
        if packet.encoding == "evt3":
            self._evt3 = decoder = self._evt3 or Evt3Decoder()
            return decoder.decode(words)
        if packet.encoding == "libcaer_cmp":
            events = Evt3Decoder(at_zero=True).decode(_AS_EVT3.take(words >> 12) | words & 0xFFF)
            return Events(events.t + base_us, events.y, events.x, events.p)
        raise EvreelError(
            f"The bag's events are encoded as {packet.encoding!r}, which evreel does not read.",
            "Convert them to dvs_msgs with event_camera_tools.",
        )


def image_in(message: Message, is_compressed: bool) -> NDArray[Any] | None:
    """Return the grey or RGB samples of a sensor_msgs image, or None if it is of depths or the like."""
    if is_compressed:
        return None if "depth" in message.text().lower() else read_picture(io.BytesIO(message.octets()))
    size, encoding = message.size(), message.text().lower()
    order, row_bytes = "<>"[bool(message.number("B"))], message.number("I")
    is_mosaic = encoding.startswith("bayer") and encoding.endswith("8")
    if not (is_mosaic or encoding in _IMAGE_ENCODINGS):
        return None
    channels = 1 if is_mosaic or encoding.startswith(("mono", "8uc1")) else 3 + ("a" in encoding)
    rows = np.frombuffer(message.octets(), order + _IMAGE_ENCODINGS.get(encoding, "u1"))
    rows = rows.reshape(size.height, row_bytes // rows.itemsize)
    samples = rows[:, : size.width * channels].reshape(*size.shape, channels)
    if is_mosaic:
        return _demosaiced(samples[..., 0], encoding.removeprefix("bayer_")[:4])
    return samples[..., 2::-1] if encoding.startswith(("bgr", "8uc3")) else samples


def _demosaiced(mosaic: NDArray[np.uint8], pattern: str) -> NDArray[np.uint8]:
    """Fill in each colour bilinearly. `pattern` names the filters over the first two rows, as in `rggb`."""
    filters = np.array(list(pattern)).reshape(2, 2)[tuple(np.indices(mosaic.shape) % 2)]
    masks = np.stack([filters == colour for colour in "rgb"], -1).astype(np.float32)

    def spread(planes: NDArray[np.float32]) -> NDArray[np.float32]:
        planes = np.pad(planes, [(1, 1), (1, 1), (0, 0)])
        planes = planes[:-2] + 2 * planes[1:-1] + planes[2:]
        return planes[:, :-2] + 2 * planes[:, 1:-1] + planes[:, 2:]

    return quantise(spread(masks * mosaic[..., None]) / spread(masks))
