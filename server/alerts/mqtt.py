"""Publishes alerts to an MQTT broker, and describes each camera for Home Assistant's discovery."""

import json
import logging
import re
from contextlib import suppress
from urllib.parse import unquote

from paho.mqtt.client import Client, MQTTMessage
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
_ENTITIES = {
    "motion": ("binary_sensor", "state_topic", {"device_class": "motion"}),
    "silent": ("binary_sensor", "state_topic", {"device_class": "problem"}),
    "picture": ("camera", "topic", {}),
}
_SENSORS = "motion", "silent"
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
        self._retained: set[str] = set()
        """The cameras, by their names in topics, of which the broker may hold a state."""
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
        client.on_message = lambda _client, _data, message: self._heard(message)
        client.connect_async(address.host, address.port)
        client.loop_start()

    def deliver(self, alert: Alert) -> None:
        if not self._client.is_connected():
            raise OSError(self._refusal or "it is not connected")
        if alert.camera:
            self._describe(stub := _stub(alert.camera), alert.camera)
        if alert.camera and alert.kind in _STATES:
            sensor, is_on = _STATES[alert.kind]
            is_on &= not (alert.episode and alert.is_late)
            (self._on.add if is_on else self._on.discard)((stub, sensor))
            self._publish_state(stub, sensor)
        # If the connection breaks now, the client itself sends this again.
        with suppress(RuntimeError):
            self._client.publish(f"{self._prefix}/alerts", alert.json(), qos=1).wait_for_publish(_PATIENCE_S)
        if (episode := alert.episode) and not alert.is_late:
            with suppress(EvreelError, OSError):  # Its footage has gone.
                picture = thumbnail(self._archive, episode.camera, episode.best_us)
                # Not retained: the broker would keep it after the footage is erased.
                self._client.publish(f"{self._prefix}/{_stub(episode.camera)}/picture", picture)

    def follow(self, cameras: list[str]) -> None:
        """Describe these cameras, and take back what the broker holds of others. Any thread may call this."""
        if self._client.is_connected():
            present = {_stub(camera): camera for camera in cameras}
            for stub in self._retained.copy() - present.keys():
                self._withdraw(stub)
            for stub, camera in present.items():
                self._describe(stub, camera)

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
        self._client.subscribe(f"{self._prefix}/+/motion")
        self._client.publish(f"{self._prefix}/status", "online", retain=True)

    def _heard(self, message: MQTTMessage) -> None:
        """Learn what an earlier server left, since a camera may have been renamed or removed meanwhile."""
        if message.retain:
            self._retained.add(message.topic.split("/")[-2])

    def _refused(self, refusal: str) -> None:
        if refusal != self._refusal:
            logger.warning("Cannot use %s: %s. Will keep trying.", self.address, refusal)
        self._refusal = refusal

    def _describe(self, stub: str, camera: str) -> None:
        if stub in self._described:
            return
        self._described.add(stub)
        self._retained.add(stub)
        for name, (_, topic_key, own) in _ENTITIES.items():
            config = {
                "name": name.capitalize(),
                "unique_id": f"{self._node(stub)}_{name}",
                topic_key: f"{self._prefix}/{stub}/{name}",
                "availability_topic": f"{self._prefix}/status",
                "device": {"identifiers": [self._node(stub)], "name": camera, "manufacturer": "evreel"},
            }
            self._client.publish(self._config_topic(stub, name), json.dumps(config | own), retain=True)
        for sensor in _SENSORS:
            self._publish_state(stub, sensor)

    def _withdraw(self, stub: str) -> None:
        """Turn a camera's sensors off for those who listen, and have the broker forget it."""
        self._described.discard(stub)
        self._retained.discard(stub)
        for sensor in _SENSORS:
            self._on.discard((stub, sensor))
            self._publish_state(stub, sensor)
            self._client.publish(f"{self._prefix}/{stub}/{sensor}", retain=True)
        for name in _ENTITIES:
            self._client.publish(self._config_topic(stub, name), retain=True)

    def _publish_state(self, stub: str, sensor: str) -> None:
        state = "ON" if (stub, sensor) in self._on else "OFF"
        self._client.publish(f"{self._prefix}/{stub}/{sensor}", state, retain=True)

    def _config_topic(self, stub: str, name: str) -> str:
        return f"{_DISCOVERY}/{_ENTITIES[name][0]}/{self._node(stub)}/{name}/config"

    def _node(self, stub: str) -> str:
        return f"{self._prefix}/{stub}".replace("/", "_")


def _stub(camera: str) -> str:
    """Return a camera's name as it stands in topics."""
    return safe_name(camera).replace("+", "-")
