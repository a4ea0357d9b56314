"""How a daemon's command hears that it is to stop."""

import signal
import threading


def stop_on_signals() -> threading.Event:
    """Return an event that Ctrl-C or SIGTERM sets."""
    stop = threading.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        # Event.set takes a lock, which the code that the signal interrupts may hold.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
