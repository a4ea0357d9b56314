import os
import stat
import tomllib
from dataclasses import replace

import pytest
import zmq

from evreel.core.errors import EvreelError
from evreel.formats.aedat4 import write_aedat4
from evreel.server.ingest.keys import Keyring
from evreel.server.ingest.listener import Listener
from evreel.server.subprocesses import Subprocess
from evreel.transport import link as linking
from evreel.transport.greeting import Hello, Welcome
from evreel.transport.link import Link, LinkEvent
from support.daemons import TIMEOUT_S, Server
from support.edge import noise
from support.intruders import ask, ask_once, check_that_intruders_store_nothing, enroll

ODD_NAME = '../Tür "1" \\ \'; DROP TABLE cameras;-- 📷'


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_an_unknown_key_a_revoked_key_and_anothers_name_store_nothing(tmp_path):
    check_that_intruders_store_nothing(tmp_path)


def test_the_enrolled_file_is_all_that_capture_needs_until_it_is_revoked(evreel, tmp_path):
    write_aedat4(file := tmp_path / "take.aedat4", noise())
    with Server(data := tmp_path / "data", "--workers", 0) as server:

        def capture(*options, **how):
            return evreel("capture", "--source", file, "--spool", tmp_path / "spool", *options, **how)

        made = evreel("enroll", ODD_NAME, "--data", data, "--server", server.endpoint, cwd=tmp_path)
        config = tmp_path / made.stdout.strip()
        assert config.parent == tmp_path and mode_of(config) == 0o600
        server.wait_for(lambda: "every camera needs a key" in server.output, TIMEOUT_S)
        capture("--config", config)
        evreel("revoke", ODD_NAME, "--data", data)
        refused = capture("--config", config, "--bin", "2ms", check=False)
    assert refused.returncode == 1 and "unknown there, or revoked" in refused.stderr
    assert [(camera.name, camera.events) for camera in server.archive.cameras()] == [(ODD_NAME, 30_000)]
    secret = tomllib.loads(config.read_text("utf-8"))["key"].encode()
    assert not any(secret in path.read_bytes() for path in data.rglob("*") if path.is_file())
    assert secret.decode() not in made.stderr + refused.stderr + server.output


def test_a_revoked_camera_records_on_and_delivers_once_it_is_enrolled_again(evreel, tmp_path):
    enroll(data := tmp_path / "data", "other")
    with Server(data, "--workers", 0) as server:

        def start(name):
            evreel("enroll", "porch", "--data", data, "--server", server.endpoint, "-o", tmp_path / name)
            options = f"--config={tmp_path / name}", "--source=sim", f"--spool={tmp_path}/spool"
            return Subprocess(tmp_path / "log", "capture", *options)

        with start("old.toml") as edge:
            edge.wait_for(lambda: "Connected" in edge.output, TIMEOUT_S)
            Keyring(data).revoke("porch")
            edge.wait_for(lambda: "revoked" in edge.output and any(tmp_path.glob("spool/*.chunk")), TIMEOUT_S)
            assert edge.stop() == 0
        waiting = list(tmp_path.glob("spool/*.chunk"))
        with start("new.toml") as edge:
            edge.wait_for(lambda: not any(path.exists() for path in waiting), TIMEOUT_S)
    assert waiting and not (tmp_path / "spool/refused").exists()


def test_a_camera_that_was_turned_away_tries_again_and_trusts_no_other_server(tmp_path, monkeypatch):
    monkeypatch.setattr(linking, "RETRY_S", 0.1)
    keys, hello = enroll(data := tmp_path / "data", "gate"), Hello("gate", 0)
    elsewhere = replace(keys, server_public=enroll(tmp_path / "elsewhere", "gate").server_public)
    (entry,) = data.glob("keys/*.camera")
    aside = entry.rename(tmp_path / "aside")
    with Server(data, "--workers", 0) as server:
        link = Link(server.endpoint, keys)
        assert ask(link, hello) is LinkEvent.UNKNOWN_KEY
        aside.rename(entry)
        assert isinstance(ask(link, hello), Welcome)
        link.close()
        assert ask_once(server, elsewhere, hello) is LinkEvent.HUNG_UP


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]", "eth0", "192.0.2.1"])
def test_without_keys_it_will_not_listen_beyond_loopback(tmp_path, monkeypatch, host):
    monkeypatch.setattr(zmq, "Context", lambda: pytest.fail("a socket was opened"))
    with pytest.raises(EvreelError, match=r"without keys.*evreel enroll"):
        Listener(f"tcp://{host}:0", Keyring(tmp_path))


def test_keys_are_private_whatever_the_umask(tmp_path):
    umask = os.umask(0)
    try:
        enroll(tmp_path, "gate")
    finally:
        os.umask(umask)
    assert mode_of(tmp_path / "keys") == 0o700
    assert [mode_of(path) for path in tmp_path.glob("keys/*")] == [0o600, 0o600]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_keys_that_root_makes_belong_to_the_folders_owner(tmp_path):
    os.chown(tmp_path, 4321, 4321)
    enroll(tmp_path, "gate")
    assert {path.stat().st_uid for path in tmp_path.rglob("*")} == {4321}


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["enroll", "gate"], "enrolled already"),
        (["enroll", "porch", "-o", "taken.toml"], "taken.toml exists already"),
        (["enroll", "porch", "-o", "missing/porch.toml"], "No such file"),
        (["enroll", "porch", "--server", "nas"], "tcp://HOST:PORT"),
        (["enroll", "n" * 65], "1 to 64"),
        (["revoke", "porch"], "Choose from 'gate'"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(evreel, tmp_path, arguments, problem):
    enroll(tmp_path / "data", "gate")
    (tmp_path / "taken.toml").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    result = evreel(*arguments, "--data", "data", check=False, cwd=tmp_path)
    assert result.returncode == 1 and problem in result.stderr and result.stderr.count("\n") == 1
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_enrolling_says_when_no_server_has_used_the_folder(evreel, numbered_archive, tmp_path):
    (used := tmp_path / "used").mkdir()
    (used / "evreel.json").write_bytes((numbered_archive / "evreel.json").read_bytes())
    assert "No server has used" not in evreel("enroll", "gate", "--data", used, cwd=tmp_path).stderr
    assert "No server has used" in evreel("enroll", "yard", "--data", "mistyped", cwd=tmp_path).stderr


def test_the_address_to_listen_at_is_not_one_to_connect_to(evreel, tmp_path):
    result = evreel("enroll", "gate", "--data", "data", "--server", "0.0.0.0:5555", check=False, cwd=tmp_path)
    assert "cannot connect to" in result.stderr and not list(tmp_path.iterdir())
