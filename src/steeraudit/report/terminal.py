"""A document in the terminal: its opening, each section's sentence, and the blocks that a section asks for."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import rich.table
from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from steeraudit.data.text import counted
from steeraudit.errors import printable
from steeraudit.report.blocks import Block, Cell, Chart, Code, Columns, Paragraph, Table
from steeraudit.report.document import Document, document
from steeraudit.runs.outputs import REPORT
from steeraudit.summary.run import Summary

WIDEST = 100
MOST_INTERVALS = 2  # a table with more keeps one: that of the meaning effect, or else the first
MOST_PADDED_COLUMNS = 6
UNSTARRED = re.compile(r"[-+]?[\d.]+%?")
STYLES = {"verdict": "bold", "warning": "yellow", "note": "dim", "supported": "green", "not_supported": "red"}


def show(summary: Summary, folder: Path | None = None) -> None:
    show_document(document(summary))
    if folder:
        _console().print(_text(f"\nSaved in {folder}; the report is {folder / REPORT}"), soft_wrap=True)


def show_document(report: Document, whole: bool = False) -> None:
    """Warnings go to stderr, and all else to stdout. `whole` prints every block of every section."""
    heading = [Paragraph("", label=report.title), Paragraph(report.subtitle)]
    groups: list[Sequence[Block]] = [heading, report.opening]
    match report.opening:
        case [Paragraph(style="verdict") as verdict, *rest]:  # the answer is the first line
            groups = [[verdict, *_warnings_note(rest)], heading, rest]
    for section in report.sections:
        blocks = section.blocks if whole else section.printed
        if section.sentence or blocks:
            groups.append([Paragraph(section.sentence, label=f"{section.title}:"), *blocks])
    out, errors = _console(), _console(stderr=True)
    for place, block in enumerate(_spaced(groups)):
        match block:
            case None if place:
                out.print()
            case Paragraph(text, style, label):
                line = Text(" ").join(filter(None, [_text(label, "bold"), _text(text)]))
                (errors if style == "warning" else out).print(line, style=STYLES.get(style))
            case Code(text):
                out.print(_text(text), soft_wrap=True)  # not wrapped, so that it can be copied
            case Table():
                out.print(_table(block))
                for note in filter(None, [*_reasons(block), block.caption]):
                    out.print(_text(note, "dim"))


def _warnings_note(blocks: Sequence[Block]) -> Iterator[Paragraph]:
    """Output that is saved to a file should say that it lacks the warnings."""
    count = sum(isinstance(block, Paragraph) and block.style == "warning" for block in blocks)
    if count and not _console().is_terminal:
        yield Paragraph(f"Read it with the {counted(count, 'warning')} on stderr.")


def _spaced(groups: Sequence[Sequence[Block]]) -> Iterator[Block | None]:
    """None is an empty line: before each group, and around each table."""
    for group in groups:
        apart = True
        for block in _printable(group):
            if apart or isinstance(block, Table):
                yield None
            yield block
            apart = isinstance(block, Table)


def _printable(blocks: Sequence[Block]) -> Iterator[Block]:
    """A chart is printed as its numbers, and what is folded away is left out."""
    for block in blocks:
        match block:
            case Columns():
                yield from _printable(block.blocks)
            case Chart() if not block.tabled:
                yield Table(block.table.headings, block.table.rows, block.scale or block.caption)
            case Paragraph() if block.text or block.label:
                yield block
            case Code() | Table():
                yield block


def _is_claim(row: Sequence[Cell]) -> bool:
    return any(cell.mark for cell in row)


def _reasons(table: Table) -> list[str]:
    """A claim's reason is too long for its cell, and goes under the table."""
    return [f"{row[0].text}: {row[0].note}" for row in table.cells if _is_claim(row) and row[0].note]


def _table(table: Table) -> rich.table.Table:
    rows = [[replace(cell, note="") for cell in row] if _is_claim(row) else row for row in table.cells]
    with_intervals = sorted({column for row in rows for column, cell in enumerate(row) if cell.interval})
    if len(with_intervals) > MOST_INTERVALS:
        with_intervals = [max(with_intervals, key=lambda column: table.headings[column] == "Meaning")]
    shown = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=any(table.headings))
    shown.collapse_padding = len(table.headings) > MOST_PADDED_COLUMNS
    for column, heading in enumerate(table.headings):
        shown.add_column(_text(heading), justify="left" if column < table.text_columns else "right", overflow="fold")
        if column in with_intervals:
            shown.add_column("95% interval", justify="right", no_wrap=True)
    for row in rows:
        cells: list[RenderableType] = []
        for column, cell in enumerate(row):
            cells += [_cell(cell), _text(cell.interval)] if column in with_intervals else [_cell(cell)]
        shown.add_row(*cells)
    return shown


def _cell(cell: Cell) -> Padding:
    text = Text(": ").join(filter(None, [_text(cell.text, STYLES.get(cell.mark, "")), _text(cell.note, "dim")]))
    # An effect without a star leaves room for one, so that the digits line up. Rich would strip a space.
    return Padding(text, (0, 1 if UNSTARRED.fullmatch(cell.text) else 0, 0, 0))


def _text(text: str, style: str = "") -> Text:
    return Text("\n".join(map(printable, text.split("\n"))), style)


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    console.width = min(console.width, WIDEST) if console.is_terminal else WIDEST
    return console
