"""compare.tex: a table that takes the width of whatever column it is put in."""

import re
from collections.abc import Iterator, Sequence

from steeraudit.report import comparison_table as table
from steeraudit.report.blocks import Cell
from steeraudit.report.latex import escape
from steeraudit.summary.comparison import Average, Column, Comparison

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


def _groups(comparison: Comparison, columns: Sequence[Column]) -> Iterator[list[str]]:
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


def _differences(comparison: Comparison, columns: Sequence[Column]) -> Iterator[str]:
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


def _tabular(groups: Sequence[list[str]], columns: Sequence[Column]) -> str:
    sides = "".join("l" if name in table.IN_WORDS else "r" for name in columns)
    head = " & ".join(["Steer", *(table.COLUMNS[name][0] for name in columns)]) + r" \\"
    lines = [line for group in groups for line in (r"\midrule", *group)]
    return "\n".join(
        [rf"\begin{{tabular}}{{@{{}}l{sides}@{{}}}}", r"\toprule", head, *lines, r"\bottomrule", r"\end{tabular}"]
    )


def _title(text: str, columns: Sequence[Column]) -> str:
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
