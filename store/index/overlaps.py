"""Decides which run is shown where a camera has several.

The run that began to arrive first is shown. The camera's file `shown.json` lists the exceptions, which
`evreel.store.copies` makes as chunks arrive. A camera whose runs have never overlapped has no such file.
"""

import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from evreel.core.errors import EvreelError
from evreel.core.ranges import cross_sections, merged, topmost, union, without
from evreel.core.time import TimeRange
from evreel.store.files.durable import read_list, write_json
from evreel.store.files.folder import Folder
from evreel.store.index.ranges import originals_in, runs_in, video_in
from evreel.store.model import period_of


@dataclass(frozen=True, slots=True)
class Precedence:
    """Time in which `run` is shown, whichever run began first. It is a fuller copy of those it `replaces`."""

    period: TimeRange
    run: str
    replaces: tuple[str, ...] = ()


class Stack(NamedTuple):
    """The ids of the runs that are stored throughout `period`.

    `shown` is the run to show, and then its smaller versions, which stand in for what it lacks.
    """

    period: TimeRange
    shown: tuple[int, ...]
    hidden: tuple[int, ...]


def precedences(folder: Folder, camera: str) -> list[Precedence]:
    """Return the camera's exceptions. If their file is damaged there are none, and `check` names it."""
    with suppress(EvreelError):
        return read_list(folder.shown(camera), Precedence)
    return []


def add_precedence(folder: Folder, camera: str, new: Precedence) -> None:
    known = precedences(folder, camera)
    kept = [replace(old, period=part) for old in known for part in without(old.period, [new.period])]
    joined = merged(sorted((each.period, (each.run, each.replaces)) for each in [*kept, new]))
    if (changed := [Precedence(period, *runs) for period, runs in joined]) != known:
        write_json(folder.shown(camera), changed)


def overlaps_in(
    db: sqlite3.Connection, folder: Folder, camera: str, camera_id: int, within: TimeRange
) -> list[Stack]:
    """Return the parts of the range in which the camera has more than one run, in time order."""
    shared, reach_us = [], within.start_us
    for period in sorted(runs_in(db, camera_id, within).values()):
        if period.start_us < reach_us:
            shared.append(TimeRange(period.start_us, min(reach_us, period.end_us)))
        reach_us = max(reach_us, period.end_us)
    stacks = stacks_in(db, folder, camera, camera_id, union(shared)) if shared else []
    return [stack for stack in stacks if len(stack.shown + stack.hidden) > 1]


def stacks_in(
    db: sqlite3.Connection, folder: Folder, camera: str, camera_id: int, periods: Sequence[TimeRange]
) -> list[Stack]:
    """Return the parts of the periods in which the camera has any run, in time order."""
    ids = dict(db.execute("SELECT name, id FROM runs WHERE camera_id = ?", [camera_id]).fetchall())
    exceptions = [
        (each.period, tuple(ids[name] for name in (each.run, *each.replaces) if name in ids))
        for each in precedences(folder, camera)
    ]
    layers: list[tuple[TimeRange, int | tuple[int, ...]]] = [*exceptions]
    for period in periods:
        stored = originals_in(db, camera_id, period) + video_in(db, camera_id, period)
        layers += [(part, run_id) for run_id, part in stored]
    labelled = []
    for period, present in cross_sections(layers):
        if runs := sorted({item for item in present if isinstance(item, int)}):
            favoured = next((item for item in present if isinstance(item, tuple)), ())
            shown = tuple(run_id for run_id in favoured if run_id in runs) or (runs[0],)
            labelled.append((period, (shown, tuple(run_id for run_id in runs if run_id not in shown))))
    return [Stack(period, *runs) for period, runs in merged(labelled)]


def shown_parts(
    rows: Iterable[sqlite3.Row], overlaps: Sequence[Stack], within: TimeRange
) -> Sequence[tuple[TimeRange, sqlite3.Row]]:
    """Return what is shown of clips, spans or stretches, in time order. In a run, later rows hide earlier."""
    layers = [(period_of(row), row) for row in rows]
    if not overlaps:
        return topmost(layers, within)
    ends = [stack.period.end_us for stack in overlaps]
    by_depth: dict[int, list[tuple[TimeRange, sqlite3.Row]]] = defaultdict(list)
    for period, row in layers:
        near = overlaps[bisect_right(ends, period.start_us) : bisect_right(ends, period.end_us) + 1]
        by_depth[0] += [(part, row) for part in without(period, [stack.period for stack in near])]
        for stack in near:
            if row["run_id"] in stack.shown and (part := stack.period.overlap(period)):
                by_depth[stack.shown.index(row["run_id"])].append((part, row))
    layers = [layer for depth in sorted(by_depth, reverse=True) for layer in by_depth[depth]]
    return list(merged(topmost(layers, within)))
