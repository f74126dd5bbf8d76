"""Writing a summary in the format that a file's suffix names."""

import json
import re
from pathlib import Path

from steeraudit.errors import InputError
from steeraudit.files import replacing
from steeraudit.report.document import document, first_screen
from steeraudit.report.html import to_html
from steeraudit.report.latex import to_latex
from steeraudit.report.markdown import to_markdown
from steeraudit.summary.run import Summary

WITH_FIGURES = {".md": to_markdown, ".tex": to_latex}
PICTURES = (".pdf", ".png", ".svg")
SUFFIXES = (".html", *WITH_FIGURES, *PICTURES, ".json")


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
    try:
        return _write(summary, path, path.suffix.lower())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error


def _write(summary: Summary, path: Path, suffix: str) -> list[Path]:
    from steeraudit.report.figures import save

    written = [path]
    with replacing(path) as scratch:
        if suffix in PICTURES:
            _, figure = first_screen(summary)
            save(figure, [scratch])
        elif suffix in WITH_FIGURES:
            # LaTeX cannot read every character that a file name may hold.
            folder = path.with_name(re.sub(r"[^\w-]+", "-", path.stem) + "-figures")
            folder.mkdir(exist_ok=True)
            report = document(summary)
            for chart in report.charts:
                save(chart, [folder / f"{chart.name}.pdf", folder / f"{chart.name}.png"])
            scratch.write_text(WITH_FIGURES[suffix](report, folder.name), "utf-8")
            written.append(folder)
        else:
            text = to_html(summary) if suffix == ".html" else json.dumps(summary, indent=1, ensure_ascii=False)
            scratch.write_text(text + "\n", "utf-8")
    return written
