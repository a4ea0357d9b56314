from itertools import pairwise

import pytest

from evreel.capture import buffer as buffering
from evreel.capture.buffer import OVERLOADED, STILL_US, Buffer, Piece
from evreel.core.recording import Batch, Keyframe
from evreel.core.time import SECOND, TimeRange
from evreel.transport.chunk import Loss
from evreel.transport.codec import pack
from support.edge import T0, a_run, random_events, red

PIECE_US, EVENTS = SECOND // 40, 5000


@pytest.fixture
def buffer(monkeypatch):
    """It has room for half a second of the storm, and then for three keyframes."""
    monkeypatch.setattr(buffering, "LIVE_BYTES", sum(piece.batch.size_bytes for piece in storm(0, 0.5)))
    monkeypatch.setattr(buffering, "STILLS_BYTES", 3 * red().nbytes)
    return Buffer()


def storm(start_s, end_s):
    """Each second has a keyframe in its last microsecond."""
    for start_us in range(T0 + round(start_s * SECOND), T0 + round(end_s * SECOND), PIECE_US):
        period = TimeRange(start_us, start_us + PIECE_US)
        keyframes = () if period.end_us % SECOND else (Keyframe(period.end_us - 1, 0, red()),)
        yield Piece(a_run(), Batch(period, random_events(EVENTS, period), keyframes), invalid_count=1)


def offer(buffer, pieces):
    for piece in pieces:
        buffer.offer(piece)
    return list(iter(buffer.take, None))


def test_a_device_that_falls_behind_goes_without_extra_frames_for_a_minute_and_loses_nothing(monkeypatch):
    def seconds(start, end):
        for t_us in range(T0 + start * SECOND, T0 + end * SECOND, SECOND):
            frames = tuple(Keyframe(t_us + n, 0, red(), is_extra=n > 0) for n in range(25))
            yield Piece(
                a_run(), Batch(period := TimeRange(t_us, t_us + SECOND), random_events(9, period), frames)
            )

    monkeypatch.setattr(buffering, "LIVE_BYTES", 4 * next(seconds(0, 1)).batch.size_bytes)
    buffer = Buffer()
    kept = offer(buffer, seconds(0, 9)) + [offer(buffer, [piece])[0] for piece in seconds(9, 70)]
    assert [len(piece.batch.keyframes) for piece in kept] == [25] * 2 + [1] * 66 + [25] * 2
    assert buffer.takes_extras and not any(piece.losses for piece in kept)
    buffer.note_loss(Loss(kept[-1].batch.period, "a stall"))
    assert not buffer.takes_extras


def test_a_storm_costs_first_the_events_then_the_keyframes_and_all_is_accounted_for(buffer):
    kept = offer(buffer, storm(0, 6.5)) + offer(buffer, storm(6.5, 7.25))
    whole = [piece.batch.period for piece in kept if len(piece.batch.events)]
    assert [period.start_us - T0 for period in whole] == [
        *range(0, SECOND // 2, PIECE_US),
        *range(7 * SECOND, 7 * SECOND + SECOND // 4, PIECE_US),
    ]
    stills = [piece.batch for piece in kept if not len(piece.batch.events)]
    assert [(still.period.end_us - T0) // SECOND for still in stills] == [1, 2, 3, 7]
    assert all(still.period.duration_us == STILL_US and still.keyframes for still in stills)
    losses = [loss for piece in kept for loss in piece.losses]
    assert {loss.reason for loss in losses} == {OVERLOADED}
    assert sum(loss.period.duration_us for loss in losses) == 6.5 * SECOND
    assert sum(loss.event_count for loss in losses) + EVENTS * len(whole) == 290 * EVENTS
    assert sum(piece.invalid_count for piece in kept) == 290
    assert all(a.batch.period.end_us <= b.batch.period.start_us for a, b in pairwise(kept))


def test_a_run_that_ends_in_a_storm_still_reports_its_end_and_its_loss(buffer):
    *pieces, last = storm(0, 1.5)
    end = offer(buffer, [*pieces, Piece(last.run, last.batch, end="unplugged")])[-1]
    assert (end.end, end.batch.period.end_us) == ("unplugged", last.batch.period.end_us)
    assert end.losses[0].period.end_us == last.batch.period.end_us


def test_an_overload_is_a_problem_until_things_have_been_calm_for_a_while(buffer):
    offer(buffer, storm(0, 1))
    assert buffer.is_overloaded
    for piece in storm(1, 12):
        offer(buffer, [piece])
    assert not buffer.is_overloaded


def test_only_large_pieces_are_packed_ahead_and_they_can_keep_their_events(buffer, monkeypatch):
    assert not offer(buffer, storm(0, 0.025))[0].packed_events
    monkeypatch.setattr(buffering, "_PACKED_AHEAD_EVENTS", EVENTS)
    for piece in storm(0.025, 1):
        buffer.offer(piece, keeps_events=True)
    whole = [piece for piece in iter(buffer.take, None) if len(piece.batch.events)]
    assert 15 <= len(whole) < 20
    for piece in whole:
        assert piece.packed_events.result() == (EVENTS, pack(piece.run, 0, piece.batch).events)


def test_pieces_that_are_packed_ahead_let_go_of_their_events_so_three_times_as_many_can_wait(
    buffer, monkeypatch
):
    monkeypatch.setattr(buffering, "_PACKED_AHEAD_EVENTS", EVENTS)
    for start_s in range(0, 20, 2):  # and all their room comes back
        kept = offer(buffer, storm(start_s, start_s + 1.25))
        assert [piece.packed_events.result()[0] for piece in kept] == [EVENTS] * 50
        assert not any(len(piece.batch.events) or piece.losses for piece in kept)
    assert offer(buffer, storm(20, 40)) and buffer.is_overloaded
