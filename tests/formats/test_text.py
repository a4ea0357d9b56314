"""Text as people, spreadsheets and other programs save it."""

import gzip
import zipfile

import numpy as np
import PIL.Image
import pytest

from evreel.core.errors import EvreelError
from evreel.core.events import Events, Sensor
from evreel.formats.text import lines
from evreel.formats.text import reader as text_reader
from evreel.formats.text.numbers import parse_rows
from support.event_files import (
    DAVIS,
    UNIX_US,
    assert_same_events,
    assert_same_frames,
    camera_events,
    camera_frames,
    later,
    read,
)

EVENTS = camera_events(1500, seconds=0.02, start_us=500)


def table(row="{us},{x},{y},{p}", head="", events=EVENTS):
    def line(n, t, x, y, p):
        times = {"us": t, "ns": t * 1000, "ms": f"{t / 1e3:.3f}", "s": f"{t // 10**6}.{t % 10**6:06}"}
        return row.format(n=n, x=x, y=y, p=int(p), sign=2 * p - 1, word=p, e=t / 1e6, **times) + "\n"

    columns = (getattr(events, column).tolist() for column in "txyp")
    return head + "".join(map(line, range(len(events)), *columns))


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (path := tmp_path / "a.csv").write_bytes(text.encode(encoding))
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        table(),
        table("{s}000 {x} {y} {p}", "346 260\n"),
        table("{ms}\t{x}\t{y}\t{sign}"),
        table("{ns};{x};{y};{sign:+}"),
        table("{x},{y},{p},{us}", "%geometry:346,260\n"),
        table("{x} {y} {s} {p} "),
        table("{p}|{y}|{x}|{us}", "P|Y|X|T\n"),
        table("{p},{y},{x},{us}"),
        table("{e:.18e} {x:.18e} {y:.18e} {sign:.18e}", "# t x y p\n"),
        table("  {s:>12} {x:4} {y:4} {sign:2}", "   time [s]    x    y  pol\n"),
        table(
            "{s} {x} {y} {p} {p}", "#!events.txt\n# Format is time (float s), x, y, polarity (0=off, 1=on)\n"
        ),
        table("{n},{us},{x},{y},{word}", ",timestamp,x,y,polarity\n"),
        table("{n},{us},{x},{y},{p}", ",0,1,2,3\n"),
        table('"{n}",{us},{x},{y},{p}', '"t","x","y","p"\n'),
        table('"{s}","{x}","{y}","{p}"', '"Time (s)","X (px)","Y (px)","Polarity"\n'),
        table("{us}, {x}, {y}, {p},", "timeStamp, x, y, ON/OFF,\n"),
        table("{x},{y},left camera,{ms},{p}", "x_coordinate,y_coordinate,note,t_ms,pol\n"),
        table("{s};{x};{y};{p}", "sep=;\nt;x;y;p\n").replace(".", ","),
        table('"{us:,}",{x},{y},{p}', "t,x,y,p\n"),
        table("{us:,};{x};{y};{p}").replace(",", "."),
        table("{us:,};{x};{y};{p}").replace(",", "\N{NO-BREAK SPACE}"),
        table("{ms},{x}.0,{y}.0,{p}.0", "Exported,2024-01-05 10:30:00,,\n,,,\nt,x,y,p\nms,px,px,\n")
        + ",,,\n,,,\n",
        table("[{us}, {x}, {y}, {p}]", "```\n") + "```\n",
        table(head="t,x,y,p\n-,-,-,-\n"),
        table("{us} {x} {y} {sign}").replace("-1", str(2**32 - 1)),
        table(
            "{s} {x} {y} {p} 0",
            "#dvs-events: One event per line:  timestamp(float s) x y polarity(0=off,1=on)\n",
        ),
        table("{us},{x},{y},{word}").replace("True", "positive").replace("False", "negative"),
        table().replace("\n", "\r\n"),
        table().replace("\n", "\r"),
        table().replace("\n", "\n  \n", 3).rstrip(),
        table(head="t,x,y,p\n", events=EVENTS[:700]) + table(head="t,x,y,p\n", events=EVENTS[700:]),
    ],
    ids=lambda text: repr(text[:50]),
)
@pytest.mark.parametrize("block_bytes", [2**20, 9001])
def test_any_way_of_saving_gives_the_same_events(saved, text, block_bytes, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes * (3 if "e-0" in text else 1))
    monkeypatch.setattr(text_reader, "_LONG_BYTES", block_bytes // 2)
    assert_same_events(read(saved(text), size=DAVIS)[1], EVENTS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_heading_states_the_unit_in_any_encoding(saved, encoding):
    reader, events, _ = read(saved(table(head="Time (µs),x,y,p\n"), encoding), size=DAVIS)
    assert_same_events(events, EVENTS)
    assert not reader.notes


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_unix_times_keep_every_microsecond(saved, unit):
    wanted = later(EVENTS, UNIX_US)
    assert_same_events(read(saved(table(f"{{{unit}}} {{x}} {{y}} {{p}}", events=wanted)))[1], wanted)


@pytest.mark.parametrize("heading", ["ts.secs,ts.nsecs", "sec,nanosec", "Time (s),Time (ns)"])
@pytest.mark.parametrize("long_bytes", [2**19, 1000])
def test_a_time_may_be_split_into_seconds_and_nanoseconds(saved, heading, long_bytes, monkeypatch):
    monkeypatch.setattr(text_reader, "_LONG_BYTES", long_bytes)
    wanted = later(EVENTS, UNIX_US + 990_000)
    text = table("{x},{y},{s}000,{p}", events=wanted).replace(".", ",")
    assert_same_events(read(saved(f"x,y,{heading},polarity\n{text}"))[1], wanted)


def test_a_time_given_in_two_units_is_not_added_up(saved):
    assert_same_events(read(saved(table("{s},{ns},{x},{y},{p}", "t_s,t_ns,x,y,p\n")))[1], EVENTS)


def test_a_size_with_its_height_first_does_not_turn_the_picture(saved):
    reader, events, _ = read(saved(table("{s} {x} {y} {p}", "260 346\n")))
    assert_same_events(events, EVENTS)
    assert reader.sensor == DAVIS and any("other way round" in note for note in reader.notes)


def test_whole_milliseconds_are_told_by_a_rate_that_no_camera_has(saved):
    dense = camera_events(8000, seconds=0.2)
    in_ms = Events(dense.t // 1000, dense.x, dense.y, dense.p)
    reader, events, _ = read(saved(table(events=in_ms)))
    assert np.array_equal(events.t, in_ms.t * 1000) and "Taking milliseconds" in reader.notes[1]


def test_a_unit_in_doubt_is_asked_for(saved):
    path = saved(table(events=(wanted := camera_events(4000, seconds=200))))
    with pytest.raises(EvreelError, match=r"microseconds \(about 199.* or nanoseconds.*time.unit"):
        read(path)
    assert_same_events(read(path, time_unit="us")[1], wanted)


def test_columns_in_doubt_are_asked_for(saved):
    path = saved(table("{x},{p},{y},{x},{us}"))
    with pytest.raises(EvreelError, match="Cannot tell which columns"):
        read(path)
    assert_same_events(read(path, columns=("x", "p", "y", "_", "t"))[1], EVENTS)


def test_what_was_inferred_is_said(saved):
    reader = read(saved(table("{x} {y} {s} {p}")))[0]
    assert [note.partition("Taking ")[2][:12] for note in reader.notes] == [
        "them as x, y",
        "seconds.",
        "346 × 260, t",
    ]


@pytest.mark.parametrize(
    "head", ["640 480\n", "# width: 640, height: 480\n", "# Sensor size: 640x480\n", "t x@640 y@480 on\n"]
)
def test_a_stated_size_is_used(saved, head):
    assert read(saved(table("{s} {x} {y} {p}", head)))[0].sensor == Sensor(640, 480)


def test_rows_in_any_order_are_sorted(saved):
    events = camera_events(3000, seconds=0.1)
    for order in np.argsort(events.x, kind="stable"), np.arange(len(events))[::-1]:
        shuffled = events[order]
        assert_same_events(read(saved(table(events=shuffled)))[1], shuffled.in_time_order())


def test_times_before_zero_move_up_by_whole_seconds(saved):
    assert_same_events(read(saved(table(events=later(EVENTS, -9000))))[1], later(EVENTS, 991_000))


def test_compressed_text_is_read(tmp_path):
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(table().encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("events.txt", table())
    for path in tmp_path.iterdir():
        assert_same_events(read(path)[1], EVENTS)


@pytest.mark.parametrize(
    "bad",
    [
        "nan,3,4,1",
        "n/a,3,4,1",
        ",3,4,1",
        "900,3,,1",
        "900,3,4,x",
        "9e,3,4,1",
        "9 0,3,4,1",
        ".,3,4,1",
        "#VALUE!,3,4,1",
    ],
)
@pytest.mark.parametrize("line", [2, 900])
def test_a_bad_line_is_named(saved, bad, line, monkeypatch):
    monkeypatch.setattr(text_reader, "_LONG_BYTES", 0)
    rows = table(head="t,x,y,p\n").splitlines()
    rows[line - 1] = bad
    with pytest.raises(EvreelError, match=rf"Line {line} of .* has no number"):
        read(saved("\n".join(rows)))


def test_a_bad_first_line_is_not_taken_for_a_title(saved):
    with pytest.raises(EvreelError, match=r"Line 2 .* column of times"):
        read(saved(table("{us},{x},{y},{word}", "t,x,y,p\nNaN,215,164,True\n")))


def test_a_line_with_too_many_columns_is_named(saved):
    with pytest.raises(EvreelError, match=r"Line 1501 .* more columns"):
        read(saved(table() + "30,001,5,6,1\n"))


def test_the_bulk_parser_agrees_with_python_or_declines():
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(3000):
        cell = "".join(rng.choice(list("0123456789..-+eE x"), rng.integers(1, 9)))
        found = parse_rows(f"7;{cell};1\n".encode(), ";", ".", 3, [1])
        outcomes.add(found is None)
        assert found is None or found[0].tolist() == [pytest.approx(float(cell), rel=1e-15)], cell
    assert outcomes == {True, False}


def test_a_last_line_that_was_cut_short_is_left_out(saved):
    reader, events, _ = read(saved(table() + "99999,12"))
    assert_same_events(events, EVENTS)
    assert any("cut short" in note for note in reader.notes)


@pytest.mark.parametrize("row", ["{s:.9f} images/{name}\n", "{us},images\\{name}\r\n"])
def test_a_list_of_images_beside_the_events_gives_the_frames(tmp_path, row):
    wanted, listing = camera_events(8000), "# timestamp file\n"
    (tmp_path / "events.txt").write_text(table("{s} {x} {y} {p}", events=wanted))
    (tmp_path / "images").mkdir()
    for frame in camera_frames():
        PIL.Image.fromarray(frame.image).save(tmp_path / "images" / (name := f"frame {frame.t_us}.png"))
        listing += row.format(s=frame.t_us / 1e6, us=frame.t_us, name=name)
    (tmp_path / "images.txt").write_text(listing, "utf-8-sig")
    for path in tmp_path, tmp_path / "events.txt":
        _, events, frames = read(path)
        assert_same_events(events, wanted)
        assert_same_frames(frames, camera_frames())
    assert not read(tmp_path, frames=False)[2]
