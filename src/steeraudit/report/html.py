"""The report as one HTML file that needs no network, and its opening for a notebook."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steeraudit.files import signing
from steeraudit.report.blocks import Chart
from steeraudit.report.document import Document, document, first_screen
from steeraudit.report.words import legible
from steeraudit.summary.comparison import ComparisonSummary
from steeraudit.summary.run import Summary

if TYPE_CHECKING:
    from jinja2 import Environment


def write_report(summary: Summary | ComparisonSummary, path: Path) -> None:
    text = to_html(summary)
    with signing(path, "<!-- {} -->") as scratch:
        scratch.write_text(text, "utf-8")


def to_html(summary: Summary | ComparisonSummary) -> str:
    return page(document(summary, exhaustive=True))


def page(report: Document) -> str:
    return _templates().get_template("report.html").render(report=report)


def notebook_html(summary: Summary) -> str:
    """The verdict, its warnings and the main figure, with no styles that would reach the notebook's own."""
    paragraphs, chart = first_screen(summary)
    return _templates().get_template("notebook.html").render(paragraphs=paragraphs, chart=chart)


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    def svg(chart: Chart) -> Markup:
        from steeraudit.report import figures

        return Markup(figures.svg(chart))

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
    templates.filters |= {"svg": svg, "kind": lambda block: type(block).__name__}
    return templates
