"""Makes alerts, and hands each to every receiver."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlencode

from evreel.core.time import DAY, now_us
from evreel.core.units import format_duration
from evreel.footage.episodes import listed
from evreel.footage.times import format_time, unix_text
from evreel.server.alerts.alert import Alert, AlertKind, is_late
from evreel.server.alerts.outbox import Address, Outbox, Receiver
from evreel.server.alerts.troubles import Troubles
from evreel.server.alerts.webhook import Webhook
from evreel.server.settings import AlertSettings
from evreel.server.share import Share
from evreel.store.archive import Archive
from evreel.store.episodes import Episode

_PICTURE_LASTS_US = DAY


class Dispatcher:
    """Sends alerts, and never waits for a receiver. Raises EvreelError for an address that is malformed."""

    def __init__(self, settings: AlertSettings, archive: Archive, token: str | None) -> None:
        self._archive, self._token, self._troubles = archive, token, Troubles()
        self.url = (settings.public_url or "").strip().rstrip("/")
        if self.url:
            Address.parse(self.url, "public-url", {"https": 443, "http": 80})
        receivers: list[Receiver] = [Webhook(url) for url in settings.webhooks]
        self._mqtt = None
        if settings.mqtt:
            from evreel.server.alerts.mqtt import Mqtt

            self._mqtt = Mqtt(settings.mqtt, archive)
            receivers.append(self._mqtt)
        self._outboxes = [Outbox(receiver) for receiver in receivers]
        self._listeners: list[Callable[[Alert], None]] = [outbox.put for outbox in self._outboxes]
        self._unannounced: set[str] = set()

    def close(self) -> None:
        for outbox in self._outboxes:
            outbox.close()

    @contextmanager
    def listening(self, listener: Callable[[Alert], None]) -> Iterator[None]:
        """Have `listener` called, from the server's loop, with each alert."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def announce(self, camera: str, episode: Episode) -> None:
        """Tell of an episode's start or end. One that is found late is told of once, when it is whole."""
        period, zones = episode.period, episode.whole.zones
        place, length = camera + f" ({', '.join(zones)})" * bool(zones), format_duration(period.duration_us)
        kind: AlertKind
        if episode.ongoing and is_late(period.start_us):
            self._unannounced.add(episode.id)
            return
        if episode.ongoing:
            kind, t_us, message = "episode_start", period.start_us, f"Motion at {place}."
        elif episode.id in self._unannounced:
            self._unannounced.remove(episode.id)
            kind, t_us = "episode_late", period.start_us
            message = f"Earlier, at {format_time(t_us)}, there was motion at {place} for {length}."
        else:
            kind, t_us, message = "episode_end", period.end_us, f"Motion at {place} ended after {length}."
        link = f"{self.url}/#" + urlencode({"camera": camera, "t": unix_text(period.start_us)})
        picture = Share(now_us() + _PICTURE_LASTS_US, episode=episode.id).path(self._token)
        self._send(
            Alert(kind, message, camera, t_us, listed(camera, episode, None), link, f"{self.url}/{picture}")
        )

    def look_for_trouble(self) -> None:
        if self._listeners:
            status = self._archive.status()
            for alert in self._troubles.news(status):
                self._send(alert)
            if self._mqtt:
                self._mqtt.follow([camera.name for camera in status.cameras])

    def _send(self, alert: Alert) -> None:
        for listener in list(self._listeners):
            listener(alert)
