"""Writing a summary in the format that a file's suffix names."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from steeraudit.errors import InputError
from steeraudit.files import is_signed, signing
from steeraudit.report.blocks import Chart
from steeraudit.report.document import Document, document, main_figure
from steeraudit.report.html import page
from steeraudit.report.latex import to_latex
from steeraudit.report.markdown import to_markdown
from steeraudit.runs.outputs import ITEMS, REPORT
from steeraudit.runs.records import RECORD, SUMMARY, is_as_written, write_summary
from steeraudit.summary.run import Summary

WITH_FIGURES = {".md": to_markdown, ".tex": to_latex}
PICTURES = (".pdf", ".png", ".svg")
DOCUMENTS = (".html", *WITH_FIGURES)
SUFFIXES = (*DOCUMENTS, *PICTURES, ".json")
COMMENTS = dict.fromkeys((".html", ".md", ".svg"), "<!-- {} -->") | dict.fromkeys((".tex", ".pdf", ".png"), "% {}")


def check_destination(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"--out {path} is a folder. Give a file, such as {path / 'report.html'}.")
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"--out {path} names no known format. End it in one of {', '.join(SUFFIXES)}.")
    in_a_run = (path.parent / RECORD).exists()
    if in_a_run and path.name in (SUMMARY, RECORD, ITEMS):
        raise InputError(f"--out {path} would overwrite a run's own file. Choose another name.")
    if not (in_a_run and path.name == REPORT):
        _require_ours(path)


def export(summary: Summary, path: Path) -> list[Path]:
    """Write the summary to this file. Returns the file, and the folder of figures if there is one."""
    check_destination(path)
    if path.suffix.lower() in DOCUMENTS:
        return write_document(document(summary, exhaustive=path.suffix.lower() == ".html"), path)
    if path.suffix.lower() in PICTURES:
        _save_chart(main_figure(summary), [path])
    else:
        with _writing(path):
            write_summary(path, summary)
    return [path]


def write_document(report: Document, path: Path) -> list[Path]:
    """Write any document as HTML, Markdown or LaTeX. Returns what `export` does."""
    if path.suffix.lower() == ".html":
        _write_text(path, page(report))
        return [path]
    # LaTeX cannot read every character that a file name may hold.
    folder = path.with_name(re.sub(r"[^\w-]+", "-", path.stem) + "-figures")
    figures = [(chart, [folder / f"{chart.name}.pdf", folder / f"{chart.name}.png"]) for chart in report.charts]
    for picture in (picture for _, pictures in figures for picture in pictures):
        _require_ours(picture)
    for chart, pictures in figures:
        _save_chart(chart, pictures)
    _write_text(path, WITH_FIGURES[path.suffix.lower()](report, folder.name))
    return [path, folder] if figures else [path]


def _require_ours(path: Path) -> None:
    """A report replaces only an earlier one that nobody has edited."""
    if not path.exists() or not path.stat().st_size:
        return
    with suppress(OSError, ValueError, AttributeError):
        if is_as_written(json.loads(path.read_bytes())) if path.suffix.lower() == ".json" else is_signed(path):
            return
    raise InputError(f"{path} exists, and is not a report as steeraudit wrote it. Choose another --out, or move it.")


def _write_text(path: Path, text: str) -> None:
    with _writing(path), signing(path, COMMENTS[path.suffix.lower()]) as scratch:
        scratch.write_text(text + "\n", "utf-8")


def _save_chart(chart: Chart, paths: Sequence[Path]) -> None:
    from steeraudit.report.figures import save

    with _writing(paths[0]), ExitStack() as stack:
        save(chart, [stack.enter_context(signing(path, COMMENTS[path.suffix.lower()])) for path in paths])


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error
