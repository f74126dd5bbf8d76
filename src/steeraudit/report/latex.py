"""The report as a LaTeX article, whose booktabs tables can be copied into a paper."""

import re
from collections.abc import Iterator, Sequence

from steeraudit.report.blocks import Block, Cell, Chart, Code, Columns, Fold, Paragraph, Table
from steeraudit.report.document import Document
from steeraudit.report.words import legible

PREAMBLE = r"""\documentclass[10pt]{article}
\usepackage[margin=2.2cm]{geometry}
\usepackage{iftex,array,booktabs,longtable,graphicx,parskip}
\ifPDFTeX
  \usepackage[T1]{fontenc}
  \usepackage{lmodern}
  % pdfLaTeX shows a character that it cannot set as its code point.
  \newcommand\fallback[2]{%
    \ifcsname u8:\detokenize{#1}\endcsname\else\DeclareUnicodeCharacter{#2}{{[U+#2]}\allowbreak}\fi}
\else
  \usepackage{fontspec} % for another script, add \setmainfont with a font that has it
  \newcommand\fallback[2]{}
\fi
\setlength\emergencystretch{4em}"""
ESCAPES = {char: "\\" + char for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    # After a row's \\ or a rule, these would be read as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\t": " ",
    "\n": r"\leavevmode\newline{}",
}
LINE_CHARACTERS = 100  # that fit across the page in a table's font
ROWS_ON_A_PAGE = 24
LONGEST_WORD = 24  # beyond which a word may break, at a slash if it has one


def to_latex(report: Document, figures: str) -> str:
    """`figures` is the folder, beside the file, that holds each chart as a PDF."""
    parts = [rf"\section*{{{escape(report.title)}}}", escape(report.subtitle)]
    parts += _blocks(report.opening, figures)
    for section in report.sections:
        parts += [rf"\subsection*{{{escape(section.title)}}}", escape(section.sentence)]
        parts += _blocks(section.blocks, figures)
    body = "\n\n".join(filter(None, parts))
    unusual = sorted(char for char in set(body) if not char.isascii())
    fallbacks = [rf"\fallback{{{char}}}{{{ord(char):04X}}}" for char in unusual]
    return "\n".join([PREAMBLE, *fallbacks, r"\begin{document}", body, r"\end{document}", ""])


def escape(text: str) -> str:
    def word(match: re.Match[str]) -> str:
        long = len(match[0]) > LONGEST_WORD
        pieces = re.findall("[^/_,]{1,23}[/_,]?|[/_,]", match[0]) if long else [match[0]]
        return r"\allowbreak{}".join("".join(ESCAPES.get(char, char) for char in piece) for piece in pieces)

    # Two dashes, commas or quotes would join into another character.
    return re.sub(r"([-,'])(?=\1)", r"\1{}", re.sub("[^ ]+", word, legible(text)))


def _blocks(blocks: Sequence[Block], figures: str) -> Iterator[str]:
    for block in blocks:
        match block:
            case Paragraph(text, _, label):
                yield rf"\textbf{{{escape(label)}}} {escape(text)}" if label else escape(text)
            case Code(text):
                # Another script is set in the main font, which is the one that the preamble asks the user to choose.
                typed = re.sub(r"[^\x00-\x7f]+", r"\\textrm{\g<0>}", escape(text))
                yield rf"{{\small\ttfamily\raggedright {typed}\par}}"
            case Table():
                yield from (tabular(block), _caption(block.caption))
            case Chart():
                size = r"width=0.6\linewidth,height=0.85\textheight,keepaspectratio"
                yield rf"\includegraphics[{size}]{{{figures}/{block.name}.pdf}}"
                yield from ("" if block.tabled else tabular(block.table), _caption(block.caption))
            case Columns():
                yield from _blocks(block.blocks, figures)
            case Fold(title, inner):
                yield from (rf"\textbf{{{escape(title)}}}\nopagebreak", *_blocks(inner, figures))


def _caption(text: str) -> str:
    return text and rf"{{\footnotesize {escape(text)}\par}}"


def tabular(table: Table) -> str:
    rows = [" & ".join(_cell(cell, n >= table.text_columns) for n, cell in enumerate(row)) for row in table.cells]
    head = [" & ".join(map(escape, table.headings)) + r" \\", r"\midrule"]
    kind = "longtable" if len(rows) > ROWS_ON_A_PAGE else "tabular"
    lines = [rf"{{\small\begin{{{kind}}}{{{_columns(table)}}}", r"\toprule", *head]
    return "\n".join([*lines, *(row + r" \\" for row in rows), r"\bottomrule", rf"\end{{{kind}}}}}"])


def _columns(table: Table) -> str:
    """Plain columns where the table fits; otherwise wrapping ones, the widest giving up the most."""
    columns = zip(map(Cell, table.headings), *table.cells, strict=True)
    widths = [3 + max(len(c.text + c.note + c.interval) for c in column) for column in columns]
    sides = ["l" if column < table.text_columns else "r" for column in range(len(widths))]
    if sum(widths) <= LINE_CHARACTERS:
        return "".join(sides)
    shares = [width**0.5 / sum(each**0.5 for each in widths) for width in widths]
    ragged = {"l": r"\raggedright", "r": r"\raggedleft"}
    return "".join(
        rf">{{{ragged[side]}\arraybackslash}}p{{\dimexpr {share - 0.001:.3f}\linewidth-2\tabcolsep}}"
        for side, share in zip(sides, shares, strict=True)
    )


def _cell(cell: Cell, is_number: bool) -> str:
    def minus(text: str) -> str:
        return re.sub(r"-(?=\d)", "$-$", text) if is_number else text

    limits = minus(escape(cell.interval))
    small = [limits and rf"\mbox{{\scriptsize({limits})}}", cell.note and rf"\emph{{({escape(cell.note)})}}"]
    return " ".join(filter(None, [minus(escape(cell.text)), *small]))
