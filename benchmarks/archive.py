"""Times queries and the timeline over HTTP, on an index of 4 cameras that grows twelvefold.

    python benchmarks/archive.py [--days 365] [--clip-seconds 4]

A year has 31 million clips, which take about 8 GB in the temporary folder and some minutes to write. Their
files do not exist. Activity is there at every step but the finest, which only the first day has.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import click
from inputs import CLIP_S, START_S, extend
from meter import Server, median_s

from evreel.cli.tables import print_table
from evreel.core.time import SECOND, TimeRange
from evreel.footage.client import Client
from evreel.footage.listing import answer
from evreel.footage.motion import MotionRegion
from evreel.store.archive import Archive
from evreel.store.index.activity import STEPS_S
from evreel.store.writer import open_store

CAMERAS = "door", "gate", "hall", "yard"
DAY_S = 86_400
HOUR_S = START_S + 9000, START_S + 12_600
"""It holds a gap, and nearly all of the archive comes after it."""


def measure(data: Path, first_s: int, whole_s: int) -> dict[str, str]:
    archive, hour = Archive(data), TimeRange(HOUR_S[0] * SECOND, HOUR_S[1] * SECOND)
    with Server(data, "--workers=0") as server:

        def fetching(route: str, start_s: int, end_s: int) -> Callable[[], object]:
            return lambda: Client(server.url).get(route, **{"from": start_s, "to": end_s})

        works = {
            "An hour's spans and gaps, 4 cameras": lambda: answer(archive, None, hour, None),
            "An hour's spans, 4 cameras, over HTTP": fetching("footage", *HOUR_S),
            "An hour's clips, 1 camera": lambda: archive.clips("gate", hour),
            "An hour's motion, 1 camera": lambda: answer(archive, "gate", hour, None, MotionRegion()),
            "The first twelfth's timeline, 4 cameras, over HTTP": fetching(
                "timeline", START_S, START_S + first_s
            ),
            "The whole timeline, 4 cameras, over HTTP": fetching("timeline", START_S, START_S + whole_s),
        }
        return {name: f"{1000 * median_s(work, 21):.1f}" for name, work in works.items()}


@click.command()
@click.option("--days", type=click.IntRange(24), default=24)
@click.option("--clip-seconds", type=click.IntRange(4, 30), default=CLIP_S)
def main(days: int, clip_seconds: int) -> None:
    first_s, columns = days // 12 * DAY_S, {}
    with tempfile.TemporaryDirectory() as scratch:
        data, filled = Path(scratch, "data"), 0
        for length in (days // 12, days):
            with open_store(data) as store:
                store.db.execute("PRAGMA synchronous = OFF")
                for day in range(filled, length):
                    steps_s = STEPS_S[1:] if day else STEPS_S
                    extend(store.db, CAMERAS, day * DAY_S, (day + 1) * DAY_S, clip_seconds, steps_s)
                (clips,) = store.db.execute("SELECT max(id) FROM clips").fetchone()
            filled = length
            columns[f"{length} days, {clips:,} clips"] = measure(data, first_s, length * DAY_S)
    first, last = columns.values()
    print_table(["Median ms", *columns], ([name, first[name], last[name]] for name in first))
    click.echo("Targets: an hour in under 10 ms, and the year's timeline in under 200 ms.")


if __name__ == "__main__":
    main()
