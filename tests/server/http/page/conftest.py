import shutil

import pytest

from evreel.transport.greeting import Hello
from support.browsers import chromium
from support.daemons import Server
from support.viewer import PHONE, footage, viewing
from support.web import ODD_NAME


@pytest.fixture(scope="module")
def browser():
    """Not for the session, since Playwright keeps an event loop running in this thread."""
    with chromium() as browser:
        yield browser


@pytest.fixture
def viewer(browser):
    with viewing(browser) as viewer:
        yield viewer


@pytest.fixture
def phone(browser):
    with viewing(browser, PHONE) as viewer:
        yield viewer


def make_site(folder):
    """Times are in seconds.

    door    0 to 12, 13 to 14 and 3600 to 3601. Each frame shows its number.
    gate    0 to 12 and 100 to 102, with a keyframe 10 ms into each second. Motion in 2, 3 and 7.
    slow    0 to 4 at one frame a second, with keyframes between the frames. Motion in 2.
    yard    a day later, for a second.
    """
    data = folder / "data"
    left, right = (0, 0), (140, 72)
    with Server(data, "--engine", "bridge", "--workers", "1", "--for-camera", "slow:fps=1") as server:
        server.send(
            *footage("door", 0, 12),
            *footage("door", 13, 14),
            *footage("door", 3600, 3601),
            *footage("gate", 0, 12, keyframes=0.01, moving={2: left, 3: left, 7: right}),
            *footage("gate", 100, 102, keyframes=0.01),
            *footage("slow", 0, 4, keyframes=0.4, moving={2: left}),
            *footage("yard", 86_400, 86_401, keyframes=0),
        )
        server.wait_until_rendered()


@pytest.fixture(scope="session")
def site_data(made_once):
    """A data folder, for reading only."""
    return made_once("site", make_site)


@pytest.fixture
def data(site_data, tmp_path):
    """A copy that may be changed."""
    return shutil.copytree(site_data, tmp_path / "data")


@pytest.fixture(scope="session")
def site(site_data, tmp_path_factory):
    """Renders nothing more. It also has a camera with no footage, and one with an odd name and no video."""
    data = shutil.copytree(site_data, tmp_path_factory.mktemp("served") / "data")
    with Server(data, "--engine", "bridge", "--workers", "0") as server:
        server.send(Hello("new", 0), *footage(ODD_NAME, 0, 4, keyframes=None))
        yield server
