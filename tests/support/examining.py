"""Examines a store's chunks in this process, as a server's examiners do."""

from evreel.server.ingest.examiner import Examiner, Task
from evreel.server.ingest.findings import enter_findings
from evreel.store.index import unexamined
from support.chunks import NOW_US, add_unexamined


def examine(store, tracker, examiner=None):
    examiner = examiner or Examiner(store.folder)
    while backlogs := unexamined.backlogs(store.db, 1):
        chunks = list(unexamined.waiting(store.db, min(backlogs), 32))
        enter_findings(store, tracker, [(chunk, examiner.examine(Task(chunk))) for chunk in chunks])


def feed(store, tracker, chunks, received_us=NOW_US):
    add_unexamined(store, chunks, received_us)
    examine(store, tracker)
