"""The report as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from steeraudit.report.blocks import Block, Cell, Chart, Code, Columns, Fold, Paragraph, Table
from steeraudit.report.document import Document
from steeraudit.report.words import legible

# Inline markup, maths, entities, and what would start a link, a list or a rule.
SPECIAL = re.compile(r"[\\`*_\[\]<>|$&~#@]|:(?=//)|(?<=www)\.|^[-+=](?!\d)|(?<=^\d)[.)](?= )")


def to_markdown(report: Document, figures: str) -> str:
    """`figures` is the folder, beside the file, that holds each chart as a PNG."""
    parts = [f"# {escape(report.title)}", escape(report.subtitle), *_blocks(report.opening, figures)]
    for section in report.sections:
        parts += [f"## {escape(section.title)}", escape(section.sentence), *_blocks(section.blocks, figures)]
    return "\n\n".join(filter(None, parts)) + "\n"


def escape(text: str) -> str:
    return SPECIAL.sub(r"\\\g<0>", legible(text).strip()).replace("\n", "<br>")


def _blocks(blocks: Sequence[Block], figures: str) -> Iterator[str]:
    for block in blocks:
        match block:
            case Paragraph(text, style, label):
                paragraph = f"**{escape(label)}** {escape(text)}" if label else escape(text)
                yield f"> {paragraph}" if style == "warning" else paragraph
            case Code(text):
                fence = "`" + max(["``", *re.findall("`+", text)], key=len)
                yield f"{fence}text\n{legible(text)}\n{fence}"
            case Table():
                yield from (_table(block), escape(block.caption))
            case Chart():
                yield f"![{escape(block.caption)}]({quote(figures)}/{block.name}.png)"
                yield from ("" if block.tabled else _table(block.table), escape(block.caption))
            case Columns():
                yield from _blocks(block.blocks, figures)
            case Fold(title, inner):
                yield from ("<details><summary>Details</summary>", f"**{escape(title)}**")
                yield from (*_blocks(inner, figures), "</details>")


def _table(table: Table) -> str:
    rule = ["---" if column < table.text_columns else "--:" for column in range(len(table.headings))]
    rows = [list(map(escape, table.headings)), rule, *(list(map(_cell, row)) for row in table.cells)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(cell: Cell) -> str:
    text = f"{escape(cell.text)} ({cell.interval})" if cell.interval else escape(cell.text)
    return f"{text}<br>{escape(cell.note)}" if cell.note else text
