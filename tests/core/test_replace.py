import stat

import numpy as np
import pytest

from evreel.core.replace import replacing, scratch_in, sweep, write_whole
from evreel.formats.pngs import write_pngs


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_replaced_export_keeps_its_permissions(tmp_path):
    frames = [(t_us, np.zeros((2, 2), np.uint8)) for t_us in range(3)]
    write_pngs(tmp_path, frames[:1], {})
    (tmp_path / "a.mp4").touch()
    for path in tmp_path.iterdir():
        path.chmod(0o400)
    write_pngs(tmp_path, frames, {})
    with replacing(tmp_path / "a.mp4") as partial:
        partial.write_text("new")
    assert {mode_of(path) for path in tmp_path.iterdir()} == {0o400}
    assert (tmp_path / "a.mp4").read_text() == "new"


def test_a_write_that_fails_leaves_the_old_file_alone(tmp_path):
    def failing():
        yield b"new"
        raise OSError("full")

    write_whole(path := tmp_path / "a", [b"old"], mode=0o600)
    with pytest.raises(OSError, match="full"):
        write_whole(path, failing())
    assert (list(tmp_path.iterdir()), path.read_bytes(), mode_of(path)) == ([path], b"old", 0o600)


def test_a_sweep_spares_what_is_in_use_or_not_ours(tmp_path):
    for name in ".evreel-dead.partial", "evreel-demo":
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.mp4").touch()
    (tmp_path / ".evreel-empty.partial").mkdir()
    with scratch_in(tmp_path) as scratch:
        sweep(tmp_path)
        (scratch / "a.mp4").touch()
        sweep(tmp_path)
        assert set(tmp_path.iterdir()) == {scratch, tmp_path / "evreel-demo"}
