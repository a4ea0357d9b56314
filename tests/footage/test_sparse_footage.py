"""Footage with gaps, few keyframes or nothing in it keeps its picture, and gains no time."""

import numpy as np
import pytest

import evreel
from evreel.formats.aedat4 import Aedat4Reader
from evreel.server.changes.erasing import erase
from evreel.store.writer import open_store
from support import chunks as made_up
from support.chunks import at, between
from support.daemons import Server
from support.footage import FRAME_TIMES, seconds
from support.pictures import number_of

RED = 200, 60, 30


def stored(data, chunks):
    with open_store(data) as store:
        made_up.add(store, chunks)
    return evreel.open(data)


def is_red(image):
    return np.abs(image.mean(axis=(0, 1)) - RED).max() < 12


def test_a_keyframe_holds_the_picture_until_the_next_however_late_that_is(tmp_path):
    footage = stored(tmp_path / "data", made_up.make_run(400, keyframes=[0.5, 399], events=2))
    footage.export(out=(file := tmp_path / "a.aedat4"))
    (direct,) = evreel.reconstruct_frames(file, at=at(170), engine="bridge")
    assert np.abs(np.int16(footage.still(None, at(170), engine="bridge").image) - direct.image).max() <= 2
    with Server(tmp_path / "data", "--engine", "bridge", "--fps", "0.1", "--workers", "1") as server:
        server.wait_until_rendered()
    assert [is_red(frame.image) for frame in footage.frames()] == [True] * 40
    assert is_red(footage.still(None, at(380)).image)


def test_an_erased_keyframe_is_in_no_frame_once_erase_returns(tmp_path):
    footage = stored(data := tmp_path / "data", made_up.make_run(120, keyframes=[0.5, 100, 105], events=2))
    with Server(data, "--engine", "bridge", "--fps", "0.1", "--workers", "1") as server:
        server.wait_until_rendered()
    assert all(is_red(frame.image) for frame in footage.frames())
    erase(data, "gate", between(0, 1))
    assert [span.period for span in footage.spans()] == [between(1, 120)]
    assert [is_red(frame.image) for frame in footage.frames(None, between(1, 80))] == [False] * 7
    assert all(is_red(frame.image) for frame in footage.frames(None, between(100, 120)))


def test_the_originals_between_two_keyframes_come_with_them(tmp_path):
    footage = stored(tmp_path / "data", made_up.make_run(9, keyframes=[1, 4, 7]))
    exported = footage.export(None, between(2, 3), out=(file := tmp_path / "a.aedat4"))
    assert (exported.frames, exported.period) == (2, between(0.9, 4.1))
    assert all(is_red(frame.image) for frame in evreel.reconstruct_frames(file, fps=2, engine="bridge"))
    assert footage.export(None, between(3, 5), out=file).period == between(3, 5)


def test_an_export_of_a_still_scene_with_no_events_can_be_opened(tmp_path):
    stored(tmp_path / "data", made_up.make_run(3, events=0)).export(out=(file := tmp_path / "a.aedat4"))
    assert Aedat4Reader(file).period == between(0, 3)
    assert len(list(evreel.reconstruct_frames(file, fps=2, engine="bridge"))) == 6


@pytest.fixture
def with_a_gap(numbered_archive, tmp_path):
    evreel.open(numbered_archive).export("door", seconds(11.9, 13.1), out=tmp_path / "a.aedat4")
    return tmp_path / "a.aedat4"


def test_an_exported_gap_is_a_gap_when_it_is_captured_again(with_a_gap, numbered_archive, tmp_path):
    with Server(tmp_path / "again", "--workers", "0") as server:
        server.capture(with_a_gap, "door", "--bin", "1us")
    before, after = (
        evreel.open(data).gaps("door", seconds(11.9, 13.1)) for data in (numbered_archive, server.data)
    )
    assert [gap for gap in after if gap.reason != "queued"] == before != []


def test_nothing_is_reconstructed_in_an_exported_gap(with_a_gap):
    def numbers(**wanted):
        return [
            number_of(each.image) for each in evreel.reconstruct_frames(with_a_gap, engine="bridge", **wanted)
        ]

    assert numbers() == [357, 358, 359, 390, 391, 392]
    assert numbers(start=FRAME_TIMES[359], end=FRAME_TIMES[391]) == [359, 390]
    assert numbers(start=FRAME_TIMES[391]) == [391, 392]
    assert numbers(at=[FRAME_TIMES[391], FRAME_TIMES[358]]) == [391, 358]
    with pytest.raises(evreel.EvreelError, match="Nothing was recorded from"):
        numbers(at=FRAME_TIMES[375])


def test_dv_processing_reads_an_export_that_states_its_gaps(with_a_gap):
    recording = pytest.importorskip("dv_processing").io.MonoCameraRecording(str(with_a_gap))
    assert len(recording.getEventsTimeRange(*recording.getTimeRange())) >= 5
