"""`query` and `export`, on what a real server made of files in which each frame shows its number."""

import json
import shutil
from fractions import Fraction
from itertools import groupby

import numpy as np
import PIL.Image
import pytest

from evreel.core.errors import EvreelError
from evreel.core.ranges import ALL_TIME
from evreel.core.time import DAY, SECOND, TimeRange
from evreel.footage.local import LocalFootage
from evreel.footage.options import RenderOptions
from evreel.formats.aedat4 import Aedat4Reader
from evreel.formats.video import read_video, video_info
from evreel.store.archive import Archive
from evreel.store.files.protection import Protection, protect
from evreel.store.limits import Limit, Limits
from evreel.store.upkeep.retention import Retention
from evreel.store.writer import open_store
from support import chunks as made_up
from support.footage import CARD, FRAME_TIMES, START_US, seconds, shown
from support.pictures import number_of, read_pngs


@pytest.fixture
def data(numbered_archive):
    return numbered_archive


@pytest.fixture
def export(data, tmp_path):
    def export(period, camera="door", out="out.mp4", **options):
        LocalFootage(data).export(camera, period, tmp_path / out, RenderOptions(**options))
        return tmp_path / out

    return export


def test_query_lists_spans_cut_to_the_range(evreel, data):
    options = "--camera door --from 2020-05-11T04:12:21.5 --to 1589163153500 --tz Europe/Zurich --json"
    result = evreel("query", "--data", data, *options.split())
    first, second = json.loads(result.stdout)
    assert (first["camera"], first["start"]) == ("door", "2020-05-11T04:12:21.500000+02:00")
    assert (first["start_us"], second["end_us"]) == (START_US + 1_500_000, START_US + 13_500_000)
    assert "from 2020-05-11 04:12:21.500+02:00 to 2020-05-11 04:12:33.500+02:00" in result.stderr


def test_the_table_shows_gaps_with_their_reasons(evreel, data):
    lines = evreel("query", "--data", data, "--camera", "door", env={"TZ": "Asia/Tokyo"}).stdout.splitlines()
    assert [line.split("  ")[-1].strip() for line in lines[2:]] == [
        *["video", "gap: nothing received"] * 2,
        "video",
    ]
    assert "2020-05-11 11:12:20.000+09:00" in lines[2]


def test_an_empty_answer_says_where_the_footage_is(evreel, data):
    result = evreel("query", "--data", data, "--last", "2h", "--tz", "UTC", "--json")
    assert json.loads(result.stdout) == []
    assert "nearest footage, of 'door', runs from 2020-05-11 03:12:20.000+00:00" in result.stderr
    queued = evreel("query", "--data", data, "--camera", "yard", "--from", START_US + 100 * SECOND)
    assert "still in the queue" in queued.stdout


@pytest.mark.parametrize(("first", "stop"), [(0, 360), (17, 343), (200, 201)])
def test_an_export_is_cut_to_the_frame(export, data, first, stop):
    assert len(Archive(data).clips("door", seconds(0, 12))) > 1
    video = export(TimeRange(FRAME_TIMES[first], FRAME_TIMES[stop]))
    assert shown(video) == list(range(first, stop))


def test_a_short_gap_keeps_its_length_and_a_long_one_becomes_a_card(evreel, data, tmp_path):
    result = evreel("export", "--data", data, "--camera", "door", "-o", out := tmp_path / "out.mp4")
    assert shown(out) == [*range(360), *[CARD] * 30, *range(390, 420), *[CARD] * 60, *range(900, 930)]
    assert "is missing (nothing received)" in result.stderr
    tags = video_info(out).tags
    assert tags["comment"].startswith("Reconstructed") and tags["creation_time"].startswith(
        "2020-05-11T02:12:20"
    )


def test_pngs_hold_the_footage_alone_each_with_its_time(export):
    frames = read_pngs(export(seconds(11.9, 13.1), out="frames"))
    assert [(t_us, number_of(image)) for t_us, image in frames] == [
        (FRAME_TIMES[number], number) for number in (357, 358, 359, 390, 391, 392)
    ]


def test_rendering_again_gives_slow_motion_and_invents_nothing_in_a_gap(export):
    video = export(seconds(11.9, 13.1), fps=Fraction(90), slow=Fraction(3))
    assert video_info(video).fps == 30
    before, gap, after = (list(run) for _, run in groupby(shown(video), lambda number: number == CARD))
    assert (before[::3], len(gap), after[::3]) == ([357, 358, 359], 92, [390, 391, 392])


def test_clips_of_another_rate_keep_their_real_speed(export):
    numbers = shown(export(seconds(0, 2.5), "yard"))
    assert numbers == [*range(60), *(number for number in range(60, 75, 3) for _ in range(3))]


def test_a_little_footage_at_a_higher_rate_loses_no_frames(export):
    assert shown(export(seconds(1.9, 2.9), "yard"))[:6] == [57, 58, 59, 60, 60, 60]


def test_queued_footage_can_be_rendered_at_once(export):
    with pytest.raises(EvreelError, match=r"still in the queue.*`fps=30`"):
        export(seconds(99, 102), "yard")
    assert shown(export(seconds(99, 102), "yard", fps=Fraction(30))) == list(range(500, 530))


def test_the_clock_is_drawn_in_a_corner(export):
    ((_, plain),) = read_pngs(export(seconds(1, 1.01), out="plain"))
    ((_, stamped),) = read_pngs(export(seconds(1, 1.01), out="stamped", clock=True))
    ((_, played),) = read_video(export(seconds(1, 1.01), clock=True))
    assert (stamped[:80] == plain[:80]).all()
    assert stamped[80:].min() < 40 and played[80:].min() < 60 < plain.min()


def test_the_originals_come_back_across_gaps(export):
    batches = list(Aedat4Reader(export(seconds(11.9, 13.1), out="out.AEDAT4")))
    numbers = [357, 358, 359, 390, 391, 392]
    assert [t_us for batch in batches for t_us in batch.events.t] == [
        FRAME_TIMES[number] for number in numbers
    ]
    assert [number_of(keyframe.image) for batch in batches for keyframe in batch.keyframes] == numbers


@pytest.mark.parametrize(
    ("camera", "period", "cause"),
    [
        ("door", seconds(100, 200), r"no video .* \(nothing received\). The nearest"),
        ("door", seconds(1.001, 1.002), "shorter than one frame"),
        ("gate", ALL_TIME, "Choose from 'door', 'yard'"),
    ],
)
def test_an_export_of_nothing_says_why_and_writes_nothing(export, tmp_path, camera, period, cause):
    with pytest.raises(EvreelError, match=cause):
        export(period, camera)
    assert not list(tmp_path.iterdir())


def test_a_still_is_made_at_an_exact_instant(evreel, data, tmp_path):
    t_us = FRAME_TIMES[100] + 777
    evreel(
        "export",
        "--data",
        data,
        "--camera",
        "door",
        "--at",
        t_us,
        "--engine",
        "bridge",
        "-o",
        tmp_path / "a.png",
    )
    with PIL.Image.open(tmp_path / "a.png") as still:
        assert (number_of(np.asarray(still)), still.info["time_us"]) == (100, str(t_us))
        assert still.info["comment"].startswith("Reconstructed")


def test_a_start_as_it_is_printed_gives_the_first_picture(data, tmp_path):
    start_us = Archive(data).spans("door")[1].period.start_us
    early = TimeRange(start_us - 999, start_us - 998)
    assert (
        LocalFootage(data).export("door", early, tmp_path / "a.png", RenderOptions()).period.start_us
        == start_us
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--at 1589163152.5 -o a.jpeg", "no video of 'door' at 2020-05-11"),
        ("--at 1589163141 -o a.mp4", "ask for a .png or .jpg"),
        ("--from 1589163141 -o a.png", "Give its instant with --at"),
        ("--from 1589163141 -o -", "Cannot write '-'"),
    ],
)
def test_a_still_needs_one_instant_that_was_recorded(evreel, data, tmp_path, options, cause):
    result = evreel("export", "--data", data, "--camera", "door", *options.split(), check=False, cwd=tmp_path)
    assert cause in result.stderr and not list(tmp_path.iterdir())


def test_originals_that_retention_took_from_under_the_video_are_reported_missing(tmp_path):
    chunks = made_up.make_run(12)
    with open_store(tmp_path / "data") as store:
        for day in range(3):
            made_up.add(store, chunks[4 * day : 4 * day + 4 + day // 2], made_up.NOW_US + day * DAY)
        made_up.finish(queue := made_up.queue_of(store), made_up.claim_all(queue))
        protect(store.folder, Protection("gate", made_up.at(1), made_up.at(2), ""))
        retention = Retention(store, Limits(originals=Limit(max_age_us=DAY // 2)), renders=True)
        while retention.step(made_up.NOW_US + 2 * DAY):
            pass
    for period in ALL_TIME, made_up.between(0, 8), made_up.between(4, 12):
        exported = LocalFootage(tmp_path / "data").export(
            "gate", period, tmp_path / "out.aedat4", RenderOptions()
        )
        assert exported.missing.startswith("4 s of this range is missing (deleted by retention)")


def test_a_still_comes_from_the_stored_video_once_the_originals_are_gone(data, tmp_path):
    with open_store(shutil.copytree(data, tmp_path / "data")) as store:
        store.db.execute("DELETE FROM stretches")
    footage, out = LocalFootage(tmp_path / "data"), tmp_path / "a.png"
    exported = footage.export("door", FRAME_TIMES[100] + 20_000, out, RenderOptions())
    assert (exported.period.start_us, number_of(np.asarray(PIL.Image.open(out)))) == (FRAME_TIMES[101], 101)
    assert "the stored video's nearest frame" in exported.missing
    with pytest.raises(EvreelError, match="originals of this range are gone"):
        footage.export("door", FRAME_TIMES[100], out, RenderOptions(exposure_us=0))
