"""A document that is not one summary's report, such as the paper's tables, in the terminal."""

from rich.text import Text

from steeraudit.report.blocks import Paragraph, Table
from steeraudit.report.document import Document
from steeraudit.report.terminal import as_text, number_table, plain_console


def show_document(report: Document) -> None:
    out = plain_console(stderr=False)
    parts = [
        (report.title, report.subtitle, report.opening),
        *((s.title, s.sentence, s.blocks) for s in report.sections),
    ]
    for title, sentence, blocks in parts:
        out.print(as_text(title, "bold"), as_text(sentence), sep="\n")
        for block in blocks:
            if isinstance(block, Paragraph):
                out.print(as_text(block.text, "yellow" if block.style == "warning" else "dim"))
            elif isinstance(block, Table):
                shown = number_table(*block.headings)
                for row in block.cells:
                    lines = ((as_text(cell.text), as_text(cell.interval, "dim")) for cell in row)
                    shown.add_row(*(Text("\n").join(filter(None, each)) for each in lines))
                out.print(shown)
        out.print()
