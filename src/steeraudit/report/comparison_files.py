"""A comparison's files: two CSV tables, a LaTeX fragment, its figures and its report."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from steeraudit.files import replacing
from steeraudit.report import latex
from steeraudit.report.html import write_report
from steeraudit.report.sections import comparison as shown
from steeraudit.summary.comparison import Comparison, ComparisonSummary

ESTIMATES = ("gain", "meaning", "identifier", "boundary_shift", "separation_kept", "letter_push", "kl")
COLUMNS = (
    *("steer", "contrast", "model", "data", "verdict", "direction", "follows_meaning"),
    *(f"{name}{end}" for name in ESTIMATES for end in ("", "_low", "_high")),
    *("match", "layer", "at", "alpha", "norm", "pairs", "folder"),
)
DIFFERENCE_COLUMNS = ("steer", "less", "contrast", "model", "data", "value", "low", "high", "level", "stands", "pairs")


def write_comparison(summary: ComparisonSummary, folder: Path) -> None:
    from steeraudit.report.figures import save

    comparison = summary["comparison"]
    panels = comparison["panels"]
    _write_csv(folder / "compare.csv", COLUMNS, list(_rows(comparison)))
    differences = [{**comparison, **panel, **difference} for panel in panels for difference in panel["differences"]]
    _write_csv(folder / "differences.csv", DIFFERENCE_COLUMNS, differences)
    notes = [r"Needs \usepackage{array,booktabs,longtable}.", shown.subtitle(comparison), shown.NOTE]
    with replacing(folder / "compare.tex") as scratch:
        fragment = latex.tabular(shown.main_table(comparison))
        scratch.write_text("".join(f"% {note}\n" for note in notes) + fragment + "\n", "utf-8")
    for chart in filter(None, (shown.chart(panel, place) for place, panel in enumerate(panels, 1))):
        (folder / "figures").mkdir(exist_ok=True)
        save(chart, [folder / "figures" / f"{chart.name}.{suffix}" for suffix in ("pdf", "png")])
    write_report(summary, folder / "report.html")


def _rows(comparison: Comparison) -> Iterator[dict[str, Any]]:
    for panel in comparison["panels"]:
        for row in panel["rows"]:
            flat: dict[str, Any] = {**comparison, **panel, **row, "layer": ",".join(map(str, row.get("layers", ())))}
            for name in flat.keys() & ESTIMATES:
                flat |= {
                    name: flat[name]["value"],
                    f"{name}_low": flat[name]["low"],
                    f"{name}_high": flat[name]["high"],
                }
            yield flat


def _write_csv(path: Path, columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    def inert(value: Any) -> Any:
        """A spreadsheet would run a name that starts like a formula."""
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *([inert(row.get(column)) for column in columns] for row in rows)])
