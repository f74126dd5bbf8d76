"""A document that is not one summary's report, such as the paper's tables: in the terminal, or in a file."""

import re
from pathlib import Path

from rich.text import Text

from steeraudit.errors import InputError
from steeraudit.files import replacing
from steeraudit.report.blocks import Paragraph, Table
from steeraudit.report.document import Document
from steeraudit.report.export import WITH_FIGURES
from steeraudit.report.html import _templates
from steeraudit.report.terminal import as_text, number_table, plain_console

SUFFIXES = (".html", *WITH_FIGURES)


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


def write_document(report: Document, path: Path) -> list[Path]:
    """Return the file, and the folder of figures if there is one."""
    from steeraudit.report.figures import save

    suffix, figures = path.suffix.lower(), path.with_name(re.sub(r"[^\w-]+", "-", path.stem) + "-figures")
    try:
        with replacing(path) as scratch:
            if suffix == ".html":
                scratch.write_text(_templates().get_template("report.html").render(report=report), "utf-8")
                return [path]
            figures.mkdir(exist_ok=True)
            for chart in report.charts:
                save(chart, [figures / f"{chart.name}.pdf", figures / f"{chart.name}.png"])
            scratch.write_text(WITH_FIGURES[suffix](report, figures.name), "utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error
    return [path, figures]
