import threading
from itertools import count, islice

import pytest

from evreel.formats.ahead import mapped_ahead


def test_results_and_errors_come_in_order():
    results = mapped_ahead(lambda number: 60 // (40 - number), range(50))
    assert list(islice(results, 40)) == [60 // number for number in range(40, 0, -1)]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_a_fault_among_the_items_comes_after_the_results_before_it():
    results = mapped_ahead(str, (60 // (20 - number) for number in range(50)))
    assert len(list(islice(results, 20))) == 20
    with pytest.raises(ZeroDivisionError):
        next(results)


@pytest.mark.parametrize(("taken", "most_read"), [(2, 2), (20, 25)])
def test_little_is_read_ahead_and_no_thread_is_left(taken, most_read):
    numbers = count()
    assert len(list(islice(mapped_ahead(str, numbers), taken))) == taken
    assert next(numbers) <= most_read
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("reader")]
