"""Each format's reader beside the fastest correct library, and its memory at ten times the length.

Name formats, such as "AEDAT4, LZ4", to measure only those. docs/performance.md says how to install the peers.
"""

import logging
import math
import runpy
import sys
import tempfile
import time
import timeit
from collections import deque
from dataclasses import replace
from functools import partial
from importlib.metadata import distribution
from pathlib import Path

import click
import numpy as np
from meter import EVREEL, cost_of

from evreel.cli.tables import print_table
from evreel.core.events import Events
from evreel.core.recording import Batch
from evreel.core.time import TimeRange
from evreel.core.tuning import reuse_freed_memory
from evreel.formats.aedat4 import write_aedat4
from evreel.formats.opening import open_recording

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import event_files as files
from support.edge import Played

EVENTS_PER_SECOND = 2_000_000
START_US = 10_000_000
"""evlib misreads ECF chunks that start near zero."""

ROUNDS = 9
FAR_BEHIND = 3
"""A peer that takes this many times as long as another is not timed again."""


def aedat4(path, events):
    write_aedat4(path, Played([Batch(TimeRange(0, 1), events)], files.DAVIS, False))


def aedat4_by_dv(path, events):
    """With dv-processing's defaults, as a camera's owner records it."""
    import dv_processing as dv

    aedat4(ours := path.with_suffix(".ours.aedat4"), events)
    file = dv.io.MonoCameraRecording(str(ours))
    config = dv.io.MonoCameraWriter.EventOnlyConfig("c", file.getEventResolution())
    writer = dv.io.MonoCameraWriter(str(path), config)
    for store in iter(file.getNextEventBatch, None):
        writer.writeEvents(store)


def aedat4_in_small_packets(path, events):
    """As a quiet camera writes it: a few hundred events at a time, between packets of its gyroscope."""
    import dv_processing as dv

    aedat4(ours := path.with_suffix(".ours.aedat4"), events)
    file = dv.io.MonoCameraRecording(str(ours))
    writer = dv.io.MonoCameraWriter(
        str(path), dv.io.MonoCameraWriter.DVSConfig("c", file.getEventResolution())
    )
    writer.setPackagingCount(1)
    sizes = np.random.default_rng(0)
    for store in iter(file.getNextEventBatch, None):
        while len(store):
            count = min(int(sizes.integers(200, 470)), len(store))
            packet, store = store.slice(0, count), store.slice(count)
            writer.writeEventPacket(packet.toPacket())
            writer.writeImu(dv.IMU(packet.getHighestTime(), *sizes.random(10).tolist()))


def table(path, events, separator):
    row = separator.join(["{}" if separator == "," else "{:.9f}", "{}", "{}", "{:d}\n"])
    columns = events.t if separator == "," else events.t / 1e6, events.x, events.y, events.p
    with path.open("w") as file:
        file.writelines(map(row.format, *(column.tolist() for column in columns)))


def mvsec(path, events):
    import h5py

    with h5py.File(path, "w") as file:
        file["davis/left/events"] = np.stack([events.x, events.y, events.t / 1e6, 2.0 * events.p - 1], 1)


def npz(path, events):
    np.savez_compressed(path, t=events.t, x=events.x, y=events.y, p=events.p)


def npy(path, events):
    np.save(path, np.stack([events.t, events.x, events.y, events.p], 1))


def bag(path, events):
    files.Bag("bag").add_many_events("/davis/left/events", events).write(path)


def in_microseconds(t):
    return np.rint(t * 1e6) if t.dtype.kind == "f" else t


# Each peer returns a function that gives its result as Events, so that only its own reading is timed.
# numpy, h5py, pyarrow and polars know nothing of events, so they are timed until they have the columns.


def eventcv(path):
    import eventcv

    stream = eventcv.load(str(path))
    return lambda: Events.of(*stream.numpy()[:, [2, 0, 1, 3]].astype(np.int64).T)


def eventcv_mirrored(path):
    """eventcv gives the columns of AEDAT 2 as they are stored, and jAER turns them round."""
    found = eventcv(path)
    return lambda: replace(events := found(), x=files.DAVIS.width - 1 - events.x)


def evlib(path):
    import evlib

    frame = evlib.load_events(str(path), sort=False).collect()
    return lambda: Events.of(frame["t"].dt.total_microseconds(), frame["x"], frame["y"], frame["polarity"])


def faery(path):
    import faery

    parts = list(faery.events_stream_from_file(path))
    return lambda: Events.of(*(np.concatenate(parts)[name] for name in ("t", "x", "y", "on")))


def evt3(path):
    import evt3

    found = evt3.decode_file(str(path))
    return lambda: Events.of(found.timestamp, found.x, found.y, found.polarity)


def tonic(path):
    """Its package imports much that reading does not need, so only this module is loaded."""
    io = runpy.run_path(str(distribution("tonic").locate_file("tonic/io.py")))
    version, start, _ = io["read_aedat_header_from_file"](str(path))
    found = io["get_aer_events_from_file"](str(path), version, start)[
        1:
    ]  # it takes the special event for one
    address = found["address"]
    return partial(
        Events.join, [Events.of(found["timeStamp"], address >> 17, address >> 2 & 0x7FFF, address & 2)]
    )


def dv_processing(path):
    import dv_processing

    file = dv_processing.io.MonoCameraRecording(str(path))
    parts = [store.numpy() for store in iter(file.getNextEventBatch, None)]
    return lambda: Events.of(*(np.concatenate(parts)[name] for name in ("timestamp", "x", "y", "polarity")))


def h5py(path):
    import h5py
    import hdf5plugin  # noqa: F401  (registers Blosc)

    with h5py.File(path) as file:
        if "davis" in file:
            x, y, t, p = file["davis/left/events"][...].T
        else:
            t, x, y, p = (file["events"][name][...] for name in "txyp")
            t = t + file["t_offset"][()]
    return partial(Events.join, [Events.of(in_microseconds(t), x, y, p)])


def numpy(path):
    found = np.load(path)
    return partial(Events.join, [Events.of(*(found.T if path.suffix == ".npy" else found.values()))])


def pyarrow(path):
    from pyarrow import csv

    options = (
        csv.ReadOptions(column_names=list("txyp")),
        csv.ParseOptions(delimiter="," if path.suffix == ".csv" else " "),
    )
    t, x, y, p = (column.to_numpy() for column in csv.read_csv(path, *options).columns)
    return partial(Events.join, [Events.of(in_microseconds(t), x, y, p)])


def polars(path):
    import polars

    frame = polars.read_csv(path, has_header=False, separator="," if path.suffix == ".csv" else " ")
    t, x, y, p = (column.to_numpy() for column in frame)
    return partial(Events.join, [Events.of(in_microseconds(t), x, y, p)])


FORMATS = {
    "AEDAT4": ("a.aedat4", aedat4, [dv_processing, eventcv, faery, evlib]),
    "AEDAT4, LZ4": ("a.aedat4", aedat4_by_dv, [dv_processing, eventcv, faery, evlib]),
    "AEDAT4, small packets": ("a.aedat4", aedat4_in_small_packets, [dv_processing, eventcv, faery, evlib]),
    "AEDAT 3.1": ("a.aedat", files.write_aedat3, [tonic, evlib]),
    "AEDAT 2": ("a.aedat", files.write_aedat2, [eventcv_mirrored, evlib]),
    "EVT 2.0": ("a.raw", partial(files.write_prophesee, version="evt2"), [faery, eventcv, evlib]),
    "EVT 3.0": ("a.raw", partial(files.write_prophesee, version="evt3"), [evt3, faery, eventcv, evlib]),
    "DAT": ("a.dat", partial(files.write_prophesee, version="dat2"), [faery, eventcv]),
    "HDF5, DSEC": ("a.h5", files.write_dsec, [h5py]),
    "HDF5, MVSEC": ("a.h5", mvsec, [h5py]),
    "HDF5, Prophesee": ("a.hdf5", files.write_prophesee_hdf5, [evlib]),
    "ROS 1, dvs_msgs": ("a.bag", bag, [eventcv]),
    ".npy": ("a.npy", npy, [numpy]),
    ".npz": ("a.npz", npz, [numpy]),
    "CSV": ("a.csv", partial(table, separator=","), [pyarrow, polars]),
    "Text in seconds": ("a.txt", partial(table, separator=" "), [pyarrow, polars]),
}


def verdict(peer, path, wanted):
    """Return what is wrong with a peer's reading, if anything. It may count time from another zero."""
    try:
        found = peer(path)()
        files.assert_same_events(files.later(found, wanted.t[0] - found.t[0]), wanted)
    except ModuleNotFoundError:
        return "not installed"
    except AssertionError:
        return "other events"
    except Exception:
        return "fails"
    return ""


def least_seconds(readers, timer):
    """Return each reader's best time. They take turns, so that a busy moment does not fall on one alone."""
    best = dict.fromkeys(readers, math.inf)
    for _ in range(ROUNDS):
        for name, work in readers.items():
            best[name] = min(best[name], timeit.timeit(work, timer=timer, number=1))
        bar = FAR_BEHIND * min((best[name] for name in best if name != "evreel"), default=0)
        readers = {name: work for name, work in readers.items() if name == "evreel" or best[name] < bar}
    return best


def measure(name, count, timer):
    file_name, write, peers = FORMATS[name]
    events = files.camera_events(count, count / EVENTS_PER_SECOND, start_us=START_US)
    with tempfile.TemporaryDirectory() as folder:
        short, path = Path(folder, f"short-{file_name}"), Path(folder, file_name)
        write(short, events[: count // 10]), write(path, events)
        files.assert_same_events(files.read(path)[1], events)
        faults = {peer: verdict(peer, path, events) for peer in peers}
        readers = {peer.__name__: partial(peer, path) for peer in peers if not faults[peer]}
        readers["evreel"] = lambda: deque(open_recording(path), maxlen=0)
        rates = {each: count / seconds / 1e6 for each, seconds in least_seconds(readers, timer).items()}
        memory = " and ".join(f"{cost_of(*EVREEL, 'inspect', each).peak_mb:.0f}" for each in (short, path))
    ours = rates.pop("evreel")
    best = max(rates, key=rates.get, default=None)
    beside = (f"{best} {rates[best]:.0f}", f"{rates[best] / ours:.2f}") if best else ("-", "-")
    left_out = ", ".join(f"{peer.__name__} ({fault})" for peer, fault in faults.items() if fault)
    return name, f"{ours:.0f}", *beside, memory, left_out


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(FORMATS)))
@click.option("--events", default=4_000_000, help="In the longer file.")
@click.option("--cpu", is_flag=True, help="Count CPU time, for a machine that is busy.")
def main(names, events, cpu):
    logging.disable()
    reuse_freed_memory()
    rows = [
        measure(name, events, time.process_time if cpu else time.perf_counter) for name in names or FORMATS
    ]
    headings = (
        "Format",
        "Million events/s",
        "Fastest correct peer",
        "Time, of the peer's",
        "Peak MB, 1× and 10×",
    )
    print_table((*headings, "Left out"), rows)


if __name__ == "__main__":
    main()
