"""A summary as a whole report, before any format is chosen."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from steeraudit.errors import InputError
from steeraudit.registry import COLLECTIONS, SEARCHES, SECTIONS
from steeraudit.report import subject
from steeraudit.report.blocks import Block, Chart, Fold, Section, charts_in
from steeraudit.report.free_text_words import leads_the_report
from steeraudit.report.sections import generic, opening, pooled, remap, repeating
from steeraudit.runs.records import collection_key
from steeraudit.summary.run import Summary, by_name


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    opening: Sequence[Block]
    sections: Sequence[Section]

    @property
    def charts(self) -> list[Chart]:
        return list(charts_in([*self.opening, *(block for section in self.sections for block in section.blocks)]))


def document(given: Mapping[str, Any], exhaustive: bool = False) -> Document:
    """The one document that every format renders. `exhaustive` adds a folded table of each study's estimates."""
    if key := collection_key(given):
        return COLLECTIONS[key].document(given)
    summary = cast(Summary, given)
    sections = [*_lettered(summary), *study_sections(summary)]
    leading = (*SEARCHES, *(["open-ended"] if leads_the_report(summary) else []))
    sections.sort(key=lambda section: section.name not in leading)  # the reader of a search wants it first
    if exhaustive:
        sections = [_with_every_estimate(section, summary) for section in sections]
    if skipped := list(skipped_studies(summary)):
        sections.append(Section("left-out", "Studies left out", " ".join(skipped), []))
    sections += opening.notes(summary)
    sections.sort(key=lambda section: section.name == "build")  # the terminal ends with the vector to use
    sections += repeating.sections(summary)
    return Document(subject.title(summary), subject.subtitle(summary), opening.blocks(summary), sections)


def main_figure(summary: Summary) -> Chart:
    if key := collection_key(summary):
        return COLLECTIONS[key].main_figure(summary)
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
    for name in dict.fromkeys([*SECTIONS, *summary["studies"]]):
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
    return SECTIONS[name](study, summary) if name in SECTIONS else generic.section(name, study)


def _with_every_estimate(section: Section, summary: Summary) -> Section:
    if section.name not in ("remap", *SECTIONS):
        return section
    table = generic.every_estimate(by_name(summary["studies"])[section.name])
    return replace(section, blocks=[*section.blocks, Fold("Every estimate", [table])])
