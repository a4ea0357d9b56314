"""Backs up a live folder by the manual's recipe and restores it, and kills the server while it erases."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from evreel.server.changes.control import change
from evreel.server.changes.kinds import Erase
from evreel.store.archive import Archive
from evreel.store.model import ERASED
from support.chunks import between, make_run, seconds
from support.daemons import Server, wait_until
from support.faults.disks import BRIDGE, run_check
from support.faults.kills import Edge, clips_that_play

_MANUAL = Path(__file__).parents[3] / "docs" / "backup.md"


def run(scratch):
    if not shutil.which("rsync"):
        return {"skipped": "needs rsync"}
    back_up, restore = re.findall(r"```sh\n(.*?)```", _MANUAL.read_text(), re.DOTALL)[:2]
    data, environment = (
        scratch / "footage",
        os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
    )

    def follow(recipe):
        subprocess.run(
            ["sh", "-ec", recipe.replace("/mnt/", f"{scratch}/")], cwd=scratch, env=environment, check=True
        )

    with Server(data, *BRIDGE) as server:
        edge = Edge(scratch / "edge", "live", server.endpoint)
        try:
            server.send(*make_run(12, keyframes=range(12)))
            wait_until(lambda: seconds(span.period for span in server.archive.spans("gate")) == [(0, 12)])
            wait_until(lambda: "live" in [run.camera for run in server.archive.runs()])
            follow(back_up)
            untouched = server.archive.clips("gate")[-1].relative_path
            inode = (scratch / "backup" / untouched).stat().st_ino
            change(data, Erase("gate", between(1.5, 5.5), None))
            server.kill()
            with Server(data, *BRIDGE, "--listen", server.endpoint) as second:
                wait_until(lambda: not second.archive.status().cameras[0].pending)
                before = second.archive.cameras()
                follow(back_up)
        finally:
            edge.child.stop()
    assert (scratch / "backup" / untouched).stat().st_ino == inode, "the backup is not incremental"
    shutil.rmtree(data)
    follow(restore)
    with Server(data, *BRIDGE) as server:
        server.wait_until_rendered()
    archive = Archive(data)
    assert not run_check(data)["problems"]
    assert archive.cameras()[0].events == before[0].events and archive.cameras()[1].events >= before[1].events
    assert [(gap.period, gap.reason) for gap in archive.gaps("gate")] == [(between(1.5, 5.5), ERASED)]
    return {
        "a kill while erasing": "finished at the next start",
        "clips that play, restored from a live backup": sum(
            clips_that_play(archive, name) for name in ("gate", "live")
        ),
    }
