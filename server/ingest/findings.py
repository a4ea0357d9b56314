"""Enters examiners' findings in the index and in the episodes."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from evreel.core.errors import EvreelError
from evreel.server.episodes.tracker import Tracker
from evreel.server.ingest.examiner import Examined
from evreel.store import examination
from evreel.store.index import unexamined
from evreel.store.index.connection import transaction
from evreel.store.index.unexamined import Waiting
from evreel.store.writer import Store

logger = logging.getLogger(__name__)


def enter_findings(store: Store, tracker: Tracker, findings: Iterable[tuple[Waiting, Examined]]) -> None:
    """Enter them all, and then raise EvreelError if any met with trouble."""
    db, trouble, flaws = store.db, None, {}
    # Work that a power cut undoes is merely done again.
    with transaction(db, durable=False):
        for given, finding in findings:
            chunk = unexamined.find(db, given.key)
            if not chunk or replace(chunk, run=given.run) != given:
                continue  # It was deleted meanwhile, or moved and so waits for another turn.
            if finding.flaw:
                examination.set_aside(db, chunk, finding.flaw)
                flaws[chunk.run.camera] = finding.flaw
            else:
                examination.count(db, chunk, finding.motion)
                unexamined.advance(db, chunk, "searched")
            try:
                if finding.movements is not None:
                    tracker.follow(chunk.run, chunk.period, finding.movements, finding.is_last)
                trouble = finding.trouble or trouble
            except (OSError, EvreelError) as error:  # Video must not wait for episodes that cannot be saved.
                trouble = str(error)
            if tracker.is_saved(chunk.run.camera):
                unexamined.forget_searched(db, chunk.run.camera_id)
    for camera, flaw in flaws.items():
        if camera not in store.sent_bad:
            store.sent_bad.add(camera)
            logger.warning("Set aside a chunk from %r, and may set aside more: %s.", camera, flaw)
    if trouble:
        raise EvreelError(trouble)
