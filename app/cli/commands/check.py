"""`evreel check`."""

from pathlib import Path

import click

from evreel.cli.options import data_option, json_option
from evreel.cli.tables import print_json
from evreel.core.errors import EvreelError
from evreel.core.progress import progress_bar
from evreel.core.units import quantity


@click.command()
@data_option
@click.option("--repair", is_flag=True, help="Rebuild the index if anything is amiss. Stop the server first.")
@json_option
def command(data: Path, repair: bool, as_json: bool) -> None:
    """Verify every file against the index and its checksums.

    The exit status is 1 if a problem is left. A repair deletes no footage, and no file that it does not know.
    """
    from evreel.store.archive import Archive
    from evreel.store.upkeep.repair import check_and_repair, findings_of

    archive = Archive(data)
    with progress_bar("files") as progress:
        findings, repaired = (
            check_and_repair(archive, progress) if repair else (findings_of(archive, progress), [])
        )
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
