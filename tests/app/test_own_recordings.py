"""Users' own files and arrays, through the commands and Python."""

import json
import re
from datetime import timedelta
from pathlib import Path

import dv_processing as dv
import faery
import numpy as np
import pytest
from click.testing import CliRunner

import evreel
from evreel.cli import main
from evreel.core.time import SECOND
from evreel.formats.video import read_video
from support.daemons import Server
from support.datasets import disc_take
from support.event_files import UNIX_US, camera_events, write_aedat3, write_dsec, write_prophesee
from support.pictures import number_of, numbered_file, read_pngs
from support.scenes import START_US

ROOT = Path(__file__).parents[2]
TAKE = disc_take()
T, X, Y, P = (getattr(TAKE.events, column) for column in "txyp")


def run(*args, status=0):
    result = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def images(source, **options):
    return np.array([frame.image for frame in evreel.reconstruct_frames(source, engine="bridge", **options)])


@pytest.mark.parametrize("page", ["README.md", "docs/recordings.md"])
def test_the_three_lines_from_arrays_to_frames_run(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    events = camera_events(2000, seconds=0.03)
    names = {column: getattr(events, column) for column in "txyp"}
    exec(next(block for block in blocks if "evreel.recording(" in block), names)
    assert np.shape(names["frames"])[1:] == (260, 346, 3)


def test_every_librarys_arrays_give_the_same_frames():
    store = dv.EventStore()
    for row in zip(T.tolist(), X.tolist(), Y.tolist(), P.tolist(), strict=True):
        store.push_back(*row)
    tonic = np.rec.fromarrays([X, Y, T, P], [("x", "i2"), ("y", "i2"), ("t", "i8"), ("p", "?")])
    by_pixel = np.lexsort((Y, X))
    wanted = images(evreel.recording(t=T, x=X, y=Y, p=P, size=(64, 48)))
    assert wanted.shape[1:] == (48, 64, 3) and wanted.std() > 1
    for recording in (
        evreel.recording(store.numpy(), size=(64, 48)),
        evreel.recording(tonic, size=(64, 48, 2)),
        evreel.recording(np.rec.fromarrays([T, X, Y, P], faery.EVENTS_DTYPE), size="64x48"),
        evreel.recording(np.stack([X, Y, T / 1e6, 2.0 * P - 1], 1), size=(64, 48)),
        evreel.recording(t=(T * 1000).tolist(), x=X, y=Y, p=P, size=(64, 48), time_unit="ns"),
        evreel.recording(
            {"x": X, "y": Y, "time": T.astype("m8[us]"), "polarity": P, "note": "a"}, size=(64, 48)
        ),
        evreel.recording(tonic[by_pixel], size=np.array([64.0, 48.0])),
    ):
        assert np.abs(images(recording) - wanted.astype(int)).max() <= 1


def test_arrays_take_keyframes_and_can_do_without_them(tmp_path):
    frames, times = [frame.image for frame in TAKE.frames], [frame.t_us for frame in TAKE.frames]
    recording = evreel.recording(t=T, x=X, y=Y, p=P, frames=frames, frame_times=times)
    assert np.abs(images(recording, at=times[4])[0] - frames[4].astype(int)).mean() < 1
    alone = evreel.recording(t=T, x=X, y=Y, p=P, size=(64, 48))
    assert np.array_equal(images(recording, frames_from="none"), images(alone))
    assert evreel.reconstruct_file(recording, tmp_path / "a.mp4", engine="bridge", starts_at=UNIX_US) == 16


@pytest.mark.parametrize("offset", [timedelta(milliseconds=20), np.timedelta64(20_000_000, "ns")])
def test_a_duration_counts_from_the_start_of_a_recording(offset):
    recording = evreel.recording(t=T, x=X, y=Y, p=P, size=(64, 48))
    for asked in {"at": [offset]}, {"start": offset, "fps": 1000}:
        frames = evreel.reconstruct_frames(recording, engine="bridge", starts_at=UNIX_US, **asked)
        assert next(frames).t_us == UNIX_US + 20_000
    with pytest.raises(evreel.EvreelError, match="is a duration"):
        evreel.to_us(offset)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"t": T, "x": X, "y": Y}, "no column for polarities"),
        ({"t": T[1:], "x": X, "y": Y, "p": P}, "differ in length"),
        ({"t": T, "x": X, "y": Y, "p": P, "frames": np.zeros((48, 64)), "frame_times": [1]}, "N × H × W"),
        ({"t": [], "x": [], "y": [], "p": []}, "no events"),
        ({"t": ["a"], "x": [1], "y": [1], "p": [1]}, "`t` is not an array of numbers"),
        ({"t": T, "x": X, "y": Y, "p": P, "size": (20, 64)}, "outside its 20 × 64 sensor"),
        ({"t": T, "x": X, "y": Y, "p": P, "size": (48, 64)}, "with the width first"),
        ({"t": T, "x": X, "y": Y, "p": P, "size": 64}, "'64' is not a size"),
        ({"t": T, "x": X / 64, "y": Y / 48, "p": P, "size": (64, 48)}, "not pixels"),
        ({"t": T, "x": X / 32 - 1, "y": Y / 24 - 1, "p": P}, "not pixels"),
        ({"t": T, "x": X, "y": Y, "p": P, "frame_times": [1]}, "both `frames` and `frame_times`"),
    ],
)
def test_wrong_arrays_are_named(arrays, message):
    with pytest.raises(evreel.EvreelError, match=message):
        images(evreel.recording(**arrays))


def test_options_settle_what_a_file_leaves_open(tmp_path):
    (path := tmp_path / "a.csv").write_text("1,5,6,10\n0,7,8,20\n")
    told = (
        "--size",
        "64x48",
        "--time-unit",
        "ms",
        "--columns",
        "p,y,x,t",
        "--starts-at",
        "2020-05-11T02:12:27Z",
    )
    found = json.loads(run("inspect", path, *told, "--json").stdout)
    assert (found["width"], found["start_us"], found["duration_us"], found["notes"]) == (
        64,
        UNIX_US,
        10_001,
        [],
    )
    assert "Leave out --size" in run("inspect", "sim", "--size", "64x48", status=1).stderr


@pytest.mark.parametrize("src", ["sim", "numbered.aedat4"])
def test_frames_from_none_uses_the_events_alone(src, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_aedat3(
        Path("numbered.aedat4"), TAKE.events, [evreel.Keyframe(3 * SECOND, 0, np.zeros((48, 64), "u1"))], "x"
    )
    common = "reconstruct", src, "--engine", "bridge", "--duration", "0.1s"
    run(*common, "-o", "with/")
    run(*common, "-o", "alone/", "--frames-from", "none")
    with_frames, alone = (read_pngs(Path(name))[0][1].astype(int) for name in ("with", "alone"))
    assert np.abs(with_frames - alone).mean() > 10 > np.ptp(np.median(alone, (0, 1)))


def test_from_gives_the_frames_that_the_whole_recording_has_there(tmp_path):
    path = numbered_file(tmp_path / "a.aedat4", START_US, range(150))
    assert list(map(number_of, images(path, start="4.5s", end="4.6s"))) == [135, 136, 137]


def test_a_batch_goes_on_past_a_bad_file(tmp_path):
    (folder := tmp_path / "in/night").mkdir(parents=True)
    events = camera_events(2000, seconds=0.1)
    write_prophesee(tmp_path / "in/a.raw", events, "evt2"), write_dsec(tmp_path / "in/a.h5", events)
    write_dsec(folder / "b.h5", events), (tmp_path / "in/bad.raw").write_bytes(b"\0junk")
    result = run(
        "reconstruct", tmp_path / "in", "--engine", "bridge", "-o", out := tmp_path / "out", status=1
    )
    assert "bad.raw is not a recording" in result.stderr and "1 of 4 recordings failed" in result.stderr
    videos = {str(path.relative_to(out)): len(list(read_video(path))) for path in out.rglob("*.mp4")}
    assert videos == {"in-a.h5.mp4": 3, "in-a.raw.mp4": 3, "night/b.mp4": 3}

    two = tmp_path / "in/a.raw", folder / "b.h5"
    assert "[2/2]" in run("reconstruct", *two, "--engine", "bridge", "-o", f"{out}/{{name}}/").stdout
    assert (out / "b/timestamps.txt").read_text().split() == [str(t_us) for t_us, _ in read_pngs(out / "b")]
    assert "Name a folder" in run("reconstruct", *two, "-o", out / "one.mp4", status=1).stderr


def test_a_list_of_times_from_elsewhere_is_not_replaced(tmp_path):
    (listing := tmp_path / "timestamps.txt").write_text("5000\n")
    path = write_dsec(tmp_path / "a.h5", camera_events(2000, seconds=0.1))
    assert "from elsewhere" in run("reconstruct", path, "--at", listing, "-o", tmp_path, status=1).stderr
    assert listing.read_text() == "5000\n"


def test_a_recording_shorter_than_a_frame_gives_one(tmp_path):
    path = write_prophesee(tmp_path / "a.raw", camera_events(400, seconds=0.009), "evt2")
    assert len(images(path)) == 1
    with Server(tmp_path / "data", "--engine", "bridge") as server:
        server.capture(path, "brief", "--starts-at", UNIX_US + 4000)
        server.wait_until_rendered()
    for name, options in {"a.mp4": (), "b.mp4": ("--fps", 10), "frames/": ()}.items():
        run("export", "--data", server.data, *options, "-o", f"{tmp_path}/{name}")
    assert [len(list(read_video(tmp_path / name))) for name in ("a.mp4", "b.mp4")] == [1, 1]
    assert [t_us for t_us, _ in read_pngs(tmp_path / "frames")] == [UNIX_US + 4000]
