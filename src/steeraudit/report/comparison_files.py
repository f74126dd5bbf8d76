"""A comparison's files: two CSV tables, a LaTeX fragment, and its figures."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from steeraudit.files import replacing
from steeraudit.report import latex
from steeraudit.report.sections import comparison as shown
from steeraudit.summary.comparison import Comparison, ComparisonSummary

ESTIMATES = ("gain", "meaning", "identifier", "boundary_shift", "separation_kept", "letter_push", "kl")
COLUMNS = (
    *("steer", "contrast", "model", "data", "verdict", "direction", "follows_meaning"),
    *(f"{name}{end}" for name in ESTIMATES for end in ("", "_low", "_high")),
    *("match", "layer", "at", "alpha", "norm", "pairs", "folder"),
)
DIFFERENCE_COLUMNS = ("steer", "less", "contrast", "model", "data", "value", "low", "high", "level", "stands", "pairs")


def write_comparison(summary: ComparisonSummary, output: Callable[[str], Path]) -> None:
    """`output` gives the path for a file's name."""
    from steeraudit.report.figures import save

    comparison = summary["comparison"]
    panels = comparison["panels"]
    _write_csv(output("compare.csv"), COLUMNS, list(_rows(comparison)))
    differences = [{**comparison, **panel, **difference} for panel in panels for difference in panel["differences"]]
    _write_csv(output("differences.csv"), DIFFERENCE_COLUMNS, differences)
    notes = [r"Needs \usepackage{array,booktabs,longtable}.", shown.subtitle(comparison), shown.NOTE]
    with replacing(output("compare.tex")) as scratch:
        fragment = latex.tabular(shown.main_table(comparison))
        scratch.write_text("".join(f"% {note}\n" for note in notes) + fragment + "\n", "utf-8")
    for chart in filter(None, (shown.chart(panel, place) for place, panel in enumerate(panels, 1))):
        paths = [output(f"figures/{chart.name}.{suffix}") for suffix in ("pdf", "png")]
        paths[0].parent.mkdir(exist_ok=True)
        save(chart, paths)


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
