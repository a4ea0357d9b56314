"""What the page says of cameras and of the server, as they come and go."""

import re
import signal

from evreel.transport.greeting import Hello
from support.daemons import Server, wait_until
from support.edge import vacant_address
from support.footage import shown
from support.viewer import at, footage, number_in, recording


def test_aim_shows_only_its_own_cameras_pictures_and_says_when_they_are_old(viewer, site):
    viewer.open(site, "door", at(0))
    viewer.press("a")
    viewer.sees("Sharpness")
    viewer.sees("Its footage ends at 03:12:21")
    assert "events/s" not in viewer["#aim"].inner_text()
    viewer.press("Escape", "ArrowDown", "ArrowDown", "a")
    viewer.sees("Aim and focus new")
    assert not viewer["#aim img:visible"].count()
    assert "Sharpness" not in viewer["#aim"].inner_text()
    viewer.press("Escape")
    viewer.sees("No picture", ".camera[title=new]")
    assert viewer[".camera[title=new] img"].is_hidden()


def test_deleted_footage_is_called_deleted_and_a_still_outlives_its_originals(viewer, data):
    with Server(data, "--workers", "0", "--originals-max-age", "1s") as server:
        wait_until(lambda: not server.archive.recordings("door"))
        viewer.open(server, "door", at(1))
        assert number_in(viewer.download("#save-still").path().read_bytes()) == 30
        viewer.sees("The originals are gone", "#saving")
    with Server(data, "--workers", "0", "--video-max-age", "1s") as server:
        viewer.open(server, "door", at(1))
        viewer.sees("No video: deleted by retention")
        viewer.sees("Deleted", "#legend")


def test_a_stalled_server_is_noticed_and_the_clock_stays_with_the_picture(viewer, site):
    viewer.open(site, "door", at(1))
    site.process.send_signal(signal.SIGSTOP)
    try:
        viewer.press("ArrowRight")
        viewer.page.mouse.click(*viewer.place(at(13.5), "door"))
        viewer.sees("Cannot reach the server")
        viewer.sees("Going to 02:12:33")
        assert viewer.number == round((viewer.clock - at(0)) * 30e-6) < 390
    finally:
        site.process.send_signal(signal.SIGCONT)
    viewer.until(lambda: 400 < viewer.number < 410)
    viewer["#away"].wait_for(state="hidden")


def test_a_live_camera_is_followed_and_saved_whole_through_a_restart(viewer, tmp_path):
    options = "--engine", "bridge", "--workers", "1", "--http", vacant_address().removeprefix("tcp://")
    chunks, is_green = footage("door", 0, 8), viewer[".camera.well"].count
    with Server(tmp_path / "data", *options) as server:
        viewer.page.goto(server.url)
        viewer.sees("No camera has sent anything yet")
        server.send(recording("door"), *chunks[:6])
        viewer.until(lambda: viewer.clock > at(0))

        viewer.open(server, "door", at(1), selection=(at(1), at(7)))
        with viewer.page.expect_download() as download:
            viewer["#download"].click()
            viewer.sees("of 6 s ready")
            server.send(recording("door"), *chunks[6:])
        assert shown(download.value.path()) == list(range(30, 210))

        viewer.until(lambda: server.send(recording("door")) and is_green())
        server.send(Hello("door", 0))
        viewer.sees("not recording")
        assert not is_green()
        viewer.until(lambda: server.send(recording("door")) and is_green())

        viewer["#slow-down"].click()
        viewer["#slow [value='30']"].click()

    viewer.sees(re.compile("server (is )?stopp|Cannot reach the server"), "#slow")
    assert "Traceback" not in server.output
    viewer.press("Escape")
    viewer.sees("No connection")
    assert not is_green()
    viewer["#follow"].click()
    with Server(tmp_path / "data", *options) as server:
        viewer.until(lambda: viewer.clock >= at(4))
        server.send(*footage("door", 8, 28, keyframes=0))
        viewer.sees("to the newest video")
