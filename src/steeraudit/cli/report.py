"""`steeraudit report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="A finished run, or one per model to pool them.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A report (.html, .md, .tex), the main figure (.pdf, .png, .svg) or the numbers (.json).",
        ),
    ] = None,
) -> None:
    """Show a run again, write it as HTML, Markdown or LaTeX, or pool several models' runs."""
    from steeraudit.analysis.result import last_finished
    from steeraudit.folder.records import lacking_keys
    from steeraudit.report.export import check_destination, export
    from steeraudit.report.terminal import show

    if out:
        check_destination(out)
    runs = [last_finished(folder) for folder in folders]
    with lacking_keys(*(run.folder for run in runs)):
        if len(runs) == 1:
            summary, out = runs[0].reported, out or folders[0] / "report.html"
        else:
            from steeraudit.analysis.pooling import pool

            summary = pool(runs)
        written = export(summary, out) if out else []
        show(summary)
    for path in written:
        typer.echo(f"Wrote {path}")
    if not written:
        typer.echo("Add --out FILE.html for the pooled report.")
