"""`steeraudit replicate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

REPORTS = ("report.html", "report.md")


def replicate(
    plan: Annotated[Path, typer.Argument(metavar="FILE", help="The experiments, as in examples/small-models.yaml.")],
) -> None:
    """Test the paper's findings on other models, and set ours beside its own. Rerun it to resume."""
    from steeraudit.features.paper.findings_report import findings_report
    from steeraudit.features.paper.replication import Replication, conduct
    from steeraudit.report.export import check_destination, write_document
    from steeraudit.report.terminal import show_document

    replication = Replication.read(plan)
    reports = [replication.out.expanduser() / name for name in REPORTS]
    for path in reports:
        check_destination(path)
    report = findings_report(conduct(replication))
    for path in reports:
        write_document(report, path)
    show_document(replace(report, sections=[]))
    typer.echo(f"\nThe paper's tables and the figures are in {reports[0]}")
