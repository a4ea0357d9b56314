"""Starts the processes that work for a server: the renderers, and those that make exports."""

import atexit
import logging
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from multiprocessing import current_process, get_context, parent_process, resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.context import ForkServerContext, SpawnContext
from multiprocessing.process import BaseProcess
from pathlib import Path

from evreel.core.logs import set_up_logging
from evreel.core.replace import abandon_scratch, scratch_in, sweep

_NICENESS = 5
"""Their work can wait, and ingest cannot."""

_LEFT_TO_THE_SERVER = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
"""Ctrl-C and systemd signal every process, and no job must be blamed. Children inherit these blocked."""

_SHORT_FOLDER = Path("/tmp")
_LONGEST_FOLDER = 60
"""In bytes, of a folder two levels above a socket, whose whole address may have about 100."""

_clearing = threading.Lock()
"""Two threads may see the server go, and one must not end the process while the other is half done."""

Work = Callable[[Connection], None]


@cache
def fork_server(*preloaded: str) -> ForkServerContext:
    """Return a context that forks from a process which has imported these modules, and done nothing else."""
    # multiprocessing's own folder for its socket would outlive a kill, and may have too long a path.
    is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER
    atexit.register((until_exit := ExitStack()).close)
    scratch = until_exit.enter_context(scratch_in(None if is_short else _SHORT_FOLDER))
    current_process()._config["tempdir"] = str(scratch)  # type: ignore[attr-defined]
    (context := get_context("forkserver")).set_forkserver_preload(list(preloaded))
    return context


def start_child(context: SpawnContext | ForkServerContext, work: Work) -> tuple[BaseProcess, Connection]:
    """Run `work` in a process that ends with the server, and return it and our end of its pipe.

    It is never a plain fork, which would share the server's lock, sockets, threads and database.
    """
    ours, theirs = context.Pipe()
    verbose = logging.getLogger("evreel").isEnabledFor(logging.DEBUG)
    process = context.Process(target=_live, args=(work, theirs, verbose))
    resource_tracker.ensure_running()  # starting it would undo the mask
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _LEFT_TO_THE_SERVER)
    try:
        process.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()
    return process, ours


def fate_of(process: BaseProcess) -> str:
    """Wait for a process to end, and say how it did, as in `died (Segmentation fault)`."""
    process.join()
    code = process.exitcode or 0
    if code == -signal.SIGKILL:
        return "was killed, perhaps for want of memory"
    return f"died ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"


def _live(work: Work, server: Connection, verbose: bool) -> None:
    threading.Thread(target=_exit_with_server, daemon=True).start()
    os.nice(_NICENESS)
    set_up_logging(verbose)
    try:
        work(server)
    except (EOFError, ConnectionError):  # the server has gone
        clear_up()


def _exit_with_server() -> None:
    if server := parent_process():
        server.join()
        clear_up()
        os._exit(1)


def clear_up() -> None:
    """Remove the temporary folders of this process, and those of a server that was killed."""
    time.sleep(0.5)  # a dying server's pipes close before its locks do
    with _clearing:
        abandon_scratch()
        sweep(_SHORT_FOLDER)
