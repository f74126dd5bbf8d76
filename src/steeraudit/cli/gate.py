"""`steeraudit gate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from steeraudit.errors import printable
from steeraudit.registry import CLAIMS

if TYPE_CHECKING:
    from steeraudit.results.gate import Gate

FAILED = 3


def gate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A finished run.")],
    require: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CLAIM",
            help=f"One of {', '.join(CLAIMS)}. Repeatable.",
        ),
    ] = None,
    least: Annotated[
        list[str] | None,
        typer.Option("--min", metavar="NAME=X", help="An estimate's whole interval is at least X, as meaning=0.2."),
    ] = None,
    most: Annotated[
        list[str] | None,
        typer.Option("--max", metavar="NAME=X", help="An estimate's whole interval is at most X, as kl=0.1."),
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A run on the same data, prompts and model.")
    ] = None,
    max_drop: Annotated[
        float | None, typer.Option(metavar="X", help="How far the meaning effect, or the intended change, may fall.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the checks as JSON.")] = False,
) -> None:
    """Exit with status 3 unless a run supports each required claim, keeps each limit and keeps up with its baseline."""
    from steeraudit.results.gate import gate as check_run

    checked = check_run(folder, require or (), baseline, max_drop, min=least or (), max=most or ())
    for warning in checked.warnings:
        typer.echo(printable(f"Warning: {warning}"), err=True)
    show_gate(checked, as_json)


def show_gate(checked: "Gate", as_json: bool = False) -> None:
    lines = map(printable, str(checked).split("\n"))
    typer.echo(json.dumps(checked.as_dict(), indent=1) if as_json else "\n".join(lines))
    if not checked:
        raise typer.Exit(FAILED)
