import fcntl
import gc
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from evreel.core.tuning import importing

pytest_plugins = ["support.usb_camera"]

# Hundreds of tests start evreel, and each would compile its source anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
if "PYTEST_XDIST_WORKER" in os.environ:  # every core has a test already, and idle threads spin
    os.environ.setdefault("OMP_NUM_THREADS", "1")
if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:  # under nohup, which the tests' children would inherit
    signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports every library, and the garbage collector need never search those."""
    with importing():
        collected = yield
        gc.freeze()
    return collected


@pytest.fixture(autouse=True, scope="session")
def _no_options_from_the_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("EVREEL_") and name != "EVREEL_RECORDINGS":
                patch.delenv(name)
        patch.setenv("BROWSER", "true")  # or `demo` would open a tab
        yield


@pytest.fixture(scope="session")
def recordings():
    """The folder of real recordings."""
    if not os.environ.get("EVREEL_RECORDINGS"):
        pytest.skip("needs real recordings: set EVREEL_RECORDINGS to their folder")
    return Path(os.environ["EVREEL_RECORDINGS"])


@pytest.fixture(scope="session")
def evreel():
    """Runs the command line in a process of its own."""

    def run(*args, check=True, env=None, cwd=None, timeout=120):
        result = subprocess.run(
            [sys.executable, "-m", "evreel", *map(str, args)],
            capture_output=True,
            text=True,
            env=os.environ | (env or {}),
            cwd=cwd,
            timeout=timeout,
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == 0 or not check, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Copies the data folder that `make(folder)` leaves in `folder`. One worker makes it for all."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def copy(name, make):
        with (shared / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (made := shared / name).exists():
                make(folder := tmp_path_factory.mktemp(name))
                folder.rename(made)
        return shutil.copytree(made / "data", tmp_path_factory.mktemp(name) / "data")

    return copy


@pytest.fixture(scope="session")
def numbered_archive(made_once):
    """A data folder, for reading only."""
    from support.footage import make_archive

    return made_once("footage", make_archive)
