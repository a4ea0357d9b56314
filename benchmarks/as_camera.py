"""The `evreel` command, with a file's frames given as a live camera gives them to thrift.

One a second is a keyframe, and the rest are extra. It lets `thrift.py cost` run faster than real time.
"""

from dataclasses import replace

from evreel import cli
from evreel.core.time import SECOND
from evreel.core.tuning import tune_numpy_for_capture


def main() -> None:
    tune_numpy_for_capture()
    from evreel.capture.sources.file import FileSource

    play = FileSource._batches

    def with_extras(source, stop):
        second = None
        for batch in play(source, stop):
            frames = []
            for frame in batch.keyframes:
                frames.append(replace(frame, is_extra=frame.t_us // SECOND == second))
                second = frame.t_us // SECOND
            yield replace(batch, keyframes=tuple(frames))

    FileSource._batches = with_extras
    cli.main()


if __name__ == "__main__":
    main()
