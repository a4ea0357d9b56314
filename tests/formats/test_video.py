import json
import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import PIL.Image
import pytest

from evreel.core.errors import EvreelError
from evreel.core.events import Sensor
from evreel.formats.join import Excerpt, join_videos
from evreel.formats.pngs import write_pngs
from evreel.formats.video import encode_video, open_video, read_video, video_info, write_video
from support.pictures import SIZE, number_of, numbered

RED = (200, 30, 60)


def numbers_in(video):
    return [number_of(image) for _, image in read_video(video)]


def packets_of(video):
    with open_video(video) as container:
        return [bytes(packet) for packet in container.demux() if packet.size]


@pytest.mark.parametrize("colour", [RED, (0, 0, 0), (255, 255, 255), (20, 220, 90)])
def test_colours_come_back(colour):
    ((_, image),) = read_video(encode_video([np.full((48, 64, 3), colour, np.uint8)], 30))
    assert np.abs(image.astype(int) - colour).max() <= 2


@pytest.mark.skipif(not shutil.which("ffprobe"), reason="needs ffprobe and ffmpeg")
def test_another_player_sees_the_same_colour_in_a_form_that_browsers_play(tmp_path):
    write_video(path := tmp_path / "a.mp4", [np.full((260, 346, 3), RED, np.uint8)] * 3, 30)
    probe = subprocess.check_output(["ffprobe", "-v", "error", "-show_streams", "-of", "json", path])
    (stream,) = json.loads(probe)["streams"]
    assert [stream[key] for key in ("codec_name", "pix_fmt", "color_space")] == ["h264", "yuv420p", "bt709"]
    raw = subprocess.check_output(
        ["ffmpeg", "-v", "error", "-i", path, *["-f", "rawvideo", "-pix_fmt", "rgb24", "-"]]
    )
    assert np.abs(np.frombuffer(raw, np.uint8).reshape(-1, 3).astype(int) - RED).max() <= 3
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


def test_odd_sizes_grey_images_tags_and_fractional_rates_are_taken(tmp_path):
    path, fps = tmp_path / "new" / "12:30 é.MP4", Fraction(30000, 1001)
    assert write_video(path, [np.full((33, 47), 90, np.uint8)] * 4, fps, {"engine": "é"}) == 4
    info = video_info(path)
    assert (info.size, info.fps, info.frames, info.tags["engine"]) == (Sensor(48, 34), fps, 4, "é")
    assert [t_us for t_us, _ in read_video(path)] == [0, 33367, 66733, 100100]


def test_a_failure_leaves_the_old_video_and_nothing_else(tmp_path):
    def failing():
        yield from numbered(range(40))
        raise EvreelError("the source broke")

    write_video(path := tmp_path / "a.mp4", numbered([7]), 30)
    for images, cause in ((failing(), "broke"), ([], "no frames")):
        with pytest.raises(EvreelError, match=cause):
            write_video(path, images, 30)
    assert list(tmp_path.iterdir()) == [path]
    assert numbers_in(path) == [7]


@pytest.mark.parametrize("content", [b"", b"not a video" * 99])
def test_a_file_that_is_no_video_is_named(tmp_path, content):
    (path := tmp_path / "bad.mp4").write_bytes(content)
    with pytest.raises(EvreelError, match=r"bad\.mp4"):
        list(read_video(path))


def test_a_join_is_cut_to_the_frame_and_copies_all_that_it_can(tmp_path):
    a, b, c, out = (tmp_path / f"{name}.mp4" for name in "abco")
    for path, numbers in ((a, range(100)), (b, [100]), (c, range(101, 200))):
        write_video(path, numbered(numbers), 30)
    parts = [Excerpt(a, 17, 100), Excerpt(b, 0, 1), numbered([999, 998]), Excerpt(c, 0, 50)]
    assert join_videos(out, parts, SIZE, Fraction(30), {}) == 136
    assert numbers_in(out) == [*range(17, 101), 999, 998, *range(101, 151)]
    assert [t_us for t_us, _ in read_video(out)] == [round(n * 1e6 / 30) for n in range(136)]
    assert packets_of(out)[43:83] == packets_of(a)[60:]
    assert packets_of(out)[-50:] == packets_of(c)[:50]


def held(*runs):
    """Each of `runs` is a picture's number, and for how many frames it stands."""
    for (image,), (_, count) in zip((numbered([number]) for number, _ in runs), runs, strict=True):
        image.flags.writeable = False
        yield from [image] * count


@pytest.mark.parametrize("effort", ["usual", "hasty", "quickest"])
def test_repeats_decode_as_the_same_picture_at_every_frame_time(tmp_path, effort):
    runs = [
        (5, 17),
        (900, 1),
        (901, 2),
        (77, 16),
        (300, 50),
        *((n, 1) for n in range(70)),
        (8, 1100),
        (9, 23),
    ]
    write_video(path := tmp_path / "a.mp4", held(*runs), 30, effort=effort)
    times, images = zip(*read_video(path), strict=True)
    assert list(map(number_of, images)) == [number for number, count in runs for _ in range(count)]
    assert list(times) == [round(n * 1e6 / 30) for n in range(1279)]
    assert all(np.array_equal(image, images[-1]) for image in images[-15:])
    with open_video(path) as container:
        packets = [packet for packet in container.demux() if packet.size]
        assert sum(packet.is_keyframe for packet in packets[160:1250]) == 2
        assert sum(packet.size for packet in packets[-15:]) < 15 * 20
    # The frames' numbers in the stream have no gap, which a strict decoder would take for loss.
    number = 0
    for packet, content in zip(packets, map(bytes, packets), strict=True):
        number = 0 if packet.is_keyframe else number + 1
        if content[5] >> 1 == 0b1001101:  # a P slice
            assert int.from_bytes(content[5:7]) >> 5 & 15 == number % 16


def test_a_buffer_that_is_filled_again_is_no_repeat():
    buffer = np.zeros((*SIZE.shape, 3), np.uint8)
    images = (np.add(image, 0, out=buffer) for image in numbered(range(40)))
    assert numbers_in(encode_video(images, 30)) == list(range(40))


def test_a_join_may_begin_and_end_among_repeats(tmp_path):
    write_video(a := tmp_path / "a.mp4", held((1, 40), (2, 80)), 30)
    parts = [Excerpt(a, 7, 101), Excerpt(a, 0, 9), Excerpt(a, 119, 120)]
    assert join_videos(out := tmp_path / "out.mp4", parts, SIZE, Fraction(30), {}) == 104
    assert numbers_in(out) == [1] * 33 + [2] * 61 + [1] * 9 + [2]


def test_video_from_other_encoder_settings_joins_with_the_right_pixels(tmp_path):
    with av.open(other := str(tmp_path / "other.mp4"), "w") as container:
        stream = container.add_stream("libx264", 30, {"crf": "28"}, width=SIZE.width, height=SIZE.height)
        for image in numbered(range(20)):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode(None))
    parts = [numbered([500]), Excerpt(tmp_path / other, 0, 20)]
    join_videos(out := tmp_path / "out.mp4", parts, SIZE, Fraction(30), {})
    assert numbers_in(out) == [500, *range(20)]


def test_a_clip_that_lost_its_end_fails_the_join(tmp_path):
    (path := tmp_path / "cut.mp4").write_bytes(encode_video(numbered(range(50)), 30)[:-100])
    with pytest.raises(EvreelError, match=r"cut\.mp4 is damaged"):
        join_videos(tmp_path / "out.mp4", [Excerpt(path, 0, 50)], SIZE, Fraction(30), {})
    assert list(tmp_path.iterdir()) == [path]


def test_pngs_replace_those_of_an_earlier_run_and_leave_other_files(tmp_path):
    (tmp_path / "notes.txt").touch()
    write_pngs(tmp_path, enumerate(numbered(range(5))), {})
    assert write_pngs(tmp_path, zip([70, 80], numbered([7, 8]), strict=True), {}) == 2
    names = ["000000.png", "000001.png", "notes.txt", "timestamps.txt"]
    assert sorted(path.name for path in tmp_path.iterdir()) == names
    assert (tmp_path / "timestamps.txt").read_text() == "70\n80\n"
    with PIL.Image.open(tmp_path / "000001.png") as image:
        assert (number_of(np.asarray(image)), image.info["time_us"]) == (8, "80")


def test_pngs_from_elsewhere_are_neither_mixed_in_nor_lost(tmp_path):
    PIL.Image.new("L", (4, 4)).save(theirs := tmp_path / "000000.png")
    before = theirs.read_bytes()
    with pytest.raises(EvreelError, match="from elsewhere"):
        write_pngs(tmp_path, enumerate(numbered([1])), {})
    assert theirs.read_bytes() == before
