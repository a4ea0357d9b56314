"""Times the live view in Chromium, and the webhook, for one 346 × 260 camera on loopback.

    python benchmarks/live.py [--visits 6] [--hold 0.5]

A real capture plays a prepared scene with noise on the wall clock: a disc crosses every 6 s, and a patch
flips between dark and bright. The live view is timed from each flip's events to the first frame on the page
that shows it. `--hold` delays what is stored by so many seconds, and the default is a DV camera's.
"""

import statistics
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from meter import needs

from evreel.capture.daemon import Capture
from evreel.capture.encoder import CaptureOptions
from evreel.capture.sources.source import Pacer, Source
from evreel.core.events import Events, Sensor
from evreel.core.ranges import shifted
from evreel.core.recording import Batch, Image, Keyframe
from evreel.core.time import SECOND, TimeRange, now_us
from evreel.server.subprocesses import ServerSubprocess
from evreel.transport.link import Link
from evreel.transport.spool import Spool

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.browsers import chromium
from support.receivers import Hook
from support.scripted import crossing, noise, with_disc

SENSOR = Sensor(346, 260)
PACKET_US = 40_000
VISIT_US = 6_130_000
"""Not whole seconds, so that visits start at every part of a chunk."""
FLIP_US = 730_000
CROSSING_S, SPEED, RADIUS = 2, 100, 25
NOISE_HZ = 0.2

WATCH = """async seconds => {
    const { state, watch } = await import("./static/state.js");
    const pen = document.querySelector("#live").getContext("2d"), seen = [];
    const level = () => pen.getImageData(12, 12, 1, 1).data[1];
    watch(["shown"], () => state.shown?.isLive && seen.push([Date.now(), level()]));
    await new Promise(resolve => setTimeout(resolve, 1000 * seconds));
    return seen;
}"""


class Scene(Source):
    sensor, has_frames, model, live, holds_back = SENSOR, True, "scene", True, True

    def __init__(self, hold_us: int) -> None:
        super().__init__(None)
        self.visits_us: list[int] = []
        self.flips_us: list[int] = []
        self._disc, self._hold_us = crossing(SENSOR, CROSSING_S, SPEED, RADIUS), hold_us
        self._noise = noise(SENSOR, 1, NOISE_HZ)

    def _picture(self, t_us: int) -> Image:
        travel = SPEED * min((t_us - self.visits_us[-1]) / SECOND, CROSSING_S) if self.visits_us else 0
        image = with_disc(SENSOR, travel, RADIUS).astype(np.uint8)
        image[:24, :24] = 200 if len(self.flips_us) % 2 else 50
        return image

    def _batches(self, stop: threading.Event) -> Iterator[Batch]:
        pacer, t_us, held = Pacer(stop), now_us(), deque[Batch]()
        first_us = t_us
        y, x = np.tile(np.mgrid[:24, :24].reshape(2, -1), 6)
        while not stop.is_set():
            period = TimeRange(t_us, t_us := t_us + PACKET_US)
            second_us = period.start_us - (period.start_us - first_us) % SECOND
            parts, is_due = [_part(self._noise, second_us, period)], second_us == period.start_us
            keyframes = (Keyframe(second_us, 0, self._picture(second_us)),) if is_due else ()
            if (due_us := first_us + (len(self.visits_us) + 1) * VISIT_US) in period:
                self.visits_us.append(due_us)
            parts += [_part(self._disc, start_us, period) for start_us in self.visits_us[-1:]]
            if (due_us := first_us + (len(self.flips_us) + 1) * FLIP_US) in period:
                self.flips_us.append(due_us)
                parts.append(
                    Events.of(np.full(len(x), due_us), x, y, np.full(len(x), len(self.flips_us) % 2))
                )
            held.append(batch := Batch(period, Events.join(parts).in_time_order(), keyframes))
            pacer.wait_out(period)
            if self.previewer:
                self.previewer.add(batch.events, batch.keyframes)
            if held[0].period.end_us <= t_us - self._hold_us:
                yield held.popleft()


def _part(events: Events, start_us: int, period: TimeRange) -> Events:
    """Return what falls in the period of events that are played from `start_us`."""
    part = events.during(shifted(period, -start_us))
    return replace(part, t=part.t + start_us)


def _spread(delays_ms: list[float]) -> str:
    return f"median {statistics.median(delays_ms):.0f} ms, worst {max(delays_ms):.0f} ms, of {len(delays_ms)}"


@click.command()
@click.option("--visits", default=6)
@click.option("--hold", default=0.5)
def main(visits: int, hold: float) -> None:
    needs("chromium", "chromium-browser", "chromium-headless-shell")
    scene, stop = Scene(round(hold * SECOND)), threading.Event()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Hook() as hook,
        ServerSubprocess(
            Path(scratch, "serve.log"), Path(scratch, "data"), "--workers=1", f"--webhook=http://{hook.host}"
        ) as server,
        chromium() as browser,
        closing(Spool(Path(scratch, "spool"))) as spool,
        closing(Link(server.endpoint)) as link,
    ):
        edge = threading.Thread(target=Capture(scene, CaptureOptions("gate"), spool, link, stop).run)
        edge.start()
        try:
            (page := browser.new_page()).goto(server.url)
            page.locator("#live").wait_for()
            seen = np.array(page.evaluate(WATCH, visits * VISIT_US / SECOND))
        finally:
            stop.set()
            edge.join()
    times_ms, is_bright = seen[:, 0], seen[:, 1] > 105
    delays_ms = []
    for number, flip_us in enumerate(scene.flips_us, 1):
        showing = times_ms[(times_ms >= flip_us / 1000) & (is_bright == number % 2)]
        if flip_us / 1000 > times_ms[0] and len(showing):
            delays_ms.append(showing[0] - flip_us / 1000)
    print(f"Event to picture: {_spread(delays_ms)}")
    pauses_ms = np.diff(times_ms)
    print(f"{1000 / pauses_ms.mean():.1f} frames a second, at most {pauses_ms.max()} ms apart")
    starts_s = [
        at_s for at_s, alert in zip(hook.times, hook.alerts, strict=True) if alert["kind"] == "episode_start"
    ]
    rung_ms = [
        1000 * at_s - visit_us / 1000 for at_s, visit_us in zip(starts_s, scene.visits_us, strict=False)
    ]
    print(f"Motion to webhook: {_spread(rung_ms)}")


if __name__ == "__main__":
    main()
