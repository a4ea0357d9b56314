"""Imported by the process from which exports are forked, so that each starts with the codecs loaded.

That process ends just after the server, however the server ends, and removes the exports that it kept.
"""

import atexit

from evreel.footage.export import exporter, originals, rendered  # noqa: F401
from evreel.server.children import clear_up
from evreel.server.http import export_request  # noqa: F401

atexit.register(clear_up)
