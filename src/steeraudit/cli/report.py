"""`steeraudit report`."""

from pathlib import Path
from typing import Annotated

import typer

from steeraudit.errors import InputError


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
    paper: Annotated[
        bool, typer.Option("--paper", help="Lay runs of examples/paper out as the paper's tables, beside its figures.")
    ] = False,
) -> None:
    """Show a run again, write it as HTML, Markdown or LaTeX, or pool several models' runs."""
    from steeraudit.report.export import check_destination, export
    from steeraudit.report.terminal import show
    from steeraudit.results.result import last_finished
    from steeraudit.runtime.records import lacking_keys

    if out:
        check_destination(out)
    if paper:
        beside_paper(folders, out)
        return
    runs = [last_finished(folder) for folder in folders]
    with lacking_keys(*(run.folder for run in runs)):
        if len(runs) == 1:
            summary, out = runs[0].reported, out or folders[0] / "report.html"
        else:
            from steeraudit.results.pooling import pool

            summary = pool(runs)
        written = export(summary, out) if out else []
        show(summary)
    for path in written:
        typer.echo(f"Wrote {path}")
    if not written:
        typer.echo("Add --out FILE.html for the pooled report.")


def beside_paper(folders: list[Path], out: Path | None) -> None:
    from steeraudit.report.export import DOCUMENTS, write_document
    from steeraudit.report.standalone import show_document
    from steeraudit.results.paper.side_by_side import side_by_side
    from steeraudit.results.result import last_finished
    from steeraudit.runtime.records import lacking_keys

    if out and out.suffix.lower() not in DOCUMENTS:
        raise InputError(f"--paper writes tables, which {out} cannot hold. End it in one of {', '.join(DOCUMENTS)}.")
    runs = [last_finished(folder) for folder in folders]
    with lacking_keys(*(run.folder for run in runs)):
        tables = side_by_side(runs)
    show_document(tables)
    for path in write_document(tables, out) if out else ():
        typer.echo(f"Wrote {path}")
