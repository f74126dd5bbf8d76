"""The paper's tables and figures, with ours beside each published number, pooled by the paper's rules.

A cell's place is `EXPERIMENT[@MODEL] / STUDY / KEY / ... [| READING]...`. A mapping is its labels' initials, such as
T/N/E. `**` stands for every key, and `*` for every key but the original mapping.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations
from statistics import fmean
from typing import Any, cast

import numpy as np

from steeraudit.errors import InputError
from steeraudit.features.paper.preset import PROTOCOL
from steeraudit.features.paper.published import Experiment, Figure, PublishedTable, published
from steeraudit.report.blocks import Block, Cell, Cells, Chart, Paragraph, Section, Series, Table, exact, number
from steeraudit.report.document import Document
from steeraudit.report.words import listed
from steeraudit.results.comparability import effects_of
from steeraudit.results.pooling import across_models, require_comparable
from steeraudit.results.result import Result
from steeraudit.runs.records import read_record
from steeraudit.stats.comparisons import agreement, ratio
from steeraudit.stats.estimates import Path
from steeraudit.stats.resampling import Resampler, holm
from steeraudit.stats.sample import Sample, standardised
from steeraudit.summary.estimate import Estimate
from steeraudit.summary.run import Summary

Runs = Mapping[str, Mapping[str, Result]]  # by experiment, then by model
Estimates = list[tuple[Result, Path, Any]]
SIGNIFICANT = 0.05
# Readings. There are also `unadjusted`, `standardised`, and `over NAME` for a ratio to a neighbouring row.
BY_ITEM = "by item"  # models are averaged within an item first
BY_MAPPING = "by mapping"  # a model counts once for each mapping that it passes
POSITIVE_PAIRS = "positive pairs"
COUNT_POSITIVE = "count positive"
COUNT_SIGNIFICANT = "count significant"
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


class Measured:
    def __init__(self, runs: Runs) -> None:
        self.runs, self._ratings = runs, rating_figures(runs)
        self._effects, self._resampler = cache(effects_of), cache(Resampler)

    def at(self, place: str) -> Estimate | None:
        """Our figure for a published one, or None where the runs do not cover it."""
        address, *readings = place.split(" | ")
        head, *steps = address.split(" / ")
        if head == "ratings":
            figure = self._ratings.get(steps[0], {}).get(steps[1])
            return None if figure is None else exact(figure)
        found = self._find(head, steps, some_may_lack=BY_MAPPING in readings)
        if not found:
            return None
        if not isinstance(found[0][2], Mapping):
            return exact(fmean(number for *_, number in found))
        if COUNT_POSITIVE in readings:
            paths = {path for _, path, _ in found}
            return exact(sum(self._pooled([f for f in found if f[1] == path], ()).mean() > 0 for path in paths))
        if COUNT_SIGNIFICANT in readings:
            return self._significant(head, steps, found)
        return self._read(found, readings)

    def _find(self, head: str, steps: Sequence[str], some_may_lack: bool = False) -> Estimates:
        """Nothing if one of the models lacks it, since a mean of the rest would pass for the mean of all."""
        experiment, _, model = head.partition("@")
        by_run = [
            [(run, path, node) for path, node in _walk(_tree(run), steps, _initials(run.summary["data"]["labels"]))]
            for name, run in self.runs.get(experiment, {}).items()
            if (name == model if model else not run.summary["audited"].get("excluded_from_pooling"))
        ]
        return [each for found in by_run for each in found] if some_may_lack or all(by_run) else []

    def _read(self, found: Estimates, readings: Sequence[str]) -> Estimate | None:
        sample: Sample | None = self._pooled(found, readings)
        if sample and "standardised" in readings:
            sample = standardised(sample)
        if not sample:
            return None
        if POSITIVE_PAIRS in readings and sample.controls is not None:  # against each control in turn
            above = (sample.values[:, None] > sample.controls).mean(axis=1)
            return self._interval(sample.but(values=above, controls=None))
        if whole := next((each.removeprefix("over ") for each in readings if each.startswith("over ")), None):
            other = self._pooled([(run, (*path[:-2], whole, path[-1]), None) for run, path, _ in found], readings)
            part, other = (each.but(values=each.shown, controls=None) for each in (sample, other))
            estimates = (dict(self._interval(each)) for each in (part, other, part - other))
            return cast(Estimate | None, ratio(*estimates))
        return self._interval(sample.but(adjust=False) if "unadjusted" in readings else sample)

    def _pooled(self, found: Estimates, readings: Sequence[str]) -> Sample:
        samples = []
        for run, (study, *path), _ in found:
            says = len(_tree(run)[study][path[0]]["mappings"]) if BY_MAPPING in readings else 1
            samples += [self._effects(run, study)[tuple(path)]] * says
        return across_models(samples, by_item=BY_ITEM in readings)

    def _interval(self, sample: Sample) -> Estimate:
        low, high = self._draws(sample).interval(sample, sample.shown)
        return {"value": sample.mean(), "low": low, "high": high}

    def _draws(self, sample: Sample) -> Resampler:
        return self._resampler(frozenset(sample.groups.tolist()), 0)

    def _significant(self, head: str, steps: Sequence[str], counted: Estimates) -> Estimate:
        """How many effects are significantly above 0, with Holm's correction over all models."""
        family = self._find(head.partition("@")[0], steps, some_may_lack=True)
        samples = [self._pooled([each], ()) for each in family]
        corrected = holm([self._draws(sample).sign_flip_p(sample, sample.shown) for sample in samples])
        passed = (np.array(corrected) < SIGNIFICANT) & np.array([sample.mean() > 0 for sample in samples])
        return exact(int(passed[[run is counted[0][0] for run, *_ in family]].sum()))


def _tree(run: Result) -> dict[str, Any]:
    return {**run.summary["studies"], "audited": run.summary["audited"]}


def _walk(node: Any, steps: Sequence[str], original: str, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if not steps:
        yield path, node
        return
    for key, child in node.items():
        labels = re.findall(r"[A-Z]=(\w+)", key)
        name = _initials(labels) if labels else key.partition("@")[0]  # a judge is MODEL@URL
        if steps[0] in (name, "**") or (steps[0] == "*" and name != original):
            yield from _walk(child, steps[1:], original, (*path, key))


def _initials(labels: Sequence[str]) -> str:
    return "/".join(label[0].upper() for label in labels)


def rating_figures(runs: Mapping[str, Mapping[str, Result]]) -> dict[str, dict[str, float]]:
    """Agreement between the people, with the judges (in all, and by experiment), and over the cells' effects."""
    replies: dict[str, list[list[float | None]]] = {}
    cells = []
    for experiment, by_model in runs.items():
        paths = (run.folder / "ratings" / "agreement.json" for run in by_model.values())
        for record in (read_record(path) for path in paths if path.exists()):
            replies.setdefault(experiment, []).extend(record.get("scores", ()))
            rated = (effect for effect in record["effects"].values() if "judges_mean" in effect)
            cells += [(effect["people"]["value"], effect["judges_mean"]["value"]) for effect in rated]
    scores = {experiment: np.array(rows, float) for experiment, rows in replies.items() if rows}
    if not scores:
        return {}
    scores["panel"] = np.concatenate(list(scores.values()))
    figures = {name: _with_rounded_kappa(*rows.T[2:]) for name, rows in scores.items()}
    figures["people"] = _with_rounded_kappa(*scores["panel"].T[:2])
    return figures | ({"cells": agreement(*zip(*cells, strict=True))} if cells else {})


def _with_rounded_kappa(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    unrounded = {name: figure for name, figure in agreement(first, second).items() if name != "kappa"}
    return agreement(np.rint(first), np.rint(second)) | unrounded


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
    wanted = {"group": None, "question": None, "both_items": True, **PROTOCOL, **experiment.settings}
    yield from (f"{name} {settings.get(name)!r}" for name, value in wanted.items() if settings.get(name) != value)
    counts = [sizes["test"] for sizes in summary["data"]["pairs"].values()]
    if not summary["data"]["own_options"] and len(counts) < 3:
        yield "fewer contrasts"
    if isinstance(settings["test_pairs"], int) and min(counts) < settings["test_pairs"]:
        yield f"only {min(counts)} test pairs"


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
