"""The server's key, and the cameras that it admits. See docs/security.md.

Each admitted camera is one file, named by its public key and holding its name. So a file's removal revokes
the key at once, and nobody need be told.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import zmq
from zmq.utils import z85

from evreel.core.errors import EvreelError
from evreel.core.replace import sync, write_whole
from evreel.store.files.folder import Folder
from evreel.transport.envelope import check_camera_name
from evreel.transport.keys import CameraKeys, parse_key


class Keyring:
    """The `keys` folder of a data folder, which need not exist. It is private to the data folder's owner."""

    def __init__(self, data: Path) -> None:
        self._data, self.folder = data, Folder(data).keys
        self._server_file = self.folder / "server.secret"

    @property
    def exists(self) -> bool:
        """True from the first enrolment on, so that revoking the last camera does not admit everyone."""
        return self._server_file.exists()

    def server_secret(self) -> bytes:
        try:
            return parse_key(self._server_file.read_text("ascii", "replace"))
        except EvreelError as error:
            raise EvreelError(
                f"{self._server_file} is damaged. Restore it, or remove its folder and enroll again."
            ) from error

    def camera_of(self, public_key: bytes) -> str | None:
        """The name that a key was enrolled under, unless it is unknown or revoked."""
        try:
            return self._camera_file(public_key).read_text("utf-8", "replace")
        except FileNotFoundError:
            return None

    @contextmanager
    def enrolling(self, camera: str) -> Iterator[CameraKeys]:
        """New keys, for the block to hand over. The camera is admitted only if the block succeeds."""
        check_camera_name(camera)
        self._data.mkdir(parents=True, exist_ok=True, mode=0o750)
        self.folder.mkdir(exist_ok=True, mode=0o700)
        os.lchown(self.folder, *self._owner())
        with self._locked():
            if camera in Folder(self._data).enrolled().values():
                raise EvreelError(f"{camera!r} is enrolled already. To replace its key, revoke it first.")
            server_secret = self.server_secret() if self.exists else _new_secret()
            secret = _new_secret()
            yield CameraKeys(secret, _public(server_secret))
            if not self.exists:
                self._write(self._server_file, server_secret.hex())
            self._write(self._camera_file(_public(secret)), camera)
        sync(self._data)

    def revoke(self, camera: str) -> None:
        cameras = Folder(self._data).enrolled()
        if camera not in cameras.values():
            known = ", ".join(map(repr, sorted(cameras.values())))
            cure = f"Choose from {known}." if known else "None is. Check --data."
            raise EvreelError(f"No camera called {camera!r} is enrolled in {self._data}. {cure}")
        for path, name in cameras.items():
            if name == camera:
                path.unlink(missing_ok=True)
        sync(self.folder)

    def _camera_file(self, public_key: bytes) -> Path:
        return self.folder / f"{public_key.hex()}.camera"

    def _write(self, path: Path, text: str) -> None:
        write_whole(path, [text.encode()], "partial", mode=0o600, owner=self._owner())
        sync(self.folder)

    def _owner(self) -> tuple[int, int]:
        """After `sudo evreel enroll`, the server's own user must be able to read the keys."""
        found = self._data.stat()
        return (found.st_uid, found.st_gid) if os.geteuid() == 0 else (-1, -1)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        descriptor = os.open(self.folder, os.O_RDONLY | os.O_NOFOLLOW)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def enroll(data: Path, name: str, address: str, out: Path) -> None:
    """Admit a camera, and write the config file with which it connects to `address`. Raises EvreelError."""
    if address.startswith(("tcp://0.0.0.0:", "tcp://[::]:")):
        raise EvreelError(
            f"A camera cannot connect to {address}. Give --server this machine's name or address."
        )
    with Keyring(data).enrolling(name) as keys:
        values = {
            "camera": name,
            "server": address,
            "server-key": keys.server_public.hex(),
            "key": keys.secret.hex(),
        }
        lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items()]
        try:
            write_private(out, "".join(["# For `evreel capture --config`. Keep it private.\n", *lines]))
        except FileExistsError as error:
            raise EvreelError(f"{out} exists already. Remove it, or name another with -o.") from error


def write_private(path: Path, text: str) -> None:
    """A new file that only its owner can ever read. Raises FileExistsError rather than replace one."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def _new_secret() -> bytes:
    return z85.decode(zmq.curve_keypair()[1])


def _public(secret: bytes) -> bytes:
    return z85.decode(zmq.curve_public(z85.encode(secret)))
