"""A worker's backend that misbehaves for chosen cameras."""

import os
import signal
import threading
import time

from evreel.server.render.job import Renderer, RenderError
from evreel.server.render.worker import Worker


class Moody(Renderer):
    def render(self, order, on_frame):
        match order.originals.chunks[0].run.camera:
            case "hangs":
                threading.Event().wait()
            case "crashes":
                os.kill(os.getpid(), signal.SIGKILL)
            case "refused":
                raise RenderError("This engine needs keyframes.")
            case "slow":
                return super().render(order, lambda: (time.sleep(0.1), on_frame()))
        return super().render(order, on_frame)


class MoodyStaffing:
    def workers(self, options, *, on_demand):
        return [Worker(options, Moody)]
