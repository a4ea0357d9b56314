"""Reads one camera's events and images from a ROS bag."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from operator import eq
from pathlib import Path
from weakref import finalize

import apsw
from rosbags import rosbag1, rosbag2

from evreel.core.errors import EvreelError
from evreel.core.events import Events
from evreel.core.recording import Keyframe, size_of
from evreel.formats.options import AS_STATED, ReadOptions
from evreel.formats.reader import Reader, in_groups
from evreel.formats.ros.messages import (
    ARRAY_EVENT_BYTES,
    EventPacket,
    Message,
    PacketDecoder,
    events_in_arrays,
    image_in,
)

_PACKETS = "event_camera_msgs/msg/EventPacket", "event_array_msgs/msg/EventArray"
_IMAGES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
_NOT_PHOTOGRAPHS = re.compile(
    r"render|accum|reconstr|visuali|depth|disparity|flow|mask|events?_?(image|frame)"
)
_PLACE_NS = 10**9 // 4


class RosReader(Reader):
    """Reads a bag, and can seek to any quarter second."""

    def __init__(self, path: Path, options: ReadOptions = AS_STATED) -> None:
        super().__init__(path, options)
        self._bag = _bag_at(path)
        self._is_ros2 = isinstance(self._bag, rosbag2.Reader)
        with self._bag_errors():
            self._bag.open()
        finalize(self, self._bag.close)
        self._types = {each.topic: each.msgtype for each in self._bag.connections if each.msgcount}
        topics = [t for t, kind in self._types.items() if kind in _PACKETS or kind.endswith("/EventArray")]
        # A driver sends its triggers in the same packets as its events.
        if not (topics := [topic for topic in topics if "trigger" not in topic.rpartition("/")[2]]):
            found = ", ".join(self._types) or "none"
            raise EvreelError(
                f"{path} has no topic of dvs_msgs or event_camera_msgs. Its topics are: {found}."
            )
        self.model = self._topic = self._choose_camera(topics)
        self._is_packed = self._types[self._topic] in _PACKETS
        self._offset_us: int | None = None
        self._can_seek = not self._is_packed or EventPacket.of(next(self._messages(self._topic))).stands_alone
        next(self._events_from(0))  # sets the offset
        size = next(self._messages(self._topic)).size()
        self._settle_size(size if size.pixels else None)
        self._image_topic = self._choose_images(len(topics)) if options.frames else None

    @property
    def streams(self) -> list[str]:
        return list(self._types)

    def _holds_frames(self) -> bool:
        return self._image_topic is not None

    def _event_places(self) -> int:
        return self._frame_places() if self._can_seek else 1

    def _frame_places(self) -> int:
        return self._bag.duration // _PLACE_NS + 1

    def _events_from(self, place: int) -> Iterator[Events]:
        messages = self._messages(self._topic, place)
        if not self._is_packed:
            yield from map(events_in_arrays, in_groups(messages, ARRAY_EVENT_BYTES))
            return
        decoder = PacketDecoder(self._offset_us)
        for group in in_groups(decoder.decode(EventPacket.of(message)) for message in messages):
            self._offset_us = decoder.offset_us
            yield Events.join(group)

    def _frames_from(self, place: int) -> Iterator[Keyframe]:
        return self._images(self._image_topic, place) if self._image_topic else iter(())

    def _images(self, topic: str, place: int = 0) -> Iterator[Keyframe]:
        for message in self._messages(topic, place):
            if (samples := image_in(message, "Compressed" in self._types[topic])) is None:
                return
            yield Keyframe(message.stamp_us, 0, self._levels(samples))

    def _choose_images(self, cameras: int) -> str | None:
        """Return the topic of the camera's own frames: of its size, and the nearest to its events in name."""

        def kinship(topic: str) -> tuple[int, bool, int]:
            shared = takewhile(bool, map(eq, topic.strip("/").split("/"), self._topic.strip("/").split("/")))
            return sum(shared), "raw" in topic, -len(topic)

        topics = sorted((t for t, kind in self._types.items() if kind in _IMAGES), key=kinship, reverse=True)
        for topic in topics:
            first = None if _NOT_PHOTOGRAPHS.search(topic.lower()) else next(self._images(topic), None)
            is_own = kinship(topic)[0] >= self._topic.strip("/").count("/")
            if first and size_of(first.image) == self.sensor and (is_own or len(topics) == cameras == 1):
                return topic
        if topics:
            self.note(f"Not using the images of {', '.join(topics)}, which are not this camera's frames.")
        return None

    def _messages(self, topic: str, place: int = 0) -> Iterator[Message]:
        connections = [each for each in self._bag.connections if each.topic == topic]
        with self._bag_errors():
            for _, _, data in self._bag.messages(connections, self._bag.start_time + place * _PLACE_NS):
                yield Message(data, self._is_ros2)

    @contextmanager
    def _bag_errors(self) -> Iterator[None]:
        try:
            yield
        except (rosbag1.ReaderError, rosbag2.ReaderError, apsw.Error, MemoryError, AssertionError) as error:
            repair = "`mcap recover` or `ros2 bag reindex`" if self._is_ros2 else "`rosbag reindex`"
            cause = str(error).rstrip(".") or "it is damaged"
            raise EvreelError(
                f"{self.path} is a ROS bag that cannot be read ({cause}).",
                f"If its recorder was stopped short, repair it with {repair}.",
            ) from error


def _bag_at(path: Path) -> rosbag1.Reader | rosbag2.Reader:
    """rosbags tells a ROS 2 file's storage by its suffix, which a user may have changed."""
    if path.is_dir():
        return rosbag2.Reader(path)
    with path.open("rb") as file:
        magic = file.read(1)
    if magic == b"#":
        return rosbag1.Reader(path)

    class Renamed(rosbag2.Reader):
        STORAGE_PLUGINS = {path.suffix: rosbag2.Reader.STORAGE_PLUGINS[".db3" if magic == b"S" else ".mcap"]}  # noqa: RUF012

    return Renamed(path)
