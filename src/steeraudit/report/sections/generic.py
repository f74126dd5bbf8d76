"""What can be said of any study: a table of its estimates, and the parts of it that did not run."""

from collections.abc import Iterator, Mapping
from typing import cast

from steeraudit.report.blocks import Cells, Paragraph, Section, Table, number
from steeraudit.report.words import listed
from steeraudit.summary.estimate import Estimate, StudyResult, is_estimate
from steeraudit.summary.remap import Remap


def section(name: str, study: StudyResult) -> Section:
    sentence = study.get("finding", "Its estimates are in the report and in summary.json.")
    return Section(name, f"The {name} study", sentence, [every_estimate(study)])


def parts_not_run(study: StudyResult) -> Iterator[Paragraph]:
    parts: dict[str, list[str]] = {}
    for part, reason in study.get("not_run", {}).items():
        parts.setdefault(reason, []).append(part.rpartition(".")[2].replace("_", " "))
    for reason, names in parts.items():
        yield Paragraph(f"No results for {listed(f'“{name}”' for name in names)}, since {reason}.", "note")


def every_estimate(study: StudyResult) -> Table:
    rows: list[Cells] = [
        [
            " / ".join(path),
            number(estimate, 4, "effect" if "p" in estimate else "level"),
            str(estimate.get("pairs", "")),
        ]
        for path, estimate in estimates_in(study)
        if path[0] != "contrasts" or len(cast(Remap, study)["contrasts"]) > 1  # an only contrast repeats the study
    ]
    # No p: corrected over a whole study, it cannot be small on a few pairs, and would seem to deny the stars.
    return Table(["Estimate", "Value", "Pairs"], rows, "Named as in summary.json.")


def estimates_in(node: Mapping[str, object], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Estimate]]:
    for name, child in node.items():
        if is_estimate(child):
            yield (*path, name), child
        elif isinstance(child, dict):
            yield from estimates_in(child, (*path, name))
