import io
import json
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import PIL.Image
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from evreel.core.time import SECOND
from evreel.formats.aedat4 import Aedat4Reader
from evreel.formats.video import video_info
from evreel.transport.protocol import Ack
from support.footage import CARD, FRAME_TIMES, START_US, field_run, seconds, shown
from support.pictures import number_of, read_pngs
from support.web import ODD_NAME, ask


def during(start, end):
    period = seconds(start, end)
    return {"start": period.start_us, "end": period.end_us}


def periods(items):
    return [((item["start_us"] - START_US) / SECOND, (item["end_us"] - START_US) / SECOND) for item in items]


def picture(reply):
    return np.asarray(PIL.Image.open(io.BytesIO(reply.body)).convert("RGB"))


def test_footage_is_listed_as_query_lists_it(evreel, server):
    listed = ask(
        server, "/api/footage?camera=door&from=2020-05-11T04:12:21.5+02:00&to=1589163153500&tz=+02:00"
    )
    options = "--camera door --from 1589163141.5 --to 1589163153500 --tz +02:00 --json"
    assert listed.json == json.loads(evreel("query", "--data", server.data, *options.split()).stdout)
    assert [span["start"] for span in listed.json] == [
        f"2020-05-11T04:12:{s}+02:00" for s in ("21.500000", "33.000000")
    ]


def test_gaps_have_their_reasons(server):
    gaps = ask(server, "/api/gaps", camera="yard", **during(5, 200)).json
    assert [gap["reason"] for gap in gaps] == ["nothing received", "queued"]


def test_motion_is_found_before_it_is_rendered(server):
    assert periods(ask(server, "/api/activity").json) == [(2, 4), (9, 10)]
    assert periods(ask(server, "/api/activity", camera=ODD_NAME, region="50%,50%,50%,50%").json) == [(9, 10)]
    following = ask(server, "/api/neighbour", camera=ODD_NAME, what="motion", at=START_US + 5 * SECOND)
    before = ask(server, "/api/neighbour", camera=ODD_NAME, what="motion", direction="before", at=1589163149)
    assert periods([following.json, before.json]) == [(9, 10), (2, 4)]


def test_the_timeline_has_a_lane_for_each_camera(server):
    door, _, odd = ask(server, "/api/timeline", **during(0, 20)).json["lanes"]
    assert (len(door["spans"]), odd["camera"], odd["gaps"][0]["reason"]) == (2, ODD_NAME, "queued")
    assert [bool(each["motion"]) for each in odd["activity"]] == [second in (2, 3, 9) for second in range(12)]
    assert ask(server, "/api/timeline", bins=10).json["bin_us"] >= 360 * SECOND


def test_a_clip_is_cut_to_the_frame_and_served_in_ranges(server):
    whole = ask(server, "/api/clip.mp4", camera="door", **during(3.5, 13.1))
    assert shown(whole.body) == [*range(105, 360), *[CARD] * 30, 390, 391, 392]
    part = ask(server, "/api/clip.mp4", {"Range": "bytes=100-199"}, camera="door", **during(3.5, 13.1))
    assert (part.status, part.body, part.headers["ETag"]) == (206, whole.body[100:200], whole.headers["ETag"])
    assert whole.headers["Content-Type"] == "video/mp4"


def test_listed_clips_can_be_fetched_as_they_are(server):
    first, second = ask(server, "/api/clips", camera="door", **during(3, 5)).json
    assert first["end_us"] == second["start_us"] and first["keyframes_us"][:2] == FRAME_TIMES[:2]
    assert shown(ask(server, f"/{second['url']}").body)[0] == FRAME_TIMES.index(second["origin_us"])
    assert ask(server, f"/{second['url']}0").status == 404


def test_slow_motion_and_stills_come_from_the_originals(server):
    slow = ask(server, "/api/clip.mp4", camera="door", fps=300, slow=10, **during(1, 1.1)).body
    assert (video_info(slow).fps, shown(slow)[::10]) == (30, [30, 31, 32])
    for kind in ("png", "jpg"):
        assert (
            number_of(picture(ask(server, f"/api/still.{kind}", camera="yard", at="1589163240.1003"))) == 503
        )


def test_the_newest_keyframe_and_events_need_no_rendering(server):
    assert number_of(picture(ask(server, "/api/latest.jpg", camera="yard"))) == 529
    assert picture(ask(server, "/api/events.png", camera=ODD_NAME)).shape == (96, 128, 3)
    odd = ask(server, "/api/cameras").json[2]
    assert (odd["name"], odd["has_frames"], odd["events_per_second"]) == (ODD_NAME, False, 2458)


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("footage?camera=gate", 404, "Choose from 'door'"),
        ("footage?from=05/11/2020", 400, "ambiguous"),
        ("footage?from=1589163150&to=1589163140", 400, "reversed"),
        ("footage?form=2020-05-12", 400, "Did you mean `from`?"),
        ("clip.mp4?camera=door&begin=1589163150", 400, "no parameter called 'begin'"),
        ("frames.zip?camera=door&last=1s&to=1589163141&slow=10", 400, "Only an .mp4 has a speed"),
        ("clip.mp4", 400, "Choose one with `camera`"),
        ("clip.mp4?camera=yard&from=1589163240", 404, "still in the queue"),
        ("clip.mp4?camera=door&fps=1000", 413, "renders at most 10 s"),
        ("clip.mp4?camera=door&fps=1e999999999", 400, "not a frame rate"),
        ("clip.mp4?camera=door&engine=best", 400, "no engine called"),
        ("still.png?camera=door&at=1589163152.5", 404, "nothing received"),
        ("still.png?camera=door", 400, "`at`"),
        ("clips?camera=door", 413, "an hour"),
        ("activity?region=left", 400, "not a region"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(server, path, status, cause):
    reply = ask(server, f"/api/{path}")
    assert (reply.status, cause in reply.json["detail"]) == (status, True), reply.body


def test_a_crowd_of_exports_is_bounded_and_ingest_goes_on(server):
    def export(number):
        return ask(server, "/api/clip.mp4", camera="door", **during(1, 1.1 + number / 30)).status

    with ThreadPoolExecutor(40) as crowd:
        statuses = crowd.map(export, range(40))
        (first,) = field_run("yard", 1, {})
        late = replace(first, period=seconds(99, 100), events=b"", event_count=0)
        assert server.send(late) == [Ack()]
    assert set(statuses) == {200, 503}


def test_the_process_of_one_export_makes_the_next_unless_it_has_died(server):
    def exporters(end):
        assert ask(server, "/api/clip.mp4", camera="door", **during(2, end)).status == 200
        return {it for child in psutil.Process(server.process.pid).children() for it in child.children()}

    first = exporters(2.51)
    assert first and exporters(2.62) <= first
    for process in first:
        process.kill()
    psutil.wait_procs(first)
    assert not exporters(2.73) & first


def test_metrics_give_the_status(server):
    families = text_string_to_metric_families(ask(server, "/metrics").body.decode())
    values = {
        (each.name, each.labels.get("camera")): each.value for family in families for each in family.samples
    }
    status = ask(server, "/api/status").json
    assert values["evreel_camera_stored_events", ODD_NAME] == status["cameras"][2]["events"] > 0
    assert values["evreel_queue_pending", None] == status["queue"]["pending"] > 0
    assert values["evreel_healthy", None] == ask(server, "/healthz").json["ok"] == 1


@pytest.mark.parametrize(
    "options", ["", "--active --json", "--region 0,0,9,9", "--camera door --from 2021-01-01"]
)
def test_query_says_the_same_through_a_url(evreel, server, options):
    options = [*options.split(), "--tz", "Asia/Tokyo"]
    here, there = (
        evreel("query", *place, *options) for place in (["--data", server.data], ["--url", server.url])
    )
    assert (here.stdout, here.stderr) == (there.stdout, there.stderr) and "2020-05-11" in here.stdout


def test_export_writes_each_kind_through_a_url(evreel, server, tmp_path):
    def export(*options):
        return evreel("export", "--url", server.url, "--camera", "door", *options, cwd=tmp_path)

    span = "--from", FRAME_TIMES[358], "--to", FRAME_TIMES[391]
    assert "is missing (nothing received)" in export(*span, "-o", "a.mp4").stderr
    assert shown(tmp_path / "a.mp4") == [358, 359, *[CARD] * 30, 390]
    export(*span, "-o", "frames/")
    assert [t_us for t_us, _ in read_pngs(tmp_path / "frames")] == [FRAME_TIMES[n] for n in (358, 359, 390)]
    assert "3 keyframes and 3 events" in export(*span, "-o", "a.aedat4").stdout
    assert sum(len(batch.events) for batch in Aedat4Reader(tmp_path / "a.aedat4")) == 3
    export("--at", FRAME_TIMES[7] + 1, "-o", "a.png")
    assert PIL.Image.open(tmp_path / "a.png").info["time_us"] == str(FRAME_TIMES[7] + 1)


def test_a_flag_wins_over_a_variable_for_the_other_place(evreel, server):
    assert "door" in evreel("query", "--url", server.url, env={"EVREEL_DATA": "elsewhere"}).stdout
    assert "not both" in evreel("query", "--url", server.url, "--data", server.data, check=False).stderr


def test_a_camera_is_found_however_its_accents_are_encoded(evreel, server):
    decomposed = unicodedata.normalize("NFD", ODD_NAME)
    assert {gap["camera"] for gap in ask(server, "/api/gaps", camera=decomposed).json} == {ODD_NAME}
    listed = evreel("query", "--data", server.data, "--camera", decomposed, "--active", "--json")
    assert periods(json.loads(listed.stdout)) == [(2, 4), (9, 10)]


def test_no_command_replaces_a_recording_from_elsewhere(evreel, server, tmp_path):
    (out := tmp_path / "door.aedat4").write_bytes(recording := b"#!AER-DAT4.0\r\n from a camera")
    for command in ["export", "--data", server.data], ["export", "--url", server.url]:
        assert "would be lost" in evreel(*command, "--camera", "door", "-o", out, check=False).stderr
    assert "would be lost" in evreel("simulate", "sim", "-o", out, check=False).stderr
    assert out.read_bytes() == recording
