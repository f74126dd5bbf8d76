"""Writing a summary in the format that a file's suffix names."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from steeraudit.errors import InputError
from steeraudit.files import replacing
from steeraudit.report.document import Document, document, first_screen
from steeraudit.report.html import page
from steeraudit.report.latex import to_latex
from steeraudit.report.markdown import to_markdown
from steeraudit.summary.run import Summary

WITH_FIGURES = {".md": to_markdown, ".tex": to_latex}
PICTURES = (".pdf", ".png", ".svg")
DOCUMENTS = (".html", *WITH_FIGURES)
SUFFIXES = (*DOCUMENTS, *PICTURES, ".json")


def check_destination(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"--out {path} is a folder. Give a file, such as {path / 'report.html'}.")
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"--out {path} names no known format. End it in one of {', '.join(SUFFIXES)}.")
    if path.name in ("summary.json", "run.json") and (path.parent / "run.json").exists():
        raise InputError(f"--out {path} would overwrite a run's own record. Choose another name.")


def export(summary: Summary, path: Path) -> list[Path]:
    """Return the file, and the folder of figures if there is one."""
    check_destination(path)
    if path.suffix.lower() in DOCUMENTS:
        return write_document(document(summary, exhaustive=path.suffix.lower() == ".html"), path)
    with _writing(path) as scratch:
        if path.suffix.lower() in PICTURES:
            from steeraudit.report.figures import save

            save(first_screen(summary)[1], [scratch])
        else:
            scratch.write_text(json.dumps(summary, indent=1, ensure_ascii=False) + "\n", "utf-8")
    return [path]


def write_document(report: Document, path: Path) -> list[Path]:
    """As `export`, for any document, in one of `DOCUMENTS`."""
    from steeraudit.report.figures import save

    with _writing(path) as scratch:
        if path.suffix.lower() == ".html":
            scratch.write_text(page(report) + "\n", "utf-8")
            return [path]
        # LaTeX cannot read every character that a file name may hold.
        folder = path.with_name(re.sub(r"[^\w-]+", "-", path.stem) + "-figures")
        folder.mkdir(exist_ok=True)
        for chart in report.charts:
            save(chart, [folder / f"{chart.name}.pdf", folder / f"{chart.name}.png"])
        scratch.write_text(WITH_FIGURES[path.suffix.lower()](report, folder.name), "utf-8")
    return [path, folder]


@contextmanager
def _writing(path: Path) -> Iterator[Path]:
    try:
        with replacing(path) as scratch:
            yield scratch
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error
