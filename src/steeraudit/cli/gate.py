"""`steeraudit gate`."""

from pathlib import Path
from typing import Annotated

import typer

FAILED = 3


def gate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A finished run.")],
    require: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CLAIM",
            help="moves_score, follows_meaning, changes_judgement, selective or changes_generation. Repeatable.",
        ),
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A run on the same data, prompts and model.")
    ] = None,
    max_drop: Annotated[
        float | None, typer.Option(metavar="X", help="How far the meaning effect may fall, in log-odds.")
    ] = None,
) -> None:
    """Exit with status 3 unless a run supports each required claim and keeps up with its baseline."""
    from steeraudit.analysis.gate import gate as check_run
    from steeraudit.analysis.result import load_run
    from steeraudit.folder.records import lacking_keys
    from steeraudit.tasks.text import printable

    claims = [claim.strip() for given in require or () for claim in given.split(",")]
    run = load_run(folder)
    with lacking_keys(folder, *([baseline] if baseline else [])):
        checks = check_run(run, claims, load_run(baseline) if baseline else None, max_drop)
    for check in checks:
        typer.echo(printable(f"{'PASS' if check.passed else 'FAIL'}  {check.message}"))
    for warning in run.reported["warnings"]:
        typer.echo(printable(f"Warning: {warning}"), err=True)
    if not all(check.passed for check in checks):
        raise typer.Exit(FAILED)
