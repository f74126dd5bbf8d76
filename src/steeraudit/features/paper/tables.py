"""The paper's tables and figures, with ours beside each published number."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, cast

from steeraudit.errors import InputError
from steeraudit.features.paper.measured import Measured, Runs
from steeraudit.features.paper.preset import PROTOCOL
from steeraudit.features.paper.published import Experiment, Figure, PublishedTable, published
from steeraudit.report.blocks import Block, Cell, Cells, Chart, Paragraph, Section, Series, Table, number
from steeraudit.report.document import Document
from steeraudit.report.words import listed
from steeraudit.results.pooling import require_comparable
from steeraudit.results.result import Result
from steeraudit.summary.estimate import Estimate
from steeraudit.summary.run import Summary

CREDIT = (
    "Published figures are from Gao, Peng, Wakamiya and Aramaki, “What Does Activation Steering Control?” "
    "(arXiv:2608.22985), and from their repository."
)
READING = (
    "Our intervals are 95% and, like the paper's, carry only the noise of the test groups. Other pairs, prompts and "
    "random directions can move a figure further, so compare sizes too. Where only one side has an interval, "
    "overlap means that it holds the other's value. Shares run from 0 to 1."
)
SAME_SCALE = ("mirrored", "probability")  # without these, a run's numbers are other quantities


def side_by_side(results: Sequence[Result]) -> Document:
    runs = _by_experiment(results)
    measured, (experiments, tables) = Measured(runs), published()
    sections = {table.name: _section(table, measured) for table in tables}
    rows: list[Cells] = [
        [name, run.summary["model"]["name"], ", ".join(_departures(run.summary, experiments[name])) or "none"]
        for name, by_model in runs.items()
        for run in by_model.values()
    ]
    opening: list[Block] = [Table(["Experiment", "Model", "Departures from the paper"], rows, text_columns=3)]
    opening += [Paragraph(warning, "warning") for warning in _warnings(runs, experiments)]
    opening.append(Paragraph(READING, "note"))
    if missing := [name for name, section in sections.items() if not section]:
        opening.append(Paragraph(f"These runs do not cover: {'; '.join(missing)}.", "note"))
    return Document("Our runs beside the paper", CREDIT, opening, list(filter(None, sections.values())))


def _by_experiment(results: Sequence[Result]) -> Runs:
    experiments, _ = published()
    grouped: dict[str, list[Result]] = {}
    for run in results:
        name, settings = _experiment_of(run.summary), _settings(run.summary)
        if name not in experiments or any(settings.get(key) != PROTOCOL[key] for key in SAME_SCALE):
            raise InputError(
                f"{run.folder} is not one of the paper's experiments, measured as the paper measures it. "
                "Leave it out, or rerun it with a config from examples/paper."
            )
        grouped.setdefault(name, []).append(run)
    runs: dict[str, dict[str, Result]] = {}
    for name, members in grouped.items():
        require_comparable(members)
        models = [experiments[name].model_for(run.summary["model"]["name"]) for run in members]
        for (one, first), (other, second) in combinations(zip(models, members, strict=True), 2):
            if one == other:
                raise InputError(f"{first.folder} and {second.folder} both stand for {one}. Leave one out.")
        runs[name] = dict(zip(models, members, strict=True))
    return runs


def _settings(summary: Summary) -> Mapping[str, Any]:
    return summary["settings"]


def _experiment_of(summary: Summary) -> str:
    task, method = summary["data"]["task"], summary["audited"]["name"]
    if task == "behavior":
        return str(_settings(summary)["rubric"])
    return task if method == "caa" else "iti" if (task, method) == ("normbank", "iti") else ""


def _departures(summary: Summary, experiment: Experiment) -> Iterator[str]:
    settings, model = _settings(summary), experiment.model_for(summary["model"]["name"])
    layers = {layer for steer in summary["audited"]["steers"].values() for layer in steer["layers"]}
    if model not in experiment.models:
        yield "another model"
    elif experiment.models[model] is not None and layers != {experiment.models[model]}:
        yield "another layer"
    if not str(settings["task"]).endswith(".yaml"):
        yield "a built-in task"
    wanted = {"group": None, "question": None, "open_items": None, "both_items": True} | PROTOCOL
    wanted |= experiment.settings
    yield from (f"{name} {settings.get(name)!r}" for name, value in wanted.items() if settings.get(name) != value)
    sizes = summary["data"]["pairs"].values()
    if not summary["data"]["own_options"] and len(sizes) < 3:
        yield "fewer contrasts"
    for split in ("test",) if summary["audited"]["name"] == "vector" else ("train", "test"):
        asked, fewest = settings[f"{split}_pairs"], min(cast(Mapping[str, int], each)[split] for each in sizes)
        if isinstance(asked, int) and fewest < asked:
            yield f"only {fewest} {split} pairs"


def _warnings(runs: Runs, experiments: Mapping[str, Experiment]) -> Iterator[str]:
    for name, by_model in runs.items():
        yield from (run.supersession for run in by_model.values() if run.superseded)
        if by_model.keys() != experiments[name].models.keys():
            yield (
                f"The paper pools {name} over {listed(experiments[name].models)}. Ours is over {listed(by_model)}, "
                "so the pooled figures need not agree."
            )


def _section(table: PublishedTable, measured: Measured) -> Section | None:
    experiment, by_model, _ = table.at.partition("@{row}")
    names = dict.fromkeys([*table.rows, *(measured.runs.get(experiment, ()) if by_model else ())])
    ours = {row: [measured.at(table.place(row, column)) for column in table.columns] for row in names}
    if not any(map(any, ours.values())):
        return None
    rows: list[Cells] = []
    marks: list[str] = []
    for name, estimates in ours.items():
        pairs = list(zip(table.figures(name), estimates, strict=True))
        overlaps = [_overlap(figure, estimate) for figure, estimate in pairs]
        lines = {
            "Paper": [_shown(figure and figure.estimate, figure) for figure, _ in pairs],
            "Ours": [_shown(estimate, figure) for figure, estimate in pairs],
            "Overlap": list(map(Cell, overlaps)),
        }
        filled = [(source, cells) for source, cells in lines.items() if any(cell.text != "–" for cell in cells)]
        rows += [["" if line else name, source, *cells] for line, (source, cells) in enumerate(filled)]
        marks += overlaps
    slug = re.sub(r"\W+", "-", table.name.lower())
    blocks = [Table(["Row", "From", *table.columns], rows, text_columns=2), *_charts(table, slug, ours)]
    compared = len(marks) - marks.count("–")
    tally = f" {marks.count('yes')} of {compared} overlap." if compared else ""
    return Section(slug, table.name, table.about + tally, blocks)


def _shown(estimate: Estimate | None, figure: Figure | None) -> Cell:
    whole = estimate is not None and all(float(limit).is_integer() for limit in (estimate["low"], estimate["high"]))
    return number(estimate, figure.digits if figure else 0 if whole else 3, "level")


def _overlap(figure: Figure | None, ours: Estimate | None) -> str:
    """Two bare numbers have no intervals to overlap, unless they are counts, which can be equal."""
    if not (figure and ours) or (figure.digits and all(e["low"] == e["high"] for e in (figure.estimate, ours))):
        return "–"
    return "yes" if figure.overlaps(ours) else "no"


def _charts(table: PublishedTable, slug: str, ours: Mapping[str, Sequence[Estimate | None]]) -> Iterator[Block]:
    for place, column in enumerate(table.columns):
        if column in table.drawn:
            theirs = [figure and figure.estimate for figure in (table.figures(row)[place] for row in ours)]
            series = [Series("Paper", "first", theirs), Series("Ours", "second", [row[place] for row in ours.values()])]
            yield Chart(f"{slug}-{place}", f"{table.name}: {column}.", column, "Row", list(ours), series, tabled=True)
