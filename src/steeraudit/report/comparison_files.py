"""A comparison's files: its CSV tables, a LaTeX fragment, and its figures."""

import csv
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from steeraudit.files import replacing
from steeraudit.report import comparison_latex
from steeraudit.report.comparison_table import headline
from steeraudit.report.sections import comparison as shown
from steeraudit.report.words import legible
from steeraudit.summary.comparison import ComparisonSummary, audits_of

ESTIMATES = ("gain", "meaning", "identifier", "boundary_shift", "separation_kept", "letter_push", "kl")
IN_FREE_TEXT = ("free_text", "coherent", "loss_change", "on_topic")
FIGURES, FREE_TEXT_FIGURES = (
    tuple(f"{name}{end}" for name in names for end in ("", "_low", "_high")) for names in (ESTIMATES, IN_FREE_TEXT)
)
NAMES = ("data_name", "model_name", "lacks_training_noise")
COLUMNS = (
    *("steer", "contrast", "model", "data", "verdict", "direction", "follows_meaning", *FIGURES),
    *("match", "layer", "at", "alpha", "norm", "pairs", "folder", "seed", *NAMES),
    *("free_text_verdict", "changes_generation", *FREE_TEXT_FIGURES),
)
MEAN_COLUMNS = ("steer", "contrast", *NAMES, *FIGURES, *FREE_TEXT_FIGURES)
TESTED = ("value", "low", "high", "level", "stands", "pairs", "measure", "p", "p_corrected")
DIFFERENCE_COLUMNS = ("steer", "less", "contrast", "model", "data", *TESTED, *NAMES)
HEADLINE_COLUMNS = ("steer", "less", *TESTED, "lacks_training_noise")


def write_comparison(summary: ComparisonSummary, output: Callable[[str], Path]) -> None:
    """`output` gives the path for a file's name."""
    from steeraudit.report.figures import save

    comparison = summary["comparison"]
    panels, average = comparison["panels"], comparison.get("average")
    audits = [{**panel, **audit} for panel in panels for row in panel["rows"] for audit in audits_of(row)]
    _write_csv(output("compare.csv"), COLUMNS, audits)
    means = [{**panel, **row} for panel in panels for row in panel["rows"]]
    means += (
        [{"data_name": "(average)", "model_name": "(average)", **row} for row in average["rows"]] if average else []
    )
    _write_csv(output("means.csv"), MEAN_COLUMNS, means)
    differences = [{**comparison, **panel, **each} for panel in panels for each in panel["differences"]]
    _write_csv(output("differences.csv"), DIFFERENCE_COLUMNS, differences)
    overall = headline(comparison)["differences"] if average or len(panels) == 1 else []
    _write_csv(output("headline.csv"), HEADLINE_COLUMNS, [{**comparison, **each} for each in overall])
    with replacing(output("compare.tex")) as scratch:
        scratch.write_text(comparison_latex.fragment(comparison), "utf-8")
    charts = [shown.main_figure(comparison, measure) for measure in shown.measures_in(comparison)]
    for chart in (*charts, *filter(None, (shown.damage_chart(panel, place) for place, panel in enumerate(panels, 1)))):
        paths = [output(f"figures/{chart.name}.{suffix}") for suffix in ("pdf", "png")]
        paths[0].parent.mkdir(exist_ok=True)
        save(chart, paths)


def _flat(row: Mapping[str, Any]) -> dict[str, Any]:
    flat = {**row, "layer": ",".join(map(str, row.get("layers", ())))}
    for name in row.keys() & {*ESTIMATES, *IN_FREE_TEXT}:
        flat |= {name: row[name]["value"], f"{name}_low": row[name]["low"], f"{name}_high": row[name]["high"]}
    return flat


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    def inert(value: Any) -> Any:
        """A spreadsheet would run a name that starts like a formula, and a terminal would obey an escape character."""
        if not isinstance(value, str):
            return value
        return ("'" if value.lstrip().startswith(("=", "+", "-", "@")) else "") + legible(value)

    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        cells = ([inert(row.get(column)) for column in columns] for row in map(_flat, rows))
        csv.writer(file).writerows([columns, *cells])
