from datetime import UTC, date, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evreel.core.errors import EvreelError
from evreel.core.ranges import ALL_TIME
from evreel.core.time import SECOND, TimeRange
from evreel.footage.time_parsing import parse_range, parse_time
from evreel.footage.times import format_range, iso_time, parse_zone

ZURICH = ZoneInfo("Europe/Zurich")
MOMENT = 1589163148 * SECOND  # Monday 11 May 2020, 02:12:28 UTC
NOW = parse_time("2020-05-14T10:00:00+02:00")  # a Thursday


@pytest.mark.parametrize(
    "text",
    [
        "2020-05-11T02:12:28Z",
        "2020-05-11t02:12:28z",
        "2020-05-11 02:12:28+00:00",
        "2020-05-11T04:12:28+0200",
        "2020-05-10T21:12:28.000−05:00",
        "20200511T021228Z",
        "20200511041228",
        "2020-05-11T04:12:28 02:00",
        "2020-05-11T05:12:28 0300",
        "2020-05-11 07:42:28 0530",
        "2020-05-11T05:12:28 03",
        "20200511T051228 0300",
        "Mon May 11 2020 05:12:28 GMT 0300",
        "Mon May 11 04:12:28 2020",
        "2020-05-11_04-12-28",
        "2020-05-11 02:12:28 +0000 UTC",
        "2020-W20-1T02:12:28Z",
        "  2020-05-11\u00a004:12:28 ",
        "2020/05/11 04:12:28",
        "2020:05:11 04:12:28",
        "2020-05-11 02:12:28 UTC",
        "2020-05-11 02:12:28 utc",
        "2020-05-11 05:12:28 UTC+3",
        "2020-05-11 04:12:28 CEST",
        "2020-05-10 22:12:28 America/New_York",
        "2020-05-11T04:12:28+02:00[Europe/Zurich]",
        "11 May 2020 02:12:28 UTC",
        "Mon, 11 May 2020 02:12:28 GMT",
        "Mon May 11 02:12:28 UTC 2020",
        "Mon May 11 2020 04:12:28 GMT+0200",
        "May 11, 2020 4:12:28 AM",
        "11 May 04:12:28",
        "Monday 04:12:28",
        "1589163148",
        "@1589163148.0",
        "1.589163148e9",
        "1589163148000",
        "1589163148000000",
        "1589163148000000000",
    ],
)
def test_every_spelling_of_a_moment_gives_the_same_time(text):
    assert parse_time(text, ZURICH, NOW) == MOMENT


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("now", "2020-05-14 10:00"),
        ("10 minutes ago", "2020-05-14 09:50"),
        ("an hour ago", "2020-05-14 09:00"),
        ("-1h30m", "2020-05-14 08:30"),
        ("08:15", "2020-05-14 08:15"),
        ("today", "2020-05-14 00:00"),
        ("yesterday 14:00", "2020-05-13 14:00"),
        ("Yesterday at 2pm", "2020-05-13 14:00"),
        ("yesterday 14.30", "2020-05-13 14:30"),
        ("2020-05-11 14.30", "2020-05-11 14:30"),
        ("2020-05-11T24:00:00", "2020-05-12 00:00"),
        ("1.25 hours ago", "2020-05-14 08:45"),
        ("noon yesterday", "2020-05-13 12:00"),
        ("Tuesday 14:05", "2020-05-12 14:05"),
        ("fri 14:05", "2020-05-08 14:05"),
        ("Thursday 9:00", "2020-05-14 09:00"),
        ("last Thursday 9:00", "2020-05-07 09:00"),
        ("24 December 18:00", "2019-12-24 18:00"),
        ("13/05/2020 9:00", "2020-05-13 09:00"),
        ("05/13/2020 9:00", "2020-05-13 09:00"),
        ("20200511", "2020-05-11 00:00"),
    ],
)
def test_a_partial_time_means_the_most_recent_one(text, meant):
    assert parse_time(text, ZURICH, NOW) == parse_time(meant + "+02:00" * ("-05-" in meant), ZURICH)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("05/11/2020 02:12", "could be 05 November 2020 or 11 May 2020"),
        ("11.05.2020", "ambiguous"),
        ("20-05-11", "any part could be the year"),
        ("10 minutes", "is a duration"),
        ("2h", "is a duration"),
        ("500ms", "is a duration"),
        ("9999-12-31", "For an open range"),
        ("0001-01-01T00:00:00", "For an open range"),
        ("1M ago", "minutes or months"),
        ("12:00-13:00", "is a range"),
        ("2020-05-11 14:00-15:00", "could be a range"),
        ("yesterday 9:00 - 10:00", "could be a range"),
        ("14.30", "Write a time as 14:30"),
        ("1430", "Write a time as 14:30"),
        ("2020-10-25 02:30", r"came twice.*02:30:00\+02:00 or .*02:30:00\+01:00"),
        ("2020-03-29 02:30", "does not exist"),
        ("2020-05-11 02:12 CST", "CST does not say which"),
        ("1969-01-01", "between the years"),
        ("", "not a time"),
        ("soon", "not a time"),
        ("May", "not a time"),
        ("yesterday 13", "not a time"),
        ("2020-02-30", "not a time"),
    ],
)
def test_an_unclear_time_is_refused_with_its_cause(text, cause):
    with pytest.raises(EvreelError, match=cause):
        parse_time(text, ZURICH, NOW)


def test_without_a_zone_the_local_one_applies(evreel, numbered_archive):
    result = evreel(
        "query",
        "--data",
        numbered_archive,
        "--from",
        "2020-11-01 01:30",
        env={"TZ": "America/New_York"},
        check=False,
    )
    assert "01:30:00-04:00 or 2020-11-01T01:30:00-05:00" in result.stderr


@settings(derandomize=True)
@given(st.integers(10**14, 4 * 10**15), st.sampled_from([UTC, ZURICH, None]))
def test_what_is_printed_reads_back_to_the_microsecond(t_us, zone):
    assert parse_time(iso_time(t_us, zone)) == t_us
    assert parse_time(str(t_us)) == t_us
    assert parse_time(f"{t_us // SECOND}.{t_us % SECOND:06}") == t_us


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("0123456789:/-+. TZeMayago", max_size=24))
def test_any_text_gives_a_time_or_a_message(text):
    try:
        assert iso_time(parse_time(text, ZURICH, NOW))
    except EvreelError as error:
        assert str(error)


def test_ranges_may_be_open_or_reach_back_from_their_end():
    assert parse_range(None, None) == ALL_TIME
    assert parse_range(None, None, "2h", now_us=NOW) == TimeRange(NOW - 7200 * SECOND, NOW)
    assert parse_range(None, "1589163148", "1s") == TimeRange(MOMENT - SECOND, MOMENT)
    assert format_range(parse_range("1589163148", None), ZURICH) == "since 2020-05-11 04:12:28.000+02:00"


@pytest.mark.parametrize(
    ("start", "end", "meant"),
    [
        ("yesterday 14:00", "14:10", "2020-05-13 14:10"),
        ("Tuesday 2pm", "3 PM", "2020-05-12 15:00"),
        ("2020-05-11T02:12:28Z", "02:13:00.5Z", "2020-05-11 04:13:00.5"),
        ("11 May 9:00", "10:00 UTC", "2020-05-11 12:00"),
        ("11 May 9:00", "10:00:00 America/New_York", "2020-05-11 16:00"),
        ("Monday 22:00", "24:00", "2020-05-12 00:00"),
        ("yesterday 23:50", "00:10", "2020-05-14 00:10"),
        ("12 hours ago", "08:00", "2020-05-14 08:00"),
        ("Monday 22:00", "6:00", "2020-05-12 06:00"),
        ("today", "noon", "2020-05-14 12:00"),
        ("yesterday 8:00", "9:00 today", "2020-05-14 09:00"),
        ("Monday 8:00", "9:00 Wed", "2020-05-13 09:00"),
    ],
)
def test_an_end_without_a_day_follows_its_start(start, end, meant):
    assert parse_range(start, end, None, ZURICH, NOW).end_us == parse_time(meant, ZURICH)


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [
        ("today", "yesterday", "reversed"),
        ("9:00", "8:00", "reversed"),
        ("Monday 14:00", "13:00", r"ends \(2020-05-11 13:00"),
        ("yesterday 14:00", "14:00", "empty"),
        ("yesterday", "9:00", "'2020-05-13 9:00' or 'today 9:00'"),
        ("3 days ago", "9:00", "that day or today"),
    ],
)
def test_a_reversed_or_unclear_range_is_named(start, end, cause):
    with pytest.raises(EvreelError, match=cause):
        parse_range(start, end, None, ZURICH, NOW)


@pytest.mark.parametrize("now", ["03:00", "10:00", "23:30"])
@pytest.mark.parametrize("today", ["2020-05-14", "2020-03-29", "2020-10-25"])  # the clocks change on two
def test_an_evening_to_a_morning_is_last_night(today, now):
    night = parse_range("22:00", "6:00", None, ZURICH, parse_time(f"{today} {now}", ZURICH))
    eve = date.fromisoformat(today) - timedelta(days=1)
    assert night == parse_range(f"{eve} 22:00", f"{today} 6:00", None, ZURICH)


def test_zones_are_named_or_given_as_offsets():
    assert parse_zone("europe/zurich") == ZURICH
    assert iso_time(MOMENT, parse_zone("UTC-3:30")) == "2020-05-10T22:42:28.000000-03:30"
    with pytest.raises(EvreelError, match="not a time zone"):
        parse_zone("Mars/Olympus")
