"""Publishes alerts to an MQTT broker, and describes each camera for Home Assistant's discovery."""

import json
import logging
import re
from contextlib import suppress
from urllib.parse import unquote

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from evreel.core.errors import EvreelError
from evreel.footage.export.thumbnails import thumbnail
from evreel.server.alerts.alert import Alert
from evreel.server.alerts.outbox import Address
from evreel.store.archive import Archive
from evreel.store.files.folder import safe_name

logger = logging.getLogger(__name__)

_DISCOVERY = "homeassistant"
_PATIENCE_S = 10
_STATES = {
    "episode_start": ("motion", True),
    "episode_end": ("motion", False),
    "camera_silent": ("silent", True),
    "camera_back": ("silent", False),
}


class Mqtt:
    """The URL's path is the prefix of its topics. Raises EvreelError for a bad URL."""

    def __init__(self, url: str, archive: Archive) -> None:
        self.address = address = Address.parse(url, "mqtt", {"mqtt": 1883, "mqtts": 8883})
        self._archive, self._prefix = archive, unquote(address.path).strip("/") or "evreel"
        if not re.fullmatch(r"[\w/-]+", self._prefix, re.ASCII):
            raise EvreelError("The path of --mqtt is the topics' prefix. Use letters, digits, _, - and /.")
        self._on: set[tuple[str, str]] = set()
        self._described: set[str] = set()
        self._refusal: str | None = None
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        if address.login:
            client.username_pw_set(*address.login)
        if address.scheme == "mqtts":
            client.tls_set()
        client.will_set(f"{self._prefix}/status", "offline", retain=True)
        client.reconnect_delay_set(1, 15)
        client.on_connect = lambda _client, _data, _flags, reason, _properties: self._connected(reason)
        client.on_connect_fail = lambda *_: self._refused("it cannot be reached")
        client.connect_async(address.host, address.port)
        client.loop_start()

    def deliver(self, alert: Alert) -> None:
        if not self._client.is_connected():
            raise OSError(self._refusal or "it is not connected")
        if alert.camera:
            self._describe(alert.camera)
        if alert.camera and alert.kind in _STATES:
            sensor, is_on = _STATES[alert.kind]
            is_on &= not (alert.episode and alert.is_late)
            (self._on.add if is_on else self._on.discard)((alert.camera, sensor))
            self._publish_state(alert.camera, sensor)
        # If the connection breaks now, the client itself sends this again.
        with suppress(RuntimeError):
            self._client.publish(f"{self._prefix}/alerts", alert.json(), qos=1).wait_for_publish(_PATIENCE_S)
        if (episode := alert.episode) and not alert.is_late:
            with suppress(EvreelError, OSError):  # Its footage has gone.
                picture = thumbnail(self._archive, episode.camera, episode.best_us)
                # Not retained: the broker would keep it after the footage is erased.
                self._client.publish(self._topic(episode.camera, "picture"), picture)

    def introduce(self, camera: str) -> None:
        """Describe a camera that has yet to raise an alert. Any thread may call this."""
        if self._client.is_connected():
            self._describe(camera)

    def close(self) -> None:
        self._client.publish(f"{self._prefix}/status", "offline", retain=True)
        self._client.disconnect()
        self._client.loop_stop()

    def _connected(self, reason: ReasonCode) -> None:
        if reason.is_failure:
            self._refused(f"it refuses the connection ({reason})")
            return
        logger.info("Connected to %s", self.address)
        self._refusal, self._described = None, set()
        self._client.publish(f"{self._prefix}/status", "online", retain=True)

    def _refused(self, refusal: str) -> None:
        if refusal != self._refusal:
            logger.warning("Cannot use %s: %s. Will keep trying.", self.address, refusal)
        self._refusal = refusal

    def _describe(self, camera: str) -> None:
        if camera in self._described:
            return
        self._described.add(camera)
        node = self._topic(camera, "").strip("/").replace("/", "_")
        for component, name, config in (
            (
                "binary_sensor",
                "motion",
                {"state_topic": self._topic(camera, "motion"), "device_class": "motion"},
            ),
            (
                "binary_sensor",
                "silent",
                {"state_topic": self._topic(camera, "silent"), "device_class": "problem"},
            ),
            ("camera", "picture", {"topic": self._topic(camera, "picture")}),
        ):
            shared = {
                "name": name.capitalize(),
                "unique_id": f"{node}_{name}",
                "availability_topic": f"{self._prefix}/status",
                "device": {"identifiers": [node], "name": camera, "manufacturer": "evreel"},
            }
            topic = f"{_DISCOVERY}/{component}/{node}/{name}/config"
            self._client.publish(topic, json.dumps(shared | config), retain=True)
        for sensor in "motion", "silent":
            self._publish_state(camera, sensor)

    def _publish_state(self, camera: str, sensor: str) -> None:
        state = "ON" if (camera, sensor) in self._on else "OFF"
        self._client.publish(self._topic(camera, sensor), state, retain=True)

    def _topic(self, camera: str, leaf: str) -> str:
        return f"{self._prefix}/{safe_name(camera).replace('+', '-')}/{leaf}"
