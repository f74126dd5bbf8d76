"""`steeraudit ratings`: have people score a run's replies, and see whether the judges agree with them."""

import json
from pathlib import Path
from typing import Annotated

import typer

from steeraudit.summary.estimate import Estimate
from steeraudit.summary.free_text import AgreementFigure, RatingsSummary

app = typer.Typer(help="Check the judges of an open-ended study against people.", no_args_is_help=True)

RunArgument = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder with the open-ended study.")]
Sheet = Annotated[Path, typer.Argument(help="A rater's filled sheet, as xlsx or CSV.")]
FIGURES: dict[AgreementFigure, str] = {
    "pearson": "Pearson",
    "spearman": "Spearman",
    "within_one": "Within 1",
    "kappa": "Kappa",
}


@app.command()
def export(
    run: RunArgument,
    out: Annotated[Path | None, typer.Option(help="The folder for the sheets. Default: DIR/ratings.")] = None,
    items: Annotated[int, typer.Option(help="How many prompts, each at every multiplier.")] = 20,
    seed: Annotated[int, typer.Option(help="Decides the sample and the order of rows.")] = 0,
    format: Annotated[str, typer.Option(metavar="xlsx|csv", help="The kind of sheet.")] = "xlsx",
    rubric: Annotated[str | None, typer.Option(metavar="NAME|FILE", help="Default: the run's own.")] = None,
) -> None:
    """Write a blinded, shuffled sheet for each of two raters, and their instructions."""
    from steeraudit.features.paper.ratings import export_ratings

    for path in export_ratings(run, out, items=items, seed=seed, format=format, rubric=rubric):
        typer.echo(f"Wrote {path}")


@app.command("import")
def import_(
    run: RunArgument,
    first: Sheet,
    second: Sheet,
    adjudication: Annotated[
        list[Path] | None, typer.Option(metavar="SHEET", help="The third rater's sheet. Repeatable.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Read the filled sheets, write one for a third rater where they disagree, and print the agreement."""
    from steeraudit.errors import printable
    from steeraudit.features.paper.ratings import import_ratings

    found = import_ratings(run, first, second, adjudication or ())
    typer.echo(json.dumps(found, indent=2) if as_json else "\n".join(map(printable, _lines(found))))


def _lines(found: RatingsSummary) -> list[str]:
    lines = [
        f"Replies scored by both raters: {found['rated']}. Incomplete, and left out: {found['incomplete']}. "
        f"Three or more points apart: {found['disputed']}.",
        "",
        "".join(f"{title:>9}" for title in ("Replies", *FIGURES.values())),
    ]
    rows = {"between the raters": found["raters"], "raters and the judges' median": found["panel"]}
    rows |= {f"raters and {name}": figures for name, figures in found["judges"].items()}
    for name, figures in rows.items():
        if figures:
            cells = [f"{figures[key]:.3f}" if key in figures else "-" for key in FIGURES]
            lines.append("".join(f"{cell:>9}" for cell in (figures["count"], *cells)) + f"  {name}")
    lines.append("")
    for multiplier, effect in found["effects"].items():
        line = f"Effect at multiplier {multiplier}: raters {_interval(effect['people'])}"
        if "judges" in effect:
            line += f", judges {_interval(effect['judges'])}, {'same' if effect['same_sign'] else 'another'} sign"
        lines.append(line)
    if found["waiting"]:
        lines += [
            "",
            f"Disputed replies that are left out until a third rater scores them: {found['waiting']}.",
            f"Have {found['adjudication_sheet']} filled in, and import again with --adjudication.",
        ]
    return lines


def _interval(estimate: Estimate) -> str:
    return f"{estimate['value']:+.2f} [{estimate['low']:+.2f}, {estimate['high']:+.2f}]"
