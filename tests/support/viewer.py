"""Someone who uses the web page, and the footage that they look at."""

import io
import re
import uuid
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import urlencode

import numpy as np
import PIL.Image

from evreel.core.recording import Batch, Keyframe
from evreel.core.time import SECOND, frame_times
from evreel.transport.chunk import Run
from evreel.transport.codec import pack
from evreel.transport.greeting import Hello
from support.browsers import PROXY_NAME
from support.daemons import TIMEOUT_S, wait_until
from support.footage import START_US, in_order, noise, seconds, sliding_edge
from support.pictures import SIZE, number_of, numbered
from support.web import TOKEN

DESKTOP = {"viewport": {"width": 1000, "height": 700}}
PHONE = {"viewport": {"width": 320, "height": 568}, "has_touch": True, "is_mobile": True}


def at(second):
    return START_US + round(second * SECOND)


def frame_at(number):
    """The time of a frame of video at 30 a second."""
    return int(frame_times(seconds(number / 30 - 0.01, number / 30 + 0.01), 30)[0])


def footage(camera, start, end, *, keyframes="every frame", moving=None, first_number=0, frame_camera=None):
    """The chunks of a run, a second each. Each keyframe shows the number of its frame of video, up to 999.

    `keyframes` may be how far into each second one is taken, or None for none.
    `moving` maps the seconds in which an edge moves to its place.
    """
    run = Run(camera, uuid.uuid4().hex, "test", SIZE, keyframes is not None, "recorded", bin_us=1000)
    run = replace(run, frame_camera=frame_camera)
    chunks = []
    for second in range(start, end):
        period = seconds(second, second + 1)
        if keyframes == "every frame":
            times = frame_times(period, 30).tolist()
        else:
            times = [] if keyframes is None else [at(second + keyframes)]
        images = numbered((first_number + round((t_us - START_US) * 30 / SECOND)) % 1000 for t_us in times)
        edges = [sliding_edge(period, *moving[second])] if second in (moving or {}) else []
        events = in_order(noise(period, 0.001), *edges)
        batch = Batch(period, events, tuple(map(Keyframe, times, [0] * len(times), images)))
        chunks.append(pack(run, len(chunks), batch))
    return [*chunks[:-1], replace(chunks[-1], end="capture was stopped")]


def number_in(png):
    """The number that a screenshot of the picture shows."""
    picture = PIL.Image.open(io.BytesIO(png)).convert("RGB").resize((SIZE.width, SIZE.height))
    return number_of(np.asarray(picture)[35:55])


def recording(camera):
    """What a camera says while it records."""
    return Hello(camera, 0, run_id="a" * 32)


@contextmanager
def viewing(browser, screen=DESKTOP, **options):
    """Fails if a script does, or if anything is fetched from another host."""
    context = browser.new_context(**screen, **options, timezone_id="UTC", locale="en-GB")
    context.set_default_timeout(TIMEOUT_S * 1000)
    page, faults, urls = context.new_page(), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda request: urls.append(request.url))
    try:
        yield Viewer(page)
    finally:
        context.close()
    assert not faults
    ours = rf"(blob:)?https?://(127\.0\.0\.1|{PROXY_NAME}):|data:"
    assert all(re.match(ours, url) and TOKEN not in url for url in urls)


class Viewer:
    """Each method that is named for what is seen waits until it is so."""

    def __init__(self, page):
        self.page = page

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def open(self, server, camera, t_us=None, selection=None):
        """Paused at a time, or else following."""
        link = {"camera": camera, "t": t_us} | dict(zip(("from", "to"), selection or (), strict=False))
        self.page.goto(f"{server.url}/#{urlencode({k: v for k, v in link.items() if v is not None})}")
        self.sees(camera, "#watched")
        if t_us is not None:
            self.sees_time(t_us)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type_time(self, text):
        self["#go input"].fill(text)
        self.press("Enter")

    def sign_in(self, token):
        self.page.get_by_label("Token").fill(token)
        self.press("Enter")

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=3)
        self.page.mouse.up()

    def download(self, selector):
        with self.page.expect_download() as download:
            self[selector].click()
        return download.value

    def until(self, condition):
        return wait_until(condition, lambda: self.page.wait_for_timeout(50))

    def sees(self, text, within="body"):
        self[within].get_by_text(text).filter(visible=True).first.wait_for()

    def sees_time(self, t_us):
        self.until(lambda: abs(self.clock - t_us) <= 1)  # frames' times are rounded

    def sees_frame(self, number):
        """In the picture itself, and by the clock."""
        self.until(lambda: self.clock and round((self.clock - START_US) * 30 / SECOND) % 1000 == number)
        self.until(lambda: self.number == number)

    def sees_whole(self, selector):
        """Whether all of an element is on the screen, with nothing over its middle."""
        return self[selector].evaluate(
            """node => {
                const { left, top, right, bottom } = node.getBoundingClientRect();
                const topmost = document.elementFromPoint((left + right) / 2, (top + bottom) / 2);
                const isOnTop = node.contains(topmost);
                return isOnTop && left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight;
            }"""
        )

    @property
    def clock(self):
        return int(self["#clock time"].get_attribute("data-us") or 0)

    @property
    def is_paused(self):
        return self["#play use"].get_attribute("href") == "#i-play"

    @property
    def number(self):
        return number_in(self["#picture"].screenshot())

    def state(self, key):
        """For what is only drawn on a canvas."""
        return self.page.evaluate("async key => (await import('./static/state.js')).state[key]", key)

    def place(self, t_us, camera=None):
        """Where a time lies on a camera's lane, or else on the ruler."""
        view, box = self.state("view"), self["#lanes" if camera else "#ruler"].bounding_box()
        names = [each["name"] for each in self.state("cameras")]
        across = (t_us - view["start_us"]) / (view["end_us"] - view["start_us"])
        down = (names.index(camera) + 0.6) / len(names) if camera else 0.5
        return box["x"] + across * box["width"], box["y"] + down * box["height"]
