"""`evreel check`."""

from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import click

from evreel.cli.options import data_option, json_option
from evreel.cli.tables import print_json
from evreel.core.errors import EvreelError
from evreel.core.progress import progress_bar
from evreel.core.units import quantity

if TYPE_CHECKING:
    from evreel.store.archive import Archive
    from evreel.store.upkeep.check import Finding


@click.command()
@data_option
@click.option("--repair", is_flag=True, help="Rebuild the index if anything is amiss. Stop the server first.")
@json_option
def command(data: Path, repair: bool, as_json: bool) -> None:
    """Verify every file against the index and its checksums.

    The exit status is 1 if a problem is left. A repair deletes no footage, and no file that it does not know.
    """
    from evreel.store.archive import Archive
    from evreel.store.files.lock import locked, require_owner

    archive = Archive(data)
    with ExitStack() as stack:
        if repair:
            require_owner(archive.folder)
            stack.enter_context(locked(archive.folder))
        findings, repaired = _check(archive), []
        # Only a sound index shows which clips are damaged, so it may take a second round.
        for _ in range(2 if repair else 0):
            if problems := [finding for finding in findings if finding.is_problem]:
                findings = _repair(archive, problems)
                repaired += [problem for problem in problems if problem not in findings]
    report = {
        "repaired": repaired,
        "problems": [finding for finding in findings if finding.is_problem],
        "remarks": [finding for finding in findings if not finding.is_problem],
    }
    if as_json:
        print_json(
            {key: [{"path": str(it.path), "text": it.text} for it in found] for key, found in report.items()}
        )
    else:
        for label, found in zip(("Was", "Problem", "Remark"), report.values(), strict=True):
            for finding in found:
                click.echo(f"{label}: {finding.text}")
    if left := len(report["problems"]):
        cure = "mend or remove those files" if repair else "run `evreel check --repair`"
        raise EvreelError(f"Found {quantity(left, 'problem')}. Restore from a backup, or {cure}.")
    click.echo("Rebuilt the index. No problems are left." if repaired else "No problems.", err=as_json)


def _check(archive: "Archive") -> "list[Finding]":
    from evreel.store.upkeep.check import check, count_files

    total, done = None, count(1)
    with suppress(EvreelError):  # which the check will report
        total = count_files(archive)
    with progress_bar("files") as progress:
        return list(check(archive, lambda: progress(next(done), total)))


def _repair(archive: "Archive", problems: "list[Finding]") -> "list[Finding]":
    from evreel.store.upkeep.repair import repair

    done = count(1)
    with progress_bar("files") as progress:
        repair(archive, problems, lambda: progress(next(done), None))
    return _check(archive)
