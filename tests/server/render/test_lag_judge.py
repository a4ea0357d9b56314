from types import SimpleNamespace

import pytest

from evreel.core.time import SECOND, TimeRange
from evreel.server.render.lag_judge import LagJudge

START_US = 1_800_000_000 * SECOND


def play(full_cost_s, age_s=0, is_rerender=False, late_s=0, clips=200):
    """One worker renders clips of 4 s as they come. Return the share hurried, and the last one's wait."""
    pacer, now_us, hurried = LagJudge(1), START_US + late_s * SECOND, []
    for number in range(clips):
        queued_us = START_US + 4 * SECOND * number
        period = TimeRange(queued_us - (5 + age_s) * SECOND, queued_us - (1 + age_s) * SECOND)
        run = SimpleNamespace(camera="street")
        job = SimpleNamespace(run=run, period=period, queued_us=queued_us, is_rerender=is_rerender)
        hurried.append(pacer.begin(job, now_us := max(now_us, queued_us)))
        pacer.finish(job, cost_s := full_cost_s / (1 + hurried[-1]))
        waited_s, now_us = (now_us - queued_us) / SECOND, now_us + round(cost_s * SECOND)
    return sum(hurried) / len(hurried), waited_s


def test_a_server_that_is_too_slow_hurries_just_enough_clips_to_keep_up():
    share, waited_s = play(5)
    assert share == pytest.approx(0.4, abs=0.05) and waited_s < 10


def test_hurrying_goes_on_until_a_backlog_has_gone():
    assert play(3.9, late_s=30, clips=16)[1] < 5


@pytest.mark.parametrize("case", [(3.9,), (5, 3600), (5, 0, True)], ids=["fast enough", "old", "rerender"])
def test_nothing_else_is_hurried(case):
    assert play(*case)[0] == 0
