"""Real browsers that can reach only this machine, and a real TLS proxy."""

import os
import shutil
import socket
import subprocess
from contextlib import closing, contextmanager, suppress

import pytest

from support.daemons import TIMEOUT_S, wait_until
from support.edge import vacant_address

PROXY_NAME = "recorder.test"
"""Chromium finds this name on loopback, and no other name anywhere."""

_CHROMIUM_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {PROXY_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

_FIREFOX_OFFLINE = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "app.shield.optoutstudies.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "dom.push.connection.enabled": False,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}
"""Beside the driver's own settings, which turn off updates and reports."""

_CADDYFILE = """{{
    admin off
    auto_https disable_redirects
    skip_install_trust
    servers {{
        protocols h1 h2
    }}
}}
https://{name}:{port} {{
    bind 127.0.0.1
    tls internal
    reverse_proxy {upstream}
}}
"""


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]} on PATH")


@contextmanager
def chromium():
    program = _program("chromium-headless-shell", "chromium", "chromium-browser")
    with (
        pytest.importorskip("playwright.sync_api").sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program, args=_CHROMIUM_OFFLINE)) as browser,
    ):
        yield browser


@contextmanager
def firefox(folder, monkeypatch):
    """Yields Mozilla's driver, since Playwright needs a Firefox of its own. Downloads go to `folder`."""
    # Without this, a released Firefox ignores the driver's setting that stops it asking Mozilla for news.
    monkeypatch.setenv("MOZ_REMOTE_SETTINGS_DEVTOOLS", "1")
    driver = pytest.importorskip("marionette_driver.marionette").Marionette(
        port=0,
        app="fxdesktop",
        bin=os.path.realpath(_program("firefox-esr", "firefox")),
        headless=True,
        workspace=str(folder),
        gecko_log=str(folder / "firefox.log"),
        prefs=_FIREFOX_OFFLINE | {"browser.download.folderList": 2, "browser.download.dir": str(folder)},
    )
    try:
        driver.start_session()
        driver.timeout.implicit = TIMEOUT_S
        yield driver
    finally:
        driver.cleanup()


@contextmanager
def tls_proxy(upstream, folder):
    """Caddy as the manual sets it up, but on loopback and with a certificate of its own. Yields its URL."""
    port = int(vacant_address().rpartition(":")[2])
    (folder / "Caddyfile").write_text(_CADDYFILE.format(name=PROXY_NAME, port=port, upstream=upstream))

    def is_ready():
        assert caddy.poll() is None, (folder / "caddy.log").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return any(folder.rglob(f"{PROXY_NAME}.json"))

    with (
        (folder / "caddy.log").open("w") as log,
        subprocess.Popen([_program("caddy"), "run"], cwd=folder, env={"HOME": folder}, stderr=log) as caddy,
    ):
        try:
            wait_until(is_ready)
            yield f"https://{PROXY_NAME}:{port}"
        finally:
            caddy.kill()
