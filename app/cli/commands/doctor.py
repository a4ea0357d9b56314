from dataclasses import astuple

import click

from evreel.cli.options import engine_options, json_option
from evreel.cli.tables import print_json, print_table
from evreel.core.diagnosis import Verdict
from evreel.core.engine_options import EngineOptions


@click.command()
@json_option
@engine_options()
def command(as_json: bool, engine: EngineOptions) -> None:
    """Check the GPU, its libraries, the weights and the cameras, and render a frame as serve would.

    Exits with 1 if something would stop the chosen engine or a connected camera. Run it as the user who
    will run evreel.
    """
    from evreel.capture.sources.camera.doctor import examine_cameras
    from evreel.server.doctor import examine_engine

    findings = [*examine_engine(engine), *examine_cameras()]
    if as_json:
        print_json(findings)
    else:
        print_table(["check", "result", "detail"], map(astuple, findings))
    if faults := dict.fromkeys(finding.check for finding in findings if finding.verdict is Verdict.FAULT):
        raise click.ClickException(f"Mend these before using {engine.name}: {', '.join(faults)}.")
