"""A summary as a whole report, before any format is chosen."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from steeraudit.errors import InputError
from steeraudit.report import subject
from steeraudit.report.blocks import Block, Chart, Fold, Section, charts_in
from steeraudit.report.free_text_words import leads_the_report
from steeraudit.report.sections import (
    build,
    comparison,
    cost,
    encodings,
    free_text,
    generic,
    localising,
    opening,
    pooled,
    remap,
    repair,
    repeating,
    sweep,
    use,
)
from steeraudit.summary.comparison import ComparisonSummary, is_comparison
from steeraudit.summary.run import Summary, by_name

# Each is given the study's result and the whole summary. A study that is not here is shown as a table.
STUDY_SECTIONS: dict[str, Callable[[Any, Summary], Section]] = {
    "repair": repair.repair,
    "sweep": sweep.sweep,
    "factorial": encodings.factorial,
    "depth": localising.depth,
    "position": localising.position,
    "subspace": localising.subspace,
    "baselines": localising.baselines,
    "balanced": encodings.balanced,
    "completions": encodings.completions,
    "selectivity": encodings.selectivity,
    "yes-no": remap.yes_no,
    "inverted": remap.inverted,
    "open-ended": free_text.open_ended,
    "in-use": use.in_use,
    "damage": use.damage,
    "dose": cost.dose,
    "side-effects": cost.side_effects,
    "build": build.build,
}


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    opening: Sequence[Block]
    sections: Sequence[Section]

    @property
    def charts(self) -> list[Chart]:
        return list(charts_in([*self.opening, *(block for section in self.sections for block in section.blocks)]))


def document(given: Summary | ComparisonSummary, exhaustive: bool = False) -> Document:
    """The one document that every format renders. `exhaustive` adds a folded table of each study's estimates."""
    if is_comparison(given):
        compared = given["comparison"]
        parts = comparison.opening(given), list(comparison.sections(compared))
        return Document(comparison.title(compared), comparison.subtitle(compared), *parts)
    summary = cast(Summary, given)
    sections = [*_lettered(summary), *study_sections(summary)]
    leading = ("repair", "sweep", *(["open-ended"] if leads_the_report(summary) else []))
    sections.sort(key=lambda section: section.name not in leading)  # a sweep's or a repair's reader wants it first
    if exhaustive:
        sections = [_with_every_estimate(section, summary) for section in sections]
    if skipped := list(skipped_studies(summary)):
        sections.append(Section("left-out", "Studies left out", " ".join(skipped), []))
    sections += opening.notes(summary)
    sections.sort(key=lambda section: section.name == "build")  # the terminal ends with the vector to use
    sections += repeating.sections(summary)
    return Document(subject.title(summary), subject.subtitle(summary), opening.blocks(summary), sections)


def main_figure(summary: Summary) -> Chart:
    if is_comparison(summary):
        return comparison.main_figure(summary["comparison"])
    if chart := opening.main_figure(summary):
        return chart
    raise InputError("This run scored no replies, so it has no main figure. Export a document instead.")


def _lettered(summary: Summary) -> Iterator[Section]:
    if "remap" not in summary["studies"]:
        return
    if leads_the_report(summary):
        yield remap.split_section(summary)
    yield from (*pooled.sections(summary), *remap.sections(summary))


def study_sections(summary: Summary) -> Iterator[Section]:
    """A section for each study that ran, other than remap, which has several."""
    for name in dict.fromkeys([*STUDY_SECTIONS, *summary["studies"]]):
        if name == "remap" or name not in summary["studies"]:
            continue
        section = _section(name, summary)
        notes: list[Block] = list(generic.parts_not_run(by_name(summary["studies"])[name]))
        notes += pooled.each_model(summary, name, _section)
        yield replace(section, blocks=[*section.blocks, *notes])


def skipped_studies(summary: Summary) -> Iterator[str]:
    for study, reason in summary["not_run"].items():
        yield f"Not run: {study}, since {reason}."
    for study, reason in summary.get("pooled", {}).get("not_pooled", {}).items():
        yield f"Not pooled: {study}, since {reason}."


def _section(name: str, summary: Summary) -> Section:
    study = by_name(summary["studies"])[name]
    return STUDY_SECTIONS[name](study, summary) if name in STUDY_SECTIONS else generic.section(name, study)


def _with_every_estimate(section: Section, summary: Summary) -> Section:
    if section.name not in ("remap", *STUDY_SECTIONS):
        return section
    table = generic.every_estimate(by_name(summary["studies"])[section.name])
    return replace(section, blocks=[*section.blocks, Fold("Every estimate", [table])])
