"""Writes the index rows of months of recording directly, since nobody can wait for the footage."""

from evreel.core.time import SECOND
from evreel.store.index.activity import STEPS_S
from evreel.store.index.connection import insert, transaction

START_S = 1_769_472_000  # a multiple of every step of activity
CLIP_S = 4
RUN_S = 3 * 3600
GAP_S = 60

_SERIES = (
    "WITH RECURSIVE series(s) AS"
    " (SELECT :start UNION ALL SELECT s + :step FROM series WHERE s + :step < :end)"
)


def extend(db, cameras, start_s, end_s, clip_s=CLIP_S, steps_s=STEPS_S):
    """Add footage between these seconds after `START_S`: a run every three hours, with a gap before the next.

    One clip in 500 is doubtful, and something moves in one second of 20. Clip n's file is `clips/n.mp4`.
    """
    with transaction(db):
        for name in cameras:
            db.execute("INSERT OR IGNORE INTO cameras (name) VALUES (?)", [name])
            (camera_id,) = db.execute("SELECT id FROM cameras WHERE name = ?", [name]).fetchone()
            for run_s in range(START_S + start_s, START_S + end_s, RUN_S):
                _add_run(db, camera_id, run_s, min(run_s + RUN_S - GAP_S, START_S + end_s), clip_s)
            for step_s in steps_s:
                db.execute(
                    f"{_SERIES} INSERT OR IGNORE INTO activity SELECT :camera, :step, s, 0, :step * 1000000,"
                    " :step * 40000, s % 97000, iif(:step > 1 OR s % 20 = 0, 255, 0),"
                    " s * 1000000, (s + :step) * 1000000 FROM series",
                    {"camera": camera_id, "step": step_s, "end": START_S + end_s}
                    | {"start": START_S + start_s // step_s * step_s},
                )


def _add_run(db, camera_id, start_s, end_s, clip_s):
    sensor = {"width": 346, "height": 260, "has_frames": 1}
    run_id = insert(
        db, "runs", camera_id=camera_id, name=f"{start_s:032}", offset_us=0, is_live=1, doubtful=0, **sensor
    )
    for table in ("stretches", "spans"):
        insert(
            db, table, run_id=run_id, camera_id=camera_id, start_us=start_s * SECOND, end_us=end_s * SECOND
        )
    db.execute(
        f"{_SERIES}, times(n, a, b) AS"
        f" (SELECT (s - {START_S}) / :step, s * 1000000, (s + :step) * 1000000 FROM series)"
        " INSERT INTO clips (run_id, camera_id, start_us, end_us, context_start_us, context_end_us, path,"
        " bytes, frames, fps, engine, weights, keyframes, checks, worst_db, queued_us, received_us)"
        " SELECT :run, :camera, a, b, a, b, 'clips/' || n || '.mp4', 200000, 30 * :step, '30', 'fusion', '',"
        " json_array(a, a + 1000000, a + 2000000, a + 3000000), '[]', iif(n % 500, 38, 20), b, b FROM times",
        {"run": run_id, "camera": camera_id, "start": start_s, "end": end_s, "step": clip_s},
    )
