"""A still scene is one picture and its repeats, which must play and step like any other video."""

from dataclasses import replace

from evreel.core.recording import Keyframe
from evreel.transport.keyframes import pack_keyframe
from support.daemons import Server
from support.footage import shown
from support.pictures import numbered
from support.viewer import at, footage, frame_at


def porch():
    """Shows 7 until second 12, and 500 from second 13 to 16."""
    pictures = numbered([7] * 13 + [500] * 3)
    return [
        replace(chunk, keyframes=(pack_keyframe(Keyframe(at(second), 0, picture), False),))
        for second, (chunk, picture) in enumerate(
            zip(footage("porch", 0, 16, keyframes=0), pictures, strict=True)
        )
    ]


def test_a_still_clip_is_stepped_played_and_saved_by_the_frame(viewer, tmp_path):
    with Server(tmp_path / "data", "--engine=bridge", "--workers=1", "--still-clip=10s") as server:
        server.send(*porch())
        server.wait_until_rendered()
        assert [len(shown(clip.path)) for clip in server.archive.clips("porch")] == [300, 180]
        viewer.open(server, "porch", frame_at(298), (at(9), at(14)))
        for number in 299, 300, 301:
            viewer.press(".")
            viewer.sees_time(frame_at(number))
            viewer.until(lambda: viewer.number == 7)
        viewer.open(server, "porch", at(11.8), (at(9), at(14)))
        viewer["#play"].click()
        viewer.until(lambda: viewer.number == 500 and viewer.clock > at(13.5))
        numbers = shown(viewer.download("#download").path())
    assert (len(numbers), set(numbers[:91]), set(numbers[120:])) == (150, {7}, {500})
