"""What a command or a server costs, and how long a call takes."""

import os
import re
import shutil
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import click
import psutil

from evreel.server.subprocesses import Subprocess

PYTHON = str(Path(other, "python")) if (other := os.environ.get("BENCH_BIN")) else sys.executable
"""That of the install which is measured. It may be another than this one, as far back as 0.1.0."""
EVREEL = PYTHON, "-m", "evreel"

# A child's peak memory starts at its parent's, so each is started by a small process.
_METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
"""

SKIPPED = 77
"""The exit status by which `make bench` tells a skip from a failure."""


def needs(program: str, *other_names: str) -> None:
    """Skip the rest of this benchmark unless the program is installed."""
    if not any(map(shutil.which, (program, *other_names))):
        click.echo(f"Skipped: it needs {program} on the PATH.")
        sys.exit(SKIPPED)


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float
    log: str


def cost_of(*command: object) -> Cost:
    done = subprocess.run([sys.executable, "-c", _METER, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(done.stderr)
    return Cost(*map(float, done.stdout.split()[-3:]), done.stderr)


def median_s(work: Callable[[], object], repeat: int) -> float:
    return statistics.median(timeit.repeat(work, number=1, repeat=repeat))


def peak_mb(pid: int) -> float:
    """Of a process that is still running, on Linux."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


class Server(Subprocess):
    """The measured `evreel serve`, on free loopback ports. It listens once it is entered."""

    program = EVREEL

    def __init__(self, data: Path, *options: object) -> None:
        self.data, addresses = data, ("--listen=tcp://127.0.0.1:0", "--http=127.0.0.1:0")
        super().__init__(data.with_suffix(".log"), "serve", f"--data={data}", *addresses, *options)

    def __enter__(self) -> Self:
        announced = re.compile(r"HTTP at (\S+)\n.*Listening for cameras at (\S+)\n", re.DOTALL)
        self.url, self.endpoint = self.wait_for(lambda: announced.search(self.output)).groups()
        return self

    def workers(self) -> list[int]:
        return [int(pid) for pid in re.findall(r"Worker (\d+) has loaded", self.output)]

    def cpu_s(self) -> float:
        """So far, with that of all the processes that it has started."""
        server, total_s = psutil.Process(self.process.pid), 0.0
        for process in server, *server.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                total_s += sum(process.cpu_times()[:4])
        return total_s


def run_parts(description: str, *parts: Callable[[], None]) -> None:
    """Run the parts that the command line names, or else all."""
    by_name = {part.__name__: part for part in parts}

    @click.command(help=description)
    @click.argument("names", type=click.Choice(list(by_name)), nargs=-1)
    def main(names: tuple[str, ...]) -> None:
        for name in names or by_name:
            by_name[name]()

    main()
