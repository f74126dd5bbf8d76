"""Our figure for a published one, pooled by the paper's rules.

A figure's place is `EXPERIMENT[@MODEL] / STUDY / KEY / ... [| READING]...`. A mapping is its labels' initials, such as
T/N/E. `**` stands for every key, and `*` for every key but the original mapping.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from statistics import fmean
from typing import Any, cast

import numpy as np

from steeraudit.report.blocks import exact
from steeraudit.results.comparability import effects_of
from steeraudit.results.pooling import across_models
from steeraudit.results.result import Result
from steeraudit.runs.records import read_record
from steeraudit.stats.comparisons import agreement, ratio
from steeraudit.stats.estimates import Path, interval_of
from steeraudit.stats.resampling import Resampler, holm
from steeraudit.stats.sample import Sample, standardised
from steeraudit.summary.estimate import Estimate

Runs = Mapping[str, Mapping[str, Result]]  # by experiment, then by model
Estimates = list[tuple[Result, Path, Any]]
SIGNIFICANT = 0.05
# Readings. There are also `unadjusted`, `standardised`, and `over NAME` for a ratio to a neighbouring row.
BY_ITEM = "by item"  # models are averaged within an item first
BY_MAPPING = "by mapping"  # a model counts once for each mapping that it passes
POSITIVE_PAIRS = "positive pairs"
COUNT_POSITIVE = "count positive"
COUNT_SIGNIFICANT = "count significant"


class Measured:
    """Intervals are the paper's, of the test groups alone. `all_noise` adds that of controls and training pairs."""

    def __init__(self, runs: Runs, all_noise: bool = False) -> None:
        self.runs, self._all_noise, self._ratings = runs, all_noise, rating_figures(runs)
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
        if self._all_noise:
            return cast(Estimate, interval_of(sample, self._draws(sample), sample.adjust))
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
