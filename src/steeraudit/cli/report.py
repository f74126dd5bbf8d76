"""`steeraudit report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from steeraudit.errors import InputError
from steeraudit.registry import TABLES

if TYPE_CHECKING:
    from steeraudit.results.result import Result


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
    from steeraudit.results.result import explaining_damage, last_finished

    if out:
        check_destination(out)
    if paper:
        beside_paper(folders, out)
        return
    runs = [last_finished(folder) for folder in folders]
    with explaining_damage(*runs):
        if len(runs) == 1:
            summary, shown = runs[0].reported, runs[0].local
        else:
            from steeraudit.results.pooling import pool

            summary = shown = pool(runs)
        written = export(summary, out) if out else _refresh(runs[0], folders[0]) if len(runs) == 1 else []
        if not (out and len(runs) == 1):  # which has been shown before
            show(shown)
    for path in written:
        typer.echo(f"Wrote {path}")
    if not written:
        typer.echo("Add --out FILE.html to write the report.")


def _refresh(run: "Result", folder: Path) -> list[Path]:
    """Write the run's own pages again, unless its folder is read-only."""
    try:
        return run.write_pages(folder)
    except OSError:
        return []


def beside_paper(folders: list[Path], out: Path | None) -> None:
    from steeraudit.report.export import DOCUMENTS, write_document
    from steeraudit.report.terminal import show_document
    from steeraudit.results.result import explaining_damage, last_finished

    if out and out.suffix.lower() not in DOCUMENTS:
        raise InputError(f"--paper writes tables, which {out} cannot hold. End it in one of {', '.join(DOCUMENTS)}.")
    runs = [last_finished(folder) for folder in folders]
    with explaining_damage(*runs):
        tables = TABLES["paper"](runs)
    show_document(tables, whole=True)
    for path in write_document(tables, out) if out else ():
        typer.echo(f"Wrote {path}")
