"""A comparison's files: its CSV tables, its figures, and compare.tex, which takes the width of its column."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from steeraudit.features.compare import report as shown
from steeraudit.features.compare import table
from steeraudit.features.compare.summary import Average, Comparison, ComparisonSummary, audits_of
from steeraudit.features.compare.table import headline
from steeraudit.files import replacing
from steeraudit.report.blocks import Cell
from steeraudit.report.latex import escape
from steeraudit.report.words import legible

MARKS = {"↓": r"$^\downarrow$", "↑": r"$^\uparrow$", "†": r"$^\dagger$"}
MOST_ROWS = 28  # of one tabular, so that it fits a page even with each interval on a line of its own
# Each interval goes beside its value, or failing that under it. Only then is the table scaled down.
FITTING = r"""\def\steerauditcell#1#2{#1~{\scriptsize#2}}%
\sbox0{\small\steeraudittable}%
\ifdim\wd0>\linewidth
  \def\steerauditcell#1#2{\begin{tabular}[t]{@{}r@{}}#1\\[-0.5ex]\scriptsize#2\end{tabular}}%
  \sbox0{\footnotesize\setlength\tabcolsep{3pt}\steeraudittable}%
\fi
\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi
{\centering\usebox0\par}\smallskip"""
# The released columns keep their places, and those of any other estimate in the table follow.
ESTIMATES = ["gain", "meaning", "identifier", "boundary_shift", "separation_kept", "letter_push", "kl"]
IN_FREE_TEXT = ["free_text", "coherent", "loss_change", "on_topic"]
ESTIMATES += [key for key in table.keys_of("letters") if key not in (*ESTIMATES, *table.IN_WORDS)]
IN_FREE_TEXT += [key for key in table.keys_of("free_text") if key not in (*IN_FREE_TEXT, *table.IN_WORDS)]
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


def fragment(comparison: Comparison) -> str:
    columns = table.chosen_columns(comparison)
    tabulars = [_tabular(groups, columns) for groups in _pages(list(_groups(comparison, columns)))]
    note = table.note(comparison, columns).replace("↓ and ↑", "↓, ↑")
    body = [rf"\def\steeraudittable{{{each}}}%" + "\n" + FITTING for each in tabulars]
    body.append(rf"{{\footnotesize\raggedright\noindent {_text(note)}\par}}")
    unusual = sorted(char for char in set("".join(body)) if not char.isascii())
    # pdfLaTeX stops at a character that it cannot set, so that one is shown as its code point.
    fallbacks = [
        rf"\ifcsname u8:\detokenize{{{char}}}\endcsname\else"
        rf"\expandafter\def\csname u8:\detokenize{{{char}}}\endcsname{{[U+{ord(char):04X}]}}\fi"
        for char in unusual
    ]
    usage = r"% \input this inside a table or table* environment. It needs \usepackage{booktabs,graphicx}."
    return "\n".join([usage, r"\par\begingroup", *fallbacks, *body, r"\endgroup", ""])


def _groups(comparison: Comparison, columns: Sequence[str]) -> Iterator[list[str]]:
    focus, average = comparison.get("focus"), comparison.get("average")

    def group(title: str, part: Average) -> list[str]:
        rows = [
            [_text(table.marked_name(row)), *map(_cell, table.row_cells(row, part, columns, focus))]
            for row in part["rows"]
        ]
        rows = [[each if part is not average or each != "--" else "" for each in row] for row in rows]
        return [_title(title, columns), *(" & ".join(row) + r" \\" for row in rows)]

    for panel in comparison["panels"]:
        mixed = f" (doses: {panel['match']})" if comparison["match"] == "mixed" else ""
        yield group(table.cell_title(panel, comparison) + mixed, panel)
    if average:
        yield group("Average", average)
    if focus and (average or len(comparison["panels"]) == 1) and (rows := list(_differences(comparison, columns))):
        yield [_title(f"{table.steer_name(focus)} less each, with corrected intervals", columns), *rows]


def _differences(comparison: Comparison, columns: Sequence[str]) -> Iterator[str]:
    """Each in its measure's column, with its corrected p-value beneath."""
    gaps = [gap for gap in table.headline(comparison)["differences"] if table.measure_of(gap) in columns]
    for less in dict.fromkeys(gap["less"] for gap in gaps):
        its = {str(table.measure_of(gap)): gap for gap in gaps if gap["less"] == less}
        values = [
            _cell(table.effect(its[name], table.NO_TRAINING_NOISE * its[name].get("lacks_training_noise", False)))
            if name in its
            else ""
            for name in columns
        ]
        tests = [
            rf"\scriptsize$p{re.sub('^(?!<)', '=', table.p_value(its[name]))}$" if name in its else ""
            for name in columns
        ]
        yield " & ".join([f"$-$ {_text(table.steer_name(less))}", *values]) + r" \\[-0.5ex]"
        yield " & ".join(["", *tests]) + r" \\"


def _pages(groups: Sequence[list[str]]) -> Iterator[list[list[str]]]:
    page: list[list[str]] = []
    for group in groups:
        if page and sum(map(len, page)) + len(group) > MOST_ROWS:
            yield page
            page = []
        page.append(group)
    yield page


def _tabular(groups: Sequence[list[str]], columns: Sequence[str]) -> str:
    sides = "".join("l" if name in table.IN_WORDS else "r" for name in columns)
    head = " & ".join(["Steer", *(table.COLUMNS[name].title for name in columns)]) + r" \\"
    lines = [line for group in groups for line in (r"\midrule", *group)]
    return "\n".join(
        [rf"\begin{{tabular}}{{@{{}}l{sides}@{{}}}}", r"\toprule", head, *lines, r"\bottomrule", r"\end{tabular}"]
    )


def _title(text: str, columns: Sequence[str]) -> str:
    return rf"\multicolumn{{{len(columns) + 1}}}{{@{{}}l@{{}}}}{{\emph{{{_text(text)}}}}} \\"


def _cell(cell: Cell) -> str:
    def number(text: str) -> str:
        return re.sub(r"([-+])(?=\d)", r"$\1$", _text(text))

    value = re.sub(r"\$\^\\\w+\$$", r"\\rlap{\g<0>}", number(cell.text))
    if cell.interval:
        return rf"\steerauditcell{{{value}}}{{\,[{number(cell.interval.replace('+', '').replace(' to ', ', '))}]}}"
    first, *rest = value.split(", ")  # verdicts that differ by seed
    if rest and not first[0].isdigit():
        return r"\begin{tabular}[t]{@{}l@{}}" + r"\\[-0.3ex]".join([first, *rest]) + r"\end{tabular}"
    return value


def _text(text: str) -> str:
    return re.sub("[↓↑†]", lambda mark: MARKS[mark[0]], escape(" ".join(text.split()))).replace("–", "--")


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
        scratch.write_text(fragment(comparison), "utf-8")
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
