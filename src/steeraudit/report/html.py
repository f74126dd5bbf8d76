"""A run's two pages, each one file that needs no network, and the report's first screen for a notebook."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steeraudit.files import signing
from steeraudit.report.blocks import Chart
from steeraudit.report.document import Document, document
from steeraudit.report.items_page import Listing, example_sections
from steeraudit.report.words import legible
from steeraudit.runs.outputs import ITEMS
from steeraudit.summary.run import Summary

if TYPE_CHECKING:
    from jinja2 import Environment


def write_report(summary: Mapping[str, Any], path: Path, items_page: str = "") -> None:
    """In a run's folder. `items_page` is the file beside it that has the items' text, if there is one to link to."""

    def is_beside(link: str) -> bool:
        file = link.partition("#")[0]
        return bool(items_page) if file == ITEMS else (path.parent / file).is_file()

    report = document(summary, exhaustive=True)
    _write(path, _render("report.html", items_page, report=report, is_beside=is_beside))


def write_items(summary: Summary, listings: Iterable[Listing], path: Path) -> None:
    from markupsafe import Markup

    report = document(summary)
    # The browser runs only the script that has this hash.
    script = files("steeraudit.report").joinpath("templates/items.js").read_text("utf-8")
    text = _render(
        "items.html",
        report=Document(report.title, report.subtitle, [], list(example_sections(summary))),
        listings=list(listings),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    _write(path, text)


def page(report: Document) -> str:
    """One that stands alone, and so links to no other file."""
    return _render("report.html", report=report)


def notebook_html(summary: Summary) -> str:
    return _render("notebook.html", report=document(summary))


def _write(path: Path, text: str) -> None:
    with signing(path, "<!-- {} -->") as scratch:
        scratch.write_text(text, "utf-8")


def _render(template: str, items_page: str = "", **values: Any) -> str:
    return _templates().get_template(template).render(items_page=items_page, **values)


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    def svg(chart: Chart, items_page: str) -> Markup:
        from steeraudit.report import figures

        return Markup(figures.svg(chart if items_page else chart.without_links()))

    def showable(value: Any) -> Any:
        return legible(value) if type(value) is str else value

    templates = Environment(
        loader=PackageLoader("steeraudit.report"),
        autoescape=True,
        finalize=showable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["is_beside"] = lambda link: False
    templates.filters |= {"svg": svg, "kind": lambda block: type(block).__name__}
    return templates
