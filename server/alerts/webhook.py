"""Posts alerts as JSON."""

from base64 import b64encode
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from string import punctuation
from urllib.parse import quote

from evreel.server.alerts.alert import Alert
from evreel.server.alerts.outbox import Address, RefusedError

_TIMEOUT_S = 10


class Webhook:
    """Posts only where the owner has said, and follows no redirect. Raises EvreelError for a bad URL."""

    def __init__(self, url: str) -> None:
        self.address = Address.parse(url, "webhook", {"https": 443, "http": 80})
        self._headers = {"Content-Type": "application/json", "User-Agent": "evreel"}
        if login := self.address.login:
            self._headers["Authorization"] = "Basic " + b64encode(":".join(login).encode()).decode()

    def deliver(self, alert: Alert) -> None:
        address = self.address
        connect = HTTPSConnection if address.scheme == "https" else HTTPConnection
        path = "/" + quote(address.path.removeprefix("/"), safe=punctuation)
        try:
            with closing(connect(address.host, address.port, timeout=_TIMEOUT_S)) as connection:
                connection.request("POST", path, alert.json(), self._headers)
                status = connection.getresponse().status
        except HTTPException:
            raise OSError("it gave no answer in HTTP") from None
        if status >= 300:
            raise (OSError if status >= 500 or status in (408, 429) else RefusedError)(
                f"it answered {status}"
            )

    def close(self) -> None:
        """Do nothing, since it holds nothing open."""
