"""Times short commands from start to exit, on an archive of a minute."""

import tempfile
from pathlib import Path

import click
from inputs import recordings, scene_take
from meter import EVREEL, PYTHON, Server, cost_of
from rendering import feed, played

from evreel.cli.tables import print_table
from evreel.core.time import SECOND

_SPANS = "import evreel, sys; evreel.open(sys.argv[1]).spans()"


@click.command(help=__doc__)
def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        data, out, road = Path(scratch, "data"), Path(scratch, "out.mp4"), recordings() / "road.aedat4"
        start_s = (chunks := played(scene_take("empty"), 60))[0].period.start_us // SECOND + 2
        ten_seconds = "--from", start_s, "--to", start_s + 10
        with Server(data) as server:
            feed(server, [chunks])
            commands = {
                "Python alone": (PYTHON, "-c", "pass"),
                "--help": (*EVREEL, "--help"),
                "query": (*EVREEL, "query", "--data", data),
                "query --url": (*EVREEL, "query", "--url", server.url),
                "query --active": (*EVREEL, "query", "--data", data, "--active"),
                "Spans, from Python": (PYTHON, "-c", _SPANS, data),
                "status": (*EVREEL, "status", "--data", data),
                "export, 10 s": (*EVREEL, "export", "--data", data, *ten_seconds, "-o", out),
                "inspect, road": (*EVREEL, "inspect", road),
                "reconstruct, road": (*EVREEL, "reconstruct", road, "-o", out),
            }
            medians = {
                name: sorted((cost_of(*command) for _ in range(3)), key=lambda cost: cost.wall_s)[1]
                for name, command in commands.items()
            }
    click.echo("The median of three. The goals are under 0.3 s for --help, and under 0.5 s for query.")
    print_table(
        ["Command", "s", "CPU s", "Peak MB"],
        ([name, f"{c.wall_s:.2f}", f"{c.cpu_s:.2f}", f"{c.peak_mb:.0f}"] for name, c in medians.items()),
    )


if __name__ == "__main__":
    main()
