import psutil
import pytest

from evreel.core.errors import EvreelError
from evreel.store.archive import Archive
from evreel.store.index.reading import kept_open
from evreel.store.writer import open_store
from support import chunks as made_up


def test_a_reader_of_an_idle_folder_never_gets_a_mix_of_before_and_after_a_writer(tmp_path):
    chunks = made_up.make_run(4)
    with open_store(data := tmp_path / "data") as store:
        made_up.add(store, chunks[:2])
    archive = Archive(data)
    with pytest.raises(EvreelError, match="changed while it was being read"), archive.snapshot() as db:
        db.execute("SELECT * FROM cameras").fetchall()
        with open_store(data) as store:
            made_up.add(store, chunks[2:])
    assert archive.recordings("gate")[0].period.end_us == chunks[-1].period.end_us


def test_a_reused_connection_sees_what_has_been_written_since_and_is_closed_at_the_end(data):
    chunks = made_up.make_run(4)
    with open_store(data) as store, kept_open(store.folder):
        made_up.add(store, chunks[:2])
        with Archive(data).snapshot() as first:
            half_read = first.execute("SELECT * FROM chunks")
            half_read.fetchone()
        made_up.add(store, chunks[2:])
        with Archive(data).snapshot() as second:
            assert second is first and len(second.execute("SELECT * FROM chunks").fetchall()) == len(chunks)
    assert not [
        file
        for file in psutil.Process().open_files()
        if "index.sqlite" in file.path and str(data) in file.path
    ]
